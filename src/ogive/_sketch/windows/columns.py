"""The columns and kinds of key that a window's panes share.

A window keeps them as a blank: a state with no rows, whose `filled` lists the columns that have
values in any pane. A pane takes rows only while it is like the blank, so the panes always merge.
"""

from collections.abc import Iterable
from dataclasses import replace

from ogive._input import Kind, Schema
from ogive._sketch.groups.state import GroupState
from ogive._sketch.windows.panes import AnyState


def filled_in(states: Iterable[AnyState], known: frozenset[int] | None) -> frozenset[int] | None:
    """The known columns and those with values in these states; None if there are no rows at all."""
    for state in states:
        if state.n_rows:
            others = {*range(state.schema.n_columns)}.difference(known := known or frozenset())
            known = known.union(i for i in others if not state.is_vacant(i))
    return known


def blank_after(state: AnyState, blank: AnyState) -> AnyState:
    """The blank that follows an update of a pane that was like it: the same, if nothing is new."""
    filled = filled_in([state], blank.filled)
    is_same = filled == blank.filled and _columns(state) == _columns(blank)
    return blank if is_same else state.emptied(filled)


def like(blank: AnyState, state: AnyState, n_threads: int | None) -> AnyState:
    """A pane's state, or None for no rows, with the names and kinds that other panes have fixed."""
    if state is None or not state.n_rows:
        return blank
    if isinstance(state, GroupState):
        state = state.alone()._taking(blank.schema)
        state = state._replace(keys=state.keys._replace(schema=blank.keys.schema))
    else:
        schema = replace(blank.schema, kinds=state.schema.kinds)
        state = state._replace(schema=schema, is_provisional=blank.is_provisional)
        state = state._with_kinds(blank.schema, n_threads)
    return state.within(blank.filled)


def has_all_kinds(blank: AnyState) -> bool:
    """Whether every column and part of a key has had a value, so that only names can be added."""
    schema, key_schema, is_provisional = _columns(blank)
    has_keys = key_schema is None or Kind.NUMBER not in blank.keys.kinds
    return len(blank.filled or ()) == schema.n_columns and has_keys and not is_provisional


def check_like(blank: AnyState, state: AnyState) -> None:
    """For a pane of a loaded window."""
    schema = state.schema
    if not state.n_rows or schema.positions_in(blank.schema) is not None:
        raise ValueError("a pane is empty, or its columns are in another order")
    if state.settings != blank.settings:
        raise ValueError("the panes differ in their settings")
    changed = (i for i in range(schema.n_columns) if schema.kind(i) is not blank.schema.kind(i))
    if not all(map(state.is_vacant, changed)):
        raise ValueError("the panes differ in a column's kind")
    if isinstance(state, GroupState):
        pairs = zip(state.keys.kinds, blank.keys.kinds, strict=True)
        if any(own not in (Kind.NUMBER, shared) for own, shared in pairs):
            raise ValueError("the panes differ in their keys' kinds")


def _columns(state: AnyState) -> tuple[Schema, Schema | None, bool]:
    if isinstance(state, GroupState):
        return state.schema, state.keys.schema, False
    return state.schema, None, state.is_provisional
