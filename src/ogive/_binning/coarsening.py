"""Joins fine bins into the few that best tell a target apart."""

import math
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._base.limits import MAX_MONOTONE_STEPS, MAX_SEARCH_STEPS
from ogive._binning.bins import Bins, codes_of, make_bins, schema_of
from ogive._binning.by_column import by_column, column_budgets
from ogive._binning.information import weigh
from ogive._binning.zooming import zoom_in
from ogive._input import Schema
from ogive._kernels.binning.partitions import MOST_GROUPED, Objective, best_groups, best_runs

Monotone = int | str | Mapping[Any, int | str | None] | None
_Doubles = NDArray[np.float64]
_Places = NDArray[np.int64]

_DIRECTIONS: dict[object, tuple[int, ...]] = {
    None: (0,),
    0: (0,),
    1: (1,),
    -1: (-1,),
    "auto": (1, -1),
}
_USUAL_BINS = 8
_MOST_UNZOOMED = 512  # bins
_STRONG = 0.5  # an information value at which modellers suspect a leak


class Limits(NamedTuple):
    """What the coarse bins must satisfy."""

    budgets: list[int]  # for each column, the most bins
    min_share: float
    directions: list[tuple[int, ...]]  # for each column, those to try
    is_share_firm: bool = True  # else a column has less, if `min_share` hides most of what it tells

    @classmethod
    def checked(cls, schema: Schema, max_bins: Any, monotone: Any, min_share: Any) -> "Limits":
        budgets = column_budgets(max_bins, schema, [_USUAL_BINS] * schema.n_columns)
        if not isinstance(min_share, numbers.Real) or not 0 <= float(min_share) <= 1:
            raise ValueError(f"min_share must be from 0 to 1, not {min_share!r:.40}")
        trends = [monotone] * schema.n_columns
        if isinstance(monotone, Mapping):
            given = by_column("monotone", monotone, schema)
            trends = [*map(given.get, range(schema.n_columns))]
        for trend in trends:
            is_plain = isinstance(trend, str | numbers.Real | None) and not isinstance(trend, bool)
            if not is_plain or trend not in _DIRECTIONS:
                raise ValueError(
                    "monotone must be 1, -1, 'auto' or None, or map columns to those, "
                    f"not {trend!r:.40}"
                )
        return cls(budgets, float(min_share), [_DIRECTIONS[trend] for trend in trends])


def coarsen(
    fine: Bins,
    sums: tuple[_Doubles, _Doubles],
    n_rows: int,
    limits: Limits,
    *,
    is_information: bool,
    zoom: bool = False,
) -> tuple[Bins, list[_Places]]:
    """Return the best coarser bins, and for each column the coarse code of each fine one.

    `sums` are of events and non-events, or else of gradients and hessians: [columns, codes], with
    missing values last. With `zoom`, a column of many numeric bins is not searched in full.
    """
    schema, edges, codes, joined = schema_of(fine), fine.edges, {}, []
    hidden = []
    for column, own in enumerate(codes_of(fine)):
        n_bins, label = len(edges[column]) + 1, schema.label(column)
        first, second = (each[column] for each in sums)
        budget, directions = limits.budgets[column], limits.directions[column]
        search = _Search(
            first, second, n_bins, n_rows, budget, limits.min_share, is_information, label
        )
        if own is None:
            join = partial(search.ranges, directions, zoom)
        else:
            join = partial(search.groups, is_falling=directions == (-1,))
        found = join()
        if is_information and (finer := search.reveal(found, join, own is None)) is not None:
            if limits.is_share_firm:
                hidden.append(label)
            else:
                found = finer
        joined.append(found)
        if own is None:
            edges[column] = edges[column][np.flatnonzero(np.diff(found))]
        else:
            codes[column] = found[own].tolist()
    if hidden:
        warn(
            f"min_share={limits.min_share:g} hides most of the information in "
            f"{', '.join(hidden[:10])}: a smaller bin tells the labels apart, as a leak would. "
            "Lower min_share to see it"
        )
    lists = {column: own for column, own in enumerate(fine.categories) if own is not None}
    return make_bins(schema, edges, lists, max(limits.budgets), codes=codes), joined


