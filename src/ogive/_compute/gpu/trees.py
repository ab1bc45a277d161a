"""Lays sorted edges out as the search trees that `locate` in common.cuh descends."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def make_trees(
    edges: Sequence[NDArray[np.float64]], dtype: np.dtype[Any]
) -> tuple[NDArray[Any], int]:
    """Return keys of [columns, 2**depth] for searching values of `dtype`, and the depth."""
    depth = max(len(column) for column in edges).bit_length()
    key_type = np.dtype(f"i{dtype.itemsize}")
    largest = np.iinfo(key_type).max  # above infinity's key, so padding is never counted
    keys = np.full((len(edges), 1 << depth), largest, key_type)
    for row, column in zip(keys, edges, strict=True):
        bits = round_down(column, dtype).view(key_type)
        row[: len(column)] = np.where(bits < 0, -(bits & largest), bits)
    return keys.take(_breadth_first(depth), axis=1), depth


def round_down(edges: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An edge is below a value of `dtype` exactly when the edge rounded down to `dtype` is."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(dtype)
        return np.where(nearest > edges, np.nextafter(nearest, dtype.type(-np.inf)), nearest)


@cache
def _breadth_first(depth: int) -> NDArray[np.intp]:
    """Return each node's place in sorted order. Node 0 is not used."""
    size = 1 << depth
    levels = [np.arange((size >> level + 1) - 1, size, size >> level) for level in range(depth)]
    return np.concatenate([[size - 1], *levels])
