"""What a GroupedSketch holds: a state, the single events since, and what queries made of them."""

from typing import Any

from ogive._base.caching import cached_property
from ogive._kernels.sketch.events import EventLog
from ogive._sketch.groups.state import NO_EVENTS, GroupState

# A flush costs about as much as so many searches of the buffer, plus a search of so many rows.
_FLUSH_SEARCHES, _FLUSH_ROWS = 50, 2**20


class View:
    """Two threads that fill it at once fill it alike."""

    def __init__(self, state: GroupState, log: EventLog = NO_EVENTS, n_searched: int = 0) -> None:
        self.log = log
        self._read = state, log.rows.version, 0  # the last is the log's events that the state has
        self._folded: GroupState | None = None
        self._n_searched = n_searched  # rows, by `for_one_key`, since it last flushed

    @property
    def state(self) -> GroupState:
        """With all that the log has taken so far. The log stays open."""
        state, version, n_events = self._read
        if version != self.log.rows.version:
            rows, keys = self.log.read(n_events)
            state = state.with_events(self.log, rows, keys)
            self._read = state, rows.version, n_events + (0 if keys is None else len(keys))
        return state

    @cached_property
    def keys(self) -> list[Any]:
        return self.closed().keys.values()

    def closed(self) -> GroupState:
        """The last state of this view: the next event goes to the lock, and to a new view.

        An update may go on from where a query got to: see `GroupState.without_buffer`.
        """
        self.log.close()
        return self._folded or self.state

    def folded(self, n_threads: int | None) -> GroupState:
        if self._folded is None:
            self._folded = self.closed().without_buffer(n_threads)
        return self._folded

    def followed_by(self, state: GroupState, log: EventLog = NO_EVENTS) -> "View":
        return View(state, log, 0 if self._folded else self._n_searched)

    def for_one_key(self, n_threads: int | None) -> GroupState:
        """A key's rows are picked out of the buffer, until that has cost as much as a flush.

        The buffer's capacity grows with the keys, so it must not be searched for ever.
        """
        state = self._folded or self.state
        self._n_searched += state.buffer.n_rows
        is_due = self._n_searched > _FLUSH_SEARCHES * state.buffer.n_rows + _FLUSH_ROWS
        return self.folded(n_threads) if is_due else state
