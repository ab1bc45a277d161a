"""Signs that two files hold the same rows, and the check of `ogive merge` that rests on them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from ogive._base.notes import note, plural
from ogive._cli.counting import identity
from ogive._cli.counting.ledger import Entry

Item = TypeVar("Item")


class Shelf:
    """Entries by partition and date, as thousands of days may begin with the same rows."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, list[Entry]]] = {}

    def add(self, entry: Entry, partition: str, dates: str) -> None:
        self._entries.setdefault(partition, {}).setdefault(dates, []).append(entry)

    def near(self, partition: str, dates: str) -> Iterator[Entry]:
        """All but those of another partition or date. An empty label is like any other."""
        for by_date in _alike(self._entries, partition):
            for entries in _alike(by_date, dates):
                yield from entries


def _alike(items: dict[str, Item], label: str) -> Iterable[Item]:
    return [items[each] for each in (label, "") if each in items] if label else items.values()


class Counted:
    """Entries, indexed so that those which resemble another are found without a scan."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._index: defaultdict[object, list[Entry]] = defaultdict(list)
        self._shelves: dict[object, Shelf] = {}
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            steps = _steps(entry)
            keys = [entry.ends, (entry.ends, entry.parts[-1]), entry.fingerprint, *entry.paths]
            keys += [("step", step) for step in steps] + [("last", step) for step in steps[-1:]]
            keys += [
                ("folder", folder)
                for folder, name in map(os.path.split, entry.paths)
                if identity.is_partition(folder) or identity.GENERATED.search(name)
            ]
            for key in keys:
                self._index[key].append(entry)
                if key in self._shelves:
                    self._shelves[key].add(entry, *entry.labels)

    def at(self, path: str) -> list[Entry]:
        return self._index.get(path, [])

    def with_ends_of(self, entry: Entry) -> Iterator[Entry]:
        return self._near(entry.ends, entry)

    def with_fingerprint_of(self, entry: Entry) -> list[Entry]:
        return self._index.get(entry.fingerprint, [])

    def with_ends_and_name_of(self, entry: Entry) -> Iterator[Entry]:
        return self._near((entry.ends, entry.parts[-1]), entry)

    def _near(self, key: object, entry: Entry) -> Iterator[Entry]:
        if key not in self._index:
            return iter(())
        if key not in self._shelves:
            self._shelves[key] = Shelf()
            for other in self._index[key]:
                self._shelves[key].add(other, *other.labels)
        return self._shelves[key].near(*entry.labels)

    def grown_into(self, entry: Entry) -> Iterator[Entry]:
        """Those that begin with the same rows as `entry`, and may be the same file."""
        steps = _steps(entry)
        for key in [("last", step) for step in steps] + [("step", step) for step in steps[-1:]]:
            for other in self._near(key, entry):
                if other.has_content_of(entry) or not other.may_be(entry):
                    continue
                if not other.begins_like(entry):
                    continue
                if not key[1].startswith(identity.COMMON) or (
                    other.has_place_of(entry) and other.is_gone != entry.is_gone
                ):
                    yield other

    def rewritten_as(self, entry: Entry, origin: str) -> Iterator[tuple[Shelf, str]]:
        """The files missing from the partition of `entry`, were it at the path `origin`.

        They come as a shelf and the dates to look up, so that a caller can visit each lot once.
        """
        folder = entry.path
        for level in range(1, min(folder.count(os.sep), origin.count(os.sep)) + 1):
            folder, origin = os.path.dirname(folder), os.path.dirname(origin)
            if identity.is_partition(folder) or entry.depth > level:
                dates = "" if identity.is_one_day(folder) else entry.labels[1]
                yield self._missing(folder, origin), dates
            if "=" not in os.path.basename(folder):  # above that, no partition was split
                return

    def _missing(self, folder: str, origin: str) -> Shelf:
        if (key := ("missing", folder, origin)) not in self._shelves:
            self._shelves[key] = Shelf()
            for other in self._index.get(("folder", origin), []):
                if not (other.replaced or other.lies_at(os.path.join(folder, other.parts[-1]))):
                    self._shelves[key].add(other, "", other.labels[1])
        return self._shelves[key]


def _steps(entry: Entry) -> list[str]:
    """Common rows say something only of files with one name and partition."""
    name = os.path.join(entry.labels[0], entry.parts[-1])
    steps = entry.opening.split()
    short = [*map(identity.shortened, steps[: identity.SHORT_STEPS])]  # as they may have been saved
    steps[: len(short)] = (" ".join(short[last::-1]) for last in range(len(short)))
    return [step + name * step.startswith(identity.COMMON) for step in steps]


def check_merge(ledgers: Iterable[tuple[Path, list[Entry]]], count_as_new: bool) -> None:
    """Refuse sketches that share a file, or seem to."""
    counted = Counted()
    origins: dict[Entry, Path] = {}
    reused = []
    for origin, files in ledgers:
        entries = [entry for entry in files if entry.has_rows]
        if unfinished := [entry.path for entry in files if not entry.done]:
            note(f"Warning: {origin} is from a stopped run, and lacks rows of {unfinished[0]}")
        for entry in entries:
            for other in counted.with_fingerprint_of(entry):
                if _is_same_file(entry, other):
                    moved = "" if other.path == entry.path else f"; it was once {other.path}"
                    raise ValueError(f"{origin} would count {entry.path} a second time{moved}")
            for other, sign in () if count_as_new else _lookalikes(entry, counted):
                raise _doubt(entry, other, sign, origin, origins[other])
            reused += [entry.path] if counted.at(entry.path) else []
        counted.add(entries)
        origins |= dict.fromkeys(entries, origin)
    lots = {
        (lot, origin): entry
        for entry, origin in origins.items()
        if not entry.is_gone
        for lot in counted.rewritten_as(entry, entry.path)
    }
    for ((shelf, dates), origin), entry in lots.items():
        for other in shelf.near("", dates):
            if origins[other] != origin:
                if not count_as_new:
                    sign = "is in the partition of the vanished"
                    raise _doubt(entry, other, sign, origin, origins[other])
                other.replaced = True
    if reused:
        note(f"Warning: {reused[0]} is in more than one sketch; each version of it is counted")
    note_twins(list(origins), set(origins))


def _doubt(entry: Entry, other: Entry, sign: str, origin: Path, first: Path) -> ValueError:
    return ValueError(
        f"{origin} would count rows a second time: its {entry.path} {sign} {other.path} in "
        f"{first}; leave one sketch out, or pass --count-as-new if the rows are different ones"
    )


def _is_same_file(entry: Entry, other: Entry) -> bool:
    same_name = entry.path == other.path or "" != entry.inode == other.inode
    return same_name and entry.has_content_of(other)


def _lookalikes(entry: Entry, counted: Counted) -> Iterator[tuple[Entry, str]]:
    for other in counted.with_ends_of(entry):
        if other.has_content_of(entry) and other.may_be(entry):
            yield other, "has the same content as"
    for other in counted.with_fingerprint_of(entry):
        # Without an inode on record, only the time shows a move between partitions.
        if not (other.stamp and entry.stamp) and other.is_gone != entry.is_gone:
            yield other, "has the same content as"
    for path in entry.paths:
        for other in counted.at(path):
            if other.has_content_of(entry):
                yield other, "has the same content as"
            elif not (entry.opening and other.opening):
                yield other, "may have grown from, or into,"
            elif entry.begins_like(other):
                yield other, "begins with the same rows as"
    for other in counted.grown_into(entry):
        yield other, "begins with the same rows as"


def note_twins(entries: list[Entry], new: set[Entry]) -> None:
    """Two days may have the same rows, but so has a stray copy, packed, converted or grown."""
    first: dict[object, Entry] = {}
    twins = []
    for entry in entries:
        steps = entry.opening.split()[identity.SHORT_STEPS :] if entry.rows else []
        steps = [step for step in steps if not step.startswith(identity.COMMON)]
        same = first.setdefault(entry.digest, entry) if entry.digest and entry.rows else entry
        keys = [("last", step) for step in steps] + [("step", step) for step in steps[-1:]]
        alike = next((first[key] for key in keys if key in first), None)
        if entry in new and same is not entry:
            twins.append(f"{entry.path} has the same content as {same.path}")
        elif entry in new and alike is not None:
            twins.append(f"{entry.path} begins with the same rows as {alike.path}")
        for key in [("step", step) for step in steps] + [("last", step) for step in steps[-1:]]:
            first.setdefault(key, entry)
    if twins:
        more = f", as with {plural(len(twins) - 1, 'more pair')}" if len(twins) > 1 else ""
        note(f"Warning: {twins[0]}; both count{more}")
