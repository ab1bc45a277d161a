"""A state's keys and columns as series: their labels' values, and what each one holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch
from ogive._sketch.state import State

MISSING = "<missing>"  # Prometheus would not tell an empty value from the key ""
_ESCAPED = "<text "


class Reading(NamedTuple):
    keys: list[Any]  # a sketch has one, of no parts
    columns: list[str | None]  # None after 1-D input
    totals: NDArray[np.float64]  # [keys, columns, 2]: the weight, and the sum of weight times value
    quantiles: NDArray[np.float64]  # [keys, columns, shares]
    part_names: tuple[str, ...] | None  # of the keys


def read(state: Any, shares: Sequence[float] = (), n_threads: int | None = 1) -> Reading:
    """Of a `State` or a `GroupState`. Times are in seconds, and categories have no series."""
    schema = state.schema
    as_table = state._replace(schema=replace(schema, is_vector=False))  # so times answer as numbers
    source: Any = (Sketch if isinstance(state, State) else GroupedSketch)._of(as_table, n_threads)
    keys = [()] if isinstance(state, State) else state.keys.values()
    places = [i for i in range(schema.n_columns) if not schema.kind(i).is_category]
    names = [None] if schema.is_vector else schema.names or range(schema.n_columns)
    columns = [None if names[i] is None else _as_text(names[i]) for i in places]
    totals, quantiles = (np.zeros((len(keys), len(places), n)) for n in (2, len(shares)))
    units = np.array([1e6 if schema.kind(i).is_time else 1 for i in places])

    def by_series(found: Any) -> Any:
        return found.reshape(-1, len(keys), schema.n_columns)[..., places]

    with np.errstate(all="ignore"):
        if totals.size:
            totals[..., 0] = weights = by_series(source.total_weight)[0]
            totals[..., 1] = np.where(weights > 0, by_series(source.mean)[0] / units * weights, 0)
        if quantiles.size:
            quantiles = np.moveaxis(by_series(source.quantile(shares)) / units, 0, -1)
    parts = None if isinstance(state, State) else state.keys.schema
    return Reading(keys, columns, totals, quantiles, None if parts is None else parts.names)


def label_values(key: object) -> tuple[str, ...]:
    return tuple(map(_as_text, key)) if isinstance(key, tuple) else (_as_text(key),)


def _as_text(value: object) -> str:
    """Distinct values of one kind get distinct texts, all of which UTF-8 can spell."""
    if value is None:
        return MISSING
    text = str(value)
    is_unicode = text.isascii() or text.encode(errors="replace").decode() == text
    if is_unicode and text != MISSING and not text.startswith(_ESCAPED):
        return text
    return f"{_ESCAPED}{text!a}>"
