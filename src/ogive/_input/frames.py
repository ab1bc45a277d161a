"""pandas, Polars and Arrow columns as NumPy arrays, through narwhals."""

import sys
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._input.numbers import as_numbers
from ogive._input.tables import Column


def wrap(data: Any) -> Any:
    """Return narwhals' view of a frame or a column, or else `data` itself."""
    # narwhals would pass these three by, and NumPy then drop their names or round their integers.
    arrow, pandas = sys.modules.get("pyarrow"), sys.modules.get("pandas")
    if arrow and isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    elif arrow and isinstance(data, arrow.Array):
        data = arrow.chunked_array([data])
    elif pandas and isinstance(data, pandas.api.extensions.ExtensionArray):
        data = pandas.Series(data, copy=False)
    try:
        return nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"repeated column names: {error}") from None


def is_frame(data: Any) -> bool:
    return not isinstance(data, np.ndarray) and isinstance(wrap(data), nw.DataFrame)


def read_column(series: nw.Series[Any], label: str) -> Column:
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return as_numbers(native.to_numpy(), label)
    if hasattr(native, "sparse") and native.dtype.subtype.kind in "biuf":
        return _Densified(native.array)
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _Slices(series)
    if series.null_count() == len(series):  # readers give an empty column any type
        return np.broadcast_to(np.float32("nan"), len(series))
    raise TypeError(f"{label} must hold real numbers, not {dtype}")


class _Densified:
    """A sparse pandas column, filled in only for the rows asked for."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return np.asarray(self.array[rows])


class _Slices:
    """Converts only the rows asked for. Without nulls or a chunk boundary, they are a view."""

    def __init__(self, series: nw.Series[Any]) -> None:
        self.series = series
        self.dtype = series.dtype

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        part = self.series[rows]
        if self.dtype.is_float():
            return np.asarray(part.to_numpy())
        if self.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
            return np.ma.MaskedArray(np.array(part.to_list(), object), part.is_null().to_numpy())
        if not part.null_count():
            return np.asarray(part.to_numpy())
        # Going through NaN would round large integers without a word.
        filled = part.fill_null(False if self.dtype == nw.Boolean else 0)
        return np.ma.MaskedArray(filled.to_numpy(), part.is_null().to_numpy())
