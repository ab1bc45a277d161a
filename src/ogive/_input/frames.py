"""Numeric columns of pandas, Polars and Arrow as NumPy arrays, through narwhals."""

from __future__ import annotations

import re
import sys
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._base.threads import importing
from ogive._input.decimals import ArrowDecimals, Decimals, PolarsDecimals, Sliceable
from ogive._input.tables import Column

STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # row labels, in Parquet


def wrap(data: Any) -> Any:
    """Return narwhals' view of a frame or a column, or else `data` itself."""
    # narwhals would pass these by, and NumPy then drop their names or round their integers.
    arrow, pandas = sys.modules.get("pyarrow"), sys.modules.get("pandas")
    if arrow and isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    elif arrow and isinstance(data, arrow.Array):
        data = arrow.chunked_array([data])
    elif pandas and (
        isinstance(data, pandas.api.extensions.ExtensionArray)
        or (isinstance(data, pandas.Index) and data.name is not None)
    ):
        data = pandas.Series(data, copy=False)
    try:
        with importing:  # narwhals imports its support for a library on first use
            return nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"repeated column names: {error}") from None


def is_frame(data: Any) -> bool:
    return not isinstance(data, np.ndarray) and isinstance(wrap(data), nw.DataFrame)


def without_structs(table: Any) -> Any:
    """A struct's fields become columns, named as `size.low`."""
    arrow, polars = sys.modules.get("pyarrow"), sys.modules.get("polars")
    if arrow and isinstance(table, arrow.Table | arrow.RecordBatch):
        while any(map(arrow.types.is_struct, table.schema.types)):
            table = arrow.table(table).flatten()
    elif polars and isinstance(table, polars.DataFrame):
        while structs := [each for each in table if each.dtype == polars.Struct]:
            renamed = [
                each.struct.rename_fields([f"{each.name}.{name}" for name in each.struct.fields])
                for each in structs
            ]
            table = table.with_columns(renamed).unnest([each.name for each in structs])
    return table


def find_reader(series: nw.Series[Any]) -> Column | None:
    """None unless the column's type is a numeric one."""
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return native.to_numpy() if native.dtype.kind in "biuf" else None
    if hasattr(native, "sparse") and native.dtype.subtype.kind in "biuf":
        return _Densified(native.array)
    if (cells := arrow_cells(native)) is not None:
        return find_arrow_reader(cells)
    dtype = series.dtype
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        return (PolarsDecimals if series.implementation.is_polars() else Decimals)(series)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _Slices(series, is_float=dtype.is_float())
    return None


def find_arrow_reader(cells: Any) -> Column | None:
    """As `find_reader`, for a chunked array. narwhals has no name for some of these types."""
    types, column = sys.modules["pyarrow"].types, _ArrowColumn(cells)
    if types.is_decimal(column.type):
        return ArrowDecimals(column)
    is_float = types.is_floating(column.type)
    is_number = is_float or types.is_integer(column.type) or types.is_boolean(column.type)
    return _ArrowNumbers(column, is_float=is_float) if is_number else None


def arrow_cells(native: Any) -> Any:
    """The chunked array behind an Arrow column or an Arrow-backed pandas one, or else None."""
    dtype = getattr(native, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "").startswith("pyarrow"):
        return native.array.__arrow_array__()
    arrow = sys.modules.get("pyarrow")
    return native if arrow and isinstance(native, arrow.ChunkedArray) else None


class _ArrowColumn:
    """Gives the rows asked for as a series, decoded if they are coded by a dictionary."""

    def __init__(self, cells: Any) -> None:
        self.cells = cells
        self.is_coded = sys.modules["pyarrow"].types.is_dictionary(cells.type)
        self.type = cells.type.value_type if self.is_coded else cells.type

    def __getitem__(self, rows: slice) -> nw.Series[Any]:
        series: nw.Series[Any] = wrap(self.native(rows))
        return series

    def native(self, rows: slice) -> Any:
        part = self.cells[rows]
        if not self.is_coded:
            return part
        chunks = [chunk.dictionary_decode() for chunk in part.chunks]
        return sys.modules["pyarrow"].chunked_array(chunks, self.type)


class _ArrowNumbers:
    """As `_Slices`, without wrapping each part, which costs more than reading it."""

    def __init__(self, column: _ArrowColumn, *, is_float: bool) -> None:
        self.column, self.is_float = column, is_float

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        part = self.column.native(rows)
        if self.is_float or not part.null_count:
            return np.asarray(part.to_numpy())
        filled = part.fill_null(False if part.type == "bool" else 0)
        return np.ma.MaskedArray(filled.to_numpy(), part.is_null().to_numpy())


class _Densified:
    """A sparse pandas column, filled in only for the rows asked for."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return np.asarray(self.array[rows])


class _Slices:
    """Converts only the rows asked for. Without nulls or a chunk boundary, they are a view."""

    def __init__(self, series: Sliceable, *, is_float: bool) -> None:
        self.series, self.is_float = series, is_float

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        part = self.series[rows]
        if self.is_float or not part.null_count():
            return np.asarray(part.to_numpy())
        # Going through NaN would round large integers without a word.
        filled = part.fill_null(False if part.dtype == nw.Boolean else 0)
        return np.ma.MaskedArray(filled.to_numpy(), part.is_null().to_numpy())
