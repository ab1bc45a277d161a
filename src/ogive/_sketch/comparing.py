"""`ogive.compare`: how far each column has drifted, as an interval that certainly holds it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive._base.notes import printable
from ogive._base.threads import importing
from ogive._input.conforming import KindError
from ogive._input.schema import listed
from ogive._sketch.display.formats import format_bounds, format_number
from ogive._sketch.display.shapes import Column, columns_of
from ogive._sketch.display.tables import Table
from ogive._sketch.distances import Cause, Distance, distance, largest_shift, missing_share
from ogive._sketch.measures import Measures
from ogive._sketch.sketch import Sketch


class Change(NamedTuple):
    """One column on both sides. `after` is None if it is gone."""

    before: Column
    after: Column | None
    distance: Distance
    old_missing: float
    new_missing: float
    is_rough: bool = False  # measured by `largest_shift`

    @property
    def measure(self) -> str:
        return "share" if self.is_rough else "TV" if self.before.kind.is_category else "KS"

    @property
    def kinds(self) -> str:
        assert self.after is not None
        return f"{self.before.kind.phrase} in old, but {self.after.kind.phrase} in new"


class Drift:
    """What `compare` found. It prints as a table.

    Per-column results are arrays of [columns], or scalars if both sketches were of 1-D input.

    Attributes
    ----------
    columns : list of str, or None
        The names of the old sketch's columns, in its order, but with those that are gone last.
    low, high : ndarray of float64
        The true distance is certainly from one to the other. Neither is ever NaN.
    psi : ndarray of float64
        An estimate of the population stability index.
    cause : ndarray of str
        What gives the distance: "values", "new categories" or "missing"; or, where it is 1 for
        want of data, "no values", "no rows" or "gone".
    only_old, only_new : list of str
        The columns that one sketch lacks.
    """

    def __init__(
        self,
        old: Sketch,
        new: Sketch,
        wanted: Collection[str] | None = None,
        rough: Collection[str] = (),
    ) -> None:
        self._old, self._new = old, new
        pairs, self.only_new = match_columns(old, new, wanted)
        self._changes = [_measure(old, new, *pair, pair[0].name in rough) for pair in pairs]
        self.only_old = [before.name for before, after in pairs if after is None]
        self.columns = [before.name for before, _ in pairs] if old.columns or new.columns else None
        self._gather(0 if old._schema.is_vector and new._schema.is_vector else slice(None))

    def _gather(self, place: int | slice) -> None:
        figures = np.array([each.distance[:3] for each in self._changes]).reshape(-1, 3).T.copy()
        self.low, self.high, self.psi = figures[:, place]
        self.cause = np.array([each.distance.cause.value for each in self._changes], str)[place]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_changes" in state:
            vars(self).update(state)
        else:  # pickled by release 2.0, which measured less
            Drift.__init__(self, state["_old"], state["_new"])

    def plot(self) -> Any:
        """Return a Matplotlib figure of each column, before and after."""
        with importing:  # Matplotlib is optional, and slow
            from ogive._sketch.display.plots import draw_drift

        return draw_drift(self._old, self._new, [change[:3] for change in self._changes])

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the printed table's columns, by their headings."""
        return self._table().to_dict()

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self, verdicts: list[str] | None = None) -> Table:
        changes = self._changes
        data: dict[str, list[Any]] = {"column": [each.before.name for each in changes]}
        data["distance"] = [each.measure for each in changes]
        data |= {name: np.ravel(getattr(self, name)).tolist() for name in ("low", "high", "psi")}
        data["old missing"] = [each.old_missing for each in changes]
        data["new missing"] = [each.new_missing for each in changes]
        data["cause"] = np.ravel(self.cause).tolist()
        data |= {} if verdicts is None else {"verdict": verdicts}

        def spell(row: int) -> list[str]:
            name, measure, low, high, psi, *rest = (cells[row] for cells in data.values())
            missing = (f"{share:.2%}" for share in rest[:2])
            figures = *format_bounds(low, high), format_number(round(psi, 4))
            return [printable(name), measure, *figures, *missing, *rest[2:]]

        sides = {"old": self.only_old, "new": self.only_new}
        notes = [printable(f"Only in {side}: {listed(own)}") for side, own in sides.items() if own]
        return Table(data, spell, {0, 1, 7, 8}, notes)


