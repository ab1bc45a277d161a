"""`describe`: a row for each column, or for each key's column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.notes import printable
from ogive._input import Kind, Schema
from ogive._sketch.display.formats import (
    format_error,
    format_key,
    format_leaders,
    format_values,
    heading_of,
)
from ogive._sketch.display.shapes import Column, as_numbers_again, columns_of, leaders
from ogive._sketch.display.tables import Table

USUAL_SHARES = 0, 0.25, 0.5, 0.75, 0.99, 1


def describe(
    source: Any,
    shares: Sequence[float],
    keys: Sequence[Any] | None = None,
    columns: Sequence[Column] | None = None,
) -> Table:
    """`source` is a sketch, or with `keys` a grouped one, whose rows go in the keys' order."""
    schema: Schema = source._schema
    columns = columns or columns_of(schema)
    order = [0] if keys is None else sorted_places(keys)
    places = np.array([column.index for column in columns], np.intp)
    cells = np.ix_(np.array(order, np.intp), places)

    def read(found: Any) -> list[Any]:
        chosen: NDArray[Any] = as_numbers_again(found).reshape(-1, schema.n_columns)[cells]
        return chosen.ravel().tolist()  # type: ignore[no-any-return]

    rows = [(place, column) for place in order for column in columns]
    data: dict[str, list[Any]] = {} if keys is None else {"key": [keys[i] for i, _ in rows]}
    data["column"] = [column.name for _, column in rows]
    data |= {name: read(getattr(source, name)) for name in ("count", "missing", "mean", "std")}
    quantiles = dict(zip(map(heading_of, shares), map(read, source.quantile(shares)), strict=True))
    data |= quantiles | {"error": read(source.error_bound)}
    on_left = {*range(1 + (keys is not None))}
    if any(column.kind.is_category for column in columns):
        data["heaviest"] = [
            format_leaders(leaders(source if keys is None else source[keys[i]], column, 3))
            if column.kind.is_category
            else ""
            for i, column in rows
        ]
        on_left.add(len(data) - 1)

    def spell(row: int) -> list[str]:
        kind, own = rows[row][1].kind, {name: values[row] for name, values in data.items()}
        return [
            *([] if keys is None else [format_key(own["key"], *source._state.keys.kinds)]),
            printable(own["column"]),
            *(f"{own[name]:,}" for name in ("count", "missing")),
            *format_values(np.array([own["mean"]]), kind),
            *format_values(np.array([own["std"]]), Kind.DURATION if kind.is_time else kind),
            *format_values(np.array([own[name] for name in quantiles]), kind),
            format_error(own["error"]),
            *([own["heaviest"]] if "heaviest" in own else []),
        ]

    return Table(data, spell, on_left)


def sorted_places(keys: Sequence[Any]) -> list[int]:
    """A missing key, or part of one, comes last."""

    def rank(place: int) -> list[tuple[bool, Any]]:
        parts = keys[place] if isinstance(keys[place], tuple) else [keys[place]]
        return [(part is None, part) for part in parts]

    return sorted(range(len(keys)), key=rank)
