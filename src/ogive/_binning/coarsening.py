"""Joins fine bins into the few that best tell a target apart."""

import math
import numbers
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.limits import MAX_BINS, MAX_MONOTONE_STEPS, MAX_SEARCH_STEPS, check_integer
from ogive._binning.bins import Bins, codes_of, make_bins, schema_of
from ogive._binning.by_column import by_column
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
_MOST_UNZOOMED = 512  # bins


class Limits(NamedTuple):
    """What the coarse bins must satisfy."""

    max_bins: int
    min_share: float
    directions: list[tuple[int, ...]]  # for each column, those to try

    @classmethod
    def checked(cls, schema: Schema, max_bins: int, monotone: Any, min_share: Any) -> "Limits":
        max_bins = check_integer("max_bins", max_bins, 1, MAX_BINS)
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
        return cls(max_bins, float(min_share), [_DIRECTIONS[trend] for trend in trends])


def split_events(gradient: _Doubles, hessian: _Doubles) -> tuple[_Doubles, _Doubles]:
    """The weights of events and of non-events, from the sums of weight * label and of weight."""
    parts = np.stack([gradient, hessian - gradient])
    parts[np.abs(parts) <= 1e-12 * hessian] = 0  # what rounding leaves of a class that is absent
    if parts.min() < 0:
        raise ValueError(
            "for the information value, the gradients must be weights * y, with y 0 or 1, "
            "and the hessians the weights"
        )
    return parts[0], parts[1]


def coarsen(
    fine: Bins,
    sums: tuple[_Doubles, _Doubles],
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
    for column, own in enumerate(codes_of(fine)):
        n_bins, label = len(edges[column]) + 1, schema.label(column)
        first, second = (each[column] for each in sums)
        search = _Search(first, second, n_bins, limits, is_information, label)
        if own is None:
            chosen = search.edges(limits.directions[column], zoom)
            edges[column] = edges[column][chosen]
            joined.append(np.searchsorted(chosen, np.arange(n_bins)))
        else:
            joined.append(search.groups(is_falling=limits.directions[column] == (-1,)))
            codes[column] = joined[-1][own].tolist()
    lists = {column: own for column, own in enumerate(fine.categories) if own is not None}
    return make_bins(schema, edges, lists, limits.max_bins, codes=codes), joined


class _Search:
    """One column's bins that hold anything, as the kernels take them."""

    def __init__(
        self,
        first: _Doubles,
        second: _Doubles,
        n_bins: int,
        limits: Limits,
        is_information: bool,
        label: str,
    ) -> None:
        if first[n_bins:-1].any() or second[n_bins:-1].any():
            raise ValueError(f"the histogram has codes that the bins never give {label}")
        first, second = (
            _scaled(np.stack([first, second])) if is_information else map(_scaled, (first, second))
        )
        weights = first + second if is_information else second
        self.least = limits.min_share * weights.sum() * (1 - 1e-12)  # just that share is enough
        self.objective = Objective(is_information, self.least, first.sum(), second.sum())
        self.held = np.flatnonzero((first[:n_bins] != 0) | (second[:n_bins] != 0))
        self.first, self.second, self.weights = (a[self.held] for a in (first, second, weights))
        self.n_bins, self.label = n_bins, label
        self.most = int(min(limits.max_bins, 1.000001 / max(limits.min_share, 1e-9)))

    def edges(self, directions: tuple[int, ...], zoom: bool) -> _Places:
        """The places of the fine edges to keep. Among empty bins, it is the middle one."""
        starts, best = np.empty(0, np.int64), -math.inf
        for direction in directions:
            if zoom and len(self.held) > _MOST_UNZOOMED:
                search, limits = partial(self._runs_among, direction), (self.least, self.most)
                found, score = zoom_in(search, self.first, self.weights, *limits, direction)
            else:
                found, score = self._runs(self.first, self.second, direction)
            if score > best * (1 + 1e-12):
                starts, best = found, score
        return (self.held[starts - 1] + self.held[starts] - 1) // 2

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
