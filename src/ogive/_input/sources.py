"""Recognizes arrays, frames and sparse matrices, and matches their columns to a schema."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._input.columns import kind_of, read_arrow, read_native_series, read_series, read_vector
from ogive._input.devices import on_gpu
from ogive._input.frames import without_structs, wrap
from ogive._input.kinds import Kind
from ogive._input.numbers import as_array
from ogive._input.schema import Schema, make_schema
from ogive._input.small_frames import SmallFrame, as_small_frame
from ogive._input.tables import Column, DenseTable, DeviceTable, SparseTable, Table
from ogive._input.tensors import from_tensors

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

    Each column has the kind that it came with: see `conformed`. An array on a GPU is refused
    unless `gpu` is set.
    """
    if absent not in ("zero", "missing"):
        raise ValueError(f"absent must be 'zero' or 'missing', not {absent!r}")
    table: Table
    if isinstance(data, Table):  # a caller that hands one batch to several objects parses it once
        table = data
    elif isinstance(data, np.ndarray | list | tuple) or on_gpu(data):
        table = _from_array(data, gpu)
    elif _is_series(data):
        table = _from_series(data, read_native_series, expected)
    elif is_sparse(data):
        table = _from_sparse(data, absent == "missing")
    elif (small := as_small_frame(data)) is not None:
        return _from_any_frame(small, data, expected, allow_extra)
    elif _is_arrow_table(data):
        return _from_any_frame(data, data, expected, allow_extra)
    else:
        wrapped = wrap(data)
        if isinstance(wrapped, nw.DataFrame):
            return _from_any_frame(wrapped, data, expected, allow_extra)
        if isinstance(wrapped, nw.LazyFrame):
            raise TypeError(
                "X is a lazy frame: use ogive.spark for Spark's, and ogive.dask for Dask's. "
                "For any other, pass its batches, or use ogive.sketch or fit_stream"
            )
        if isinstance(wrapped, nw.Series):
            table = _from_series(wrapped, read_series, expected)
        else:
            table = _from_array(data)
    if expected is not None and (table.n_rows or not table.schema.is_vector):
        positions = expected.positions_in(table.schema)
        assert positions is None, "a parsed table must be in the expected order"
    return table


