"""New groups from old ones: some of their keys, or keys of fewer parts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._compute import dispatch
from ogive._kernels.sketch.summary import LEAST_TOTAL
from ogive._sketch.groups.keys import Keys
from ogive._sketch.groups.state import GroupState
from ogive._sketch.weighing import Totals

# Each takes a state that has no buffer.


def selected(state: GroupState, keys: Any, n_threads: int | None) -> GroupState:
    known, numbers = state.keys.with_listed(keys, n_threads)
    if len(known.table) > state.n_keys:
        raise KeyError(known.taken(np.array([state.n_keys], np.int32)).values()[0])
    return _taken(state, numbers[np.sort(np.unique(numbers, return_index=True)[1])], n_threads)


def dropped(state: GroupState, keys: Any, n_threads: int | None) -> GroupState:
    known, numbers = state.keys.with_listed(keys, n_threads)
    is_kept = np.ones(len(known.table), np.bool_)
    is_kept[numbers] = False
    return _taken(state, np.flatnonzero(is_kept[: state.n_keys]).astype(np.int32), n_threads)


def rolled_up(
    state: GroupState, parts: str | int | Iterable[str | int], n_threads: int | None
) -> GroupState:
    if not state.n_keys:
        return state.emptied(None)
    keys, numbers = state.keys.of_parts(parts, n_threads)
    sources = np.argsort(numbers, kind="stable").astype(np.int32)
    return _regrouped(state, keys, sources, np.append(0, np.bincount(numbers).cumsum()), n_threads)


def _taken(state: GroupState, numbers: NDArray[np.int32], n_threads: int | None) -> GroupState:
    if not len(numbers):
        return state.emptied(None)
    starts = np.arange(len(numbers) + 1, dtype=np.int64)
    return _regrouped(state, state.keys.taken(numbers), numbers, starts, n_threads)


def _regrouped(
    state: GroupState,
    keys: Keys,
    sources: NDArray[np.int32],
    starts: NDArray[np.int64],
    n_threads: int | None,
) -> GroupState:
    """As `dispatch.regroup`. All else is counted anew, so no trace of another key stays."""
    settings = state.settings
    pages = tuple(
        dispatch.regroup(own, sources, starts, settings.accuracy, n_threads) for own in state.pages
    )
    tables = {
        column: own.regrouped(sources, starts, settings.max_categories)
        for column, own in state.tables.items()
    }
    n_keys = len(starts) - 1
    valued = frozenset(
        [column for column, own in enumerate(pages) if any(page.n_pivots for page in own)]
        + [column for column, own in tables.items() if any(t.count for t in own.listed(n_keys))]
    )
    n_rows = sum(int(page.counts()[:, 1:].sum()) for page in pages[0])
    weight, key_weights = float(n_rows), None
    if state.key_weights is not None:
        numbers = np.arange(n_keys).repeat(np.diff(starts))
        key_weights = np.bincount(numbers, state.weights_by_key()[sources]).astype(np.float64)
        weight = min(float(key_weights.cumsum()[-1]), state.totals.weight) or LEAST_TOTAL
    totals = Totals(n_rows, weight, state.totals.unit)
    result = GroupState(settings, state.schema, keys, tables=tables, totals=totals, valued=valued)
    return result._replace(key_weights=key_weights)._with(pages)
