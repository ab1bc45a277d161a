"""Sums of floats that are the same in any order: see fixed_point.cuh."""

from typing import Any

import cupy
import numpy as np

from ogive._compute.gpu.launch import launch

SUM_BYTES = 16
EMPTY_WINDOW = 2**12  # above the bits of any float
_WINDOW_BITS = 92
_FINITE_BITS = 2098


def find_windows(terms: Any, nodes: Any = None) -> range | None:
    """The first bit of each window that the terms' bits span, or None if one is not finite.

    Both arrays are contiguous. Rows whose node is negative are skipped.
    """
    bounds = cupy.asarray(np.array([EMPTY_WINDOW, -1], np.int32))
    arguments = terms, len(terms), nodes, bounds
    launch("fixed_point.cu", "find_bits", (terms.dtype,), (len(terms), 1), *arguments)
    lowest, highest = bounds.tolist()
    return range(lowest, highest + 1, _WINDOW_BITS) if highest < _FINITE_BITS else None


class FixedPointSums:
    """A kernel adds one window's bits to `words`. Then `settle` moves them into `totals`."""

    def __init__(self, *shape: int) -> None:
        self.words = cupy.zeros((*shape, SUM_BYTES // 4), np.uint32)
        self.totals = cupy.zeros(shape, np.float64)

    def settle(self, window: int) -> None:
        size = self.totals.size
        launch("fixed_point.cu", "settle", (), (size, 1), self.words, size, window, self.totals)


def sum_groups(terms: Any, groups: Any, n_groups: int) -> Any:
    """Return the sum of each group's terms, which are contiguous float64 of any value."""
    if (windows := find_windows(terms)) is None:
        # Infinities and NaN add up alike in any order, but for which NaN they give.
        is_finite = cupy.isfinite(terms)
        others = cupy.bincount(groups, cupy.where(is_finite, 0.0, terms))
        totals = sum_groups(cupy.where(is_finite, terms, 0.0), groups, n_groups) + others
        return cupy.where(totals == totals, totals, np.nan)
    sums, count = FixedPointSums(n_groups), len(terms)
    for window in windows:
        arguments = terms, groups, count, window, sums.words
        launch("fixed_point.cu", "sum_groups", (), (count, 1), *arguments)
        sums.settle(window)
    return sums.totals
