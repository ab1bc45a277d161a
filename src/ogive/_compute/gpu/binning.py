"""Turns a table into codes."""

from typing import Any
from weakref import WeakKeyDictionary

import cupy
from numpy.typing import DTypeLike, NDArray

from ogive._base import threads
from ogive._compute.edges import Edges
from ogive._compute.gpu.arrays import BLOCK_VALUES, read_panel
from ogive._compute.gpu.launch import element_strides, group_width, launch, shared_bytes
from ogive._compute.gpu.trees import make_trees
from ogive._input import DeviceTable, Rounding

# Kept on the host: a copy on a device could be read by one stream while another still wrote it.
_TREES: WeakKeyDictionary[Edges, dict[int, tuple[NDArray[Any], int]]] = WeakKeyDictionary()


def bucketize(
    edges: Edges, table: DeviceTable, dtype: DTypeLike, missing: int, rounding: Rounding
) -> Any:
    """Count the edges below each value, as a [rows, columns] array laid out like the table."""
    n_rows, n_columns = table.source.shape
    row_major = abs(table.source.strides[0]) > abs(table.source.strides[1])
    with table.source.device:
        out = cupy.empty((n_rows, n_columns), dtype, "C" if row_major else "F")
        for rows in threads.spans(n_rows, BLOCK_VALUES // n_columns):
            _encode(edges, read_panel(table, rows, slice(0, None), rounding), missing, out[rows])
    return out


def _encode(edges: Edges, values: Any, missing: int, out: Any) -> None:
    known = _TREES.setdefault(edges, {})
    if values.itemsize not in known:
        known[values.itemsize] = make_trees(edges.columns, values.dtype)
    trees, depth = known[values.itemsize]
    strides, tree_bytes = element_strides(values), values.itemsize << depth
    width = group_width(values.shape[1], tree_bytes) if abs(strides[0]) > abs(strides[1]) else 1
    fits = tree_bytes <= shared_bytes()
    launch(
        "bucketize.cu",
        "bucketize",
        (values.dtype, out.dtype, fits),
        values.shape,
        *(values, *strides, *values.shape),
        *(cupy.asarray(trees), depth, missing),
        *(out, *element_strides(out)),
        width=width,
        shared=fits * width * tree_bytes,
    )