class _Search:
    """One column's bins that hold anything, as the kernels take them."""

    def __init__(
        self,
        first: _Doubles,
        second: _Doubles,
        n_bins: int,
        n_rows: int,
        max_bins: int,
        min_share: float,
        is_information: bool,
        label: str,
    ) -> None:
        if first[n_bins:-1].any() or second[n_bins:-1].any():
            raise ValueError(f"the histogram has codes that the bins never give {label}")
        first, second = (
            _scaled(np.stack([first, second])) if is_information else map(_scaled, (first, second))
        )
        weights = first + second if is_information else second
        self.totals, self.n_rows = np.array([[first.sum()], [second.sum()]]), n_rows
        self.is_information = is_information
        self._require(min_share * weights.sum())
        self.held = np.flatnonzero((first[:n_bins] != 0) | (second[:n_bins] != 0))
        self.first, self.second, self.weights = (a[self.held] for a in (first, second, weights))
        self.n_bins, self.label = n_bins, label
        self.most = int(min(max_bins, 1.000001 / max(min_share, 1e-9)))

    def _require(self, weight: float) -> None:
        self.least = weight * (1 - 1e-12)  # just that weight is enough
        first, second = self.totals.ravel()
        self.objective = Objective(self.is_information, self.least, first, second, self.n_rows)

    def ranges(self, directions: tuple[int, ...], zoom: bool) -> _Places:
        """Each fine bin's range. A cut among empty bins lies in their middle."""
        starts, best = np.empty(0, np.int64), -math.inf
        for direction in directions:
            if zoom and len(self.held) > _MOST_UNZOOMED:
                search, limits = partial(self._runs_among, direction), (self.least, self.most)
                found, score = zoom_in(search, self.first, self.weights, *limits, direction)
            else:
                found, score = self._runs(self.first, self.second, direction)
            if score > best * (1 + 1e-12):
                starts, best = found, score
        kept = (self.held[starts - 1] + self.held[starts] - 1) // 2
        return np.searchsorted(kept, np.arange(self.n_bins))

    def groups(self, *, is_falling: bool) -> _Places:
        """Each fine bin's group. The groups are numbered in the order of their means."""
        size = len(self.held)
        if size <= MOST_GROUPED:
            groups = best_groups(self.objective, self.first, self.second, min(self.most, size or 1))
        else:
            order = np.argsort(_ratios(self.first, self.weights), kind="stable")
            starts, _ = self._runs(self.first[order], self.second[order], 0)
            groups = np.empty(size, np.int64)
            groups[order] = np.searchsorted(starts, np.arange(size), "right")
        sums, weights = (np.bincount(groups, each, 1) for each in (self.first, self.weights))
        means = _ratios(sums, weights)
        ranks = np.argsort(np.argsort(-means if is_falling else means, kind="stable"))
        # Nothing is known of a bin without rows, so it joins the group that is most like the whole.
        usual = (
            np.argmin(np.abs(means - _ratios(sums.sum(), weights.sum()))) if means.size > 1 else 0
        )
        found = np.full(self.n_bins, ranks[usual])
        found[self.held] = ranks[groups]
        return found

    def reveal(
        self, found: _Places, join: Callable[[], _Places], is_ordered: bool
    ) -> _Places | None:
        """Join again with a lower limit on weight, if that tells far more than `found` does.

        The limit is then the weight of the most telling light bin, or run of bins at either end.
        Among many numbers only runs are tried, as a single bin may be just one heavy row.
        """
        if len(self.held) < 2 or not self.totals.all():
            return None
        sums = np.stack([self.first, self.second])
        if not is_ordered:
            sums = sums[:, np.argsort(self.first / self.weights, kind="stable")]
        singles = [] if is_ordered and len(self.held) > _MOST_UNZOOMED else [sums]
        tried = np.hstack([*singles, sums.cumsum(axis=1), sums[:, ::-1].cumsum(axis=1)])
        light = tried.compress(tried.sum(axis=0) < self.least, axis=1)
        _, told = weigh(light, self.totals, self.n_rows)
        if (most := told.max(initial=0)) <= _STRONG:
            return None
        if most <= (enough := 2 * self._information(found) + _STRONG):
            return None
        self._require(light[:, told.argmax()].sum())
        finer = join()
        return finer if self._information(finer) > enough else None

    def _information(self, joined: _Places) -> float:
        sums = [np.bincount(joined[self.held], each) for each in (self.first, self.second)]
        return float(weigh(np.stack(sums), self.totals, self.n_rows)[1].sum())

    def _runs(self, first: _Doubles, second: _Doubles, direction: int) -> tuple[_Places, float]:
        most = min(self.most, len(first) or 1)
        limit = MAX_MONOTONE_STEPS if direction else MAX_SEARCH_STEPS
        if len(first) ** 2 * most > limit:
            raise ValueError(
                f"joining the {len(first):,} bins of {self.label} into {most:,} is past the limit: "
                f"start from {math.isqrt(limit // most):,} bins or fewer"
            )
        return best_runs(self.objective, first, second, most, direction)

    def _runs_among(self, direction: int, tried: _Places) -> tuple[_Places, float]:
        """The best runs that start only at some of these bins."""
        starts = np.unique(np.append(0, tried.clip(0, len(self.held) - 1)))
        first, second = (np.add.reduceat(each, starts) for each in (self.first, self.second))
        found, score = self._runs(first, second, direction)
        return starts[found], score


def _scaled(sums: _Doubles) -> _Doubles:
    """Times the power of two that brings the largest near 1, which rounds nothing."""
    with np.errstate(under="ignore"):
        return np.ldexp(sums, -math.frexp(np.abs(sums).max())[1])


def _ratios(sums: Any, weights: Any) -> Any:
    with np.errstate(all="ignore"):
        return sums / weights
