"""`--window`, `--step` and `--time`: a window's settings, its rows' times, and what it holds."""

import datetime
import re
from typing import Any

import click
import numpy as np
import pyarrow as pa

import ogive
from ogive._base.limits import MAX_PANES
from ogive._base.notes import plural
from ogive._input import Kind
from ogive._input.reading.columns.survey import UNSEEN
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader
from ogive._input.schema import listed

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}  # in milliseconds
_EPOCH_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # in microseconds
_YEAR_10_000 = 253_402_300_800e6  # in microseconds
_ROUND_STEPS = "1d", "6h", "1h", "10m", "1m", "10s", "1s", "100ms", "10ms"
_FEWEST_PANES = 24  # unless --step is given
_MILLISECOND = datetime.timedelta(milliseconds=1)


def duration(text: str) -> str:
    """An option's value, in its one spelling."""
    return spelled(_length(text))


def spelled(length: datetime.timedelta) -> str:
    for unit, size in _UNITS.items():
        if not length % (size * _MILLISECOND):
            return f"{length // (size * _MILLISECOND)}{unit}"
    return str(length)


def _length(text: str) -> datetime.timedelta:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,7})(ms|[smhd])", text)):
        raise click.BadParameter(f"give a length such as 500ms, 30s, 15m, 1h or 7d, not {text!r}")
    return int(found[1]) * _UNITS[found[2]] * _MILLISECOND


def new_window(empty: Any, window: str, step: str | None) -> ogive.Window:
    whole = _length(window)
    fitting = (
        each
        for each in map(_length, _ROUND_STEPS)
        if not whole % each and whole / each >= _FEWEST_PANES
    )
    pane = _length(step) if step else next(fitting, _MILLISECOND)
    if whole % pane or whole // pane > MAX_PANES:
        raise ValueError(f"--window {window} must be from 1 to {MAX_PANES:,} whole times --step")
    return ogive.Window(empty, whole // pane, step=pane)


def settings_of(saved: Any) -> dict[str, str | None]:
    """The options that made it."""
    step = getattr(saved, "step", None)
    return {"window": step and spelled(step * saved.panes), "step": step and spelled(step)}


def split_unit(time: str) -> tuple[str, str | None]:
    """The column of --time, and the unit of its numbers."""
    name, _, unit = time.rpartition("=")
    return (name, unit) if name and unit in _EPOCH_UNITS else (time, None)


def choose_time(reader: TableReader, time: str) -> str:
    name, unit = split_unit(time)
    if name not in (known := [*reader.chooser.owners]):
        raise ValueError(f"there is no column {name!r} for --time; there are {listed(known)}")
    reader.choose_columns([name])
    if (kind := reader.kinds[name]) in ([Kind.NUMBER] if unit else [Kind.DATETIME, Kind.ZONED]):
        return name
    problem = f"holds {kind.phrase}, not {'numbers' if unit else 'dates or times'}"
    if kind is Kind.NUMBER:
        problem += f"; for seconds from 1970 pass --time {name}=s, or else =ms, =us or =ns"
    if reader.chooser.findings([name])[name] is UNSEEN:
        problem = "has no value in the first rows"
    raise ValueError(f"column {name!r} of --time {problem}")


def times_of(reader: TableReader, batch: FileRows, time: str | None) -> Any:
    """Without a column, the rows' time is that of their arrival."""
    if time is None:
        return now()
    name, unit = split_unit(time)
    cells = reader.table(batch, [name])[name]
    if unit is None:
        return cells
    numbers = cells.cast(pa.float64(), safe=False).to_numpy()
    with np.errstate(over="ignore"):
        micros = np.rint(numbers * _EPOCH_UNITS[unit])
    for index in np.flatnonzero(is_far := abs(micros) >= _YEAR_10_000)[:1]:
        problem = f"{numbers[index]:.15g} {unit} is over 8,000 years from 1970"
        raise batch.error(name, index, problem, "check the unit of --time", alike=is_far)
    return pa.array(
        np.nan_to_num(micros).astype(np.int64), pa.timestamp("us", "UTC"), np.isnan(micros)
    )


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def left_out(window: ogive.Window) -> dict[str, int]:
    """The rows that it was given and does not hold, by cause, but for those that it has passed."""
    return {
        "older than the window": window.late,
        "far ahead of the window": window.early,
        "without a time": window.untimed,
    }


def about(window: ogive.Window) -> str:
    length = settings_of(window)["window"] or plural(window.panes, "pane")
    end = "" if window.end is None else f" up to {np.datetime_as_string(window.end, 'auto')}"
    end += "Z" * ("T" in end and window._ring.zone is Kind.ZONED)
    counts = [
        f"{plural(count, 'row')} {cause}" for cause, count in left_out(window).items() if count
    ]
    return f"a window of {length}{end}" + f", which left out {', '.join(counts)}" * bool(counts)
