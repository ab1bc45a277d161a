"""One column of any kind, from NumPy or from a frame."""

from __future__ import annotations

import sys
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._input import categories
from ogive._input.categories import Categories
from ogive._input.cells import is_missing, kind_of_cell, unreadable
from ogive._input.frames import arrow_cells, find_arrow_reader, find_reader, wrap
from ogive._input.kinds import Kind
from ogive._input.numbers import as_array
from ogive._input.tables import Column
from ogive._input.times import Times, microseconds
from ogive._kernels.base.cells import Cells

_FEW_CATEGORIES = 4096  # making Python strings of so many costs less than wrapping their series
_VERY_FEW_CATEGORIES = 256  # and of so many, less than having pandas pick some
_POLARS_NUMBERS = {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
_POLARS_NUMBERS |= {"Float32", "Float64"}


def kind_of(column: Column) -> Kind:
    return column.kind if isinstance(column, Categories | Times) else Kind.NUMBER


def blank(n_rows: int) -> Column:
    """A column in which every cell is missing."""
    return np.broadcast_to(np.float32("nan"), n_rows)


def read_vector(vector: NDArray[Any], label: str) -> Column:
    """The first cell that is not missing tells what kind a vector of objects is."""
    kinds = {"M": Kind.DATETIME, "m": Kind.DURATION, "U": Kind.TEXT, "T": Kind.TEXT}
    kind = kinds.get(vector.dtype.kind)
    if vector.dtype == object:
        first = next((cell for cell in vector if not is_missing(cell)), None)
        if first is None:
            return blank(len(vector))
        if (kind := kind_of_cell(first)) is None:
            raise unreadable(repr(first), label)
    if kind is Kind.TEXT:
        return categories.of_text(vector, len(vector), label)
    if kind is not None and kind.is_time:
        return Times(kind, label, vector.__getitem__)
    if vector.dtype.kind not in "biufO":
        raise unreadable(vector.dtype, label)
    return as_array(vector, label)


def read_native_series(native: Any, label: str) -> Column:
    """As `read_series`, but it wraps the series only if need be, which costs more than few rows."""
    column = _from_plain(native, label)
    return read_series(wrap(native), label) if column is None else column


def _from_plain(native: Any, label: str) -> Column | None:
    """For the commonest series of pandas and Polars."""
    dtype = getattr(native, "dtype", None)
    if isinstance(dtype, np.dtype):
        vector = native.to_numpy()
        return vector if dtype.kind in "biuf" else read_vector(vector, label)
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(dtype, pandas.CategoricalDtype):
        return _from_categorical(native.array, label)
    if not (polars and isinstance(native, polars.Series)):
        return None
    name = type(dtype).__name__
    if name in _POLARS_NUMBERS and native.n_chunks() == 1 and not native.null_count():
        view: Column = native.to_numpy()
        return view
    if name == "String" and hasattr(native, "__arrow_c_stream__"):
        return categories.of_chunks(Cells.of_arrow(native), label)
    return None


def read_series(series: nw.Series[Any], label: str) -> Column:
    native = series.to_native()
    if (plain := _from_plain(native, label)) is not None:
        return plain
    if (cells := arrow_cells(native)) is not None:
        return read_arrow(cells, label)
    if (reader := find_reader(series)) is not None:
        return reader
    if series.implementation.is_pandas_like():
        column = _from_pandas(native, label)
    else:
        column = _from_polars(series, label)
    if column is not None:
        return column
    if series.null_count() == len(series):  # readers give an empty column any type
        return blank(len(series))
    raise unreadable(getattr(native, "dtype", None), label)


def read_arrow(cells: Any, label: str) -> Column:
    """As `read_series`, for a chunked array."""
    if (column := _from_arrow(cells, label)) is not None:
        return column
    if cells.null_count == len(cells):
        return blank(len(cells))
    raise unreadable(cells.type, label)


def _from_arrow(cells: Any, label: str) -> Column | None:
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    is_coded = types.is_dictionary(cells.type)
    kind = cells.type.value_type if is_coded else cells.type
    if (reader := find_arrow_reader(cells)) is not None:
        return categories.of_numbers(reader, len(cells), label) if is_coded else reader
    if kind in (arrow.string(), arrow.large_string(), arrow.string_view()):
        return categories.of_chunks(Cells.of_arrow(cells), label)
    if kind == arrow.month_day_nano_interval():
        return Times(
            Kind.DURATION, label, lambda rows: _of_intervals(cells[rows].cast(kind), label)
        )
    if not types.is_temporal(kind) or types.is_interval(kind):
        return None

    def part(rows: slice) -> NDArray[Any]:
        times = cells[rows].cast(kind)
        if types.is_time(kind):
            times = times.cast(arrow.time64("ns")).cast("int64").cast(arrow.duration("ns"))
        return np.asarray(times.to_numpy())

    if types.is_time(kind) or types.is_duration(kind):
        return Times(Kind.DURATION, label, part)
    return Times(Kind.ZONED if getattr(kind, "tz", None) else Kind.DATETIME, label, part)


def _of_intervals(cells: Any, label: str) -> NDArray[Any]:
    """DuckDB's durations."""
    if not len(cells):
        return np.empty(0, "m8[us]")
    cells = cells.combine_chunks()
    parts = np.frombuffer(cells.buffers()[1], "i4, i4, i8", len(cells), 16 * cells.offset).copy()
    parts[missing := np.asarray(cells.is_null())] = 0
    if parts["f0"].any():
        raise ValueError(f"{label} holds an interval of months, which have no fixed length")
    days = microseconds(parts["f1"].astype("m8[D]"), Kind.DURATION, label)
    spans = (days + parts["f2"] // 1000).view("m8[us]")
    return np.ma.MaskedArray(spans, missing)


def _from_pandas(native: Any, label: str) -> Column | None:
    pandas, dtype = sys.modules["pandas"], native.dtype
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Times(Kind.ZONED, label, native.array.tz_convert(None).to_numpy().__getitem__)
    if isinstance(dtype, pandas.StringDtype):
        return read_vector(np.asarray(native.array), label)
    return None


def _from_categorical(array: Any, label: str) -> Column:
    pandas, values, indices = sys.modules["pandas"], array.categories, array.codes
    if len(values) <= _VERY_FEW_CATEGORIES and values.inferred_type == "string":
        values = np.asarray(values.array, object)
    if len(values) > len(indices):  # a few rows must not cost a pass over a large dictionary
        used = np.unique(indices[indices >= 0])
        values, indices = values[used], np.where(indices < 0, -1, used.searchsorted(indices))
    if isinstance(values, pandas.IntervalIndex | pandas.PeriodIndex):  # as from pandas.cut
        values = values.astype(str)
    if not len(values):
        return blank(len(indices))
    if isinstance(values, np.ndarray) or (
        len(values) <= _FEW_CATEGORIES and values.inferred_type == "string"
    ):
        cells = categories.to_cells(np.asarray(values, object), Kind.TEXT, label)
        return categories.of_chunks([cells.taken(indices)], label)
    dictionary = read_series(wrap(values.to_series().reset_index(drop=True)), label)
    if kind_of(dictionary) is Kind.TEXT:
        assert isinstance(dictionary, Categories)
        with dictionary.reading(slice(None)) as parts:
            if len(parts) > 1:
                parts = [categories.to_cells(values.to_numpy(), Kind.TEXT, label)]
        return categories.of_chunks([parts[0].taken(indices)], label)
    if isinstance(dictionary, Times):
        return Times(dictionary.kind, label, _Taken(dictionary.part(slice(None)), indices).part)
    taken = _Taken(values.to_numpy(), indices)
    return categories.of_numbers(taken, len(indices), label)


def _from_polars(series: nw.Series[Any], label: str) -> Column | None:
    native, dtype = series.to_native(), series.dtype
    is_text = dtype in (nw.String, nw.Categorical, nw.Enum)
    if is_text and hasattr(native, "__arrow_c_stream__"):
        return categories.of_chunks(Cells.of_arrow(native), label)
    if is_text or dtype == nw.Object:  # in Polars 1.0, to_numpy gives the rows of a slice's parent
        return read_vector(np.fromiter(series.to_list(), object), label)
    if dtype == nw.Time:
        series = wrap(native.to_physical()).cast(nw.Duration("ns"))
    if not series.dtype.is_temporal():
        return None
    kind = Kind.ZONED if getattr(dtype, "time_zone", None) else Kind.DATETIME
    kind = Kind.DURATION if series.dtype == nw.Duration else kind
    return Times(kind, label, lambda rows: series.to_native()[rows].to_numpy())


class _Taken:
    """A dictionary's values at the indices of the rows asked for, masked at -1."""

    def __init__(self, values: NDArray[Any], indices: NDArray[Any]) -> None:
        self.values, self.indices = values, indices

    def part(self, rows: slice) -> NDArray[Any]:
        indices = self.indices[rows]
        return np.ma.MaskedArray(self.values[indices], indices < 0)

    __getitem__ = part
