"""`Sketch.bins`: each column's budget, and its edges or categories, afresh or like earlier ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._binning.bins import Bins, budgets_of, codes_of, make_bins, schema_of
from ogive._binning.by_column import column_budgets
from ogive._input import Kind, Schema
from ogive._input.categories import Category
from ogive._input.conforming import changed_kind
from ogive._input.schema import listed
from ogive._kernels.sketch.edges import choose_edges
from ogive._sketch.categories import NO_CATEGORIES, heaviest_first
from ogive._sketch.keeping import keep_edges
from ogive._sketch.state import State

DEFAULT_BINS = 255
Budgets = int | Mapping[Any, int] | None
_NO_EDGES = np.empty(0)


class _Column(NamedTuple):
    """One column's bins."""

    kind: Kind
    budget: int
    edges: NDArray[np.float64]
    categories: list[Category] | None = None
    codes: list[int] | None = None  # of its categories, and then of all other values
    is_renumbered: bool = False


def cut_bins(state: State, max_bins: Budgets, like: Bins | None, *, reorder: bool = True) -> Bins:
    """The state has no buffer. With `reorder`, the columns of `like` come first, in its order."""
    schema, old = (state.schema, {}) if like is None else _matched(state.schema, like)
    defaults = [DEFAULT_BINS if like is None else like.max_bins] * schema.n_columns
    for place, column in old.items():
        defaults[place] = column.budget
    budgets = column_budgets(max_bins, schema, defaults)
    missing_code = max(budgets) if like is None else like.missing_code
    if max(budgets) > missing_code:
        raise ValueError(
            f"the earlier bins give a missing value the code {missing_code:,}, so no column of "
            f"bins like them can have {max(budgets):,} bins: lower max_bins, or cut afresh"
        )
    columns = [
        _kept(state, place, budget, old[place]) if place in old else _fresh(state, place, budget)
        for place, budget in enumerate(budgets)
    ]
    _warn_if_unresolved(state, budgets)
    if labels := [schema.label(i) for i, column in enumerate(columns) if column.is_renumbered]:
        warn(
            f"the earlier edges no longer suit {', '.join(labels[:10])}, so most codes change "
            "there: train again whatever reads them, or go on using the earlier bins"
        )
    schema = schema.with_kinds(column.kind for column in columns)
    if old and reorder:
        order = [*old, *(place for place in range(len(columns)) if place not in old)]
        schema, columns = schema.select(order), [columns[place] for place in order]
    return make_bins(
        schema,
        [column.edges for column in columns],
        {place: columns[place].categories or [] for place in schema.category_columns},
        missing_code,
        codes={place: column.codes for place, column in enumerate(columns) if column.codes},
        budgets=[column.budget for column in columns] if min(budgets) < missing_code else None,
    )


def finest_bins(state: State, max_bins: int) -> Bins:
    """Bins that are to be joined again, so that they may be finer than the sketch can make even."""
    schema = state.schema
    columns = [_fresh(state, place, max_bins) for place in range(schema.n_columns)]
    lists = {place: columns[place].categories or [] for place in schema.category_columns}
    return make_bins(schema, [column.edges for column in columns], lists, max_bins)


def _warn_if_unresolved(state: State, budgets: list[int]) -> None:
    epsilon = state.settings.accuracy.epsilon
    pairs = zip(state.summaries, budgets, strict=True)
    if most := max((n for each, n in pairs if 2 * epsilon * n > 1 and each.error_bound), default=0):
        warn(
            f"epsilon={epsilon:g} cannot resolve {most} bins, so they will be "
            f"uneven or fewer: use epsilon={0.47 / most:.2g} or less"
        )


def _matched(schema: Schema, like: Bins) -> tuple[Schema, dict[int, _Column]]:
    """The schema, with names if either has them, and the earlier columns by their new places."""
    if not isinstance(like, Bins):
        raise TypeError(f"like must be a Bins, not {type(like).__name__}: see Bins.from_json")
    before = schema_of(like)
    kinds = map(before.kind, range(before.n_columns))
    columns = map(_Column, kinds, budgets_of(like), like.edges, like.categories, codes_of(like))
    if not (schema.names and before.names):
        if schema.n_columns != before.n_columns:
            raise ValueError(
                f"the earlier bins have {before.n_columns:,} columns and the sketch has "
                f"{schema.n_columns:,}, and without names on both sides they cannot be matched"
            )
        return schema.named_after(before), dict(enumerate(columns))
    places = {name: place for place, name in enumerate(schema.names)}
    pairs = zip(before.names, columns, strict=True)
    if not (old := {places[name]: column for name, column in pairs if name in places}):
        raise ValueError(f"the sketch has no column of the earlier bins: {listed(before.names)}")
    return schema, old


def _fresh(state: State, place: int, budget: int) -> _Column:
    if not (kind := state.schema.kind(place)).is_category:
        return _Column(kind, budget, choose_edges(state.summaries[place], budget))
    return _Column(kind, budget, _NO_EDGES, sorted(_heaviest(state, place)[: budget - 1]))


def _kept(state: State, place: int, budget: int, old: _Column) -> _Column:
    kind, label = state.schema.kind(place), state.schema.label(place)
    if state.is_vacant(place):
        kind = old.kind
    elif kind is not old.kind and (old.kind is not Kind.NUMBER or len(old.edges)):
        raise changed_kind(label, old.kind, kind)  # one bin of numbers is what no data gives too
    if not kind.is_category:
        if (edges := keep_edges(state.summaries[place], old.edges, budget)) is None:
            return _fresh(state, place, budget)._replace(is_renumbered=True)
        return _Column(kind, budget, edges)
    categories, (*codes, other), n_used = old.categories or [], old.codes or [0], len(old.edges) + 1
    if n_used > budget:
        raise ValueError(
            f"the categories of {label} keep their {n_used:,} codes, "
            f"so its max_bins cannot be {budget:,}"
        )
    known = {*categories}
    new = sorted([each for each in _heaviest(state, place) if each not in known][: budget - n_used])
    codes += [*range(n_used, n_used + len(new)), other]
    return _Column(kind, budget, _NO_EDGES, categories + new, codes)


def _heaviest(state: State, place: int) -> list[Category]:
    return heaviest_first(state.tables.get(place, NO_CATEGORIES), state.schema.kind(place))[0]
