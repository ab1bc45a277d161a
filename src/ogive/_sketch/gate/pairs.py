"""Two grouped sketches, key by key."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from ogive._base.notes import plural
from ogive._sketch.comparing import Drift, match_columns
from ogive._sketch.display.description import sorted_places
from ogive._sketch.display.formats import format_key
from ogive._sketch.display.tables import Table
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch


class Age(NamedTuple):
    """Of a window that follows a clock."""

    seconds: int  # since it ended
    most: int | None  # by default; only a window of a live pipe must be recent


class Sides(NamedTuple):
    """What is compared. Both sides have keys, or neither."""

    old: Any
    new: Any
    wanted: Collection[str]  # the columns
    rough: Collection[str]  # those that are measured by `largest_shift`
    n_rows: tuple[int, int]  # without any that stand for blank lines
    age: Age | None  # of the new side

    @property
    def has_keys(self) -> bool:
        return isinstance(self.old, GroupedSketch)


class Pair(NamedTuple):
    """One key's rows. A side that lacks the key has an empty sketch."""

    key: Any
    label: str | None  # the key as `show` prints it; None if there are no keys
    old: Sketch
    new: Sketch


class KeyPairs:
    """The keys of either side, sorted. Each pair of sketches is made when it is reached."""

    def __init__(self, old: GroupedSketch, new: GroupedSketch) -> None:
        self._states = [side._flush()._state for side in (old, new)]
        keys, numbers = self._states[0].keys, np.zeros([0], np.int32)
        if len(new):
            keys, numbers = keys.merged(self._states[1].keys)
        self.kinds, self._keys = keys.kinds, keys.values()
        self.labels = [format_key(key, *self.kinds) for key in self._keys]
        self._numbers = np.full((len(self._keys), 2), -1)  # on each side, or -1
        self._numbers[: len(old), 0] = np.arange(len(old))
        self._numbers[numbers, 1] = np.arange(len(new))

    def __iter__(self) -> Iterator[Pair]:
        for place in sorted_places(self._keys):
            sides = zip(self._states, self._numbers[place].tolist(), strict=True)
            old, new = (Sketch() if at < 0 else Sketch._of(own.of_key(at)) for own, at in sides)
            yield Pair(self._keys[place], self.labels[place], old, new)


class KeyedDrift(Drift):
    """A row for each column of each key of the old side. A key that is gone has "no rows"."""

    def __init__(self, sides: Sides) -> None:
        if not len(sides.old):
            raise ValueError("the old side has no rows, and so no keys to compare")
        pairs = KeyPairs(sides.old, sides.new)
        self.kinds, self._changes = pairs.kinds, []
        self.keys: list[Any] = []  # of each row
        self.new_keys: list[Any] = []
        for key, _, old, new in pairs:
            if old._state.n_rows:
                changes = Drift(old, new, sides.wanted, sides.rough)._changes
                self._changes += changes
                self.keys += [key] * len(changes)
            else:
                self.new_keys.append(key)
        columns, self.only_new = match_columns(sides.old, sides.new, sides.wanted)
        self.only_old = [before.name for before, after in columns if after is None]
        self._gather(slice(None))

    def _table(self, verdicts: list[str] | None = None) -> Table:
        table = super()._table(verdicts)

        def spell(row: int) -> list[str]:
            return [format_key(self.keys[row], *self.kinds), *table._spell(row)]

        notes = [f"Only in new: {plural(len(self.new_keys), 'key')}"] * bool(self.new_keys)
        on_left = {0, *(place + 1 for place in table._on_left)}
        return Table({"key": self.keys} | table.to_dict(), spell, on_left, [*table._notes, *notes])
