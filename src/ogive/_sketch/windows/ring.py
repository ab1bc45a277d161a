"""A window's state: its panes, and where its clock stands. Each operation returns a new one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._input import Kind
from ogive._kernels.sketch.clock import NO_TIME, Clock
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch
from ogive._sketch.windows.batches import Batch, Rows
from ogive._sketch.windows.columns import blank_after, filled_in, has_all_kinds, like
from ogive._sketch.windows.panes import AnyState, Panes

_MOST_OPEN = 128  # panes that late rows keep open until the next step
_FEWEST_WAITING = 100  # panes of early rows that even a short window keeps
_NAMELESS = frozenset({float, int, str, tuple, list, np.float64, np.float32, np.int64, np.ndarray})


class Counts(NamedTuple):
    """Of the rows that were left out."""

    late: int = 0
    dropped: int = 0  # early rows that were not kept waiting
    untimed: int = 0


class Ring(NamedTuple):
    """Its open panes are sketches, which `Window.update` may add rows to in place.

    Only the one that was `written` last may gain kinds or names that way. `in_step` tells the rest.
    """

    kind: type[Sketch | GroupedSketch]
    blank: AnyState  # see columns.py
    closed: Panes  # all before the newest. It may lag behind the open ones among them.
    open: dict[int, Any]  # by number: the newest pane, and those that have had late rows since
    written: int
    plain_types: frozenset[type] = frozenset()  # of arguments that can change no kind and no name
    copied: dict[int, AnyState] = {}  # noqa: RUF012 (never changed) open states that `closed` has
    aside: dict[int, AnyState] = {}  # noqa: RUF012 (never changed) see `keeps`
    clock: Clock | None = None
    zone: Kind | None = None  # whether the times have had one
    counts: Counts = Counts()

    @classmethod
    def of(cls, kind: Any, state: AnyState, closed: Panes, aside: dict[int, AnyState]) -> "Ring":
        """With only the newest pane open. Its state gives the columns."""
        filled = filled_in([*aside.values(), state], closed.filled())
        newest = closed.stop
        panes = {newest: kind._of(state.within(filled))}
        blank = state.emptied(filled)
        return cls(kind, blank, closed, panes, newest, aside=aside)._with_blank(blank)

    @property
    def newest(self) -> int:
        return self.closed.stop

    @property
    def n_early(self) -> int:
        waiting = (state.n_rows for number, state in self.aside.items() if number > self.newest)
        return self.counts.dropped + sum(waiting)

    def states(self) -> dict[int, AnyState]:
        """The window's panes that have rows, by number, oldest first."""
        states = dict(self.closed.items()) | {i: pane._state for i, pane in self.open.items()}
        return {number: states[number] for number in sorted(states) if states[number].n_rows}

    def in_step(self, n_threads: int | None) -> "Ring":
        """With the kinds and names that rows added in place have fixed, in every open pane."""
        return self._following(self.open[self.written]._state, n_threads)

    def for_queries(self, n_threads: int | None) -> "Ring":
        """With the late rows in `closed` too. It saves, answers and goes on as this does."""
        closed, copied = self.closed, dict(self.copied)
        for number, pane in self.open.items():
            if number < self.newest and (state := pane._state) is not copied.get(number):
                closed, copied[number] = closed.with_pane(number, _shut(state, n_threads)), state
        return self if closed is self.closed else self._replace(closed=closed, copied=copied)

    def stepped(self, steps: int, n_threads: int | None) -> tuple["Ring", Iterable[AnyState]]:
        """As `moved`, for a window with no clock, which has one open pane and none aside."""
        number = self.written
        state, closed = self.open[number]._state, self.closed.advanced(number + steps)
        gone: Iterable[AnyState] = (each for _, each in self.closed.items(closed.first))
        if state.n_rows and number >= closed.first:
            closed = closed.with_pane(number, _shut(state, n_threads))
        elif state.n_rows:
            gone = chain(gone, [state])
        blank, newest = state.emptied(closed.filled()), closed.stop
        return Ring(self.kind, blank, closed, {newest: self.kind._of(blank)}, newest), gone

    def moved(self, newest: int, n_threads: int | None) -> tuple["Ring", Iterable[AnyState]]:
        """With this newest pane, and all others closed; and, lazily, the states that are gone."""
        length = self.closed.stop - self.closed.first
        is_forward = newest >= self.newest
        closed = self.closed.advanced(newest) if is_forward else Panes.empty(length, newest)
        loose = dict(self.closed.items(closed.first if is_forward else None)) | self.aside
        for number, pane in self.open.items():
            state = pane._state
            is_in_closed = (
                is_forward and number >= closed.first and state is self.copied.get(number)
            )
            if state.n_rows and not is_in_closed:
                loose[number] = state
        kept = self._replace(closed=closed).keeps(loose)
        last, aside, gone, n_dropped = None, {}, [], 0
        for number, state in loose.items():
            if number not in kept:
                gone.append(state)
                n_dropped += state.n_rows if number > newest else 0
            elif number == newest:
                last = state.alone()
            elif closed.first <= number < newest:
                closed = closed.with_pane(number, _shut(state, n_threads))
            else:
                aside[number] = state if number in self.aside else _shut(state, n_threads)
        filled = filled_in([*aside.values(), *filter(None, [last])], closed.filled())
        blank = self.blank.emptied(filled)
        panes = {newest: self.kind._of(like(blank, last, n_threads))}
        ring = self._replace(closed=closed, open=panes, written=newest, copied={}, aside=aside)
        return ring._with_blank(blank)._counting(dropped=n_dropped), gone

    def keeps(self, numbers: Iterable[int]) -> set[int]:
        """Those of these panes that are in the window, or are set aside.

        Aside are the nearest panes of early rows, and the window's own from before a leap on trial.
        """
        numbers, first, newest = sorted(numbers), self.closed.first, self.newest
        kept = {number for number in numbers if first <= number <= newest}
        if (clock := self.clock) is not None:
            early = [number for number in numbers if newest < number <= clock.horizon]
            kept.update(early[: max(clock.panes, _FEWEST_WAITING)])
            if (origin := clock.origin) is not None:
                kept.update(i for i in numbers if origin - clock.panes < i <= origin)
        return kept

    def at(self, clock: Clock, n_threads: int | None) -> tuple["Ring", Iterable[AnyState]]:
        """As `moved`, to where this clock stands."""
        ring = self._replace(clock=clock)
        if clock.newest is not None and clock.newest != self.newest:
            return ring.moved(clock.newest, n_threads)
        return ring._tidied(n_threads)

    def updated(
        self,
        batch: Batch,
        times: NDArray[np.int64],
        update_whole: Callable[[Any], object],
        n_threads: int | None,
    ) -> tuple["Ring", Iterable[AnyState]]:
        """As `moved`, with a batch that has one time, or one for each row.

        If all its rows go to one pane, `update_whole` adds them to a sketch of that pane.
        """
        assert self.clock is not None
        n_rows, n_each = batch.weights.n_positive, 1
        if len(times) == 1:
            n_each = n_rows
        elif n_rows < len(times):
            times = np.where(batch.has_weight(), times, NO_TIME)
        clock, is_late = self.clock.after(times)
        ring, gone = self.at(clock, n_threads)
        is_timed = times != NO_TIME
        ring = ring._counting(
            late=n_each * int(np.count_nonzero(is_late)),
            untimed=n_rows - n_each * int(np.count_nonzero(is_timed)),
        )
        numbers, is_taken = times // clock.step, is_timed & ~is_late
        oldest = ring.closed.first if clock.origin is None else clock.origin - clock.panes + 1
        is_old = is_taken & (numbers < max(oldest, NO_TIME))  # as most of a long log is
        by_pane = _rows_by_pane(numbers, is_taken & ~is_old)
        kept = ring.keeps({*by_pane, *ring.aside})
        passed = {number: rows for number, rows in by_pane.items() if number not in kept}
        placed = {number: rows for number, rows in by_pane.items() if number in kept}
        ring = ring._counting(
            dropped=n_each * sum(len(rows) for i, rows in passed.items() if i > ring.newest)
        )
        if len(placed) == 1 and n_each * len(*placed.values()) == n_rows:
            pane = ring._reopened(number := next(iter(placed)), n_threads)
            update_whole(pane)
            ring = ring._with_pane(number, pane, n_threads)
        elif placed:
            parts = batch.parts([*placed.values()], n_threads)
            for number, part in zip(placed, parts, strict=True):
                state = part.added_to(ring._reopened(number, n_threads)._state, n_threads)
                ring = ring._with_pane(number, self.kind._of(state), n_threads)
            batch.table.warn_if_rounded()
        ring, pushed_out = ring._tidied(n_threads)
        return ring, chain(self._passing(batch, is_old, passed, n_threads), gone, pushed_out)

    def reopening(self, numbers: Iterable[int]) -> "Ring":
        """For a loaded window: with these closed panes open again, as late rows had left them."""
        return self._replace(open=self.open | {i: self._reopened(i, 1) for i in numbers})

    def widened(self, names: Sequence[str], n_threads: int | None) -> "Ring":
        """With more named columns, which are missing in all rows so far."""

        def widen(state: AnyState) -> AnyState:
            return like(self.blank, state, n_threads).alone().widened(names, n_threads)

        states = {number: widen(state) for number, state in self.states().items()}
        last = states.pop(self.newest, None) or widen(None)
        closed = Panes.empty(self.newest - self.closed.first, self.newest)
        for number, state in states.items():
            closed = closed.with_pane(number, state)
        ring = Ring.of(self.kind, last, closed, {i: widen(each) for i, each in self.aside.items()})
        return ring._replace(clock=self.clock, zone=self.zone, counts=self.counts)

    def _passing(
        self,
        batch: Batch,
        is_old: NDArray[np.bool_],
        others: dict[int, Rows],
        n_threads: int | None,
    ) -> Iterator[AnyState]:
        """A state of the rows that were not late and yet were not kept, made only if it is read."""
        if len(rows := np.sort(np.concatenate([np.flatnonzero(is_old), *others.values()]))):
            if len(is_old) > 1:  # or else the batch had one time
                [batch] = batch.parts([rows], n_threads)
            yield batch.added_to(self.blank, n_threads)

    def _reopened(self, number: int, n_threads: int | None) -> Any:
        """A new sketch of a pane, which may take rows."""
        if number in self.open:
            state = self.open[number]._state
        elif self.closed.first <= number < self.newest:
            state = like(self.blank, self.closed.get(number), n_threads)
        else:
            state = like(self.blank, self.aside.get(number), n_threads)
        return self.kind._of(state, n_threads)

    def _with_pane(self, number: int, pane: Any, n_threads: int | None) -> "Ring":
        if not self.closed.first <= number <= self.newest:
            aside = self.aside | {number: _shut(pane._state, n_threads)}
            return self._replace(aside=aside)._following(pane._state, n_threads)
        ring = self
        if number not in self.open and len(self.open) >= _MOST_OPEN:
            ring = self.for_queries(n_threads)
            ring = ring._replace(open={self.newest: self.open[self.newest]}, copied={})
        ring = ring._replace(open=ring.open | {number: pane}, written=number)
        return ring.in_step(n_threads)

    def _following(self, state: AnyState, n_threads: int | None) -> "Ring":
        """With whatever kinds and names the update of this pane has fixed."""
        if (blank := blank_after(state, self.blank)) is self.blank:
            return self
        return self._like(blank, n_threads)

    def _like(self, blank: AnyState, n_threads: int | None) -> "Ring":
        panes = {
            number: self.kind._of(like(blank, pane._state, n_threads))
            for number, pane in self.open.items()
        }
        return self._replace(open=panes)._with_blank(blank)

    def _with_blank(self, blank: AnyState) -> "Ring":
        types = _NAMELESS | {dict} if blank.schema.names else _NAMELESS
        return self._replace(
            blank=blank, plain_types=types if has_all_kinds(blank) else frozenset()
        )

    def _tidied(self, n_threads: int | None) -> tuple["Ring", list[AnyState]]:
        """Without the panes aside that are no longer kept, and their states."""
        if not self.aside or len(kept := self.keeps(self.aside)) == len(self.aside):
            return self, []
        gone = {number: state for number, state in self.aside.items() if number not in kept}
        n_dropped = sum(state.n_rows for number, state in gone.items() if number > self.newest)
        aside = {number: state for number, state in self.aside.items() if number in kept}
        ring = self._replace(aside=aside)._counting(dropped=n_dropped)
        # Only the panes that remain fix the columns.
        states = [*aside.values(), *(pane._state.alone() for pane in self.open.values())]
        blank = self.blank.emptied(filled_in(states, self.closed.filled()))
        return ring._like(blank, n_threads), [*gone.values()]

    def _counting(self, late: int = 0, dropped: int = 0, untimed: int = 0) -> "Ring":
        if not (late or dropped or untimed):
            return self
        own = self.counts
        return self._replace(
            counts=Counts(own.late + late, own.dropped + dropped, own.untimed + untimed)
        )


def _shut(state: AnyState, n_threads: int | None) -> AnyState:
    return state.alone().without_buffer(n_threads)


def _rows_by_pane(numbers: NDArray[np.int64], is_chosen: NDArray[np.bool_]) -> dict[int, Rows]:
    """The chosen rows of each pane, both in rising order."""
    if not len(rows := np.flatnonzero(is_chosen)):
        return {}
    numbers = numbers[rows]
    if (numbers[1:] < numbers[:-1]).any():
        order = numbers.argsort(kind="stable")
        rows, numbers = rows[order], numbers[order]
    starts = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist()]
    spans = zip(numbers[starts].tolist(), starts, [*starts[1:], len(rows)], strict=True)
    return {number: rows[start:stop] for number, start, stop in spans}
