"""Signs that two files hold the same rows, and the check of `ogive merge` that rests on them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ogive._base.notes import note, plural
from ogive._cli.counting import identity
from ogive._cli.counting.ledger import Entry


class Counted:
    """Entries, indexed so that those which resemble another are found without a scan."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._index: defaultdict[object, list[Entry]] = defaultdict(list)
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            steps = _steps(entry)
            keys = [entry.ends, (entry.ends, entry.parts[-1]), entry.fingerprint, *entry.paths]
            keys += [("step", step) for step in steps] + [("last", step) for step in steps[-1:]]
            keys += [
                ("folder", path.parent)
                for path in map(Path, entry.paths)
                if identity.is_partition(path.parent.name) or identity.GENERATED.search(path.name)
            ]
            for key in keys:
                self._index[key].append(entry)

    def at(self, path: str) -> list[Entry]:
        return self._index.get(path, [])

    def with_ends_of(self, entry: Entry) -> list[Entry]:
        return self._index.get(entry.ends, [])

    def with_fingerprint_of(self, entry: Entry) -> list[Entry]:
        return self._index.get(entry.fingerprint, [])

    def with_ends_and_name_of(self, entry: Entry) -> list[Entry]:
        return self._index.get((entry.ends, entry.parts[-1]), [])

    def grown_into(self, entry: Entry) -> Iterator[Entry]:
        """Those that begin with the same rows as `entry`, and may be the same file."""
        steps = _steps(entry)
        for key in [("last", step) for step in steps] + [("step", step) for step in steps[-1:]]:
            for other in self._index.get(key, []):
                if other.has_content_of(entry) or not other.may_be(entry):
                    continue
                if not key[1].startswith(identity.COMMON) or (
                    other.has_place_of(entry) and other.is_gone != entry.is_gone
                ):
                    yield other

    def rewritten_as(self, entry: Entry, origin: str) -> Iterator[Entry]:
        """Those missing from the partition of `entry`, were that file at the path `origin`."""
        path = Path(entry.path)
        folders = zip(path.parents, Path(origin).parents, strict=False)
        for level, (folder, original) in enumerate(folders, 1):
            if identity.is_partition(folder.name) or entry.depth > level:
                is_one_day = bool(identity.DATE.search(folder.name))
                for other in self._index.get(("folder", original), []):
                    name = other.parts[-1]
                    is_later = not is_one_day and identity.dates_differ(name, path.name)
                    if not (other.replaced or is_later or (folder / name).exists()):
                        yield other
            if "=" not in folder.name:  # above that, no partition was split into smaller ones
                return


def _steps(entry: Entry) -> list[str]:
    """Common rows say something only of files with one name and partition."""
    name = os.path.join(*identity.partitions(entry.parts)[-1:], entry.parts[-1])
    return [step + name * step.startswith(identity.COMMON) for step in entry.opening.split()]


def check_merge(ledgers: Iterable[tuple[Path, list[Entry]]], count_as_new: bool) -> None:
    """Refuse sketches that share a file, or seem to."""
    counted = Counted()
    origins: dict[Entry, Path] = {}
    reused = []
    for origin, files in ledgers:
        entries = [entry for entry in files if entry.has_rows]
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
    for entry in origins:
        for other in () if entry.is_gone else counted.rewritten_as(entry, entry.path):
            if origins[other] != origins[entry]:
                if not count_as_new:
                    sign = "is in the partition of the vanished"
                    raise _doubt(entry, other, sign, origins[entry], origins[other])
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
        if other.has_content_of(entry):
            # Without an inode on record, only the time shows a move between partitions.
            kept_time = other.fingerprint == entry.fingerprint and not (other.stamp and entry.stamp)
            if (
                other.may_be(entry)
                or not set(other.paths).isdisjoint(entry.paths)
                or (kept_time and other.is_gone != entry.is_gone)
            ):
                yield other, "has the same content as"
    for path in entry.paths:
        for other in counted.at(path):
            if not (entry.opening and other.opening):
                yield other, "may have grown from, or into,"
            elif entry.begins_like(other):
                yield other, "begins with the same rows as"
    for other in counted.grown_into(entry):
        yield other, "begins with the same rows as"


def note_twins(entries: list[Entry], new: set[Entry]) -> None:
    """Two days may have the same bytes, but so has a stray copy."""
    first: dict[str, Entry] = {}
    twins = [
        (entry.path, first[entry.digest].path)
        for entry in entries
        if entry.digest and entry.rows
        if first.setdefault(entry.digest, entry) is not entry and entry in new
    ]
    if twins:
        more = f", as with {plural(len(twins) - 1, 'more pair')}" if len(twins) > 1 else ""
        note(f"Warning: {twins[0][0]} has the same content as {twins[0][1]}; both count{more}")
