"""Window: the rows of the last so many panes."""

from typing import Any, NamedTuple, Self

from ogive._base import threads
from ogive._base.limits import MAX_COUNT, MAX_PANES, check_integer
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.panes import Panes
from ogive._sketch.sketch import Sketch

_State = Any  # of a Sketch or of a GroupedSketch, which have the same verbs
_KINDS: dict[str, Any] = {each._kind: each for each in (Sketch, GroupedSketch)}


class _Ring(NamedTuple):
    closed: Panes
    open: Any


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
        self._ring = _Ring(Panes.of([], 0), _KINDS[sketch._kind]._of(sketch._state))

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
            if not (steps := check_integer("steps", steps, 0, MAX_COUNT - ring.closed.stop)):
                return self
            state = ring.open._state
            pane = state.alone().without_buffer(self._n_threads) if state.n_rows else None
            closed = ring.closed.advanced(pane, steps, self._panes - 1)
            self._ring = _Ring(closed, type(ring.open)._of(state.emptied(closed.filled())))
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
        state, closed = ring.open._state, ring.closed.merged(self._n_threads)
        if closed is not None:
            state = closed.merged(state.alone(), self._n_threads)
        return type(ring.open)._of(state.alone(), self._n_threads)

    def __repr__(self) -> str:
        ring = self._ring
        n_rows = sum(
            pane.n_rows for pane in (*ring.closed.states(), ring.open._state) if pane is not None
        )
        return f"<Window of {type(ring.open).__name__} panes={self._panes} rows={n_rows}>"

    def _export(self) -> SavedState:
        ring = self._ring
        fields = {"of": ring.open._kind, "panes": self._panes, "number": ring.closed.stop}
        record = SavedState(fields, {})
        record.embed("open", ring.open._export())
        for age, pane in enumerate(reversed(ring.closed.states()), 1):
            if pane is not None:
                record.embed(str(age), type(ring.open)._of(pane)._export())
        return record

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        kind, parts = _KINDS[record.fields["of"]], record.parts()
        window = cls(pane := kind._restore(parts.pop("open")), record.fields["panes"])
        number = check_integer("number", record.fields["number"], 0, MAX_COUNT)
        ages = map(str, range(min(number, window.panes - 1), 0, -1))
        closed = [kind._restore(parts.pop(age))._state if age in parts else None for age in ages]
        state = pane._state
        for earlier in closed:
            if earlier is not None:
                _check_alike(earlier, state)
        if parts:
            raise ValueError("a pane lies outside the window")
        panes = Panes.of(closed, number)
        window._ring = _Ring(panes, kind._of(state.within(panes.filled())))
        return window


def _check_alike(earlier: _State, state: _State) -> None:
    """For a loaded window. Merging finds any other difference, as a column that changed kind."""
    if not earlier.n_rows or earlier.schema.positions_in(state.schema) is not None:
        raise ValueError("a pane is empty, or its columns are in another order")
    if earlier.settings != state.settings:
        raise ValueError("the panes differ in their settings")
