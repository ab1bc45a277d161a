"""Which of the files named to a command are new to a ledger."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from ogive._base.notes import note, plural
from ogive._cli.counting import identity
from ogive._cli.counting.ledger import ChangedError, Entry, Ledger, UnfinishedError
from ogive._cli.counting.overlap import Counted
from ogive._input.reading.locations import Location, Stored
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.urls import Remote


@dataclass(frozen=True)
class Rulings:
    """The user's word on what the files cannot show."""

    count_as_new: bool = False
    already_counted: bool = False
    count_copies: bool = False

    def __post_init__(self) -> None:
        if self.count_as_new and self.already_counted:
            raise ValueError("--count-as-new and --already-counted contradict each other")


class Admission:
    """Pairs files with entries, surest signs first. `pending` holds those with rows to count."""

    def __init__(self, ledger: Ledger, places: dict[Location, str], rulings: Rulings) -> None:
        self._ledger, self._rulings = ledger, rulings
        unread = [entry for entry in ledger.files if not (entry.position or entry.done)]
        ledger.files = [entry for entry in ledger.files if entry.position or entry.done]
        _mark_vanished(ledger.files, places)
        self._counted = Counted(ledger.files)
        self._paired: dict[Stored, Entry] = {}
        self._claimed: set[Entry] = set()
        self._copies: list[tuple[Stored, Entry]] = []
        self._roots: dict[tuple[str, ...], tuple[str, ...]] = {}  # a folder, and where it came from
        self._unpaired = {
            path: Entry.of(path, place)
            for path, place in places.items()
            if not isinstance(path, Pipe) and not self._is_untouched(path, place)
        }
        self._pair_by(self._in_place, lambda found: self._counted.at(found.path))
        self._pair_by(self._moved, self._counted.with_fingerprint_of)
        self._pair_by(self._copied, self._counted.with_ends_and_name_of)
        absent = [entry for entry in ledger.files if entry not in self._claimed]
        self._absent = Counted(entry for entry in absent if entry.has_rows)
        self._check_unfinished(absent, unread)
        self._admit_new()
        pipes = {
            path: Entry(f"<{path.name}>", "0-0-0") for path in places if isinstance(path, Pipe)
        }
        ledger.files += pipes.values()
        self.has_pipe = bool(pipes)  # such a run cannot be picked up halfway
        entries: dict[Any, Entry] = {**self._paired, **self._unpaired, **pipes}
        first = {entries[path]: path for path in reversed(places)}
        self.pending = {
            path: entry
            for path in places
            if not (entry := entries[path]).done and first[entry] == path
        }
        self._report(absent)

    def check_opening(self, path: Location, entry: Entry) -> None:
        """Look at a new file again, given its first rows. It may then be passed over."""
        lookalikes: Iterable[Entry]
        if isinstance(path, Pipe):  # its first rows are all that is known of it
            lookalikes = (other for other in self._ledger.files if _shares_rows(other, entry))
        else:
            earlier = [
                other
                for other in self._counted.at(entry.path)
                if other.begins_like(entry) and not other.has_content_of(entry)
            ]
            lookalikes = chain(earlier, self._absent.grown_into(entry))
        self._settle(path, entry, lookalikes, "begins with the same rows as {}, counted before")

    def _is_untouched(self, path: Stored, place: str) -> bool:
        """Most files are as they were, and are not even opened."""
        name, stamp = str(path.resolve()), identity.stamp(path)
        for entry in self._counted.at(name):
            is_copy = entry.copies.get(name) == stamp and not self._rulings.count_copies
            if is_copy or (entry.path == name and entry.stamp == stamp):
                if is_copy:
                    self._link_folders(entry, Entry(name, entry.fingerprint, place=place))
                self._claim(path, entry)
                return True
        return False

    def _claim(self, path: Stored, entry: Entry) -> None:
        self._paired[path] = entry
        self._claimed.add(entry)

    def _pair_by(
        self,
        pair: Callable[[Stored, Entry, Entry], bool],
        candidates: Callable[[Entry], Iterable[Entry]],
    ) -> None:
        for path, found in list(self._unpaired.items()):
            for entry in candidates(found):
                if pair(path, found, entry):
                    self._claim(path, entry)
                    del self._unpaired[path]
                    break

    def _is_alike(self, path: Stored, found: Entry, entry: Entry) -> bool:
        if found.ends != entry.ends:
            return False
        if found.stamp in (entry.stamp, entry.copies.get(found.path)):
            return True
        if entry.digest is not None and found.digest is None:
            found.digest = identity.digest(path, self._ledger.needed)
        return entry.has_content_of(found)

    def _in_place(self, path: Stored, found: Entry, entry: Entry) -> bool:
        if found.path != entry.path or not self._is_alike(path, found, entry):
            return False
        if entry.digest is None and entry.fingerprint != found.fingerprint:
            if entry.size > 2 * identity.END_BYTES and not self._rulings.already_counted:
                raise ValueError(
                    f"{path} has changed or was touched since its rows were counted, and the "
                    f"{self._ledger.owner} has no hash of it; pass --already-counted if it was "
                    "only touched"
                )
            found.digest = identity.digest(path, self._ledger.needed)
        self._follow(entry, found)
        return True

    def _moved(self, path: Stored, found: Entry, entry: Entry) -> bool:
        """A move keeps the time, which a later file of the same bytes would not have."""
        if entry in self._claimed:
            return False
        if entry.inode not in ("", found.inode) and entry.in_other_partition(found):
            return False  # archives give their files one time
        if not (entry.is_on_disk or entry.is_gone):
            return False
        if (old := Path(entry.path)).is_file() and identity.fingerprint(old) == entry.fingerprint:
            return False
        if not self._is_alike(path, found, entry):
            return False
        self._link_folders(entry, found)
        self._follow(entry, found)
        return True

    def _copied(self, path: Stored, found: Entry, entry: Entry) -> bool:
        is_known = found.path in entry.copies
        if not is_known and (entry in self._claimed or not entry.has_place_of(found)):
            return False
        if self._rulings.count_copies and entry.done:
            entry.copies.pop(found.path, None)
            return False
        if not self._is_alike(path, found, entry):
            return False
        self._link_folders(entry, found)
        entry.copies[found.path] = found.stamp
        if not is_known and entry.done and entry.rows:
            self._copies.append((path, entry))
        return True

    def _follow(self, entry: Entry, found: Entry) -> None:
        if entry.path != found.path or not entry.place:
            entry.place = found.place
        entry.path, entry.fingerprint, entry.stamp = found.path, found.fingerprint, found.stamp
        entry.digest = entry.digest or found.digest
        entry.copies.pop(entry.path, None)

    def _link_folders(self, entry: Entry, found: Entry) -> None:
        if entry.has_rows and entry.has_place_of(found):
            depth = max(entry.depth, found.depth)
            self._roots[found.parts[:-depth]] = entry.parts[:-depth]

    def _former_selves(self, found: Entry) -> list[Entry]:
        """A file as it is, and as it would be in the folder that its own was copied from."""
        parts = found.parts
        return [found] + [
            Entry(os.sep.join(root + parts[length:]), found.fingerprint, place=found.place)
            for length in range(1, len(parts))
            if (root := self._roots.get(parts[:length])) is not None
        ]

    def _check_unfinished(self, absent: list[Entry], unread: list[Entry]) -> None:
        named = {
            each.path: path
            for path, found in self._unpaired.items()
            for each in self._former_selves(found)
        }
        for entry in absent:
            if not entry.done and entry.path in named:
                raise ChangedError(named[entry.path])
            if not entry.done:
                raise UnfinishedError(entry.path)
        renewed = {found.ends for found in self._unpaired.values()}
        for entry in unread:
            if entry.path in named or self._counted.at(entry.path) or entry.ends in renewed:
                continue
            if not entry.is_gone:
                raise UnfinishedError(entry.path)
            note(f"Warning: {entry.path} is gone, and was never counted")

    def _admit_new(self) -> None:
        lots = set()
        for path, found in self._unpaired.items():
            _, *former = selves = self._former_selves(found)
            if any(
                each.has_rows and found.path in each.paths for each in self._counted.at(found.path)
            ):
                raise ChangedError(path)
            originals = [entry for each in former for entry in self._absent.at(each.path)]
            twins = (
                entry
                for entry in self._absent.with_ends_of(found)
                if not self._rulings.count_copies and entry.may_be(found)
                if self._is_alike(path, found, entry)
            )
            lost = [lot for each in selves for lot in self._absent.rewritten_as(found, each.path)]
            lots.update(lost)
            rewritten = (entry for shelf, dates in lost for entry in shelf.near("", dates))
            for lookalikes, sign in (
                (originals, "has changed from {}, whose folder was copied"),
                (twins, "has the same content as {}, counted before"),
                (rewritten, "may be a rewrite of {}, counted before and gone"),
            ):
                if not self._settle(path, found, lookalikes, sign):
                    found.digest = identity.digest(path, self._ledger.needed)
                    break
            self._ledger.files.append(found)
        # Only now, as the user's word holds for every file that a partition was rewritten into.
        for shelf, dates in lots:
            for entry in shelf.near("", dates):
                entry.replaced = True

    def _settle(self, path: Location, found: Entry, lookalikes: Iterable[Entry], sign: str) -> bool:
        """Whether to count a file that may hold the rows of these."""
        if (lookalike := next(iter(lookalikes), None)) is None:
            return True
        if not (self._rulings.count_as_new or self._rulings.already_counted):
            raise ValueError(
                f"{path} {sign.format(lookalike.path)}; pass --count-as-new to add its rows "
                "to the old ones, or --already-counted to pass over it"
            )
        lookalike.replaced = True
        if self._rulings.already_counted:
            found.done = found.passed_over = True
            note(f"{path}: passed over as already counted")
        return self._rulings.count_as_new

    def _report(self, absent: list[Entry]) -> None:
        if self._copies:
            path, entry = self._copies[0]
            note(
                f"Passed over {plural(len(self._copies), 'file')} already counted elsewhere, such "
                f"as {path}, a copy of {entry.path}; --count-copies counts them again"
            )
        if gone := [entry for entry in absent if entry.is_gone]:
            note(
                f"The {self._ledger.owner} keeps the rows of {plural(len(gone), 'counted file')} "
                f"now gone, such as {gone[0].path}"
            )


def _mark_vanished(entries: Iterable[Entry], places: Iterable[Location]) -> None:
    listed = {str(path): path.root for path in places if isinstance(path, Remote)}
    roots = tuple(filter(None, {*listed.values()}))
    for entry in entries if listed else ():
        if entry.path in listed or entry.path.startswith(roots):
            entry.vanished = entry.path not in listed


def _shares_rows(other: Entry, entry: Entry) -> bool:
    shared = list(zip(other.opening.split(), entry.opening.split(), strict=False))
    is_telling = bool(shared) and not shared[-1][0].startswith(identity.COMMON)
    return other is not entry and other.has_rows and is_telling and other.begins_like(entry)
