"""The distance between two sketches of one column, as an interval that certainly holds it."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._input import Kind
from ogive._input.categories import Category
from ogive._input.numbers import cast
from ogive._kernels.sketch.categories import CategorySummary
from ogive._sketch.categories import NO_CATEGORIES, heaviest_first
from ogive._sketch.curves import Curve, rounding_in, shares_of
from ogive._sketch.state import State

_Doubles = NDArray[np.float64]
_DECILES = np.arange(1, 10) / 10
_LEADING = 9  # the categories that have a bin of their own in `psi`
_LEAST_SHARE = 1e-4  # in a bin of `psi`, which an empty one would make infinite
_MOST_EXPECTED_UNSEEN = 0.25
_STANDARD_ERRORS = 4  # that `largest_shift` allows for sampling
_LEAST_KEPT_APART = 0.9  # of a side's distinct pivots, if it is to be compared as float32


class Cause(StrEnum):
    """What gives a column its distance."""

    VALUES = "values"
    NEW_CATEGORIES = "new categories"
    MISSING = "missing"
    NO_VALUES = "no values"
    NO_ROWS = "no rows"
    GONE = "gone"
    KIND = "kind"


class Distance(NamedTuple):
    low: float
    high: float
    psi: float
    cause: Cause = Cause.VALUES


def distance(old: State, new: State | None) -> Distance:
    """Each state has one column, and no buffer. None is a column that the new side lacks."""
    if new is None:
        was_empty = old.n_rows and not _weight_of_values(old)
        return Distance(0.0, 0.0, 0.0) if was_empty else _disjoint(Cause.GONE)
    if not (old.n_rows and new.n_rows):
        return _disjoint(Cause.NO_ROWS)
    weights = [_weight_of_values(side) for side in (old, new)]
    if not all(weights):
        return _disjoint(Cause.NO_VALUES) if any(weights) else Distance(0.0, 0.0, 0.0)
    if (kind := old.schema.kind(0)) is not new.schema.kind(0):
        return _disjoint(Cause.KIND)
    if kind.is_category:
        values = _total_variation(old.tables[0], new.tables[0], kind)
    else:
        curves = [Curve.of(side.summaries[0]) for side in (old, new)]
        if kind is Kind.NUMBER:
            pivots = _at_one_precision(*(each.values for each in curves))
            curves = [each._replace(values=own) for each, own in zip(curves, pivots, strict=True)]
        values = _kolmogorov_smirnov(*curves)
    missing = _change_in_missing(old, new)
    return Distance(
        max(values.low, missing.low),
        max(values.high, missing.high),
        values.psi + missing.psi,
        Cause.MISSING if missing.low > values.low else values.cause,
    )


def largest_shift(old: State, new: State | None) -> Distance:
    """The largest change in the share of one category, or of the missing cells; for times, only of
    those. `low` leaves out what sampling explains, so that it stays near 0 for steady identifiers,
    whose total variation is 1."""
    full = distance(old, new)
    if new is None or full.cause in (Cause.NO_ROWS, Cause.KIND):
        return full
    shares, error = np.array([[missing_share(old)], [missing_share(new)]]), 0.0
    if old.tables and new.tables and full.cause is not Cause.NO_VALUES:
        totals = np.array([[old.totals.weight], [new.totals.weight]])
        weights = _paired_weights(old.tables[0], new.tables[0], old.schema.kind(0))
        shares = np.hstack([shares, np.minimum(shares_of(weights, totals), 1)])
        error = max(side.tables[0].shortfall / side.totals.weight for side in (old, new))
    changes = abs(shares[0] - shares[1])
    noise = np.sqrt((shares * (1 - shares) / [[old.n_rows], [new.n_rows]]).sum(axis=0))
    certain = changes - _STANDARD_ERRORS * noise - error
    cause = full.cause
    if cause is not Cause.NO_VALUES and certain.max() > 0 and not certain.argmax():
        cause = Cause.MISSING
    return _widened(certain.max(), changes.max() + error, 0, full.psi)._replace(cause=cause)


def missing_share(state: State) -> float:
    """Of the weight, in a state of one column."""
    return _weight_of_missing(state) / state.totals.weight if state.n_rows else 0.0


def missing_bounds(state: State) -> tuple[float, float]:
    """Of `missing_share`, which is a single division if the weights are whole."""
    weights = float(_weight_of_missing(state)), float(state.totals.weight)
    is_exact = not weights[0] or all(each.is_integer() for each in weights)
    share = missing_share(state)
    return _widened(share, share, 0 if is_exact else rounding_in(2 * state.n_rows), 0)[:2]


def unseen_bounds(old: State, new: State) -> tuple[float, float, list[Category]]:
    """The share of the new side's values that are categories which the old side never had, and
    those that seem to be such, heaviest first. One that a side did not keep may be either."""
    before, after, kind = old.tables.get(0, NO_CATEGORIES), new.tables[0], new.schema.kind(0)
    sides = [dict(zip(*heaviest_first(table, kind), strict=True)) for table in (before, after)]
    known, found = _codes_at_one_precision(sides) if kind is Kind.CODE else sides
    fresh = [value for value in found if value not in known]
    weight, total = sum(found[value] for value in fresh), after.total_weight
    unkept = max(total - sum(found.values()), 0) if after.shortfall else 0
    is_exact = not (weight or unkept) or all(each % 1 == 0 for each in (total, *found.values()))
    margin = 0 if is_exact else rounding_in(2 * after.count)
    bounds = _widened(
        0 if before.shortfall else weight / total, (weight + unkept) / total, margin, 0
    )
    return bounds.low, bounds.high, fresh


def _weight_of_values(state: State) -> float:
    return (state.tables or state.summaries)[0].total_weight


def _weight_of_missing(state: State) -> float:
    if (state.tables or state.summaries)[0].count == state.n_rows:
        return 0.0  # the two sums below may differ by rounding
    return max(state.totals.weight - _weight_of_values(state), 0.0)


def _disjoint(cause: Cause) -> Distance:
    return Distance(1.0, 1.0, _stability(*np.eye(2)), cause)


def _change_in_missing(old: State, new: State) -> Distance:
    before, after = (missing_share(side) for side in (old, new))
    if not (before or after):
        return Distance(0.0, 0.0, 0.0)
    psi = _stability(np.array([before, 1 - before]), np.array([after, 1 - after]))
    weights = [float(_weight_of_missing(side)) for side in (old, new)]
    totals = [float(side.totals.weight) for side in (old, new)]
    if all(each.is_integer() for each in weights + totals) and totals[0] * totals[1] < 2**53:
        change = abs(weights[0] * totals[1] - weights[1] * totals[0]) / (totals[0] * totals[1])
        return Distance(change, change, psi)
    change = abs(after - before)
    return _widened(change, change, rounding_in(2 * (old.n_rows + new.n_rows)), psi)


def _at_one_precision(old: _Doubles, new: _Doubles) -> list[_Doubles]:
    """If float32 holds all of one side, that may be a float32 copy: both are then rounded so.

    Not if that would join many values of the other side, as a column that is stuck would pass.
    Rounding keeps the order of values, so a curve's bounds hold for its rounded pivots too.
    """
    rounded = [cast(side, np.float32).astype(np.float64) for side in (old, new)]
    is_narrow = np.array_equal(old, rounded[0]) or np.array_equal(new, rounded[1])
    keeps_detail = is_narrow and all(
        len(np.unique(after)) >= _LEAST_KEPT_APART * len(np.unique(before))
        for before, after in zip((old, new), rounded, strict=True)
    )
    return rounded if keeps_detail else [old, new]


def _kolmogorov_smirnov(old: Curve, new: Curve) -> Distance:
    """Between one pivot of either side and the next, the bounds on both curves are constant."""
    points = np.union1d(old.values, new.values)
    ours, theirs = (np.searchsorted(each.values, points, "right") for each in (old, new))
    is_exact = old.is_whole and new.is_whole and old.total * new.total < 2**53

    def excess(first: _Doubles, second: _Doubles) -> _Doubles:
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


def _total_variation(old: CategorySummary, new: CategorySummary, kind: Kind) -> Distance:
    """Each kept share is short by at most the error bound, and all by what they leave of 1."""
    weights, totals = _paired_weights(old, new, kind), [old.total_weight, new.total_weight]
    errors = [table.shortfall / table.total_weight for table in (old, new)]
    is_whole = (weights == np.floor(weights)).all() and totals[0] * totals[1] < 2**53
    shares = shares_of(weights, np.array(totals)[:, None])
    unplaced = np.maximum(1 - shares.sum(axis=1), 0)
    if is_whole and not any(errors):
        moved = np.maximum(weights[0] * totals[1] - weights[1] * totals[0], 0).sum()
        low = high = moved / (totals[0] * totals[1])
        margin = 0.0
    else:
        low, high = 0.0, 1 - shares.min(axis=0).sum()
        for side in (0, 1):
            ahead = shares[side] - shares[1 - side]
            together = np.maximum(ahead, 0).sum() - unplaced[1 - side]
            low = max(low, together, np.maximum(ahead - errors[1 - side], 0).sum())
        margin = rounding_in(2 * weights.shape[1] + (0 if is_whole else old.count + new.count))

    # The least share that has moved to values that the old side lacks. Either the new side kept
    # those values, or it has too little weight on the old ones to account for its total.
    fresh = shares[1, old.size :][shares[1, old.size :] > errors[0]]
    hidden = min(len(fresh) * errors[0], unplaced[0])  # the most that the old side had of them
    on_old = shares[1, : old.size].sum() + min(unplaced[1], old.size * errors[1])
    unseen = max(fresh.sum() - hidden, 1 - on_old - unplaced[0])
    leading = shares[:, : min(_LEADING, old.size)]
    rest = 1 - leading.sum(axis=1)
    novel = hidden + np.array([min(unseen, rest[0], _expected_unseen(old, weights[0])), unseen])
    psi = _stability(*np.column_stack([leading, rest - novel, novel]))
    cause = Cause.NEW_CATEGORIES if unseen > max(low / 2, hidden, margin) and low else Cause.VALUES
    return _widened(low, high, margin, psi)._replace(cause=cause)


def _paired_weights(old: CategorySummary, new: CategorySummary, kind: Kind) -> _Doubles:
    """[2, values]: the old side's values, heaviest first, and then those of the new side alone."""
    found = [dict(zip(*heaviest_first(table, kind), strict=True)) for table in (old, new)]
    if kind is Kind.CODE:
        found = _codes_at_one_precision(found)
    values = [*(found[0] | found[1])]
    return np.array([[own.get(value, 0) for value in values] for own in found]).reshape(2, -1)


