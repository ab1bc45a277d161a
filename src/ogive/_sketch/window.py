"""Window: the rows of the last so many panes."""

from typing import Any, NamedTuple, Self

from ogive._base import threads
from ogive._base.limits import MAX_COUNT, MAX_PANES, check_integer
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

_Span = tuple[int, int]  # of panes, by their numbers
_State = Any  # of a Sketch or of a GroupedSketch, which have the same verbs
_KINDS: dict[str, Any] = {each._kind: each for each in (Sketch, GroupedSketch)}


class _Ring(NamedTuple):
    closed: tuple[_State, ...]  # oldest first; None for a pane with no rows
    number: int  # of the open pane, counted from the window's start
    open: Any
    merges: dict[_Span, _State]  # a cache, which no answer depends on

    def merged(self, n_threads: int | None) -> _State:
        """The closed panes, as a tree whose shape follows their numbers alone.

        A span splits off the largest aligned block at its less aligned end. So blocks recur while
        their panes last, and as the window slides, on average only a few merges are new.
        """
        first = self.number - len(self.closed)

        def span(start: int, stop: int) -> _State:
            if stop - start < 2:
                return self.closed[start - first] if start < stop else None
            if (start, stop) not in self.merges:
                left, right = (span(*each) for each in _halves(start, stop))
                both = right if left is None else left
                if left is not None and right is not None:
                    both = left.merged(right, n_threads)
                self.merges[start, stop] = both
            return self.merges[start, stop]

        return span(first, self.number)

    def still_useful(self, first: int) -> dict[_Span, _State]:
        """The blocks that are left, and the spans that the present tree is made of."""
        wanted, spans = set(), [(first, self.number)]
        while spans:
            start, stop = span = spans.pop()
            if stop - start > 1 and not _is_block(*span):
                wanted.add(span)
                spans += _halves(start, stop)
        return {
            span: state
            for span, state in self.merges.copy().items()
            if span[0] >= first and (span in wanted or _is_block(*span))
        }


def _is_block(start: int, stop: int) -> bool:
    size = stop - start
    return not (size & (size - 1) or start % size)


def _halves(start: int, stop: int) -> tuple[_Span, _Span]:
    roundest = stop >> (shift := (start ^ stop).bit_length() - 1) << shift
    if _is_block(start, stop):
        middle = (start + stop) // 2
    elif roundest == stop:
        middle = start + (start & -start)
    elif start % (1 << shift) == 0:
        middle = stop - (stop & -stop)
    else:
        middle = roundest
    return (start, middle), (middle, stop)


