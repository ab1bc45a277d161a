"""Clock: the newest pane of a window in event time, as the rows' times move it.

The newest time moves the window. A move that empties it is a leap, and has two guards:

- The less likely a leap is, the more times in a row must call for it. Until then they are early.
- A leap, like the very first time, is on trial for a while. It is undone if more times go on from
  where the window was than have come since.

Times are microseconds from 1970, and a pane's number is its start over the step.
"""
cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

import numpy as np

cdef int64_t NONE = INT64_MIN  # which is also NumPy's NaT
cdef int64_t YEAR = <int64_t>360 * 86_400 * 1_000_000  # short, so that a mistyped year is over it
NO_TIME = NONE

cdef enum:
    FEW = 10  # times that make a stream steady
    MANY = 100  # times that make a leap final

cdef struct Position:
    int64_t newest  # pane; NONE before the first time
    int64_t n_times  # in the window since it last leapt, up to MANY
    int64_t first_early, n_early  # the run of early times; NONE and 0 if there is none
    int64_t misled_at  # the newest pane when a clock that caused a false leap last spoke, or NONE
    # The trial
    int64_t origin, landing  # the panes that the window leapt from and to, or NONE
    int64_t n_before  # the times at the origin, up to FEW, less those of brief stops since
    int64_t rival, n_against  # the newest pane of the late times that go on from the origin

cdef enum Verdict:
    TAKEN, LATE, UNDONE


