"""Window: the rows of the last so many panes."""

import datetime
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ogive._base import threads
from ogive._base.limits import MAX_COUNT, MAX_PANELS, MAX_PANES, check_integer
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import Kind
from ogive._kernels.sketch.clock import NO_TIME, Clock
from ogive._sketch.display.shapes import Column
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.measures import as_shares
from ogive._sketch.sketch import Sketch
from ogive._sketch.watching import tell_watchers
from ogive._sketch.windows.batches import Batch, check_arguments
from ogive._sketch.windows.event_times import read_step, read_time, read_times
from ogive._sketch.windows.panes import AnyState, Panes
from ogive._sketch.windows.ring import Ring
from ogive._sketch.windows.saving import export_ring, restore_ring


class Window(Persistent, threads.Threaded, kind="window"):
    """The rows of the last so many panes: of a `step` of time each, or else ended by `advance`.

    With `step`, a row joins the pane of its time, and the newest time moves the window, even if
    it is wrong; only an absurd one is held back: see `early`. For quantiles, ask `merged()`.

    Parameters
    ----------
    sketch : Sketch or GroupedSketch
        It gives the settings and `n_threads`, and is not changed. Any rows begin the first pane.
    panes : int
        How many the window holds, the newest included.
    step : timedelta, optional
        The length of a pane. Panes start at its multiples from 1970-01-01 in UTC.

    Raises
    ------
    TypeError
        If `sketch` is neither, or `step` is not a timedelta.
    ValueError
        If `panes` is not from 1 to 100,000, or there is a `step` and `sketch` has rows.

    Examples
    --------
    >>> window = ogive.Window(ogive.Sketch(), panes=2)
    >>> window.update([1, 2]).advance().update([3]).advance().update([4]).merged().count.item()
    2
    >>> from datetime import timedelta
    >>> window = ogive.Window(ogive.Sketch(), panes=2, step=timedelta(days=1))
    >>> days = np.array(["2024-05-02", "2024-05-03", "2024-05-01", "NaT", "9999-12-31"], "M8[D]")
    >>> window.update([1, 2, 3, 4, 5], times=days).merged().max.item()
    2.0
    >>> window.late, window.untimed, window.early
    (1, 1, 1)
    >>> print(window.panes, window.step, window.end)
    2 1 day, 0:00:00 2024-05-04T00:00:00.000000
    """

    def __init__(
        self,
        sketch: Sketch | GroupedSketch,
        panes: int = 60,
        *,
        step: datetime.timedelta | np.timedelta64 | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(sketch, Sketch | GroupedSketch):
            raise TypeError(
                f"sketch must be a Sketch or a GroupedSketch, not {type(sketch).__name__}"
            )
        self.n_threads = sketch._n_threads
        panes, state = check_integer("panes", panes, 1, MAX_PANES), sketch._state
        clock = None if step is None else Clock(read_step(step), panes)
        if clock is not None and state.n_rows:
            raise ValueError("with a step, the sketch must be empty, since its rows have no times")
        kind = Sketch if isinstance(sketch, Sketch) else GroupedSketch
        self._ring = Ring.of(kind, state, Panes.empty(panes - 1, 0), {})._replace(clock=clock)

    @property
    def panes(self) -> int:
        """How many panes the window holds, the newest included."""
        closed = self._ring.closed
        return closed.stop - closed.first + 1

    @property
    def step(self) -> datetime.timedelta | None:
        """The length of a pane, or None if only `advance` ends one."""
        clock = self._ring.clock
        return None if clock is None else datetime.timedelta(microseconds=clock.step)

    @property
    def end(self) -> np.datetime64 | None:
        """When the newest pane ends, in UTC if the times had a zone. None before the first time."""
        clock = self._ring.clock
        if clock is None or clock.newest is None:
            return None
        return np.datetime64(min((clock.newest + 1) * clock.step, MAX_COUNT), "us")

    @property
    def late(self) -> int:
        """The rows that were left out since they were older than the window when they came."""
        return self._ring.counts.late

    @property
    def early(self) -> int:
        """The rows that are not in the window since their times are too far ahead to believe.

        Such a time is over four windows ahead of a steady stream, or a year ahead of any. Its rows
        wait, and join the window when more times bear it out, as after a pause in the stream.
        """
        return self._ring.n_early

    @property
    def untimed(self) -> int:
        """The rows that were left out since their times were missing."""
        return self._ring.counts.untimed

    def update(self, *batch: Any, times: Any = ..., **options: Any) -> Self:
        """Add rows to the panes of their times. A call that raises leaves the window as it was.

        Parameters
        ----------
        *batch, **options
            Those of `Sketch.update`, or of `GroupedSketch.update`.
        times : array_like or series of [rows], or one time for all rows, optional
            Dates or times of Python, NumPy, pandas, Polars or Arrow, in any order, for a window
            with a `step`. All have a zone, or none. None is a missing time, as NaT is: see
            `untimed`. If `times` is left out, rows join the newest pane.

        Returns
        -------
        Window
            This window.

        Raises
        ------
        TypeError, ValueError
            As those do, or if the times are numbers or text, or do not fit the rows. The columns
            are fixed while any pane has rows.

        Examples
        --------
        >>> ogive.Window(ogive.GroupedSketch()).update(["UA", "AA"], [9.5, 31]).merged().keys
        ['UA', 'AA']
        >>> from datetime import UTC, datetime, timedelta
        >>> hour = ogive.Window(ogive.GroupedSketch(), panes=60, step=timedelta(minutes=1))
        >>> hour.update("UA", 9.5, times=datetime(2024, 5, 1, 12, 30, tzinfo=UTC)).merged().keys
        ['UA']
        """
        with self._lock:
            ring = self._ring
            if (clock := ring.clock) is None:
                if times is not ... and times is not None:
                    raise ValueError("times needs a window with a step: Window(..., step=...)")
                pane = ring.open[ring.written]
            elif times is not ...:
                time = read_time(times, ring.zone, "times")
                number = clock.still_pane(time[0]) if time else None
                if number is None or number not in ring.open:
                    self._update_by_time(batch, options, times, time)
                    return self
                pane = self._to_write(number, batch, options)
            elif clock.newest is None:
                raise ValueError("the window has had no time yet: pass times=, or advance(to=...)")
            else:
                pane = self._to_write(clock.newest, batch, options)
            pane._n_threads = self._n_threads
            try:
                if len(batch) == 1 and not options:  # a single value's cost is mostly the unpacking
                    pane.update(batch[0])
                else:
                    pane.update(*batch, **options)
            except TypeError:
                check_arguments(ring.blank, batch, options)
                raise
        return self

    def advance(self, steps: int | None = None, *, to: Any = None) -> Self:
        """Open a new pane. The oldest leaves a window that is full.

        Parameters
        ----------
        steps : int, optional
            How many times to do that, as after a pause in the stream; by default once.
        to : datetime, optional
            Instead, a time whose pane becomes the newest, however far ahead it is. One that the
            window has passed does nothing.

        Returns
        -------
        Window
            This window.

        Raises
        ------
        TypeError
            If both are given, or `to` is not one time.
        ValueError
            If `steps` is negative, or there is a `to` but no `step`.

        Examples
        --------
        >>> print(ogive.Window(ogive.Sketch(), panes=3).update([1, 2]).advance(3).merged().count)
        0
        >>> window = ogive.Window(ogive.Sketch(), step=np.timedelta64(1, "h"))
        >>> print(window.advance(to=np.datetime64("2024-05-01T12:30")).end)
        2024-05-01T13:00:00.000000
        """
        if steps is not None and to is not None:
            raise TypeError("advance takes steps or to, not both")
        with self._lock:
            ring, n_threads = self._ring, self._n_threads
            if (clock := ring.clock) is not None:
                ring = ring.in_step(n_threads)
            if to is not None:
                if clock is None:
                    raise ValueError("to needs a window with a step: Window(..., step=...)")
                time, zone = read_time(to, ring.zone, "to") or (NO_TIME, None)
                if time == NO_TIME:
                    raise TypeError(f"to must be one date or time, not {to!r:.60}")
                self._assign(*ring._replace(zone=zone).at(clock.at(time // clock.step), n_threads))
                return self
            if isinstance(steps, datetime.date | np.datetime64):
                raise TypeError("steps must be a whole number: for a time, use advance(to=...)")
            most = (MAX_COUNT // clock.step if clock else MAX_COUNT) - ring.newest
            if not (steps := check_integer("steps", 1 if steps is None else steps, 0, most)):
                return self
            if clock is None:
                self._assign(*ring.stepped(steps, n_threads))
            elif clock.newest is not None:
                self._assign(*ring.at(clock.at(ring.newest + steps), n_threads))
        return self

    def merged(self) -> Any:
        """Return the rows of all panes in the window, the newest included.

        Returns
        -------
        Sketch or GroupedSketch
            A new one. Keys whose panes have all left are not in it.

        Raises
        ------
        ValueError
            If the sum of the weights would overflow.

        Examples
        --------
        >>> print(ogive.Window(ogive.Sketch()).update([1, 2]).advance().update(9).merged().max)
        9.0
        """
        ring, n_threads = self._for_queries(), self._n_threads
        state = ring.closed.merged(ring.open[ring.newest]._state.alone(), n_threads)
        return ring.kind._of(state.alone(), n_threads)

    def plot(self, q: ArrayLike = (0.5, 0.9, 0.99), *, top: int = 6) -> Any:
        """Draw each pane's quantiles over time, in a panel for each column of numbers or times.

        Parameters
        ----------
        q : float or array_like
            The shares to draw.
        top : int
            With keys, a column has a panel for each of so many: the worst in the whole window at
            the highest share, as `GroupedSketch.plot` ranks them. A figure holds 64 panels.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and `savefig` writes it.

        Raises
        ------
        ValueError
            If a share is not from 0 to 1, or no column or more than 64 hold numbers or times.
        ModuleNotFoundError
            Without Matplotlib.

        Examples
        --------
        >>> window = ogive.Window(ogive.Sketch(), panes=5).update([1, 2]).advance().update([2, 5])
        >>> window.plot().savefig("panes.png")
        """
        return self._plot(as_shares(q).ravel().tolist(), check_integer("top", top, 1, MAX_PANELS))

    def __repr__(self) -> str:
        ring = self._ring
        n_rows = sum(state.n_rows for state in ring.states().values())
        text = f"Window of {ring.kind.__name__} panes={self.panes}"
        if ring.clock is None:
            return f"<{text} rows={n_rows}>"
        left_out = {"late": ring.counts.late, "early": ring.n_early, "untimed": ring.counts.untimed}
        counts = "".join(f" {name}={count}" for name, count in left_out.items() if count)
        return f"<{text} step={self.step} rows={n_rows}{counts}>"

    def _plot(self, shares: list[float], top: int, columns: Sequence[Column] | None = None) -> Any:
        """For other modules: as `plot`, of these columns."""
        with threads.importing:  # Matplotlib is optional, and slow
            from ogive._sketch.display.monitors import Timeline, draw_window

        frozen = self._frozen()
        ring, step = frozen._ring, None
        if ring.clock is not None and ring.clock.newest is not None:
            step = ring.clock.step
        sketches = {i: ring.kind._of(state, self._n_threads) for i, state in ring.states().items()}
        span = ring.closed.first, ring.newest + 1
        timeline = Timeline(sketches, *span, step, ring.zone is Kind.ZONED)
        return draw_window(timeline, frozen.merged(), shares, top, columns)

    def _to_write(self, number: int, batch: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """An open pane, for rows that go to it alone, and leave the clock as it is."""
        ring = self._ring
        if number != ring.written and (
            options or not ring.plain_types.issuperset(map(type, batch))
        ):
            self._ring = ring = ring.in_step(self._n_threads)._replace(written=number)
        return ring.open[number]

    def _update_by_time(
        self, batch: tuple[Any, ...], options: dict[str, Any], times: Any, time: Any
    ) -> None:
        """`time` is what `read_time` made of `times`."""
        ring = self._ring.in_step(n_threads := self._n_threads)
        rows = Batch.read(ring.blank, n_threads, batch, options)
        if time is None:
            stamps, zone = read_times(times, rows.table.n_rows, ring.zone)
        else:
            stamps, zone = np.array([time[0]]), time[1]
        if not rows.weights.n_positive:
            return
        assert ring.clock is not None
        first, last = (ring.clock.still_pane(each) for each in (stamps.min(), stamps.max()))
        if first is not None and first == last and first in ring.open:
            pane = self._to_write(first, batch, options)
            pane._n_threads = n_threads
            pane.update(*batch, **options)
        else:
            work = rows, stamps, lambda pane: pane.update(*batch, **options), n_threads
            self._assign(*ring._replace(zone=zone).updated(*work))

    def _assign(self, ring: Ring, gone: Iterable[AnyState]) -> None:
        schema = ring.blank.schema  # a pane may be older than the columns' names
        tell_watchers(self, (old._replace(schema=old.schema.named_after(schema)) for old in gone))
        self._ring = ring

    def _for_queries(self) -> Ring:
        """Later queries and steps go on from it, unless that would mean waiting for a writer."""
        before = self._ring
        if len(before.open) == 1:
            return before
        in_step = before.in_step(self._n_threads)
        ring, lock = in_step.for_queries(self._n_threads), self._lock
        if in_step is before and lock.acquire(blocking=False):
            try:
                if self._ring is before:
                    self._ring = ring
            finally:
                lock.release()
        return ring

    def _frozen(self) -> "Window":
        """For other modules: a copy for queries, which other threads do not change."""
        ring = self._for_queries()
        newest = {ring.newest: ring.kind._of(ring.open[ring.newest]._state)}
        return self._of(ring._replace(open=newest, written=ring.newest), self._n_threads)

    def _aside(self) -> list[AnyState]:
        """For other modules: the panes that are neither in the window nor yet forgotten."""
        return [*self._ring.aside.values()]

    def _widened(self, names: Sequence[str]) -> Self:
        """For other modules: add named columns, missing so far, which take any kind later."""
        with self._lock:
            self._ring = self._ring.in_step(self._n_threads).widened(names, self._n_threads)
        return self

    @classmethod
    def _of(cls, ring: Ring, n_threads: int | None = None) -> Self:
        window = cls.__new__(cls)
        Persistent.__init__(window)
        window._n_threads, window._ring = n_threads, ring
        return window

    def _export(self) -> SavedState:
        return export_ring(self._ring.in_step(self._n_threads))

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        return cls._of(restore_ring(record))
