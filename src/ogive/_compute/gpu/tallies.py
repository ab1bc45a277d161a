"""The sketch's passes over rows: sampling them, tallying them, and keeping those of some gaps."""

from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import NDArray

from ogive._compute.gpu.fixed_point import SUM_BYTES, FixedPointSums, find_windows
from ogive._compute.gpu.launch import Lanes, element_strides, launch, shared_bytes

_REPLICA_CELLS = 2048  # room for copies of a small table of tallies
_SECTOR_COLUMNS = 8  # of float32: what one fetch from memory brings
_OVERSAMPLING = 12  # sorted values for each one chosen, so that gaps vary by under a third
_SAMPLE_BYTES = 2**17  # that a block sorts
_COUNT_BYTES = 4 * 1024  # an int for each thread

_Counts = NDArray[np.int64]


class Rows(NamedTuple):
    """Column c is the first lengths[c] rows of `values`."""

    values: Any  # [rows, columns] on the device
    weights: Any  # contiguous float64, [rows] or [columns, rows], or None
    lengths: _Counts
    windows: range  # that the bits of the weights span

    @classmethod
    def of(cls, values: Any, weights: Any) -> "Rows":
        windows = range(0) if weights is None else find_windows(weights)
        assert windows is not None, "the weights have been checked"
        return cls(values, weights, np.full(values.shape[1], len(values), np.int64), windows)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.lengths.max()), len(self.lengths)

    def arguments(self, sizes: _Counts, starts: _Counts) -> tuple[Any, ...]:
        """What every kernel's arguments begin with."""
        values, weights, lengths, _ = self
        weight_stride = 0 if weights is None or weights.ndim == 1 else weights.shape[1]
        plans = cupy.asarray(np.stack([lengths, sizes, starts], axis=1))
        return values, *element_strides(values), weights, weight_stride, plans


def starts_of(counts: _Counts) -> _Counts:
    return np.cumsum(counts) - counts


def sample(rows: Rows, wanted: _Counts) -> tuple[NDArray[Any], _Counts]:
    """Return about so many distinct values of each column, padded with NaN, and their counts."""
    room = _SAMPLE_BYTES // rows.values.itemsize
    n_stripes = -(-2 * int(wanted.max()) // room)
    room = min(room, 1 << (rows.shape[0] - 1).bit_length())
    shares = -(-wanted // n_stripes)
    counts = shares * n_stripes
    out = cupy.empty(int(counts.sum()), rows.values.dtype)
    fit = room * out.itemsize + _COUNT_BYTES <= shared_bytes()
    scratch = None if fit else cupy.empty((len(wanted), n_stripes, room), f"i{out.itemsize}")
    launch(
        "sample.cu",
        "sample",
        (out.dtype, fit),
        rows.shape,
        *(*rows.arguments(shares, starts_of(counts)), room, _OVERSAMPLING, scratch, out),
        shared=fit * room * out.itemsize + _COUNT_BYTES,
        n_stripes=n_stripes,
    )
    return out.get(), counts


def tally(rows: Rows, trees: NDArray[Any], sizes: _Counts) -> NDArray[Any]:
    """Return each column's 2 * size + 2 slots, laid out as in refine.pyx, one after another.

    The last slot is a count of rows. Without weights they are uint32, and else float64.
    """
    n_slots, is_weighted = 2 * sizes + 2, rows.weights is not None
    n_cells = max(int(n_slots.max()), _REPLICA_CELLS)
    lane_bytes = trees[0].nbytes + n_cells * (SUM_BYTES if is_weighted else 4)
    lanes = Lanes.choose(rows.values, lane_bytes, _SECTOR_COLUMNS).without_copies()
    add_rows = partial(
        launch,
        "fold.cu",
        "tally",
        (rows.values.dtype, is_weighted, lanes.fit),
        rows.shape,
        *(*rows.arguments(sizes, starts_of(n_slots)), *_search(trees, lanes), n_cells),
        width=lanes.width,
        shared=lanes.fit * lanes.number * lane_bytes,
    )
    if not is_weighted:
        add_rows(0, counts := cupy.zeros(int(n_slots.sum()), np.uint32), None)
        return np.asarray(counts.get())
    sums, missing = FixedPointSums(int(n_slots.sum())), cupy.zeros(len(sizes), np.uint32)
    for window in rows.windows:
        missing[:] = 0
        add_rows(window, sums.words, missing)
        sums.settle(window)
    tallies: NDArray[Any] = sums.totals.get()
    tallies[np.cumsum(n_slots) - 1] = missing.get()
    return tallies


def keep_refused(
    rows: Rows, trees: NDArray[Any], sizes: _Counts, refused: NDArray[np.uint8]
) -> Rows:
    """Return the rows of positive weight that fall in a refused gap, in their order."""
    lanes = Lanes.choose(rows.values, trees[0].nbytes, _SECTOR_COLUMNS).without_copies()
    table, n_marks = rows.arguments(sizes, sizes), -(-rows.shape[0] // 32)
    marks = cupy.zeros(len(sizes) * n_marks, np.uint64)
    launch(
        "fold.cu",
        "mark_refused",
        (rows.values.dtype, lanes.fit),
        rows.shape,
        *(*table, *_search(trees, lanes), cupy.asarray(refused), marks, n_marks),
        width=lanes.width,
        shared=lanes.fit * lanes.number * trees[0].nbytes,
    )
    through = cupy.cumsum(marks.view(np.int64) >> 32)
    lengths = np.diff(through[n_marks - 1 :: n_marks].get(), prepend=0)
    shape = len(sizes), int(lengths.max())
    # The padding of shorter columns is copied to the host with the rest, so it must be set.
    values = cupy.zeros(shape, rows.values.dtype)
    weights = None if rows.weights is None else cupy.zeros(shape, np.float64)
    launch(
        "fold.cu",
        "pack_marked",
        (values.dtype,),
        rows.shape,
        *(*table, len(sizes), marks, through, n_marks, values, weights, shape[1]),
        width=lanes.width,
    )
    return Rows(values.T, weights, lengths, rows.windows)


def _search(trees: NDArray[Any], lanes: Lanes) -> tuple[Any, ...]:
    return len(trees), cupy.asarray(trees), trees.shape[1].bit_length() - 1, lanes.number