class Window(Persistent, threads.Threaded, kind="window"):
    """The rows of the last so many panes. You say when a pane ends: each minute, say.

    Parameters
    ----------
    sketch : Sketch or GroupedSketch
        It gives the settings and `n_threads`, and is not changed. Any rows begin the first pane.
    panes : int
        How many the window holds, the open one included.

    Raises
    ------
    TypeError
        If `sketch` is neither.
    ValueError
        If `panes` is not from 1 to 100,000.

    Examples
    --------
    >>> window = ogive.Window(ogive.Sketch(), panes=2)
    >>> window.update([1, 2]).advance().update([3]).advance().update([4]).merged().count.item()
    2
    >>> window.panes
    2
    """

    def __init__(self, sketch: Sketch | GroupedSketch, panes: int = 60) -> None:
        super().__init__()
        if not isinstance(sketch, Sketch | GroupedSketch):
            raise TypeError(
                f"sketch must be a Sketch or a GroupedSketch, not {type(sketch).__name__}"
            )
        self.n_threads = sketch._n_threads
        self._panes = check_integer("panes", panes, 1, MAX_PANES)
        self._ring = _Ring((), 0, _KINDS[sketch._kind]._of(sketch._state), {})

    @property
    def panes(self) -> int:
        """How many panes the window holds, the open one included."""
        return self._panes

    def update(self, *batch: Any, **options: Any) -> Self:
        """Add rows to the open pane. A call that raises leaves the window as it was.

        Parameters
        ----------
        *batch, **options
            Those of `Sketch.update`, or of `GroupedSketch.update`.

        Returns
        -------
        Window
            This window.

        Raises
        ------
        TypeError, ValueError
            As those do. The columns are fixed while any pane in the window has rows.

        Examples
        --------
        >>> ogive.Window(ogive.GroupedSketch()).update(["UA", "AA"], [9.5, 31]).merged().keys
        ['UA', 'AA']
        """
        with self._lock:
            pane = self._ring.open
            pane._n_threads = self._n_threads
            pane.update(*batch, **options)
        return self

    def advance(self, steps: int = 1) -> Self:
        """Close the open pane and open a new one. The oldest leaves a window that is full.

        Parameters
        ----------
        steps : int
            How many times to do that, as after a pause in the stream.

        Returns
        -------
        Window
            This window.

        Raises
        ------
        ValueError
            If `steps` is negative.

        Examples
        --------
        >>> print(ogive.Window(ogive.Sketch(), panes=3).update([1, 2]).advance(3).merged().count)
        0
        """
        with self._lock:
            ring = self._ring
            if not (steps := check_integer("steps", steps, 0, MAX_COUNT - ring.number)):
                return self
            state = ring.open._state
            pane = state.alone().without_backlog(self._n_threads) if state.n_rows else None
            closed = (*ring.closed, pane, *[None] * min(steps - 1, self._panes))
            closed = closed[max(len(closed) - self._panes + 1, 0) :]
            following = type(ring.open)._of(state.emptied(_filled(closed)))
            ring = _Ring(closed, ring.number + steps, following, ring.merges)
            self._ring = ring._replace(merges=ring.still_useful(ring.number - len(closed)))
        return self

    def merged(self) -> Any:
        """Return the rows of all panes in the window, the open one included.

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
        ring = self._ring
        state, closed = ring.open._state, ring.merged(self._n_threads)
        if closed is not None:
            state = closed.merged(state.alone(), self._n_threads)
        return type(ring.open)._of(state.alone(), self._n_threads)

    def __repr__(self) -> str:
        ring = self._ring
        n_rows = sum(pane.n_rows for pane in (*ring.closed, ring.open._state) if pane is not None)
        return f"<Window of {type(ring.open).__name__} panes={self._panes} rows={n_rows}>"

    def _export(self) -> SavedState:
        ring = self._ring
        fields = {"of": ring.open._kind, "panes": self._panes, "number": ring.number}
        record = SavedState(fields, {})
        record.embed("open", ring.open._export())
        for age, pane in enumerate(reversed(ring.closed), 1):
            if pane is not None:
                record.embed(str(age), type(ring.open)._of(pane)._export())
        return record

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        kind, parts = _KINDS[record.fields["of"]], record.parts()
        window = cls(pane := kind._restore(parts.pop("open")), record.fields["panes"])
        number = check_integer("number", record.fields["number"], 0, MAX_COUNT)
        ages = map(str, range(min(number, window.panes - 1), 0, -1))
        closed = tuple(
            kind._restore(parts.pop(age))._state if age in parts else None for age in ages
        )
        state = pane._state
        for earlier in closed:
            if earlier is not None:
                _check_alike(earlier, state)
        if parts:
            raise ValueError("a pane lies outside the window")
        window._ring = _Ring(closed, number, kind._of(state.within(_filled(closed))), {})
        return window


def _filled(closed: tuple[_State, ...]) -> frozenset[int] | None:
    """The columns that have values in these panes, or None if the panes have no rows."""
    panes = [pane for pane in reversed(closed) if pane is not None]
    if not panes:
        return None
    columns = range(panes[0].schema.n_columns)
    return frozenset(i for i in columns if not all(pane.is_vacant(i) for pane in panes))


def _check_alike(earlier: _State, state: _State) -> None:
    """For a loaded window. Merging finds any other difference, as a column that changed kind."""
    if not earlier.n_rows or earlier.schema.positions_in(state.schema) is not None:
        raise ValueError("a pane is empty, or its columns are in another order")
    if earlier.settings != state.settings:
        raise ValueError("the panes differ in their settings")
