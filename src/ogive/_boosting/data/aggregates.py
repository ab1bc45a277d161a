"""Tells weights that count rows from weights that only say how much a row matters.

A row of an aggregated table sums up many, and has little noise. A survey's row is one observation,
however heavy. An aggregated table has no two rows alike, where chance would give some.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.data.coded import Codes
from ogive._boosting.data.scoring import ScoredRows
from ogive._kernels.growing.partition import BLOCK_ROWS

_MOST_COMBINATIONS = 2**22  # of codes; each takes a counter
_MOST_LABELS = 32  # whole labels below this may be a key of the table, as in counts of outcomes
_EVIDENT_PAIRS = 5  # chance seldom gives none where it should give so many


def rounded(weight: float) -> float:
    """Without the last bits, which depend on how the rows are shared among machines."""
    return float(np.float32(min(weight, 1e38)))


def mean_weight(rows: ScoredRows) -> float:
    """Of the rows that have some, and at least 1."""
    if rows.weights is None:
        count = np.array([len(rows.labels)])
    else:
        count = np.array([np.count_nonzero(rows.weights)])
    rows.allreduce(count)
    return max(rounded(rows.total_weight / count[0]), 1.0)


def is_aggregated(
    codes: Codes, n_edges: NDArray[np.int32], is_category: NDArray[np.uint8], rows: ScoredRows
) -> bool:
    """Whether the rows were grouped by their columns, or by those and their labels."""
    if np.log2(n_edges + 2).sum() > math.log2(_MOST_COMBINATIONS):
        return False
    keys, shape = np.zeros(len(rows.labels), np.int32), (n_edges + 2).tolist()
    is_counted = np.full(len(keys), True) if rows.weights is None else rows.weights > 0
    for block, first in enumerate(range(0, len(keys), BLOCK_ROWS)):
        span = slice(first, first + BLOCK_ROWS)
        for column, size in enumerate(shape):
            start = block * codes.block_stride + column * codes.column_stride
            stop = start + len(keys[span]) * codes.itemsize
            own = codes.data[start:stop].view(f"u{codes.itemsize}")
            keys[span] = keys[span] * size + own
            if is_category[column]:  # rare categories differ, though they share a code
                is_counted[span] &= own != n_edges[column]
    keys, labels = keys[is_counted], rows.labels[is_counted]
    if _are_distinct(keys, shape, rows):
        return True
    is_key = (labels >= 0) & (labels < _MOST_LABELS) & (labels == labels.round())
    outcomes = np.where(is_key, labels, _MOST_LABELS).astype(np.int32)
    rows.allreduce(by_label := np.bincount(outcomes, minlength=_MOST_LABELS + 1))
    n_labels = int(by_label.nonzero()[0].max(initial=0)) + 1
    if n_labels > min(_MOST_LABELS, _MOST_COMBINATIONS // math.prod(shape)):
        return False
    return _are_distinct(keys * n_labels + outcomes, [*shape, n_labels], rows)


def _are_distinct(keys: NDArray[np.int32], shape: list[int], rows: ScoredRows) -> bool:
    """Whether under a tenth as many pairs of keys are equal as chance would make so."""
    rows.allreduce(counts := np.bincount(keys, minlength=math.prod(shape)))
    used = counts.nonzero()[0]
    n_combinations = _count_combinations(np.unravel_index(used, shape))
    counts = counts[used].astype(np.float64)
    n_rows, n_pairs = counts.sum(), (counts * (counts - 1)).sum() / 2
    by_chance = n_rows * (n_rows - 1) / 2 / max(n_combinations, 1)
    is_evident = by_chance >= _EVIDENT_PAIRS or 2 * n_rows > n_combinations
    return bool(is_evident and n_pairs <= by_chance / 10)


def _count_combinations(columns: Sequence[NDArray[np.intp]]) -> int:
    """Of the columns' codes. A column that another one determines adds none."""
    free: list[tuple[int, NDArray[np.intp]]] = []
    sized = sorted(((len(np.unique(each)), each) for each in columns), key=lambda pair: -pair[0])
    for size, codes in sized:
        if not any(len(np.unique(other << 17 | codes)) == count for count, other in free):
            free.append((size, codes))
    return math.prod(size for size, _ in free)
