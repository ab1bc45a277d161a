"""The memory of a growing tree's histograms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.losses import Vector

_POOL_BYTES = 2**27  # shared evenly among the depths
_PADDING = 4  # slots that keep columns out of each other's cache sets


class Histograms(NamedTuple):
    """Column after column, each [nodes, its slots, 2]: a gradient and a hessian for each code."""

    cells: Vector
    starts: NDArray[np.int64]  # [columns + 1]: the slots, in one node, of all earlier columns
    n_nodes: int

    def column(self, column: int) -> Vector:
        first, last = 2 * self.n_nodes * self.starts[column : column + 2]
        return self.cells[first:last].reshape(self.n_nodes, -1, 2)


class HistogramPool:
    """One buffer for each depth, reused from tree to tree, since fresh pages are slow."""

    def __init__(self, n_edges: NDArray[np.int32], max_depth: int) -> None:
        # A column has a slot for each bin, and one for its missing values.
        self.starts = np.append(0, np.cumsum(n_edges + (2 + _PADDING), dtype=np.int64))
        self.node_slots = int(self.starts[-1])
        # A level with more pairs of siblings than this is grown a part at a time.
        self.most_pairs = max(_POOL_BYTES // max_depth // (32 * self.node_slots), 1)
        self.buffers = [np.empty(0)] * max_depth

    def take(self, depth: int, n_nodes: int) -> Histograms:
        """Return room that lasts until the next call for this depth."""
        if len(self.buffers[depth]) < (size := 2 * n_nodes * self.node_slots):
            self.buffers[depth] = np.empty(size)
        return Histograms(self.buffers[depth][:size], self.starts, n_nodes)
