"""Folds a table into its columns' summaries: the GPU's side of refine.pyx.

The host keeps the pivots. It receives tallies, samples of the rows in gaps that overflow, and at
last the few rows that are left. Columns go through each round together, to share its waits.
"""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from ogive._base import threads
from ogive._compute.gpu.arrays import BLOCK_VALUES, as_floats, read_panel
from ogive._compute.gpu.tallies import Rows, keep_refused, tally
from ogive._compute.gpu.trees import round_down
from ogive._input import DeviceTable, Weights
from ogive._kernels.sketch.refine import Refinement
from ogive._kernels.sketch.summary import Summary

_GROUP_COLUMNS = 128
_FIRST_ROWS = 2**16
_GROWTH = 16  # a block far larger than what came before would overflow every gap
_MOST_SAMPLES = 2**13  # or twice the pivots: an exact column of few values asks for every row
_SAMPLED_ROUNDS = 8  # after these the host sorts what is left, so no input is quadratic


def fold_table(
    summaries: Sequence[Summary], epsilon: float, table: DeviceTable, weights: Weights
) -> tuple[Summary, ...]:
    """Return new summaries that also hold the table's rows."""
    folded: list[Summary] = []
    with table.source.device:
        for columns in threads.spans(len(summaries), _GROUP_COLUMNS):
            group, start = summaries[columns], 0
            while start < table.n_rows:
                height = max(_FIRST_ROWS, _GROWTH * (group[0].count + group[0].missing))
                rows = slice(start, start + min(height, BLOCK_VALUES // len(group)))
                part = None if weights.array is None else as_floats(weights.array[rows], np.float64)
                group = _fold_block(group, epsilon, read_panel(table, rows, columns), part)
                start = rows.stop
            folded += group
    return tuple(folded)


def _fold_block(
    summaries: Sequence[Summary], epsilon: float, values: Any, weights: Any
) -> list[Summary]:
    refinements = [Refinement() for _ in summaries]
    for refinement, summary in zip(refinements, summaries, strict=True):
        refinement.start(summary, epsilon)
    pivots = [refinement.values() for refinement in refinements]
    if not all(np.array_equal(round_down(each, values.dtype), each) for each in pivots):
        values = as_floats(values, np.float64)

    rows = Rows(values, weights, np.full(len(summaries), len(values), np.int64))
    tallies = tally(rows, pivots)
    missing = [int(slots[-1]) for slots in tallies]
    random = np.random.default_rng(0)
    for rounds in range(_SAMPLED_ROUNDS + 1):
        refused = [np.zeros(1, np.uint8)] * len(summaries)
        n_samples = [0] * len(summaries)
        for column in np.flatnonzero(rows.lengths):
            refused[column], n_samples[column] = refinements[column].absorb(tallies[column])
        if not any(n_samples):
            break
        rows = keep_refused(rows, pivots, refused)
        rows = _insert(refinements, rows, n_samples, random, whole=rounds == _SAMPLED_ROUNDS)
        if not rows.lengths.any():
            break
        pairs = zip(refinements, rows.lengths, strict=True)
        pivots = [refinement.values() if length else np.empty(0) for refinement, length in pairs]
        tallies = tally(rows, pivots)

    counted = len(values) if weights is None else int(cupy.count_nonzero(weights))
    return [each.finish(counted - n, n) for each, n in zip(refinements, missing, strict=True)]


def _insert(
    refinements: list[Refinement],
    rows: Rows,
    n_samples: list[int],
    random: np.random.Generator,
    *,
    whole: bool,
) -> Rows:
    """Insert a sample of each column as pivots, or all if short or `whole`. Return what is left."""
    left, picks = rows.lengths.copy(), []
    for column, (refinement, length) in enumerate(zip(refinements, rows.lengths, strict=True)):
        count = min(n_samples[column], max(_MOST_SAMPLES, 2 * refinement.size))
        if whole or length <= 2 * count + refinement.size // 4:
            chosen, left[column] = np.arange(length), 0
        else:
            # One from each stretch, placed so as to miss any period.
            places = (np.arange(count) + random.random(count)) * (length / count)
            chosen = np.minimum(places.astype(np.int64), length - 1)
        picks.append(column * len(rows.values) + chosen)

    indices = cupy.asarray(np.concatenate(picks))
    ends = np.cumsum([len(chosen) for chosen in picks])[:-1]
    values = np.split(rows.values.T.take(indices).get().astype(np.float64), ends)
    weights = np.split(rows.weights.take(indices).get(), ends)
    for column in np.flatnonzero(rows.lengths).tolist():
        refinements[column].insert(values[column], None if left[column] else weights[column])
    return rows._replace(lengths=left)
