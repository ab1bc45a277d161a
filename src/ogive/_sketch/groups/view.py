"""What a GroupedSketch holds: a state, the single events since, and what queries made of them."""

from typing import Any

from ogive._base.caching import cached_property
from ogive._kernels.sketch.events import EventLog
from ogive._sketch.groups.state import NO_EVENTS, GroupState


class View:
    """Two threads that fill it at once fill it alike."""

    def __init__(self, state: GroupState, log: EventLog = NO_EVENTS) -> None:
        self.log, self._before_log = log, state
        self._folded: GroupState | None = None
        self._n_lookups = 0

    @cached_property
    def state(self) -> GroupState:
        """Reading it closes the log, which sends the next event to the lock, and to a new view."""
        return self._before_log.with_events(self.log)

    @cached_property
    def keys(self) -> list[Any]:
        return self.state.keys.values()

    def folded(self, n_threads: int | None) -> GroupState:
        if self._folded is None:
            self._folded = self.state.without_buffer(n_threads)
        return self._folded

    @property
    def furthest(self) -> GroupState:
        """An update may go on from where a query got to: see `GroupState.without_buffer`."""
        return self._folded or self.state

    def for_one_key(self, n_threads: int | None) -> GroupState:
        """A few keys are cheaper to pick out of the buffer than all are to flush."""
        self._n_lookups += 1
        return (
            self.state if self._folded is None and self._n_lookups < 50 else self.folded(n_threads)
        )
