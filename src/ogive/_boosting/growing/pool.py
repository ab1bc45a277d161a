"""The memory of a growing tree's histograms."""

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.data.labels import Vector

_POOL_BYTES = 2**27  # shared evenly among the depths
_PADDING = 4  # cells that keep columns out of each other's cache sets
_LINE = 8  # numbers in a cache line, to which vectors must be aligned
_GAP = 128  # numbers after a column, or one core's prefetcher takes the lines that another writes
_ALL_GAPS = 2**14  # the most numbers that a node spends on gaps


class HistogramPool:
    """Reused from tree to tree, since fresh pages are slow.

    A node has a place, which is a row of `cells`. There the tree's columns follow each other from
    their `starts`, with a cell of `width` sums for each bin, and one for the missing values.
    """

    def __init__(
        self, n_edges: NDArray[np.int32], width: int, n_columns: int, depth: int, *, has_gaps: bool
    ) -> None:
        """For trees of that `depth`, which each use any `n_columns` of the columns."""
        sizes = (n_edges.astype(np.int64) + (2 + _PADDING)) * width
        tight = -(-int(np.sort(sizes)[-n_columns:].sum()) // _LINE) * _LINE
        gap = min(_GAP, _ALL_GAPS // n_columns // _LINE * _LINE)
        self.sizes, self.node_size = sizes + has_gaps * gap, tight + has_gaps * gap * n_columns
        # A level with more pairs of siblings than this is grown a part at a time. That orders the
        # nodes, so it is the same with gaps as without.
        self.most_pairs = max(_POOL_BYTES // depth // (16 * (tight + gap * n_columns)), 1)
        self.cells = np.empty((0, self.node_size))
        self.free: list[int] = []

    def restart(self, columns: NDArray[np.int32]) -> None:
        """Begin a tree."""
        self.starts = np.zeros(len(columns) + 1, np.int64)
        self.sizes.take(columns).cumsum(out=self.starts[1:])
        self.free = [*range(len(self.cells) - 1, -1, -1)]

    def take(self, count: int) -> NDArray[np.int32]:
        if (lacking := count - len(self.free)) > 0:
            before = self.cells
            self.cells = _aligned(len(before) + max(lacking, len(before) // 4), self.node_size)
            self.cells[: len(before)] = before
            self.free[:0] = range(len(self.cells) - 1, len(before) - 1, -1)
        places = np.array(self.free[: -count - 1 : -1], np.int32)
        del self.free[len(self.free) - count :]
        return places

    def release(self, places: NDArray[np.int32]) -> None:
        self.free += places.tolist()


def _aligned(n_rows: int, size: int) -> Vector:
    spare = np.empty(n_rows * size + _LINE)
    start = -spare.ctypes.data // 8 % _LINE
    return spare[start : start + n_rows * size].reshape(n_rows, size)
