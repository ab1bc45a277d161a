"""Clock: the newest pane of a window in event time, as the rows' times move it.

The newest time moves the window, with two guards against wrong times:

- A time that would empty the window is early. The window leaps only if the next time that is not
  late is early too.
- A leap, like the very first time, is on trial for a while. If the stream goes on from where the
  window was, the leap is undone.

Times are microseconds from 1970, and a pane's number is its start over the step.
"""
cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

import numpy as np

cdef int64_t NONE = INT64_MIN  # which is also NumPy's NaT
cdef int64_t YEAR = <int64_t>366 * 86_400 * 1_000_000
NO_TIME = NONE

cdef enum:
    QUORUM = 100  # of times that end a trial, and of rows by which a rival stream must lead
    MOST_VOTES = 1000  # the most rows that count for a leap, or for one time against it

cdef struct Position:
    int64_t newest  # pane; NONE before the first time
    # The run of early times
    int64_t suspect  # the last of them, or NONE
    int64_t n_early
    int64_t is_wary  # a leap was undone, so the next needs a run of QUORUM
    # The trial, which is on while n_for > 0
    int64_t origin, landing  # the panes that the window leapt from (or NONE) and to
    int64_t latest, n_times  # the last time in the window, and how often that has changed
    int64_t n_for  # rows in the window since
    int64_t n_against, rival  # late rows that lie after the origin, and their newest pane

cdef enum Verdict:
    TAKEN, LATE, UNDONE


