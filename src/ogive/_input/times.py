"""Dates, timestamps and durations, as whole microseconds. Finer parts are rounded down."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._input.cells import is_missing, kind_of_cell, refusal
from ogive._input.kinds import Kind

_NAT = -(2**63)
_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1)
_ORIGINS = {Kind.DATETIME: _EPOCH, Kind.ZONED: _EPOCH.replace(tzinfo=datetime.UTC)}
_ATTOSECONDS = {
    unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms"])
}
_ATTOSECONDS |= {
    unit: seconds * 10**18
    for unit, seconds in {"s": 1, "m": 60, "h": 3600, "D": 86_400, "W": 604_800}.items()
}
_MOST_MONTHS = 10**9  # NumPy turns so many months or years into days without overflow


@dataclass(frozen=True)
class Times:
    """A column whose parts are arrays of datetime64, of timedelta64 or of objects."""

    kind: Kind
    label: str
    part: Callable[[slice], NDArray[Any]]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return microseconds(self.part(rows), self.kind, self.label)


def microseconds(times: NDArray[Any], kind: Kind, label: str) -> NDArray[Any]:
    """As int64, masked where missing."""
    if times.dtype == object:
        found = [cell_microseconds(cell, kind, label) for cell in times.ravel().tolist()]
        counts = np.array([_NAT if each is None else each for each in found], np.int64)
        times = counts.reshape(times.shape).view("m8[us]")
    missing = np.isnat(np.ma.getdata(times)) | np.ma.getmask(times)
    has_missing, times = missing.any(), np.ma.getdata(times)
    if has_missing:
        times = np.where(missing, np.zeros((), times.dtype), times)
    counts = times.astype(np.int64)
    if not missing.all():
        counts = _scaled(counts, times.dtype, label)
    return np.ma.MaskedArray(counts, missing) if has_missing else counts


def cell_microseconds(cell: Any, kind: Kind, label: str) -> int | None:
    if is_missing(cell):
        return None
    if kind_of_cell(cell) is not kind:
        raise refusal(cell, kind, label)
    cell = getattr(cell, "asm8", cell)  # pandas' own scalars, in UTC and with their nanoseconds
    if isinstance(cell, np.generic):
        return int(microseconds(np.array([cell]), kind, label)[0])
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_EPOCH, cell) - _EPOCH
    elif isinstance(cell, datetime.datetime):
        cell = cell - _ORIGINS[kind]
    elif isinstance(cell, datetime.date):
        cell = cell - _EPOCH.date()
    if abs(count := int(cell // _MICROSECOND)) >= 2**63:
        raise _too_far(label)
    return count


def as_times(values: NDArray[np.float64], kind: Kind) -> NDArray[Any]:
    """The way back. NaN is NaT."""
    largest = np.nextafter(2.0**63, 0)
    counts = np.nan_to_num(np.clip(values, -largest, largest), nan=_NAT).astype(np.int64)
    return np.asarray(counts).view(kind.time_dtype)


def _scaled(counts: NDArray[np.int64], dtype: np.dtype[Any], label: str) -> Any:
    """NumPy's own casts wrap around in silence."""
    unit, step = np.datetime_data(dtype)
    if unit in ("Y", "M") and dtype.kind == "M":
        if np.abs(counts).max() > _MOST_MONTHS // step:
            raise _too_far(label)
        counts, unit, step = counts.astype(dtype).astype("M8[D]").astype(np.int64), "D", 1
    if unit not in _ATTOSECONDS:
        raise TypeError(f"{label} holds {dtype}, whose unit has no fixed length")
    size, micro = step * _ATTOSECONDS[unit], _ATTOSECONDS["us"]
    if micro % size == 0:
        return counts if size == micro else counts // (micro // size)
    if int(np.abs(counts).max()) * size // micro >= 2**63:
        raise _too_far(label)
    if size % micro or size // micro >= 2**63:  # an odd step, such as that of datetime64[3ns]
        return (counts.astype(object) * size // micro).astype(np.int64)
    return counts * (size // micro)


def _too_far(label: str) -> ValueError:
    return ValueError(f"{label} holds a time beyond 292,000 years, which microseconds cannot count")
