"""Columns of scaled integers, too wide for NumPy, as their nearest floats."""

from __future__ import annotations

from typing import Any, Protocol

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._input.numbers import EXACT_INTEGERS, Rounding, as_floats

_Doubles = NDArray[np.float64]
_Flags = NDArray[np.bool_]

_EXACT_POWERS = 22  # of ten, in float64
_CHECKED_INTEGERS = 2.0**115  # below this, rounding moves an integer by less than 2**64


class Sliceable(Protocol):
    def __getitem__(self, rows: slice, /) -> nw.Series[Any]: ...


class Decimals:
    """Converts only the rows asked for: by way of objects, unless `_nearest` has a faster way."""

    def __init__(self, series: Sliceable) -> None:
        self.series = series

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.floats(rows, "nearest")[0]

    def exact(self, rows: slice) -> NDArray[Any]:
        return np.array(self.series[rows].to_list(), object)

    def floats(self, rows: slice, rounding: Rounding) -> tuple[NDArray[Any], bool]:
        """Return these rows, NaN where null, and whether any was rounded."""
        part = self.series[rows]
        found = self._nearest(part) if rounding == "nearest" and len(part) else None
        if found is None:
            cells = np.ma.MaskedArray(self.exact(rows), part.is_null().to_numpy())
            floats, rounded = as_floats(cells, rounding)
            return floats, rounded is not None and bool(rounded.any())
        return found

    def _nearest(self, part: nw.Series[Any]) -> tuple[_Doubles, bool] | None:
        return None


class ArrowDecimals(Decimals):
    def _nearest(self, part: nw.Series[Any]) -> tuple[_Doubles, bool] | None:
        cells = part.to_native().combine_chunks()
        size, scale = cells.type.bit_width // 8, cells.type.scale
        if scale < 0:
            return None
        word = np.dtype(np.int32 if size == 4 else np.int64)
        count = len(cells) * size // word.itemsize
        words = np.frombuffer(cells.buffers()[1], word, count, cells.offset * size)
        words = words.reshape(len(cells), -1)
        low, null = words[:, 0].astype(np.int64), part.is_null().to_numpy()
        fits = all(((upper == low >> 63) | null).all() for upper in words.T[1:])
        low[null] = 0
        if not fits or (floats := _quotients(low, scale)) is None:
            parsed = cells.cast("string").cast("float64")  # the direct cast rounds twice
            floats = parsed.fill_null(0).to_numpy()
        return _finish(floats, low, null, scale, part)


class PolarsDecimals(Decimals):
    """Decimal, Int128 and UInt128."""

    def _nearest(self, part: nw.Series[Any]) -> tuple[_Doubles, bool] | None:
        import polars as pl

        scale, integers = getattr(part.dtype, "scale", 0), part.to_native().to_physical()
        if not integers.dtype.is_integer():  # before Polars had Int128
            return None
        null, integers = part.is_null().to_numpy(), integers.fill_null(0)
        low = integers.cast(pl.Int64, wrap_numerical=True).to_numpy()
        fits = integers.min() >= -(2**63) and integers.max() < 2**63
        if not fits or (floats := _quotients(low, scale)) is None:
            floats = (integers.cast(pl.String) + f"e-{scale}").cast(pl.Float64).to_numpy()
        return _finish(floats, low, null, scale, part)


def _quotients(integers: NDArray[np.int64], scale: int) -> _Doubles | None:
    """The nearest floats, if float64 holds both operands, so that only the division rounds."""
    if scale > _EXACT_POWERS or max(int(integers.max()), -int(integers.min())) > EXACT_INTEGERS:
        return None
    return integers / float(10**scale)


def _finish(
    floats: _Doubles, low: NDArray[np.int64], null: _Flags, scale: int, part: nw.Series[Any]
) -> tuple[_Doubles, bool]:
    return np.where(null, np.nan, floats), _any_rounded(floats, low, scale, part)


def _any_rounded(floats: _Doubles, low: NDArray[np.int64], scale: int, part: Any) -> bool:
    """A float is exact if, times 2**scale, it is whole, and that times 5**scale is its integer.

    `low` has the integers modulo 2**64.
    """
    doubled = floats * 2.0**scale
    if (doubled != np.floor(doubled)).any():
        return True
    sizes = np.abs(doubled)
    wrapped = (sizes - np.floor(sizes * 2.0**-64) * 2.0**64).astype(np.uint64)
    products = (wrapped * np.uint64(5**scale % 2**64)).view(np.int64)
    if (np.where(doubled < 0, -products, products) != low).any():
        return True
    vast = np.flatnonzero(sizes * 5.0**scale >= _CHECKED_INTEGERS)
    return bool(vast.size and part[vast].to_list() != floats[vast].tolist())
