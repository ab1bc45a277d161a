"""Accumulator: stamped rounds for a sketch, groups or a histogram."""

import json
import numbers
import re
from collections.abc import Iterable
from typing import Any, Self

from ogive._accumulating import registry
from ogive._accumulating.arguments import as_integer, as_stamp, refusing, rising
from ogive._accumulating.base import BaseAccumulator
from ogive._accumulating.shapes import Part, Shape, taken
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT, check_integer
from ogive._binning.histogram import Histogram
from ogive._format.persistent import from_bytes
from ogive._format.record import SavedState
from ogive._kernels.base.parts import Parts
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

Key = str | int | tuple[str | int, ...]
_KINDS: dict[str, Any] = {each._kind: each for each in (Sketch, GroupedSketch, Histogram)}
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)", re.DOTALL)


class Accumulator(BaseAccumulator, kind="accumulator"):
    """Merges the parts that workers send, in rounds, and counts each part once.

    A part whose stamp is not the current round's is dropped. A call that is refused changes
    nothing. Once the state is destroyed, using it raises `NotFoundError`.

    Parameters
    ----------
    empty : Sketch, GroupedSketch or Histogram
        It has no rows, and gives each round its settings and `n_threads`. It is not changed.
    stamp_token : int
        The first round's stamp, an int64.
    container : str, optional
        The group that `shared_name` is in.
    shared_name : str, optional
        Accumulators with the same one and `container` share a state, which the first creates.

    Raises
    ------
    InvalidArgumentError
        If `empty` is of another class or has rows, or the shared state has other settings.

    Examples
    --------
    >>> total, part = ogive.Accumulator(ogive.Sketch()), ogive.Sketch().update([3, 1, 2])
    >>> total.add(0, part, once="shard"), total.add(0, part, once="shard")
    (True, False)
    >>> print(total.flush(0, 1).count)
    3
    >>> total.add(0, part)  # too late
    False
    >>> total.stamp_token, total.stale_updates
    (1, 1)
    """

    def __init__(
        self,
        empty: Sketch | GroupedSketch | Histogram,
        stamp_token: int = 0,
        *,
        container: str | None = None,
        shared_name: str | None = None,
    ) -> None:
        super().__init__(container, shared_name)
        if not isinstance(empty, Part):
            raise InvalidArgumentError(
                f"empty must be a Sketch, GroupedSketch or Histogram, not {type(empty).__name__}"
            )
        own = _KINDS[empty._kind]._restore(empty._export())
        own.n_threads = empty.n_threads
        if (shape := Shape.of(own)).n_rows:
            raise InvalidArgumentError("empty has rows, which every round would count: add them")
        _check_same(registry.create(self._handle, Parts(as_stamp(stamp_token), own, shape)), own)

    def add(self, stamp: int, part: Any, *, once: Key | None = None) -> bool:
        """Add a part to the round.

        Parameters
        ----------
        stamp : int
            The round that the part belongs to.
        part : Sketch, GroupedSketch, Histogram or bytes
            Of the class of `empty`, or what its `to_bytes` gave. It may be changed afterwards.
        once : int, str or tuple of them, optional
            A key for this piece of work. Parts with keys give the same bytes in any order, and so
            may be held until the flush: keys whose last numbers are consecutive take least memory.

        Returns
        -------
        bool
            False if the stamp is not current, whether past or yet to come, or if this round has
            had the key. `pending` tells which work a round still needs.

        Raises
        ------
        InvalidArgumentError
            If the part does not fit `empty` or the round's other parts. Its key stays free.
        CheckpointError
            If its bytes are damaged. Its key stays free.

        Examples
        --------
        >>> total = ogive.Accumulator(ogive.GroupedSketch())
        >>> total.add(0, ogive.GroupedSketch().update("UA", 9.5).to_bytes(), once=("may.csv", 0))
        True
        """
        parts, stamp = self._parts, as_stamp(stamp, "stamp")
        block = None if once is None else _block_of(once)
        if isinstance(part, bytes | bytearray | memoryview):
            part = from_bytes(part)
        with refusing():
            part = taken(part, parts.empty)
            return parts.add(stamp, part, Shape.of(part), block)

    def pending(self, keys: Iterable[Key]) -> list[Key]:
        """Say which work this round still lacks, as after a restart.

        Parameters
        ----------
        keys : iterable
            The `once` keys of all the round's work.

        Returns
        -------
        list
            Those that no part has come with, in the same order.

        Examples
        --------
        >>> total = ogive.Accumulator(ogive.Sketch())
        >>> total.add(0, ogive.Sketch().update([7]), once=1), total.pending(range(3))
        (True, [0, 2])
        """
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            raise InvalidArgumentError(
                f"keys must list the round's once keys, as range(8) does, not be {keys!r:.60}"
            )
        keys = list(keys)
        lacks = self._parts.lacks([*map(_block_of, keys)])
        return [key for key, is_lacking in zip(keys, lacks, strict=True) if is_lacking]

    def flush(self, stamp: int, next_stamp: int) -> Any:
        """Hand the round over, and start the next, in which every key is free again.

        Parameters
        ----------
        stamp, next_stamp : int
            The stamps of the current round and of the next, which must be higher.

        Returns
        -------
        Sketch, GroupedSketch or Histogram
            A new one, with the rows of all the round's parts.

        Raises
        ------
        StaleStampError
            If `stamp` is not current. Nothing changes.
        InvalidArgumentError
            If `next_stamp` is not above it. Nothing changes.

        Examples
        --------
        >>> ogive.Accumulator(ogive.Histogram(ogive.Bins([0.5]))).flush(0, 1).count.tolist()
        [[[0, 0, 0]]]
        """
        return self._parts.flush(*rising(stamp, next_stamp, "stamp"))

    def __repr__(self) -> str:
        shared = f" on {self._handle}" if self._handle.shared_name else ""
        if not self.is_initialized():
            return f"<Accumulator{shared}, destroyed>"
        kind = type(self._parts.empty).__name__
        return f"<Accumulator of {kind} stamp={self.stamp_token}{shared}>"

    @property
    def _parts(self) -> Parts:
        return registry.look_up(self._handle, Parts)

    def _take_state(self, saved: Self) -> None:
        parts = self._parts
        _check_same(parts, saved._parts.empty)
        parts.deserialize(*saved._parts.serialize())

    def _export(self) -> SavedState:
        parts = self._parts
        stamp, stale_updates, _, items = parts.serialize()
        fields = {"of": parts.empty._kind, "stamp_token": stamp, "stale_updates": stale_updates}
        record = SavedState(fields | {"blocks": [block for block, _ in items]}, {})
        record.embed("empty", parts.empty._export())
        for place, (_, part) in enumerate(items):
            record.embed(str(place), part._export())
        return record

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        fields, records = record.fields, record.parts()
        kind = _KINDS[fields["of"]]
        accumulator = cls(kind._restore(records.pop("empty")), fields["stamp_token"])
        parts, blocks = accumulator._parts, [_checked_block(*each) for each in fields["blocks"]]
        if len(records) != len(blocks):
            raise ValueError("a part has no keys")
        # With the largest blocks first, one that overlaps another is seen to be a repeat.
        for place in sorted(range(len(blocks)), key=lambda place: -blocks[place][1]):
            part = taken(kind._restore(records[str(place)]), parts.empty)
            if not parts.add(parts.stamp, part, Shape.of(part), blocks[place]):
                raise ValueError("two parts have the same key")
        stamp, _, shape, items = parts.serialize()
        stale_updates = check_integer("stale_updates", fields["stale_updates"], 0, MAX_COUNT // 2)
        parts.deserialize(stamp, stale_updates, shape, items)
        return accumulator


def _block_of(key: object) -> tuple[str, int, int]:
    """The key as JSON, without its last number; the level 0; and that number. See parts.pyx."""
    terms: list[Any] = []
    for term in key if isinstance(key, tuple) and key else [key]:
        if not isinstance(term, str | numbers.Integral):
            raise InvalidArgumentError(
                f"once must be a whole number, text or a tuple of them, not {key!r:.60}"
            )
        is_text = isinstance(term, str)
        terms.append(term if is_text else as_integer(term, "once", -MAX_COUNT - 1, MAX_COUNT))
    number = 0
    if isinstance(terms[-1], int):
        number, terms[-1] = terms[-1], None
    elif found := _LAST_NUMBER.fullmatch(terms[-1]):  # as in "part-00017.csv"
        before, digits, after = found.groups()
        number, terms[-1] = int(digits), {"before": before, "digits": len(digits), "after": after}
    return json.dumps(terms if isinstance(key, tuple) else terms[0]), 0, number


def _checked_block(family: object, level: Any, index: Any) -> tuple[str, int, int]:
    if not isinstance(family, str) or (not family and (level or index)):
        raise ValueError("a part's keys are misspelled")
    most = MAX_COUNT >> check_integer("level", level, 0, 62)
    return family, level, check_integer("index", index, -most - 1, most)


def _check_same(parts: Parts, empty: Part) -> None:
    if parts.empty is not empty and parts.empty.to_bytes() != empty.to_bytes():
        raise InvalidArgumentError(
            f"the accumulator exists for {parts.empty}, whose settings or columns are not those "
            f"of {empty}"
        )