def is_sparse(data: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices or arrays, without importing SciPy."""
    return bool((sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data))


def _is_arrow_table(data: Any) -> bool:
    return bool((arrow := sys.modules.get("pyarrow")) and isinstance(data, arrow.Table))


def frame_columns(frame: Any, expected: Schema, *, allow_extra: bool = False) -> list[NDArray[Any]]:
    """Return a frame's whole columns in the expected order, in their own dtypes or as floats."""
    table = _from_frame(wrap(frame), expected, allow_extra)
    for column, kind in enumerate(table.schema.kinds or ()):
        if kind is not Kind.NUMBER:
            raise TypeError(
                f"{table.schema.label(column)} must hold real numbers, not {kind.phrase}"
            )
    return [column[0 : table.n_rows] for column in table.source]


def _is_series(data: Any) -> bool:
    kind = type(data)
    return kind.__name__ == "Series" and kind.__module__.partition(".")[0] in ("pandas", "polars")


def _from_series(
    series: Any, read: Callable[[Any, str], Column], expected: Schema | None
) -> DenseTable:
    schema = _series_schema(series, expected)
    column = read(series, f"column {series.name or 0!r}")
    return table_of_columns(schema, len(series), [column])


def _series_schema(series: Any, expected: Schema | None) -> Schema:
    """Text or a tuple names the column, as in a frame. Any other name leaves it unnamed."""
    if not len(series):
        return Schema(1, None, True)
    if expected is not None and expected.n_columns > 1:
        raise ValueError(
            f"expected {expected.n_columns} columns, but got 1: a series is a column, "
            "so pass a row as a frame, such as pandas' series.to_frame().T, or to transform_one "
            "or predict_one"
        )
    names = (str(series.name),) if isinstance(series.name, str | tuple) and series.name else None
    if names and expected is not None and expected.names not in (None, names):
        raise ValueError(
            f"expected {expected.label(0)}, but the series is named {names[0]!r}: "
            "if it is that column, rename it"
        )
    return Schema(1, names, True)


def _from_array(data: Any, gpu: bool = False) -> DenseTable:
    try:
        array = as_array(data, "X", gpu=gpu)
    except TypeError:
        if on_gpu(data):
            raise
        return _from_mixed(from_tensors(data))
    schema = _schema_of(array.shape)
    kind = DeviceTable if on_gpu(array) else DenseTable
    return kind(schema, len(array), array[:, None] if schema.is_vector else array)


def _from_mixed(data: Any) -> DenseTable:
    """An array that holds more than numbers, a column at a time."""
    # From a list, NumPy would turn numbers beside text into text.
    array = np.asanyarray(data, object if isinstance(data, list | tuple) else None)
    if not array.ndim:
        raise TypeError(f"X must be an array, a frame or a sparse matrix, not {data!r:.60}")
    schema = _schema_of(array.shape)
    vectors = [array] if schema.is_vector else array.T
    columns = [read_vector(vector, schema.label(i)) for i, vector in enumerate(vectors)]
    return table_of_columns(schema, len(array), columns)


def table_of_columns(schema: Schema, n_rows: int, columns: list[Column]) -> DenseTable:
    """The schema takes its kinds from the columns."""
    return DenseTable(schema.with_kinds(map(kind_of, columns)), n_rows, columns)


def _schema_of(shape: tuple[int, ...]) -> Schema:
    if len(shape) not in (1, 2):
        raise ValueError(f"X must be 1-D or 2-D, but has shape {shape}")
    return make_schema(shape[1] if len(shape) == 2 else 1, None, len(shape) == 1)


def _from_any_frame(frame: Any, data: Any, expected: Schema | None, allow_extra: bool) -> Table:
    """Structs are opened only if that is needed, as a field's name may be a column's too."""
    try:
        if hasattr(frame, "numbers"):
            return _from_small_frame(frame, data, expected, allow_extra)
        read = _from_arrow_table if _is_arrow_table(frame) else _from_frame
        return read(frame, expected, allow_extra)
    except (TypeError, ValueError):
        if (flat := without_structs(data)) is data:
            raise
    return as_table(flat, expected, allow_extra=allow_extra)


def _from_frame(frame: nw.DataFrame[Any], expected: Schema | None, allow_extra: bool) -> DenseTable:
    names = frame.columns
    schema, positions = _matched(names, expected, allow_extra)
    columns = [
        read_series(frame.get_column(names[position]), schema.label(place))
        for place, position in enumerate(positions)
    ]
    return table_of_columns(schema, len(frame), columns)


def _from_arrow_table(frame: Any, expected: Schema | None, allow_extra: bool) -> DenseTable:
    """Files arrive as these, and the command need not import narwhals for them."""
    schema, positions = _matched(frame.column_names, expected, allow_extra)
    columns = [
        read_arrow(frame.column(position), schema.label(place))
        for place, position in enumerate(positions)
    ]
    return table_of_columns(schema, len(frame), columns)


def _from_small_frame(
    small: SmallFrame, data: Any, expected: Schema | None, allow_extra: bool
) -> DenseTable:
    schema, positions = _matched(names := small.names(), expected, allow_extra)
    block, unread = small.numbers(positions)
    if not unread:
        return DenseTable(schema, block.shape[1], block.T)
    columns = list(block)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame) and data.columns.is_unique:
        for place in unread:
            columns[place] = read_native_series(data[names[positions[place]]], schema.label(place))
    elif (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        for place in unread:
            columns[place] = read_native_series(
                data.to_series(positions[place]), schema.label(place)
            )
    else:
        frame = wrap(data)
        for place in unread:
            series = frame.get_column(names[positions[place]])
            columns[place] = read_series(series, schema.label(place))
    return table_of_columns(schema, block.shape[1], columns)


def _matched(
    names: list[Any], expected: Schema | None, allow_extra: bool
) -> tuple[Schema, Sequence[int]]:
    """The columns to read from a frame, and where it has them."""
    schema = make_schema(len(names), names)
    if expected and (positions := expected.positions_in(schema, allow_extra=allow_extra)):
        return Schema(len(positions), expected.names), positions
    return schema, range(len(names))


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