def compare(old: Sketch, new: Sketch) -> Drift:
    """Measure how far each column's distribution has moved, from 0 to 1.

    For numbers and times the distance is Kolmogorov-Smirnov's: the most by which the two shares of
    weight at or below any value differ. For categories it is the total variation: the share of
    weight that would have to move. If the share of missing cells changed by more, that change is
    the distance. It is 1 if the column is gone, or has values on one side only, or if a side has
    no rows. A float32 copy is no drift, unless it has joined many values.

    Parameters
    ----------
    old, new : Sketch
        Columns are matched by name, or by position if either has no names or both are of 1-D input.

    Returns
    -------
    drift
        It prints as a table, and has `columns`, `plot()` and `to_dict()`. For each column of `old`,
        the true distance is certainly from `low` to `high`, `cause` says what gives it, and `psi`
        estimates the population stability index. `only_old` and `only_new` list the columns that
        one side lacks.

    Raises
    ------
    TypeError
        If either is not a `Sketch`, or a column has another kind in each.
    ValueError
        If columns without names differ in number.

    Examples
    --------
    >>> drift = ogive.compare(ogive.Sketch().update([1, 2, 3, 4]), ogive.Sketch().update([3, 4]))
    >>> print(drift.low, drift.high)
    0.5 0.5
    >>> drift = ogive.compare(ogive.Sketch().update([1, 1]), ogive.Sketch().update([1, None]))
    >>> print(drift.low, drift.cause)
    0.5 missing
    """
    for name, sketch in (("old", old), ("new", new)):
        if not isinstance(sketch, Sketch):
            remedy = "use groups[key], window.merged() or ogive.sketch(data)"
            raise TypeError(f"{name} must be a Sketch, not {type(sketch).__name__}: {remedy}")
    drift = Drift(old._frozen(), new._frozen())
    for change in drift._changes:
        if change.distance.cause is Cause.KIND:
            raise KindError(f"column {change.before.name!r} holds {change.kinds}")
    return drift


def match_columns(
    old: Measures, new: Measures, wanted: Collection[str] | None
) -> tuple[list[tuple[Column, Column | None]], list[str]]:
    """Each wanted column of the old side with its match, and the names that only the new has."""
    before, after = old._schema, new._schema
    if before.is_vector and after.is_vector:  # such as sketch["a"] beside sketch["b"]
        before = before.named_after(after)
        after = replace(after, names=before.names)
    elif not (before.names and after.names):
        if not (new._state.n_rows or after.names):  # a new Sketch has yet to get its columns
            after = before
        elif before.n_columns != after.n_columns:
            raise ValueError(
                f"old has {before.n_columns:,} columns and new has {after.n_columns:,}, "
                "and without names on both sides they cannot be matched"
            )
        before, after = before.named_after(after), after.named_after(before)
    ours, theirs = (
        {each.name: each for each in columns_of(side) if wanted is None or each.name in wanted}
        for side in (before, after)
    )
    pairs = [(column, theirs.get(name)) for name, column in ours.items()]
    pairs.sort(key=lambda pair: pair[1] is None)
    return pairs, [name for name in theirs if name not in ours]


def _measure(
    old: Sketch, new: Sketch, before: Column, after: Column | None, is_rough: bool
) -> Change:
    first = old[before.index]._state
    if after is None:
        return Change(before, None, distance(first, None), missing_share(first), 1.0, is_rough)
    second = new[after.index]._state if new._state.n_rows else new._state
    found = (largest_shift if is_rough else distance)(first, second)
    return Change(before, after, found, missing_share(first), missing_share(second), is_rough)
