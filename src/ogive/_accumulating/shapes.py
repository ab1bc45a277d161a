"""What the parts of a round must agree on, so that they merge in any order without an error."""

from typing import NamedTuple

import numpy as np

from ogive._base.limits import MAX_COUNT, MAX_WEIGHT
from ogive._binning.histogram import Histogram
from ogive._input import Kind, Schema
from ogive._input.conforming import changed_kind, check_chosen
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

Part = Sketch | GroupedSketch | Histogram


class Columns(NamedTuple):
    """Those of a table, or the parts of a key."""

    schema: Schema
    kinds: tuple[Kind | None, ...]  # None while a column has had no value

    def joined(self, other: "Columns") -> "Columns":
        positions = self.schema.positions_in(other.schema) or range(len(self.kinds))
        # Named columns may come in any order, so the order of merging would place unnamed ones.
        if len(self.kinds) > 1 and (self.schema.names is None) != (other.schema.names is None):
            raise ValueError("the columns must have names in every part of a round, or in none")
        kinds = []
        for column, (ours, place) in enumerate(zip(self.kinds, positions, strict=True)):
            theirs = other.kinds[place]
            if ours and theirs and ours is not theirs:
                raise changed_kind(self.schema.label(column), ours, theirs)
            kinds.append(ours or theirs)
        return Columns(self.schema.named_after(other.schema), tuple(kinds))


class Shape(NamedTuple):
    """Of one part, or of all in a round."""

    columns: Columns | None = None
    keys: Columns | None = None
    n_rows: int = 0
    size: float = 0.0  # no weight, and no sum in a histogram, is larger

    @classmethod
    def of(cls, part: Part) -> "Shape":
        if isinstance(part, Histogram):
            size = max(np.abs(part.gradient).max(), np.abs(part.hessian).max())
            return cls(None, None, int(part.count.max()), float(size))
        state, keys = part._state, None
        schema, totals = state.schema, state.totals
        if not (totals.n_rows or schema.names):
            return cls()
        own = (None if state.is_vacant(i) else schema.kind(i) for i in range(schema.n_columns))
        columns = Columns(schema, tuple(own))
        if isinstance(part, GroupedSketch) and (known := part._state.keys).schema:
            kinds = (None if kind is Kind.NUMBER else kind for kind in known.kinds)
            keys = Columns(known.schema, tuple(kinds))
        return cls(columns, keys, totals.n_rows, totals.weight * totals.unit)

    def joined(self, other: "Shape") -> "Shape":
        if (n_rows := self.n_rows + other.n_rows) > MAX_COUNT:
            raise ValueError("the count of rows would overflow int64")
        if not (size := self.size + other.size) <= MAX_WEIGHT / 2:  # sums round by their order
            raise ValueError("the round's sums could overflow float64")
        try:
            keys = _joined(self.keys, other.keys)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the part's keys are not like the round's: {error}") from None
        return Shape(_joined(self.columns, other.columns), keys, n_rows, size)


def _joined(ours: Columns | None, theirs: Columns | None) -> Columns | None:
    return ours.joined(theirs) if ours and theirs else ours or theirs


def taken(part: object, empty: Part) -> Part:
    """A copy of `part` with the settings of `empty`, which its sender can no longer change."""
    if not isinstance(part, type(empty)):
        raise TypeError(
            f"a part must be a {type(empty).__name__} or its bytes, not {type(part).__name__}"
        )
    copy: Part = empty + part  # type: ignore[operator]
    if isinstance(copy, Histogram) or isinstance(empty, Histogram):
        return copy
    state, asked = copy._flush()._state, empty._state.settings
    if state.settings != asked:
        raise ValueError(
            f"the part, with {state.settings.accuracy} max_categories={copy.max_categories}, would "
            f"weaken the accumulator's {asked.accuracy} max_categories={asked.max_categories}"
        )
    if state.n_rows:
        check_chosen(asked.categorical, state.schema)
    return copy
