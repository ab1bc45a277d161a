"""Running totals outlast `decay` and a window's panes by watching the weight that is forgotten.

Watchers are kept apart from what they watch, so they are never saved, pickled or copied with it.
"""

import weakref
from collections.abc import Iterable
from typing import Any, Protocol


class Watcher(Protocol):
    def forgetting(self, state: Any, share: float) -> None:
        """This share of the weight in a `State` or a `GroupState` is about to leave the source."""

    def decayed(self, state: Any, decays: dict[int, float]) -> None:
        """Its unit fell by these amounts, each when its buffer had so many rows."""


WATCHED: dict[int, tuple["weakref.ref[Watcher]", ...]] = {}  # by the `id` of the source


def watch(source: object, watcher: Watcher) -> None:
    """Until the watcher is freed. It keeps the source alive, and the caller holds its lock."""
    key = id(source)

    def drop_if_last(_: object) -> None:
        if not any(each() for each in WATCHED.get(key, ())):
            WATCHED.pop(key, None)

    alive = [each for each in WATCHED.get(key, ()) if each()]
    WATCHED[key] = (*alive, weakref.ref(watcher, drop_if_last))


def tell_watchers(source: object, states: Iterable[Any], share: float = 1.0) -> None:
    """For a source that holds its lock, just before it assigns the state that lacks this weight.

    `states` is not read unless the source is watched.
    """
    if id(source) in WATCHED:
        for state in states:
            for watcher in _watchers(source) if state.n_rows else ():
                watcher.forgetting(state, share)


def tell_decays(source: object, state: Any, decays: dict[int, float]) -> None:
    """For a sketch that holds its lock, and has closed a buffer that took decays in place."""
    for watcher in _watchers(source):
        watcher.decayed(state, decays)


def _watchers(source: object) -> list[Watcher]:
    return [watcher for each in WATCHED.get(id(source), ()) if (watcher := each()) is not None]
