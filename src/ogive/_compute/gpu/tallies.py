"""The two passes of fold.cu: tallying rows on pivots, and keeping those of chosen gaps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import NDArray

from ogive._compute.gpu.launch import element_strides, launch, shared_bytes
from ogive._compute.gpu.trees import make_trees

_REPLICA_CELLS = 4096  # room for copies of a small table of tallies


class Rows(NamedTuple):
    """Column c is the first lengths[c] rows of `values`."""

    values: Any  # [rows, columns] on the device
    weights: Any  # contiguous float64, [rows] or [columns, rows], or None
    lengths: NDArray[np.int64]


def tally(rows: Rows, pivots: Sequence[NDArray[np.float64]]) -> list[NDArray[np.float64]]:
    """Return each column's slots, laid out as in refine.pyx. The last is a count of rows.

    A pivot that the values' dtype cannot hold is rounded down.
    """
    search, tree_bytes = _search_arguments(rows, pivots)
    n_slots = 2 * max(map(len, pivots)) + 2
    room = (shared_bytes() - tree_bytes) // 8
    fits, n_cells = n_slots <= room, max(n_slots, min(room, _REPLICA_CELLS))
    tallies = cupy.zeros((len(pivots), n_slots), np.float64)
    launch(
        "fold.cu",
        "tally",
        (rows.values.dtype, fits),
        (int(rows.lengths.max()), len(pivots)),
        *(*search, tallies, n_slots, n_cells),
        shared=fits * (8 * n_cells + tree_bytes),
    )
    return [row[: 2 * len(each) + 2] for row, each in zip(tallies.get(), pivots, strict=True)]


def keep_refused(
    rows: Rows, pivots: Sequence[NDArray[np.float64]], refused: Sequence[NDArray[np.uint8]]
) -> Rows:
    """Return the rows of positive weight that fall in a refused gap, in any order."""
    # Only the pivots that bound a refused gap need searching.
    bounds, gaps = [], []
    for values, flags in zip(pivots, refused, strict=True):
        places = np.flatnonzero(flags[: len(values)] | flags[1 : len(values) + 1])
        bounds.append(values[places])
        gaps.append(flags[np.append(places, len(values))])
    search, tree_bytes = _search_arguments(rows, bounds)
    wanted = np.zeros((len(gaps), tree_bytes // rows.values.itemsize), np.uint8)
    for row, flags in zip(wanted, gaps, strict=True):
        row[: len(flags)] = flags

    longest, fits = int(rows.lengths.max()), tree_bytes <= shared_bytes()
    capacity = min(longest, longest // 16 + 2**16)  # a guess, which the first pass corrects
    while True:
        values = cupy.empty((len(gaps), capacity), rows.values.dtype)
        weights = cupy.empty((len(gaps), capacity), np.float64)
        counts = cupy.zeros(len(gaps), np.uint64)
        launch(
            "fold.cu",
            "keep_refused",
            (values.dtype, fits),
            (longest, len(gaps)),
            *(*search, cupy.asarray(wanted), values, weights, capacity, counts),
            shared=fits * tree_bytes,
        )
        lengths = counts.get().view(np.int64)
        if lengths.max() <= capacity:
            return Rows(values.T, weights, lengths)
        capacity = int(lengths.max())


def _search_arguments(
    rows: Rows, pivots: Sequence[NDArray[np.float64]]
) -> tuple[tuple[Any, ...], int]:
    """Return the arguments that both kernels begin with, and the bytes of one tree."""
    values, weights, lengths = rows
    trees, depth = make_trees(pivots, values.dtype)
    sizes = np.array([len(each) for each in pivots], np.int64)
    weight_stride = 0 if weights is None or weights.ndim == 1 else weights.shape[1]
    arguments = (
        *(values, *element_strides(values), weights, weight_stride, cupy.asarray(lengths)),
        *(cupy.asarray(trees), depth, cupy.asarray(sizes)),
    )
    return arguments, values.itemsize << depth
