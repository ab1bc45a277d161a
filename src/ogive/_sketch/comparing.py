"""`ogive.compare`: how far each column has drifted, as an interval that certainly holds it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._base.notes import printable
from ogive._input.conforming import KindError
from ogive._input.schema import listed
from ogive._sketch.categories import heaviest_first
from ogive._sketch.curves import Curve, rounding_in, shares_of
from ogive._sketch.display.formats import format_bounds, format_number
from ogive._sketch.display.shapes import Column, columns_of
from ogive._sketch.display.tables import Table
from ogive._sketch.sketch import Sketch

_DECILES = np.arange(1, 10) / 10
_LEAST_SHARE = 1e-4  # in a bin of `psi`, which an empty one would make infinite


class Distance(NamedTuple):
    low: float = np.nan
    high: float = np.nan
    psi: float = np.nan


class Drift:
    """What `compare` found. It prints as a table.

    Per-column results are arrays of [columns], or scalars if both sketches were of 1-D input.

    Attributes
    ----------
    columns : list of str, or None
        The names of the columns that both sketches have, in the old one's order.
    low, high : ndarray of float64
        The true distance is certainly from one to the other. NaN if a side has no values.
    psi : ndarray of float64
        An estimate of the population stability index.
    only_old, only_new : list of str
        The columns that one sketch lacks.
    """

    def __init__(self, old: Sketch, new: Sketch) -> None:
        self._old, self._new = old, new
        self._pairs, self.only_old, self.only_new = _match(old, new)
        self.columns = [a.name for a, _ in self._pairs] if old.columns or new.columns else None
        self._distances = [_distance(old, new, *pair) for pair in self._pairs]
        found = np.array(self._distances).reshape(-1, 3).T.copy()
        is_vector = old._schema.is_vector and new._schema.is_vector
        self.low, self.high, self.psi = found[:, 0] if is_vector else found

    def plot(self) -> Any:
        """Return a Matplotlib figure of each column, before and after."""
        from ogive._sketch.display.plots import draw_drift  # Matplotlib is optional, and slow

        return draw_drift(self._old, self._new, self._pairs, self._distances)

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the printed table's columns, by their headings."""
        return self._table().to_dict()

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self, verdicts: list[str] | None = None) -> Table:
        pairs = self._pairs
        data: dict[str, list[Any]] = {"column": [old.name for old, _ in pairs]}
        data["distance"] = ["TV" if old.kind.is_category else "KS" for old, _ in pairs]
        data |= {name: np.ravel(getattr(self, name)).tolist() for name in Distance._fields}
        for side, (name, sketch) in enumerate((("old", self._old), ("new", self._new))):
            missing = np.ravel(sketch.missing)
            shares = missing / np.maximum(missing + np.ravel(sketch.count), 1)
            data[f"{name} missing"] = shares[[pair[side].index for pair in pairs]].tolist()
        data |= {} if verdicts is None else {"verdict": verdicts}

        def spell(row: int) -> list[str]:
            name, measure, low, high, psi, *rest = (cells[row] for cells in data.values())
            missing = (f"{share:.2%}" for share in rest[:2])
            figures = *format_bounds(low, high), format_number(round(psi, 4))
            return [printable(name), measure, *figures, *missing, *rest[2:]]

        sides = {"old": self.only_old, "new": self.only_new}
        notes = [printable(f"Only in {side}: {listed(own)}") for side, own in sides.items() if own]
        return Table(data, spell, {0, 1, 7}, notes)


def compare(old: Sketch, new: Sketch) -> Drift:
    """Measure how far each column's distribution has moved. Missing cells play no part.

    For numbers and times the distance is Kolmogorov-Smirnov's: the most by which the two shares of
    weight at or below any value differ. For categories it is the total variation: the share of
    weight that would have to move. Both run from 0 to 1.

    Parameters
    ----------
    old, new : Sketch
        Columns are matched by name, or by position if either has no names.

    Returns
    -------
    drift
        It prints as a table, and has `columns`, `plot()` and `to_dict()`. For each column, the
        true distance is certainly from `low` to `high`, which are NaN if a side has no values.
        `psi` estimates the population stability index, over the old sketch's deciles or nine
        heaviest categories. `only_old` and `only_new` list the columns that one side lacks.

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
    """
    for name, sketch in (("old", old), ("new", new)):
        if not isinstance(sketch, Sketch):
            remedy = "use groups[key], window.merged() or ogive.sketch(data)"
            raise TypeError(f"{name} must be a Sketch, not {type(sketch).__name__}: {remedy}")
    return Drift(old._frozen(), new._frozen())