@cython.final
cdef class Clock:
    """It never changes. `position` is what `to_dict` gave, and is checked."""

    cdef readonly int64_t step, panes
    # Distances, in panes
    cdef uint64_t reach  # a move so long is a leap. One to the very next pane never is.
    cdef uint64_t pause  # one time is enough for a leap up to this, even in a steady stream
    cdef uint64_t far  # a longer one is absurd
    cdef Position now

    def __cinit__(self, int64_t step, int64_t panes, position=None):
        if step < 1 or panes < 1:
            raise ValueError("the step and the panes must be positive")
        self.step, self.panes, self.reach = step, panes, max(panes, 2)
        self.pause = 4 * self.reach
        self.far = max(<uint64_t>(YEAR // step), self.pause)
        self.now = Position(NONE, 0, NONE, 0, NONE, NONE, NONE, 0, NONE, 0)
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
        """The newest pane before a leap on trial, until the window has moved its own length."""
        if self.now.origin != NONE and distance(self.now.landing, self.now.newest) < self.reach:
            return self.now.origin

    @property
    def horizon(self):
        """The last pane whose early rows are worth keeping: any, while a leap may come."""
        return INT64_MAX if self.now.n_early else <object>self.now.newest + self.far

    def still_pane(self, int64_t time):
        """The pane of a time that changes nothing here, however often it comes; or else None."""
        cdef Position position = self.now
        if time == NONE:
            return None
        self.observe(&position, time)
        return None if memcmp(&position, &self.now, sizeof(Position)) else self.pane_of(time)

    def after(self, const int64_t[::1] times):
        """Return the clock after these times, as if each came alone, and which were late."""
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
                verdict = self.observe(position, times[i])
                is_late[i] = verdict == LATE
                if verdict == UNDONE:  # so these were late only by a wrong clock
                    for j in range(n_judged, i):
                        is_late[j] &= self.is_late(position, self.pane_of(times[j]))
                if verdict == UNDONE or position.landing == NONE:
                    n_judged = i
        return clock, flags.view(np.bool_)

    def at(self, int64_t pane):
        """Return the clock at this pane, on the user's word. One before the newest does nothing."""
        if pane < self.now.newest:
            return self
        cdef Clock clock = self.copy()
        end_trial(&clock.now)
        if pane > self.now.newest:  # a timer's ticks must not break a run of early times
            end_run(&clock.now)
        self.move(&clock.now, pane)
        return clock

    cdef Clock copy(self):
        cdef Clock clock = Clock.__new__(Clock, self.step, self.panes)
        clock.now = self.now
        return clock

    cdef Verdict observe(self, Position* position, int64_t time) noexcept nogil:
        cdef int64_t pane = self.pane_of(time)
        if position.newest == NONE:
            land(position, pane, 1)
        elif self.is_late(position, pane):
            return self.object_to_leap(position, time)
        elif distance(position.newest, pane) >= self.reach:
            self.call_for_leap(position, time)
        else:
            end_run(position)
            self.bear_out(position, pane)
        return TAKEN

    cdef void bear_out(self, Position* position, int64_t pane) noexcept nogil:
        """For a time that agrees with the window."""
        if position.n_times < MANY:
            position.n_times += 1
        elif position.n_against:
            position.n_against -= 1
        self.move(position, pane)

    cdef void call_for_leap(self, Position* position, int64_t time) noexcept nogil:
        """For a time that would empty the window."""
        cdef int64_t pane = self.pane_of(time), first = self.pane_of(position.first_early)
        cdef int64_t earlier = min(pane, first), later = max(pane, first)
        if position.misled_at != NONE:
            position.misled_at = position.newest
        if not position.n_early or distance(earlier, later) > self.far:  # scattered times disagree
            position.first_early, position.n_early, earlier, later = time, 1, pane, pane
        elif time != position.first_early or distance(position.newest, pane) <= self.far:
            position.n_early = min(position.n_early + 1, <int64_t>MANY)  # 9999-12-31 counts once
        if self.is_believed(position, earlier, later):
            self.leap(position, earlier, position.n_early - (later > earlier))
            if later > earlier:
                self.observe(position, max(time, later * self.step))

    cdef bint is_believed(self, const Position* position, int64_t earlier,
                          int64_t later) noexcept nogil:
        """Whether the run of early times, which has reached these two panes, is long enough."""
        cdef uint64_t gap = distance(position.newest, earlier)
        if position.misled_at != NONE and distance(earlier, later) < self.reach:
            return position.n_early == MANY and gap <= self.far
        if gap > self.far:
            return position.n_early >= min(max(position.n_times, 1) + 1, <int64_t>FEW)
        return position.n_early > 1 or position.n_times < FEW or gap <= self.pause

    cdef void leap(self, Position* position, int64_t pane, int64_t n_times) noexcept nogil:
        # Several wrong leaps in a row can be undone together, back to the window that had more.
        if position.n_times < position.n_before:
            position.n_before -= position.n_times
        else:
            position.origin = position.newest
            position.n_before = min(position.n_times, <int64_t>FEW)
        position.misled_at = NONE
        land(position, pane, n_times)

    cdef Verdict object_to_leap(self, Position* position, int64_t time) noexcept nogil:
        """For a late time. Those that go on from the origin, as a stream does, undo the leap."""
        cdef int64_t pane = self.pane_of(time)
        cdef uint64_t gap = distance(pane, position.newest)
        if position.landing == NONE or pane < position.origin:
            return LATE
        if position.origin == NONE:  # the first time is on trial
            if gap <= (self.pause if position.n_times < FEW else self.far):
                self.bear_out(position, pane)
                return LATE
            if time <= 0:  # a placeholder, such as 1970-01-01
                return LATE
        if not position.n_against or distance(pane, position.rival) >= self.reach:
            position.rival, position.n_against = pane, 0  # scattered or falling times are no stream
        position.rival = max(position.rival, pane)
        position.n_against += 1
        if position.n_against < position.n_times + (1 if gap > self.far else FEW):
            return LATE
        land(position, position.rival, min(position.n_against, <int64_t>MANY))
        if position.origin != NONE:
            position.misled_at = position.newest
            end_trial(position)
        return UNDONE

    cdef void move(self, Position* position, int64_t pane) noexcept nogil:
        position.newest = max(position.newest, pane)
        if distance(position.misled_at, position.newest) >= self.reach:
            position.misled_at = NONE
        if position.landing != NONE and self.is_final(position):
            end_trial(position)

    cdef bint is_final(self, const Position* position) noexcept nogil:
        """A batch from a broken clock must not make an absurd leap final, however long it is.

        A leap out of 1970, where a clock starts that was never set, is not absurd.
        """
        cdef uint64_t moved = distance(position.landing, position.newest)
        if position.origin > self.pane_of(YEAR) and (
                distance(position.origin, position.landing) > self.far):
            return moved > self.far
        return position.n_times == MANY or moved >= self.reach

    cdef inline bint is_late(self, const Position* position, int64_t pane) noexcept nogil:
        return distance(pane, position.newest) >= <uint64_t>self.panes

    cdef inline int64_t pane_of(self, int64_t time) noexcept nogil:
        return time // self.step - (time % self.step < 0)

    cdef int check(self) except -1:
        cdef Position now = self.now
        cdef bint is_in_range = (
            0 <= now.n_times <= MANY and 0 <= now.n_early <= MANY and 0 <= now.n_before <= FEW
            and 0 <= now.n_against < MANY + FEW
            and (now.newest == NONE
                 or self.pane_of(NONE + 1) <= now.newest <= self.pane_of(INT64_MAX)))
        if not (is_in_range and (now.first_early == NONE) == (now.n_early == 0)
                and max(now.landing, now.rival, now.misled_at) <= now.newest
                and (now.origin == NONE or now.origin < now.landing)
                and (not now.n_early or self.pane_of(now.first_early) > now.newest)):
            raise ValueError("the clock's position is out of range")
        return 0


cdef inline uint64_t distance(int64_t first, int64_t last) noexcept nogil:
    """0 if `last` is the earlier. Unsigned, since the difference may pass int64."""
    return <uint64_t>last - <uint64_t>first if last > first else 0


cdef void land(Position* position, int64_t pane, int64_t n_times) noexcept nogil:
    """Put the window at this pane, on trial."""
    position.newest, position.landing, position.n_times = pane, pane, n_times
    position.rival, position.n_against = NONE, 0
    end_run(position)


cdef inline void end_run(Position* position) noexcept nogil:
    position.first_early, position.n_early = NONE, 0


cdef void end_trial(Position* position) noexcept nogil:
    position.origin, position.landing, position.n_before = NONE, NONE, 0
    position.rival, position.n_against = NONE, 0
