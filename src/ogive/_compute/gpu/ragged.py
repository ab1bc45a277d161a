"""Counts the distinct values of each row of a ragged array, with CuPy's sort and scan."""

from typing import Any

import cupy
import numpy as np

from ogive._compute.gpu.arrays import as_floats
from ogive._compute.gpu.fixed_point import sum_groups


def count_ragged(splits: Any, values: Any, weights: Any, limit: int) -> tuple[Any, Any]:
    """Return the sorted distinct (row, value) pairs with value < `limit`, and each one's sum.

    As on the CPU, except that floats are added exactly, and rounded afterwards.
    """
    places = cupy.flatnonzero(values < np.int64(limit))
    dtype = np.dtype(np.int64) if weights is None else weights.dtype
    if not len(places):
        return cupy.empty((0, 2), np.int64), cupy.empty(0, dtype)
    rows = cupy.searchsorted(cupy.ascontiguousarray(splits), places, side="right") - 1
    values = values[places].astype(np.int64, copy=False)
    order = cupy.lexsort(cupy.stack([values, rows]))
    rows, values = rows[order], values[order]
    is_last = cupy.ones(len(order), bool)
    is_last[:-1] = (rows[1:] != rows[:-1]) | (values[1:] != values[:-1])
    lasts = cupy.flatnonzero(is_last)
    indices = cupy.stack([rows[lasts], values[lasts]], axis=1)
    if weights is None:
        return indices, _steps(lasts + 1)

    weights = weights[places[order]]
    if dtype.kind == "f":
        groups = cupy.cumsum(is_last) - is_last
        sums = sum_groups(as_floats(weights, np.float64), groups, len(lasts))
        return indices, as_floats(sums, dtype)
    # Each half of the bits is summed apart, where an overflow shows.
    low = _steps(cupy.cumsum(weights & np.int64(2**32 - 1))[lasts])
    high = _steps(cupy.cumsum(weights >> 32)[lasts]) + (low >> 32)
    if not -(2**31) <= int(high.min()) <= int(high.max()) < 2**31:
        raise OverflowError("a sum of weights overflows int64")
    return indices, (high << 32) | (low & np.int64(2**32 - 1))


def _steps(running: Any) -> Any:
    return cupy.concatenate([running[:1], running[1:] - running[:-1]])