@cython.final
cdef class Clock:
    """It never changes. `position` is what `to_dict` gave, and is checked."""

    cdef readonly int64_t step, panes
    cdef uint64_t reach  # a time so many panes ahead is early. The very next pane never is.
    cdef Position now

    def __cinit__(self, int64_t step, int64_t panes, position=None):
        if step < 1 or panes < 1:
            raise ValueError("the step and the panes must be positive")
        self.step, self.panes, self.reach = step, panes, max(panes, 2)
        self.now = Position(NONE, NONE, 0, 0, NONE, 0, 0, 0, 0, 0, 0)
        if position is not None:
            self.now = position
            self.check()

    def to_dict(self):
        return self.now

    @property
    def newest(self):
        """The number of the newest pane, or None before the first time."""
        return None if self.now.newest == NONE else self.now.newest

    @property
    def origin(self):
        """The newest pane before a leap that may yet be undone, or None."""
        return None if self.now.origin == NONE else self.now.origin

    @property
    def horizon(self):
        """The last pane whose early rows are worth keeping: a year on, unless a leap may come."""
        return INT64_MAX if self.now.n_early else <object>self.now.newest + YEAR // self.step

    def still_pane(self, int64_t time):
        """The pane of a time that changes nothing here, however many rows have it; or else None."""
        cdef Position position = self.now
        if time == NONE:
            return None
        self.observe(&position, time, 1)
        return None if memcmp(&position, &self.now, sizeof(Position)) else self.pane_of(time)

    def after(self, const int64_t[::1] times, int64_t n_rows):
        """Return the clock after these times, of so many rows each, and which of them were late."""
        cdef Clock clock = self.copy()
        cdef Position* position = &clock.now
        flags = np.zeros(times.shape[0], np.uint8)
        cdef uint8_t[::1] is_late = flags
        cdef Py_ssize_t i, j, n_judged = 0
        cdef Verdict verdict
        with nogil:
            for i in range(times.shape[0]):
                if times[i] == NONE:
                    continue
                verdict = self.observe(position, times[i], min(n_rows, <int64_t>MOST_VOTES))
                is_late[i] = verdict == LATE
                if verdict == UNDONE:  # so these were late only by a wrong clock
                    for j in range(n_judged, i):
                        is_late[j] &= self.is_late(position, self.pane_of(times[j]))
                if verdict == UNDONE or not position.n_for:
                    n_judged = i
            self.catch_up(position, times)
        return clock, flags.view(np.bool_)

    def at(self, int64_t pane):
        """Return the clock at this pane, on the user's word. One before the newest does nothing."""
        if pane < self.now.newest:
            return self
        cdef Clock clock = self.copy()
        clock.now = Position(pane, NONE, 0, self.now.is_wary, NONE, 0, 0, 0, 0, 0, 0)
        if pane == self.now.newest:  # a timer's ticks must not break a run of early times
            clock.now.suspect, clock.now.n_early = self.now.suspect, self.now.n_early
        return clock

    cdef Clock copy(self):
        cdef Clock clock = Clock.__new__(Clock, self.step, self.panes)
        clock.now = self.now
        return clock

    cdef Verdict observe(self, Position* position, int64_t time, int64_t n_rows) noexcept nogil:
        cdef int64_t pane = self.pane_of(time)
        if position.newest == NONE:
            land(position, pane, time, n_rows)
        elif self.is_late(position, pane):
            return self.object_to_leap(position, time, n_rows)
        elif steps_between(position.newest, pane) >= self.reach:
            self.call_for_leap(position, time, n_rows)
        else:
            position.suspect, position.n_early = NONE, 0
            if position.n_for:
                position.n_for = min(position.n_for + n_rows, <int64_t>MOST_VOTES)
                position.n_against = max(position.n_against - n_rows, 0)
                position.n_times += time != position.latest
                position.latest = time
            self.move(position, pane)
        return TAKEN

    cdef void call_for_leap(self, Position* position, int64_t time, int64_t n_rows) noexcept nogil:
        """For an early time."""
        cdef int64_t earlier = min(time, position.suspect), later = max(time, position.suspect)
        # A placeholder such as 9999-12-31 comes many times over, and must not confirm itself.
        if time == position.suspect and (
                steps_between(position.newest, self.pane_of(time)) > <uint64_t>(YEAR // self.step)):
            return
        position.suspect = time
        position.n_early += 1
        if position.n_early < (QUORUM if position.is_wary else 2):
            return
        # A landing that no other row bore out is no place to come back to.
        if position.n_for == 0 or position.n_for > 2 or position.n_times:
            position.origin = position.newest
        position.is_wary = False
        land(position, self.pane_of(earlier), earlier, 2)
        self.observe(position, later, n_rows)

    cdef Verdict object_to_leap(self, Position* position, int64_t time,
                                int64_t n_rows) noexcept nogil:
        """For a late time. Those that go on from the origin, as a stream does, undo the leap."""
        cdef int64_t pane = self.pane_of(time)
        if not position.n_for or pane <= position.origin:
            return LATE
        if not position.n_against or steps_between(pane, position.rival) >= self.reach:
            position.n_against, position.rival = 0, pane  # scattered or falling times are no stream
        position.n_against += n_rows
        position.rival = max(position.rival, pane)
        cdef bint rests_on_one_row = position.origin == NONE and position.n_for == 1
        if position.n_against < position.n_for + (1 if rests_on_one_row else QUORUM):
            return LATE
        land(position, position.rival, time, min(position.n_against, <int64_t>MOST_VOTES))
        if position.origin != NONE:
            position.is_wary = True
            end_trial(position)
        return UNDONE

    cdef void catch_up(self, Position* position, const int64_t[::1] times) noexcept nogil:
        """Move on to a batch's early times that the window has come within reach of."""
        cdef int64_t last = NONE
        cdef Py_ssize_t i
        cdef uint64_t room = steps_between(position.newest, self.pane_of(INT64_MAX))
        cdef int64_t limit = INT64_MAX  # the last time within reach
        if position.newest == NONE:
            return
        if room >= self.reach:
            limit = (position.newest + <int64_t>self.reach) * self.step - 1
        for i in range(times.shape[0]):
            last = max(last, times[i] if times[i] <= limit else NONE)
        if last != NONE:
            self.move(position, self.pane_of(last))
        if position.suspect != NONE and steps_between(
                position.newest, self.pane_of(position.suspect)) < self.reach:
            position.suspect, position.n_early = NONE, 0

    cdef void move(self, Position* position, int64_t pane) noexcept nogil:
        position.newest = max(position.newest, pane)
        if position.n_for and (position.n_times >= QUORUM
                               or steps_between(position.landing, position.newest) >= self.reach):
            end_trial(position)

    cdef inline bint is_late(self, const Position* position, int64_t pane) noexcept nogil:
        return steps_between(pane, position.newest) >= <uint64_t>self.panes

    cdef inline int64_t pane_of(self, int64_t time) noexcept nogil:
        return time // self.step - (time % self.step < 0)

    cdef int check(self) except -1:
        cdef Position now = self.now
        cdef bint is_in_range = (
            0 <= now.n_early < QUORUM and 0 <= now.is_wary <= 1 and 0 <= now.n_times < QUORUM
            and 0 <= now.n_for <= MOST_VOTES and 0 <= now.n_against < MOST_VOTES + QUORUM
            and (now.newest == NONE
                 or self.pane_of(NONE + 1) <= now.newest <= self.pane_of(INT64_MAX)))
        if not (is_in_range and (now.suspect == NONE) == (now.n_early == 0)
                and (now.origin == NONE or (now.n_for and now.origin < now.newest))
                and (now.suspect == NONE or self.pane_of(now.suspect) > now.newest)):
            raise ValueError("the clock's position is out of range")
        return 0


cdef inline uint64_t steps_between(int64_t first, int64_t last) noexcept nogil:
    """0 if `last` is the earlier. Unsigned, since the difference may pass int64."""
    return <uint64_t>last - <uint64_t>first if last > first else 0


cdef void land(Position* position, int64_t pane, int64_t time, int64_t n_rows) noexcept nogil:
    """Put the window at this pane, on trial."""
    position[0] = Position(
        pane, NONE, 0, position.is_wary, position.origin, pane, time, 0, n_rows, 0, pane)


cdef void end_trial(Position* position) noexcept nogil:
    position[0] = Position(position.newest, position.suspect, position.n_early, position.is_wary,
                           NONE, 0, 0, 0, 0, 0, 0)
