"""Recognizes arrays, frames and sparse matrices, and matches their columns to a schema."""

import sys
from typing import Any, Literal

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._input.devices import on_gpu
from ogive._input.frames import read_column, wrap
from ogive._input.numbers import as_array
from ogive._input.schema import Schema, make_schema
from ogive._input.tables import DenseTable, DeviceTable, SparseTable, Table

Absent = Literal["zero", "missing"]


def as_table(
    data: Any,
    expected: Schema | None = None,
    *,
    allow_extra: bool = False,
    absent: Absent = "zero",
    gpu: bool = False,
) -> Table:
    """Wrap `data` without copying it. A frame's columns are put in the expected order.

    An array on a GPU is refused unless `gpu` is set.
    """
    if absent not in ("zero", "missing"):
        raise ValueError(f"absent must be 'zero' or 'missing', not {absent!r}")
    table: Table
    if isinstance(data, Table):  # a caller that hands one batch to several objects parses it once
        table = data
    elif isinstance(data, np.ndarray | list | tuple) or on_gpu(data):
        table = _from_array(data, gpu)
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        table = _from_sparse(data, absent == "missing")
    else:
        wrapped = wrap(data)
        if isinstance(wrapped, nw.DataFrame):
            return _from_frame(wrapped, expected, allow_extra)
        if isinstance(wrapped, nw.LazyFrame):
            raise TypeError("X is a lazy frame: pass its batches, or for Dask use ogive.dask")
        if isinstance(wrapped, nw.Series):
            _check_series(wrapped, expected)
            column = read_column(wrapped, f"column {wrapped.name or 0!r}")
            table = DenseTable(Schema(1, None, True), len(wrapped), [column])
        else:
            table = _from_array(data)
    if expected is not None and (table.n_rows or not table.schema.is_vector):
        positions = expected.positions_in(table.schema)
        assert positions is None, "a parsed table must be in the expected order"
    return table


def frame_columns(frame: Any, expected: Schema, *, allow_extra: bool = False) -> list[NDArray[Any]]:
    """Return a frame's whole columns in the expected order, in their own dtypes or as floats."""
    table = _from_frame(wrap(frame), expected, allow_extra)
    return [column[0 : table.n_rows] for column in table.source]


def _check_series(series: nw.Series[Any], expected: Schema | None) -> None:
    if expected is None or not len(series):
        return
    if expected.n_columns > 1:
        raise ValueError(
            f"expected {expected.n_columns} columns, but got 1: a series is a column, "
            "so pass a row as a frame, such as pandas' series.to_frame().T"
        )
    name = series.name
    if expected.names and isinstance(name, str) and name not in ("", *expected.names):
        warn(f"the series {name!r} is read as {expected.label(0)}: rename it if that is meant")


def _from_array(data: Any, gpu: bool = False) -> DenseTable:
    array = as_array(data, "X", gpu=gpu)
    schema = _schema_of(array.shape)
    kind = DeviceTable if on_gpu(array) else DenseTable
    return kind(schema, len(array), array[:, None] if schema.is_vector else array)


def _schema_of(shape: tuple[int, ...]) -> Schema:
    if len(shape) not in (1, 2):
        raise ValueError(f"X must be 1-D or 2-D, but has shape {shape}")
    return make_schema(shape[1] if len(shape) == 2 else 1, None, len(shape) == 1)


def _from_frame(frame: nw.DataFrame[Any], expected: Schema | None, allow_extra: bool) -> DenseTable:
    names = frame.columns
    schema = make_schema(len(names), names)
    if expected and (positions := expected.positions_in(schema, allow_extra=allow_extra)):
        names = [names[position] for position in positions]
        schema = Schema(len(names), expected.names)
    columns = [read_column(frame.get_column(name), schema.label(i)) for i, name in enumerate(names)]
    return DenseTable(schema, len(frame), columns)


def _from_sparse(matrix: Any, absent_is_missing: bool) -> SparseTable:
    schema = _schema_of(matrix.shape)
    if schema.is_vector:
        matrix = matrix.reshape((matrix.shape[0], 1))
    if matrix.format in ("csr", "csc"):
        # SciPy's conversions trust the indices, and its check may alter the matrix it checks.
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        matrix.check_format(full_check=True)
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return SparseTable(
        schema,
        matrix.shape[0],
        np.ascontiguousarray(matrix.indptr, np.int64),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(as_array(matrix.data, "X")),
        absent_is_missing,
    )
