"""A window's closed panes, as an immutable value. A step costs the same however many there are."""

from collections.abc import Iterable
from typing import Any, NamedTuple

_Span = tuple[int, int]  # of panes, by their numbers
_State = Any  # of a Sketch or of a GroupedSketch, which have the same verbs
_CHUNK = 256  # panes in a tuple: a step copies the first, the last, and the tuple of them all


class _Pane(NamedTuple):
    state: _State  # None if it has no rows
    blocks: dict[_Span, _State]  # a cache of the aligned blocks that begin here, and leave with it


class Panes(NamedTuple):
    """Those from `first` up to `stop`, counted from the window's start. No answer depends on the
    caches."""

    first: int
    stop: int
    chunks: tuple[tuple[_Pane, ...], ...]  # cut at the multiples of _CHUNK
    spans: dict[_Span, _State]  # a cache of the merges that are not aligned blocks
    newest: int = -1  # the last pane with rows
    newest_filled: tuple[int, ...] = ()  # for each column, the last pane with values in it

    @classmethod
    def of(cls, states: list[_State], stop: int) -> "Panes":
        first = stop - len(states)
        return cls(first, first, (), {})._with(states)

    def states(self) -> list[_State]:
        """Oldest first; None for a pane with no rows."""
        return [pane.state for chunk in self.chunks for pane in chunk]

    def filled(self) -> frozenset[int] | None:
        """The columns that have values in these panes, or None if the panes have no rows."""
        if self.newest < self.first:
            return None
        return frozenset(i for i, number in enumerate(self.newest_filled) if number >= self.first)

    def advanced(self, state: _State, steps: int, most: int) -> "Panes":
        """With this pane and `steps` - 1 empty ones, of which and of these at most so many stay."""
        stop = self.stop + steps
        if steps > most:
            return Panes.of([None] * most, stop)
        first = max(self.first, stop - most)
        panes = self._with([state, *[None] * (steps - 1)])
        chunks = panes.chunks[first // _CHUNK - self.first // _CHUNK :]
        gone = first - max(self.first, first - first % _CHUNK)
        wanted = _unaligned(first, stop) if self.spans else []
        spans = {span: self.spans[span] for span in wanted if span in self.spans}
        return panes._replace(first=first, chunks=(chunks[0][gone:], *chunks[1:]), spans=spans)

    def merged(self, n_threads: int | None) -> _State:
        """All of them, as a tree whose shape follows their numbers alone.

        A span splits off the largest aligned block at its less aligned end. So blocks recur while
        their panes last, and as the window slides, on average only a few merges are new.
        """

        def span(start: int, stop: int) -> _State:
            if stop - start < 2:
                return self._pane(start).state if start < stop else None
            cache = self._pane(start).blocks if _is_block(start, stop) else self.spans
            if (key := (start, stop)) not in cache:
                left, right = (span(*each) for each in _halves(start, stop))
                both = right if left is None else left
                if left is not None and right is not None:
                    both = left.merged(right, n_threads)
                cache[key] = both
            return cache[key]

        return span(self.first, self.stop)

    def _pane(self, number: int) -> _Pane:
        chunk = self.chunks[number // _CHUNK - self.first // _CHUNK]
        return chunk[number - max(self.first, number - number % _CHUNK)]

    def _with(self, states: Iterable[_State]) -> "Panes":
        chunks, number = list(self.chunks), self.stop
        newest, filled = self.newest, list(self.newest_filled)
        last = list(chunks.pop()) if chunks and number % _CHUNK else []
        for state in states:
            last.append(_Pane(state, {}))
            if state is not None:
                if len(filled) != state.schema.n_columns:  # then no earlier pane has rows
                    filled = [-1] * state.schema.n_columns
                filled = [old if state.is_vacant(i) else number for i, old in enumerate(filled)]
                newest = number
            if not (number := number + 1) % _CHUNK:
                chunks.append(tuple(last))
                last = []
        chunks += [tuple(last)] if last else []
        return Panes(self.first, number, tuple(chunks), self.spans, newest, tuple(filled))


def _unaligned(start: int, stop: int) -> list[_Span]:
    """The spans of a tree that are not blocks."""
    if stop - start < 2 or _is_block(start, stop):
        return []
    return [(start, stop), *(span for half in _halves(start, stop) for span in _unaligned(*half))]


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
