"""A window's closed panes, as an immutable value, and the partial merges that its queries share.

The panes are the leaves of a binary tree over their numbers. A change copies only the path to its
leaf, so a step or a late row costs a few nodes however many panes there are, and every block of
panes off that path keeps its merge.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

AnyState = Any  # of a Sketch or of a GroupedSketch, which have the same verbs
_Span = tuple[int, int]  # of panes, by their numbers
_STRIDE = 8  # steps between changes of the middle: see `Panes.merged`
_LEAD = 4  # steps before a change in which the next middle's panes are all closed


class _Block:
    """2**k panes from a multiple of 2**k. A half is a block, a pane's state, or None if empty."""

    __slots__ = "halves", "merged"

    def __init__(self, halves: tuple[Any, Any]) -> None:
        self.halves = halves
        self.merged: AnyState = None  # a cache


class Panes(NamedTuple):
    """Those from `first` up to `stop`. No answer depends on the caches."""

    first: int
    stop: int
    roots: dict[int, Any]  # the one or two blocks that cover them, by their first panes
    spans: dict[tuple[int, ...], AnyState]  # a cache of the other merges, by where they are cut
    prepared: set[int]  # holds `stop` once this step has done its share of the coming merges
    newest_filled: tuple[int | None, ...] = ()  # for each column, the last pane with values in it

    @classmethod
    def empty(cls, length: int, stop: int) -> "Panes":
        return cls(stop - length, stop, {}, {}, set())

    def get(self, number: int) -> AnyState:
        """None for a pane with no rows."""
        return self._block(number, 1)

    def items(self, stop: int | None = None) -> Iterator[tuple[int, AnyState]]:
        """The numbers and states of the panes with rows, oldest first, up to `stop`."""
        for start, root in sorted(self.roots.items()):
            yield from _leaves(root, start, self._root_size, self.stop if stop is None else stop)

    def filled(self) -> frozenset[int] | None:
        """The columns that have values in these panes, or None if the panes have no rows."""
        if not self.roots:
            return None
        places = enumerate(self.newest_filled)
        return frozenset(i for i, number in places if number is not None and number >= self.first)

    def with_pane(self, number: int, state: AnyState) -> "Panes":
        """With this state, which has rows and no buffer, in place of any that the pane had."""
        size = self._root_size
        start = number - number % size
        roots = self.roots | {start: _with_leaf(self.roots.get(start), size, number - start, state)}
        spans = {cuts: each for cuts, each in self.spans.copy().items() if not _has(cuts, number)}
        known = self.newest_filled if self.roots else (None,) * state.schema.n_columns
        filled = tuple(
            old if (old is not None and old >= number) or state.is_vacant(i) else number
            for i, old in enumerate(known)
        )
        return Panes(self.first, self.stop, roots, spans, self.prepared, filled)

    def advanced(self, stop: int) -> "Panes":
        """As many panes, up to a later `stop`. Those that leave take their merges with them."""
        first, size = self.first + stop - self.stop, self._root_size
        roots = {
            start: kept
            for start, root in self.roots.items()
            if (kept := _trimmed(root, size, first - start)) is not None
        }
        panes = Panes(first, stop, roots, {}, set(), self.newest_filled)
        if self.spans:
            start, end = panes._middle()
            wanted = (first, start), (start, end), (end, stop), (start + _STRIDE, end + _STRIDE)
            spans = (span for each in wanted for span in _unaligned(*each) if span in self.spans)
            panes.spans.update({span: self.spans[span] for span in spans})
        return panes

    def merged(self, open_pane: AnyState, n_threads: int | None) -> AnyState:
        """All of them and the open pane, in an order that follows their numbers alone.

        Most panes are in the middle, which moves a stride at a time, and whose next merges are
        spread over the steps before that. So a step makes three merges of the window's size, and a
        few of some panes at either end. Another query makes one, or two after a slightly late row.
        """
        start, end = self._middle()
        if (cuts := (self.first, start, end, self.stop)) not in self.spans:
            if (older := cuts[:3]) not in self.spans:
                oldest = self._span(self.first, start, n_threads)
                self.spans[older] = _joined(oldest, self._span(start, end, n_threads), n_threads)
            newest = self._span(end, self.stop, n_threads)
            self.spans[cuts] = _joined(self.spans[older], newest, n_threads)
            if start < end and not self.prepared:
                self._prepare(start + _STRIDE, end + _STRIDE, start + 1 - self.first, n_threads)
        return _joined(self.spans[cuts], open_pane, n_threads)

    @property
    def _root_size(self) -> int:
        return 1 << (self.stop - self.first).bit_length()

    def _middle(self) -> _Span:
        """A short window has none."""
        length = (self.stop - self.first - _LEAD - _STRIDE + 1) // _STRIDE * _STRIDE
        start = self.first + -self.first % _STRIDE
        return (start, start + length) if length > 0 else (self.first, self.first)

    def _prepare(self, start: int, stop: int, n_steps: int, n_threads: int | None) -> None:
        """Make this step's share of the merges for a span that is due in so many steps."""
        missing = list(self._unmerged(start, stop))
        ready = [span for span in missing if span[1] < self.stop]  # the last pane may get late rows
        for span in ready[: -(-len(missing) // (n_steps + 1))]:
            self._span(*span, n_threads)
        self.prepared.add(self.stop)

    def _unmerged(self, start: int, stop: int) -> Iterator[_Span]:
        """The merges that a span lacks, each after those that it needs."""
        if _is_block(start, stop):
            block = self._block(start, stop - start)
            is_merged = not isinstance(block, _Block) or block.merged is not None
        else:
            is_merged = (start, stop) in self.spans
        if not is_merged:
            for half in _halves(start, stop):
                yield from self._unmerged(*half)
            yield start, stop

    def _span(self, start: int, stop: int, n_threads: int | None) -> AnyState:
        if start == stop:
            return None
        if _is_block(start, stop):
            return _merged_block(self._block(start, stop - start), n_threads)
        if (start, stop) not in self.spans:
            left, right = (self._span(*half, n_threads) for half in _halves(start, stop))
            self.spans[start, stop] = _joined(left, right, n_threads)
        return self.spans[start, stop]

    def _block(self, start: int, size: int) -> Any:
        own = self._root_size
        block = self.roots.get(start - start % own)
        while own > size and block is not None:
            own //= 2
            block = block.halves[start // own % 2]
        return block


def _joined(left: AnyState, right: AnyState, n_threads: int | None) -> AnyState:
    if left is None or right is None:
        return right if left is None else left
    return left.merged(right, n_threads)


def _merged_block(block: Any, n_threads: int | None) -> AnyState:
    if not isinstance(block, _Block):
        return block
    if block.merged is None:
        left, right = (_merged_block(half, n_threads) for half in block.halves)
        block.merged = _joined(left, right, n_threads)
    return block.merged


def _leaves(block: Any, start: int, size: int, stop: int) -> Iterator[tuple[int, AnyState]]:
    if block is None or start >= stop:
        return
    if size == 1:
        yield start, block
        return
    for place, half in enumerate(block.halves):
        yield from _leaves(half, start + place * size // 2, size // 2, stop)


def _with_leaf(block: Any, size: int, offset: int, state: AnyState) -> Any:
    if size == 1:
        return state
    left, right = (None, None) if block is None else block.halves
    if offset < (half := size // 2):
        return _Block((_with_leaf(left, half, offset, state), right))
    return _Block((left, _with_leaf(right, half, offset - half, state)))


def _trimmed(block: Any, size: int, n_gone: int) -> Any:
    """Without its first so many panes."""
    if block is None or n_gone <= 0:
        return block
    if n_gone >= size:
        return None
    left, right = block.halves
    if n_gone < (half := size // 2):
        left = _trimmed(left, half, n_gone)
    else:
        left, right = None, _trimmed(right, half, n_gone - half)
    return None if left is None and right is None else _Block((left, right))


def _has(cuts: tuple[int, ...], number: int) -> bool:
    return cuts[0] <= number < cuts[-1]


def _unaligned(start: int, stop: int) -> list[_Span]:
    """The spans of a tree that are not blocks."""
    if stop - start < 2 or _is_block(start, stop):
        return []
    return [(start, stop), *(span for half in _halves(start, stop) for span in _unaligned(*half))]


def _is_block(start: int, stop: int) -> bool:
    size = stop - start
    return not (size & (size - 1) or start % size)


def _halves(start: int, stop: int) -> tuple[_Span, _Span]:
    """A span is cut at its roundest number, and then loses the block at its less round end.

    So blocks recur while their panes last, and as a span slides, only a few of its merges are new.
    """
    shift = (start ^ stop).bit_length() - 1
    roundest = 0 if start < 0 <= stop else stop >> shift << shift
    if _is_block(start, stop):
        middle = (start + stop) // 2
    elif roundest == stop:
        middle = start + (start & -start)
    elif start >= 0 or stop < 0:
        middle = roundest if start % (1 << shift) else stop - (stop & -stop)
    else:
        middle = roundest
    return (start, middle), (middle, stop)
