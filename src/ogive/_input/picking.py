"""Tables of chosen rows. Each choice is an array of row numbers, rising and not empty."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._input.categories import Categories, of_chunks
from ogive._input.decimals import Decimals
from ogive._input.devices import on_gpu, using_gpu_of
from ogive._input.tables import Column, DenseTable, DeviceTable, SparseTable, Table
from ogive._kernels.base.cells import Cells

_Choices = Sequence[NDArray[np.intp]]


def picked(array: Any, rows: NDArray[np.intp]) -> Any:
    """Of a NumPy or a CuPy array."""
    if not on_gpu(array):
        return array[rows]
    with using_gpu_of(array):
        return array[sys.modules["cupy"].asarray(rows)]


def picked_rows(table: Table, choices: _Choices) -> Iterator[Table]:
    """A table for each choice. They keep its schema, and note what rounds in its `rounded`."""
    if isinstance(table, SparseTable):
        yield from (_picked_sparse(table, rows) for rows in choices)
    elif isinstance(table, DeviceTable) or isinstance(table.source, np.ndarray):
        for rows in choices:
            yield replace(table, n_rows=len(rows), source=picked(table.source, rows))
    else:
        columns = [_picked_column(table, place, choices) for place in range(len(table.source))]
        for rows in choices:
            yield replace(table, n_rows=len(rows), source=[*map(next, columns)])


def picked_categories(column: Categories, choices: _Choices) -> Iterator[Categories]:
    span = _span_of(choices)
    with column.reading(span) as chunks:
        lengths, data = zip(*(cells.to_bytes() for cells in chunks), strict=True)
    cells = Cells.of_bytes(np.concatenate(lengths), np.concatenate(data))
    for rows in choices:
        yield replace(of_chunks([cells.taken(rows - span.start)], column.label), kind=column.kind)


def _picked_column(table: DenseTable, place: int, choices: _Choices) -> Iterator[Column]:
    column, span = table.source[place], _span_of(choices)
    if isinstance(column, Categories):
        return picked_categories(column, choices)
    values = table.column(span, place) if isinstance(column, Decimals) else column[span]
    return (values[rows - span.start] for rows in choices)


def _picked_sparse(table: SparseTable, rows: NDArray[np.intp]) -> SparseTable:
    sizes = table.row_starts[rows + 1] - table.row_starts[rows]
    starts = np.append(0, sizes.cumsum())
    entries = np.arange(starts[-1]) + (table.row_starts[rows] - starts[:-1]).repeat(sizes)
    columns, values = table.columns[entries], table.values[entries]
    return replace(table, n_rows=len(rows), row_starts=starts, columns=columns, values=values)


def _span_of(choices: _Choices) -> slice:
    return slice(int(min(rows[0] for rows in choices)), int(max(rows[-1] for rows in choices)) + 1)