def _match(old: Sketch, new: Sketch) -> tuple[list[tuple[Column, Column]], list[str], list[str]]:
    before, after = old._schema, new._schema
    if not (before.names and after.names):
        if before.n_columns != after.n_columns:
            raise ValueError(
                f"old has {before.n_columns:,} columns and new has {after.n_columns:,}, "
                "and without names on both sides they cannot be matched"
            )
        before, after = before.named_after(after), after.named_after(before)
    ours, theirs = ({each.name: each for each in columns_of(side)} for side in (before, after))
    pairs = [(column, theirs[name]) for name, column in ours.items() if name in theirs]
    only_old = [name for name in ours if name not in theirs]
    return pairs, only_old, [name for name in theirs if name not in ours]


def _distance(old: Sketch, new: Sketch, before: Column, after: Column) -> Distance:
    first, second = old[before.index], new[after.index]
    if not all(each._state.n_pivots or each.total_weight for each in (first, second)):
        return Distance()
    if before.kind is not after.kind:
        kinds = f"{before.kind.phrase} in old, but {after.kind.phrase} in new"
        raise KindError(f"column {before.name!r} holds {kinds}")
    if before.kind.is_category:
        return _total_variation(first, second)
    curves = [Curve.of(each._state.summaries[0]) for each in (first, second)]
    found = _kolmogorov_smirnov(*curves)
    with np.errstate(all="ignore"):
        rounded = [each._replace(values=each.values.astype("f4").astype("f8")) for each in curves]
    are_single = {np.array_equal(a.values, b.values) for a, b in zip(curves, rounded, strict=True)}
    if len(are_single) > 1 and (most := _kolmogorov_smirnov(*rounded).high) < found.low / 2:
        warn(
            f"column {before.name!r} seems to be float32 on one side only: "
            f"with both rounded so, its distance is at most {format_bounds(most, most)[1]}"
        )
    return found


def _kolmogorov_smirnov(old: Curve, new: Curve) -> Distance:
    """Between one pivot of either side and the next, the bounds on both curves are constant."""
    points = np.union1d(old.values, new.values)
    ours, theirs = (np.searchsorted(each.values, points, "right") for each in (old, new))
    is_exact = old.is_whole and new.is_whole and old.total * new.total < 2**53

    def excess(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
        if is_exact:  # one rounding, of the exact result
            return (first * new.total - second * old.total) / (old.total * new.total)
        return shares_of(first, old.total) - shares_of(second, new.total)

    least, most = excess(old.low[ours], new.high[theirs]), excess(old.high[ours], new.low[theirs])
    low, high = max(least.max(), -most.min()), max(most.max(), -least.min())
    places = np.searchsorted(old.shares_through(old.values), _DECILES)
    heavy = old.values[places[old.masses[places] >= old.total / 10]]  # each gets a bin of its own
    with np.errstate(all="ignore"):
        edges = np.union1d(old.values[places], np.nextafter(heavy, -np.inf))
    shares = (np.diff([0, *each.shares_through(edges), 1]) for each in (old, new))
    return _widened(low, high, 0 if is_exact else old.rounding + new.rounding, _stability(*shares))


def _total_variation(old: Sketch, new: Sketch) -> Distance:
    """Each kept share is short by at most the error bound, and all by what they leave of 1."""
    tables = [each._state.tables[0] for each in (old, new)]
    found = [
        dict(zip(*heaviest_first(table, old._schema.kind(0)), strict=True)) for table in tables
    ]
    values, totals = [*(found[0] | found[1])], [table.total_weight for table in tables]
    weights = np.array([[own.get(value, 0) for value in values] for own in found]).reshape(2, -1)
    errors = [table.shortfall / table.total_weight for table in tables]
    is_whole = (weights == np.floor(weights)).all() and totals[0] * totals[1] < 2**53
    shares = shares_of(weights, np.array(totals)[:, None])
    leading = shares[:, : min(9, len(found[0]))]
    psi = _stability(*np.column_stack([leading, 1 - leading.sum(axis=1)]))
    if is_whole and not any(errors):
        moved = np.maximum(weights[0] * totals[1] - weights[1] * totals[0], 0).sum()
        distance = float(moved / (totals[0] * totals[1]))
        return Distance(distance, distance, psi)
    low = 0.0
    for side in (0, 1):
        ahead, unplaced = shares[side] - shares[1 - side], max(1 - shares[1 - side].sum(), 0)
        together = np.maximum(ahead, 0).sum() - unplaced
        low = max(low, together, np.maximum(ahead - errors[1 - side], 0).sum())
    margin = rounding_in(2 * len(values) + (0 if is_whole else tables[0].count + tables[1].count))
    return _widened(low, 1 - shares.min(axis=0).sum(), margin, psi)


def _widened(low: float, high: float, margin: float, psi: float) -> Distance:
    return Distance(float(max(low - margin, 0) + 0.0), float(min(high + margin, 1) + 0.0), psi)


def _stability(old: NDArray[np.float64], new: NDArray[np.float64]) -> float:
    old, new = np.maximum(old, _LEAST_SHARE), np.maximum(new, _LEAST_SHARE)
    return float(((new - old) * np.log(new / old)).sum())
