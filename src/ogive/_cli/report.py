"""`ogive show`: a sketch as a table or as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from ogive._base.notes import printable, shorten
from ogive._input.reading.table_reader import split_names
from ogive._sketch.sketch import Sketch

BARS = " ▁▂▃▄▅▆▇█"
ASCII_BARS = " .:-=+*#@"
N_BARS = 16
TAIL = 0.005  # of the weight, left off each side of a picture so that outliers do not flatten it


@dataclass(frozen=True)
class Column:
    index: int
    name: str


def select_columns(sketch: Sketch, wanted: Sequence[str]) -> list[Column]:
    names = [str(name) for name in sketch.columns or range(np.size(sketch.count))]
    indexes = {name: index for index, name in enumerate(names)}
    chosen = split_names(wanted, indexes) or names
    if absent := [name for name in chosen if name not in indexes]:
        known = shorten(", ".join(map(repr, names)), 120)
        raise ValueError(f"the sketch has no column {absent[0]!r}; it has {known}")
    return [Column(indexes[name], name) for name in chosen]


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
        for column in columns
    ]
    return json.dumps({"epsilon": sketch.epsilon, "columns": described}, indent=2, allow_nan=False)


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
            *map(format_number, values[:, column.index]),
            format_error(errors[column.index]),
            _sparkline(masses[:, column.index], bars),
        ]
        for column in columns
    ]
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join(_align(row, widths) for row in rows)


def _align(row: list[str], widths: list[int]) -> str:
    name = row[0] + " " * (widths[0] - cell_len(row[0]))
    numbers = map(str.rjust, row[1:-1], widths[1:-1])
    return "  ".join([name, *numbers, row[-1]]).rstrip()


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
