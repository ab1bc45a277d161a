"""Turns a table into codes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._base import threads
from ogive._compute.cpu.sparse import sparse_row_ranges
from ogive._compute.edges import Edges
from ogive._input import DenseTable, Rounding, SparseTable, Table
from ogive._kernels.base.sparse import group_by_column
from ogive._kernels.binning import bucketize as kernel

_TASK_VALUES = 2**20
_TASK_COLUMNS = 64
_UNSPLIT_COLUMNS = 256  # so many stay in one task, as only rows that adjoin are fetched ahead
_FRAME_ROWS = 2**18  # slicing a frame's column costs as much as some 50,000 values


def bucketize(
    edges: Edges,
    table: Table,
    dtype: DTypeLike,
    missing: int,
    n_threads: int | None,
    rounding: Rounding = "nearest",
) -> NDArray[Any]:
    """Count the edges below each value, as a column-major [rows, columns] array.

    `dtype` is uint8, uint16 or int32, and NaN gets `missing`; or float32, and NaN stays NaN.
    """
    out = np.empty((table.n_rows, table.schema.n_columns), dtype, order="F")
    n_threads = threads.thread_count(n_threads, out.size // 2)
    if isinstance(table, SparseTable):
        for rows in sparse_row_ranges(table):
            _bucketize_sparse(edges, table, rows, out[rows], missing, n_threads, rounding)
    else:
        _bucketize_dense(edges, table, out, missing, n_threads, rounding)
    return out


def _bucketize_dense(
    edges: Edges,
    table: DenseTable,
    out: NDArray[Any],
    missing: int,
    n_threads: int,
    rounding: Rounding,
) -> None:
    size = min(_TASK_VALUES, max(out.size // n_threads, 1))
    if isinstance(table.source, np.ndarray):
        width = out.shape[1] if out.shape[1] <= _UNSPLIT_COLUMNS else _TASK_COLUMNS
        height = -(-size // width)
    else:
        width, height = 1, min(size, _FRAME_ROWS)
    groups = threads.spans(out.shape[1], width)
    tasks = [(rows, group) for rows in threads.spans(table.n_rows, height) for group in groups]

    def encode(index: int) -> None:
        rows, columns = tasks[index]
        for first, panel in table.panels(rows, columns, rounding):
            count = panel.shape[1]
            guides = edges.guides(first, count, panel.itemsize)
            kernel.bucketize(guides, panel, out[rows, first : first + count], missing)

    threads.run(encode, len(tasks), n_threads)


def _bucketize_sparse(
    edges: Edges,
    table: SparseTable,
    rows: slice,
    out: NDArray[Any],
    missing: int,
    n_threads: int,
    rounding: Rounding,
) -> None:
    starts, entry_rows, values = group_by_column(*table.entries(rows, rounding), out.shape[1])
    if table.absent_is_missing:
        values[starts[1:] - 1] = np.nan

    def encode(column: int) -> None:
        start, stop = starts[column : column + 2]
        codes = np.empty((stop - start, 1), out.dtype)
        guides = edges.guides(column, 1, values.itemsize)
        kernel.bucketize(guides, values[start:stop, None], codes, missing)
        out[:, column] = codes[-1, 0]
        out[entry_rows[start : stop - 1], column] = codes[:-1, 0]

    threads.run(encode, out.shape[1], n_threads)
