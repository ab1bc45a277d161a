"""Folds a table into its columns' summaries: the GPU's side of refine.pyx.

The host keeps the pivots. It receives tallies, candidates from the rows in gaps that overflow, and
at last the few rows that are left. Columns go through each round together, to share its waits.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._compute.gpu.arrays import BLOCK_VALUES, as_floats, read_panel
from ogive._compute.gpu.deviations import measure_columns
from ogive._compute.gpu.tallies import Rows, keep_refused, sample, starts_of, tally
from ogive._compute.gpu.weights import check_weights
from ogive._input import DeviceTable, Weights
from ogive._kernels.base.search_trees import empty_trees
from ogive._kernels.sketch.rounds import Rounds
from ogive._kernels.sketch.summary import Summary

_GROUP_COLUMNS = 512
_FIRST_CANDIDATES = 2.7  # times 1 / epsilon: about as many as pruning keeps
_EVEN_SHARE = 0.45  # evenly spaced candidates do the work of over twice as many random ones
_MOST_CANDIDATES = 2**13  # or twice the pivots: an exact column of few values asks for every row
_SAMPLED_ROUNDS = 8  # after these the host sorts what is left, so no input is quadratic


def fold_table(
    summaries: Sequence[Summary],
    accuracy: Accuracy,
    table: DeviceTable,
    weights: Weights,
    n_threads: int | None,
) -> tuple[Summary, ...]:
    """Return new summaries that also hold the table's rows."""
    folded: list[Summary] = []
    with table.source.device:
        for columns in threads.spans(len(summaries), _GROUP_COLUMNS):
            group = summaries[columns]
            for rows in threads.spans(table.n_rows, BLOCK_VALUES // len(group)):
                part, n_counted = None, rows.stop - rows.start
                if weights.array is not None:
                    part = as_floats(weights.array[rows], np.float64)
                    if weights.n_positive < table.n_rows:
                        n_counted = check_weights(part).n_positive
                block = _Block(group, accuracy, n_threads)
                group = block.fold(read_panel(table, rows, columns), part, n_counted, weights.total)
            folded += group
    return tuple(folded)


class _Block:
    """The rounds of one block of rows."""

    def __init__(
        self, summaries: Sequence[Summary], accuracy: Accuracy, n_threads: int | None
    ) -> None:
        self.rounds = Rounds(summaries, accuracy)
        self.n_first = int(
            min(_FIRST_CANDIDATES / (accuracy.epsilon or 1e-9) + 3, _MOST_CANDIDATES)
        )
        n_pivots = sum(summary.size or self.n_first for summary in summaries)
        self.n_threads = threads.thread_count(n_threads, 2 * n_pivots)
        self.parts = threads.spans(len(summaries), -(-len(summaries) // self.n_threads))

    def fold(self, values: Any, weights: Any, n_counted: int, most_weight: float) -> list[Summary]:
        rounds = self.rounds
        rows = Rows.of(values if rounds.fit_float32 else as_floats(values, np.float64), weights)
        # A column with no pivots would refuse every row, so it starts from candidates.
        wanted = np.where(rounds.sizes(), 0, min(self.n_first, len(values)))
        for turn in range(_SAMPLED_ROUNDS + 1):
            if wanted.any():
                candidates, counts = sample(rows, wanted)
                self.share(rounds.insert, starts_of(counts), counts, candidates, None, 0)
            self.absorb(rows)
            n_samples, n_bounds = rounds.refusals()
            if not n_samples.any():
                break
            rows, sizes = self.keep_refused(rows, n_bounds), rounds.sizes()
            wanted = np.minimum(
                _EVEN_SHARE * n_samples + 3, np.maximum(_MOST_CANDIDATES, 2 * sizes)
            )
            # Another round costs a pass over the pivots, which may be more than sorting the rest.
            is_done = (rows.lengths <= wanted + sizes // 4) | (turn == _SAMPLED_ROUNDS)
            self.insert_rows(rows._replace(lengths=rows.lengths * is_done))
            if is_done.all():
                break
            rows = rows._replace(lengths=rows.lengths * ~is_done)
            wanted = wanted.astype(np.int64) * ~is_done
        rounds.set_moments(measure_columns(values, weights, rounds.landmarks(), most_weight))
        self.share(rounds.finish, n_counted)
        return rounds.summaries

    def absorb(self, rows: Rows) -> None:
        sizes = self.rounds.sizes() * (rows.lengths > 0)
        trees = empty_trees(len(sizes), sizes.max(), rows.values.itemsize)
        self.share(self.rounds.write_trees, sizes, trees)
        tallies = tally(rows, trees, sizes)
        self.share(self.rounds.absorb, rows.lengths, starts_of(2 * sizes + 2), tallies)

    def keep_refused(self, rows: Rows, n_bounds: NDArray[np.int64]) -> Rows:
        trees = empty_trees(len(n_bounds), n_bounds.max(), rows.values.itemsize)
        refused = np.zeros(trees.shape, np.uint8)
        self.share(self.rounds.write_bounds, trees, refused)
        return keep_refused(rows, trees, n_bounds, refused)

    def insert_rows(self, rows: Rows) -> None:
        longest, n_columns = rows.shape
        if longest:
            values, weights = (
                None if each is None else each[:, :longest].get().ravel()
                for each in (rows.values.T, rows.weights)
            )
            starts = longest * np.arange(n_columns, dtype=np.int64)
            self.share(self.rounds.insert, starts, rows.lengths, values, weights, 1)

    def share(self, step: Callable[..., None], *arguments: Any) -> None:
        """Run one step of `Rounds` over all columns."""
        threads.run(lambda i: step(self.parts[i], *arguments), len(self.parts), self.n_threads)
