"""A state's keys and columns as series: their labels' values, and what each one holds."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch
from ogive._sketch.state import State

MISSING = "<missing>"  # Prometheus would not tell an empty value from the key ""
_ESCAPED = "<text "


class Series(NamedTuple):
    key: tuple[str, ...]
    column: str | None  # None after 1-D input


class Reading(NamedTuple):
    weight: float
    total: float  # the sum of weight times value; 0 if that is not finite
    is_counter: bool  # whether that sum is finite, and has no negative term
    quantiles: Sequence[float]

    def plus(self, other: "Reading") -> "Reading":
        """With these quantiles."""
        sums = self.weight + other.weight, self.total + other.total
        return Reading(*sums, self.is_counter and other.is_counter, self.quantiles)


NO_ROWS = Reading(0, 0, True, ())


def read(state: Any, shares: Sequence[float], n_threads: int | None) -> dict[Series, Reading]:
    """Of a `State` or a `GroupState`. Times are in seconds, and categories have no series."""
    schema = state.schema
    as_table = state._replace(schema=replace(schema, is_vector=False))  # so times answer as numbers
    source: Any = (Sketch if isinstance(state, State) else GroupedSketch)._of(as_table, n_threads)
    keys = [()] if isinstance(state, State) else [*map(_label_values, source.keys)]
    places = [i for i in range(schema.n_columns) if not schema.kind(i).is_category]
    names = [None] if schema.is_vector else schema.names or range(schema.n_columns)
    columns = [None if names[i] is None else _as_text(names[i]) for i in places]
    if not (keys and places):
        return {}
    units = np.array([1e6 if schema.kind(i).is_time else 1 for i in places])

    def by_series(found: Any) -> Any:
        return found.reshape(-1, len(keys), schema.n_columns)[..., places]

    weights = by_series(source.total_weight)
    with np.errstate(all="ignore"):
        totals = np.where(weights > 0, by_series(source.mean) / units * weights, 0)
        quantiles = by_series(source.quantile(shares)) / units if shares else weights[:0]
    is_finite = np.isfinite(totals)
    found = weights, np.where(is_finite, totals, 0), is_finite & ~(by_series(source.min) < 0)
    readings = map(
        Reading,
        *(each.ravel().tolist() for each in found),
        quantiles.reshape(len(shares), weights.size).T.tolist(),
    )
    series = itertools.starmap(Series, itertools.product(keys, columns))
    return dict(zip(series, readings, strict=True))


def _label_values(key: object) -> tuple[str, ...]:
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
