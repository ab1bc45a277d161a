"""The step of a window and the times of its rows, as microseconds from 1970 in UTC."""

import datetime
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._input import DenseTable, Kind, as_table
from ogive._input.cells import is_missing, kind_of_cell
from ogive._input.conforming import is_blank
from ogive._input.times import cell_microseconds
from ogive._kernels.sketch.clock import NO_TIME

_EPOCHS: dict[Kind | None, datetime.datetime] = {
    Kind.DATETIME: datetime.datetime(1970, 1, 1),
    Kind.ZONED: datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC),
}
_NANOSECONDS = {np.dtype(f"M8[{unit}]"): 1000**i for i, unit in enumerate(["ns", "us", "ms", "s"])}
_HINTS = {
    Kind.NUMBER: ", whose unit would be a guess: convert them, as with "
    "pandas.to_datetime(times, unit='s', utc=True) or datetime.fromtimestamp(time, UTC)",
    Kind.TEXT: ": parse it first, as with pandas.to_datetime or datetime.fromisoformat",
}


def read_step(step: Any) -> int:
    if not isinstance(step, datetime.timedelta | np.timedelta64) or is_missing(step):
        raise TypeError(f"step must be a timedelta, such as timedelta(minutes=1), not {step!r:.60}")
    size = cell_microseconds(step, Kind.DURATION, "step") or 0
    if size < 1 or np.timedelta64(size, "us") != step:
        raise ValueError(f"step must be a positive, whole number of microseconds, not {step}")
    return size


def read_time(time: Any, known: Kind | None, name: str) -> tuple[int, Kind | None] | None:
    """One time, and the kind that the window's times now have. None if it is not a single cell.

    The commonest classes come first, since this is most of the cost of a single event.
    """
    if type(time) is datetime.datetime:
        try:
            since = time - _EPOCHS[known]
            return (since.days * 86_400 + since.seconds) * 10**6 + since.microseconds, known
        except (KeyError, TypeError):  # the first time, or one of the other kind
            pass
    elif type(time) is np.datetime64 and known is not None:
        return _count_of(time, name), known
    elif isinstance(time, datetime.datetime) and hasattr(time, "asm8") and known is not None:
        if (time.tzinfo is None) == (known is Kind.DATETIME):
            return _count_of(time.asm8, name), known  # pandas' own, in UTC
    elif type(time) is np.ndarray and not time.ndim:
        return read_time(time[()], known, name)
    elif type(time).__module__.startswith("pyarrow") and hasattr(time, "as_py"):
        return read_time(time.as_py(), known, name)
    if is_missing(time):
        return NO_TIME, known
    if (found := kind_of_cell(time)) is None:
        return None
    kind = _agreeing(known, found, isinstance(time, np.datetime64), name)
    return cell_microseconds(time, found, name) or 0, kind


def read_times(
    times: Any, n_rows: int, known: Kind | None
) -> tuple[NDArray[np.int64], Kind | None]:
    """A time for each row, NO_TIME where it is missing, and the kind that they now have."""
    if not hasattr(times, "__len__") or isinstance(times, dict | set | bytes):
        raise TypeError(f"times must be one time or a column of them, not {times!r:.60}")
    is_numpy = isinstance(times, np.ndarray) and times.dtype != object
    if isinstance(times, list | tuple):
        is_numpy = any(isinstance(time, np.datetime64) for time in times[:1])
    elif getattr(getattr(times, "dtype", None), "tz", None) and hasattr(times, "array"):
        times = times.array  # NumPy would make an object of each time in a pandas index
    table = as_table(times)
    if not isinstance(table, DenseTable) or table.schema.n_columns > 1:
        raise ValueError("times must be one time or one column of them")
    if table.n_rows != n_rows:
        raise ValueError(f"there are {table.n_rows:,} times for {n_rows:,} rows")
    found = table.schema.kind(0)
    if not n_rows or (found is not known and is_blank(table, 0)):
        return np.full(n_rows, NO_TIME), known
    kind = _agreeing(known, found, is_numpy, "times")
    counts = table.split_columns()[0][0:n_rows]
    return np.ascontiguousarray(np.ma.filled(counts, NO_TIME)), kind


def _agreeing(known: Kind | None, found: Kind, is_numpy: bool, name: str) -> Kind:
    """NumPy's times cannot have a zone, so beside zoned ones they are in UTC."""
    if found not in (Kind.DATETIME, Kind.ZONED):
        raise TypeError(
            f"{name} must hold dates or times, not {found.phrase}{_HINTS.get(found, '')}"
        )
    if known is None or known is found or is_numpy:
        return known or found
    raise TypeError(
        f"the window has had {known.phrase}, but {name} holds {found.phrase}: "
        "give all of them a zone, or none"
    )


def _count_of(time: np.datetime64, name: str) -> int:
    """As `cell_microseconds`, in a tenth of the time for the usual units."""
    if (count := int.from_bytes(time.data, sys.byteorder, signed=True)) == NO_TIME:
        return NO_TIME
    if (size := _NANOSECONDS.get(time.dtype)) and abs(found := count * size // 1000) < 2**63:
        return int(found)
    return cell_microseconds(time, Kind.DATETIME, name) or 0
