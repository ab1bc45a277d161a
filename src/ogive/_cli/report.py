"""`ogive show`: a sketch as a table or as JSON."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.notes import printable, shorten
from ogive._input import Kind
from ogive._input.reading.columns.choosing import split_names
from ogive._sketch.display.description import sorted_places
from ogive._sketch.display.formats import (
    format_error,
    format_key,
    format_leaders,
    format_values,
    heading_of,
)
from ogive._sketch.display.shapes import (
    Column,
    as_numbers_again,
    body,
    columns_of,
    leaders,
    quantiles,
)
from ogive._sketch.display.tables import aligned
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

BARS = " ▁▂▃▄▅▆▇█"
ASCII_BARS = " .:-=+*#@"
N_BARS = 16
N_LEADERS = 3
FIELDS = "count", "missing", "total_weight", "min", "max", "mean", "std", "error_bound"


def select_columns(sketch: Sketch | GroupedSketch, wanted: Sequence[str]) -> list[Column]:
    columns = {column.name: column for column in columns_of(sketch._schema)}
    chosen = split_names(wanted, columns) or [*columns]
    if absent := [name for name in chosen if name not in columns]:
        known = shorten(", ".join(map(repr, columns)), 120)
        raise ValueError(f"the sketch has no column {absent[0]!r}; it has {known}")
    return [columns[name] for name in chosen]


def histograms(sketch: Sketch) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Evenly spaced edges over each column's body, and the shares of weight between them."""
    low, high = np.nan_to_num(body(sketch))
    steps = np.linspace(0, 1, N_BARS + 1)[:, None]
    with np.errstate(over="ignore"):  # at the ends of float64
        edges = np.maximum.accumulate(np.clip(low * (1 - steps) + high * steps, low, high))
        points = np.concatenate([np.nextafter(edges[:1], -np.inf), edges[1:]])
    return edges, np.nan_to_num(np.diff(sketch.rank(points), axis=0))


def as_json(sketch: Sketch, columns: Sequence[Column], shares: Sequence[float]) -> str:
    [described], (edges, masses) = _described(sketch, columns, shares), histograms(sketch)
    for own, column in zip(described, columns, strict=True):
        bars = {
            "edges": edges[:, column.index].tolist(),
            "shares": masses[:, column.index].tolist(),
        }
        own |= {"histogram": bars} | _json_extras(sketch, column)
    return dump(_json_settings(sketch) | {"columns": described})


def groups_as_json(
    groups: GroupedSketch, columns: Sequence[Column], shares: Sequence[float]
) -> str:
    keys, described, parts = groups.keys, _described(groups, columns, shares), groups._state.keys
    for place, column in enumerate(columns):
        for key, own in zip(
            keys if column.kind is not Kind.NUMBER else (), described, strict=False
        ):
            own[place] |= _json_extras(groups[key], column)
            own[place].pop("histogram", None)
    found = [
        {"key": json_key(keys[i], *parts.kinds), "columns": described[i]}
        for i in sorted_places(keys)
    ]
    return dump(
        _json_settings(groups) | {"by": parts.schema and parts.schema.names, "groups": found}
    )


def dump(described: dict[str, Any]) -> str:
    return json.dumps(described, indent=2, allow_nan=False)


def _json_settings(sketch: Sketch | GroupedSketch) -> dict[str, Any]:
    return {"epsilon": sketch.epsilon} | ({"tails": sketch.tails} if sketch.tails else {})


def json_key(key: Any, *kinds: Kind) -> Any:
    if isinstance(key, tuple):
        return [*map(json_key, key, kinds)]
    if isinstance(key, np.generic):
        return format_key(key, *kinds)
    return json_number(key) if isinstance(key, float) else key


def _described(
    source: Sketch | GroupedSketch, columns: Sequence[Column], shares: Sequence[float]
) -> list[list[dict[str, Any]]]:
    """Each key's columns, or a sketch's as those of one key."""

    def read(found: Any) -> Any:
        return as_numbers_again(found).reshape(-1, source._schema.n_columns).tolist()

    fields = {field: read(getattr(source, field)) for field in FIELDS}
    labels = (f"{share:.15g}" for share in shares)
    values = dict(zip(labels, map(read, source.quantile(shares)), strict=True))
    return [
        [
            {"name": column.name}
            | ({"kind": column.kind.public} if source._schema.kinds else {})
            | {field: json_number(each[key][column.index]) for field, each in fields.items()}
            | {"quantiles": {q: json_number(each[key][column.index]) for q, each in values.items()}}
            for column in columns
        ]
        for key in range(len(fields["count"]))
    ]


def _json_extras(sketch: Sketch, column: Column) -> dict[str, Any]:
    if not column.kind.is_category:
        return {"zoned": column.kind is Kind.ZONED} if column.kind.public == "datetime" else {}
    values, weights = sketch[column.index].categories()
    found = [
        {"value": json_number(value) if isinstance(value, float) else value, "weight": weight}
        for value, weight in zip(values, weights.tolist(), strict=True)
    ]
    return {"histogram": None, "categories": found}


def json_number(value: float) -> float | str | None:
    if math.isfinite(value):
        return value
    return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def as_table(sketch: Sketch, columns: Sequence[Column], shares: Sequence[float]) -> str:
    bars = BARS if sys.stdout.encoding.lower().startswith("utf") else ASCII_BARS
    values = quantiles(sketch, shares)
    _, masses = histograms(sketch)
    counts, missing, errors = map(np.ravel, (sketch.count, sketch.missing, sketch.error_bound))
    rows = [["column", "count", "missing", *map(heading_of, shares), "error", "histogram"]]
    rows += [
        [
            printable(column.name),
            f"{counts[column.index]:,}",
            f"{missing[column.index]:,}",
            *format_values(values[:, column.index], column.kind),
            format_error(errors[column.index]),
            format_leaders(leaders(sketch, column, N_LEADERS))
            if column.kind.is_category
            else _sparkline(masses[:, column.index], bars),
        ]
        for column in columns
    ]
    return aligned(rows, {0, len(rows[0]) - 1})


def _sparkline(masses: NDArray[np.float64], bars: str) -> str:
    if masses.max() <= 0:
        return ""
    heights = np.ceil(masses.clip(0) / masses.max() * (len(bars) - 1)).astype(int)
    return "".join(bars[height] for height in heights)
