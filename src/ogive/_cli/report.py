"""`ogive show`: a sketch as a table or as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from ogive._base.notes import printable, shorten
from ogive._input import Kind
from ogive._input.reading.choosing import split_names
from ogive._input.times import as_times
from ogive._sketch.sketch import Sketch

BARS = " ▁▂▃▄▅▆▇█"
ASCII_BARS = " .:-=+*#@"
N_BARS = 16
N_LEADERS = 3
MICROSECONDS = {"D": 86_400 * 10**6, "m": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
TAIL = 0.005  # of the weight, left off each side of a picture so that outliers do not flatten it


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    kind: Kind = Kind.NUMBER


def select_columns(sketch: Sketch, wanted: Sequence[str]) -> list[Column]:
    names = [str(name) for name in sketch.columns or range(np.size(sketch.count))]
    indexes = {name: index for index, name in enumerate(names)}
    chosen = split_names(wanted, indexes) or names
    if absent := [name for name in chosen if name not in indexes]:
        known = shorten(", ".join(map(repr, names)), 120)
        raise ValueError(f"the sketch has no column {absent[0]!r}; it has {known}")
    return [Column(indexes[name], name, sketch._schema.kind(indexes[name])) for name in chosen]


def quantiles(sketch: Sketch, shares: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
    """[share, column], whether the sketch was fed a table or a single column."""
    return np.reshape(sketch.quantile(shares), (len(shares), -1)).astype(np.float64)


def body(sketch: Sketch) -> NDArray[np.float64]:
    """[2, column]: the finite range that holds all but the tails of each column."""
    values = quantiles(sketch, np.linspace(TAIL, 1 - TAIL, 199))
    constant = values[0] == values[-1]
    values[0, constant], values[-1, constant] = quantiles(sketch, [0, 1])[:, constant]
    values[np.isinf(values)] = np.nan
    return np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])


def histograms(sketch: Sketch) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Evenly spaced edges over each column's body, and the shares of weight between them."""
    low, high = np.nan_to_num(body(sketch))
    steps = np.linspace(0, 1, N_BARS + 1)[:, None]
    with np.errstate(over="ignore"):  # at the ends of float64
        edges = np.maximum.accumulate(np.clip(low * (1 - steps) + high * steps, low, high))
        points = np.concatenate([np.nextafter(edges[:1], -np.inf), edges[1:]])
    return edges, np.nan_to_num(np.diff(sketch.rank(points), axis=0))


def as_json(sketch: Sketch, columns: Sequence[Column], shares: Sequence[float]) -> str:
    values = quantiles(sketch, shares)
    edges, masses = histograms(sketch)
    fields = {
        field: np.ravel(getattr(sketch, field)).tolist()
        for field in ("count", "missing", "total_weight", "min", "max", "error_bound")
    }
    described = [
        {"name": column.name}
        | ({"kind": column.kind.public} if sketch._schema.kinds else {})
        | {field: _json_number(each[column.index]) for field, each in fields.items()}
        | {
            "quantiles": {
                f"{share:.15g}": _json_number(value)
                for share, value in zip(shares, values[:, column.index].tolist(), strict=True)
            },
            "histogram": {
                "edges": edges[:, column.index].tolist(),
                "shares": masses[:, column.index].tolist(),
            },
        }
        | _json_extras(sketch, column)
        for column in columns
    ]
    return json.dumps({"epsilon": sketch.epsilon, "columns": described}, indent=2, allow_nan=False)


def _json_extras(sketch: Sketch, column: Column) -> dict[str, Any]:
    if not column.kind.is_category:
        return {"zoned": column.kind is Kind.ZONED} if column.kind.public == "datetime" else {}
    values, weights = sketch[column.index].categories()
    found = [
        {"value": _json_number(value) if isinstance(value, float) else value, "weight": weight}
        for value, weight in zip(values, weights.tolist(), strict=True)
    ]
    return {"histogram": None, "categories": found}


def leaders(sketch: Sketch, column: Column, count: int) -> list[tuple[str, float]]:
    """The heaviest categories as safe text, each with its share of the weight."""
    values, weights = (part := sketch[column.index]).categories()
    names = (shorten(printable(str(value)), 20) or "''" for value in values[:count])
    return list(zip(names, (weights[:count] / part.total_weight).tolist(), strict=True))


def _json_number(value: float) -> float | str | None:
    if math.isfinite(value):
        return value
    return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def as_table(sketch: Sketch, columns: Sequence[Column], shares: Sequence[float], bars: str) -> str:
    values = quantiles(sketch, shares)
    _, masses = histograms(sketch)
    counts, missing, errors = map(np.ravel, (sketch.count, sketch.missing, sketch.error_bound))
    headings = [{0.0: "min", 1.0: "max"}.get(share, f"{100 * share:.10g}%") for share in shares]
    rows = [["column", "count", "missing", *headings, "error", "histogram"]]
    rows += [
        [
            printable(column.name),
            f"{counts[column.index]:,}",
            f"{missing[column.index]:,}",
            *format_values(values[:, column.index], column.kind),
            format_error(errors[column.index]),
            _listing(leaders(sketch, column, N_LEADERS))
            if column.kind.is_category
            else _sparkline(masses[:, column.index], bars),
        ]
        for column in columns
    ]
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join(_align(row, widths) for row in rows)


def _align(row: list[str], widths: list[int]) -> str:
    name = row[0] + " " * (widths[0] - cell_len(row[0]))
    numbers = map(str.rjust, row[1:-1], widths[1:-1])
    return "  ".join([name, *numbers, row[-1]]).rstrip()


def format_values(values: NDArray[np.float64], kind: Kind) -> list[str]:
    """Times are written no finer than these need, and to the second if they span a minute."""
    if not kind.is_time or np.isnan(values).all():
        return [*map(format_number, values)]
    known = values[~np.isnan(values)]
    is_wide = np.ptp(known) >= MICROSECONDS["m"]
    unit = next(
        unit
        for unit, size in MICROSECONDS.items()
        if not (known % size).any() or (unit == "s" and is_wide)
    )
    if kind is Kind.DURATION:
        return [_duration(value, is_fine=unit in ("ms", "us")) for value in values]
    zone: Any = "UTC" if kind is Kind.ZONED else "naive"
    texts = np.datetime_as_string(as_times(values, kind), unit, zone, "unsafe")  # type: ignore[call-overload]
    return list(texts.tolist())


def _duration(value: float, *, is_fine: bool) -> str:
    seconds, micros = divmod(abs(int(value)), 10**6)
    days, clock = divmod(seconds, 86_400)
    text = f"{clock // 3600}:{clock // 60 % 60:02}:{clock % 60:02}" + f".{micros:06}" * is_fine
    return "-" * bool(value < 0) + f"{days}d " * bool(days) + text


def _listing(shares: Sequence[tuple[str, float]]) -> str:
    return ", ".join(f"{name} {share:.{0 if share >= 0.095 else 1}%}" for name, share in shares)


def format_number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 and value % 1 == 0 else f"{value:.6g}"


def format_error(bound: float) -> str:
    """Rounded up, so that what is printed is still a bound."""
    if not bound > 0:
        return "exact"
    digits = 1 - math.floor(math.log10(100 * bound))
    return f"{math.ceil(100 * bound * 10**digits) / 10**digits:g}%"


def _sparkline(masses: NDArray[np.float64], bars: str) -> str:
    if masses.max() <= 0:
        return ""
    heights = np.ceil(masses.clip(0) / masses.max() * (len(bars) - 1)).astype(int)
    return "".join(bars[height] for height in heights)