def _codes_at_one_precision(sides: list[dict[Category, float]]) -> list[dict[Category, float]]:
    """Match the category 0.1 with its float32, unless rounding would join two of one side."""
    fractions = [[value for value in own if isinstance(value, float)] for own in sides]
    renamed = []
    rounded = _at_one_precision(*map(np.array, fractions))
    for own, before, after in zip(sides, fractions, rounded, strict=True):
        names: dict[Category, Category] = dict(zip(before, after.tolist(), strict=True))
        renamed.append({names.get(value, value): weight for value, weight in own.items()})
    return renamed if [*map(len, renamed)] == [*map(len, sides)] else sides


def _expected_unseen(table: CategorySummary, weights: _Doubles) -> float:
    """Good and Turing's estimate of the share of unseen values in steady data: that of the values
    seen once. It needs exact counts, and is capped so that a move of most rows always shows."""
    if table.shortfall or table.total_weight != table.count:
        return 0.0
    return min(np.count_nonzero(weights == 1) / table.count, _MOST_EXPECTED_UNSEEN)


def _widened(low: float, high: float, margin: float, psi: float) -> Distance:
    return Distance(float(max(low - margin, 0) + 0.0), float(min(high + margin, 1) + 0.0), psi)


def _stability(old: _Doubles, new: _Doubles) -> float:
    old, new = np.maximum(old, _LEAST_SHARE), np.maximum(new, _LEAST_SHARE)
    return float(((new - old) * np.log(new / old)).sum())
