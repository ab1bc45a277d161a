"""The one rule of `--resume`: which files are the counted ones, and what becomes of the rest."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from pathlib import Path

from ogive._base.notes import note, plural
from ogive._cli.counting import content
from ogive._cli.counting.entry import Entry, with_folder_keys
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.formats import open_source
from ogive._input.reading.locations import Location
from ogive._input.reading.source import naming

KEEP, DROP = "keep", "drop"


class GoneError(ValueError):
    """Counted rows are no longer in the files, and no choice of --gone settles it."""

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = cause
        super().__init__(f"{cause}; {remedy}")


class Census:
    """Pairs the files that are there now with the entries that were counted.

    `files` has an entry for each file that was named, after any counted ones that still lie beside
    them. Counted entries that have no file are `kept` or `dropped`, as `gone` says.
    """

    def __init__(
        self,
        counted: list[Entry],
        named: dict[Location, str],
        columns: Collection[str] | None,
        dialect: Dialect,
        gone: str | None,
        can_drop: bool = True,
    ) -> None:
        self._columns = None if columns is None else {*columns}
        self._dialect, self._gone, self._can_drop = dialect, gone, can_drop
        self.files = {path: Entry.of(path, at) for path, at in _places(counted, named).items()}
        self._new = {path: found for path, found in self.files.items() if found.origin}
        self._lost = dict.fromkeys(counted)  # an ordered set
        self.kept: list[Entry] = []
        self.dropped: list[Entry] = []
        self.has_pipe = len(self._new) < len(self.files)  # such a run cannot be picked up halfway
        self._pair_all()
        self._apply_rule()

    @property
    def pending(self) -> dict[Location, Entry]:
        """The files with rows to count."""
        return {path: entry for path, entry in self.files.items() if not entry.done}

    def _pair_all(self) -> None:
        self._pair(lambda each: each.stamp, lambda *_: True)
        for path, found in self._new.items():
            with naming(path):
                found.fingerprint += content.ends(path, found.size)
        self._pair(lambda each: (each.place, each.size, each.ends), self._begins_with)
        # Of two entries with one content, the one that has moved is the one whose place is empty.
        taken = {found.place for found in self._new.values()}
        self._lost = dict.fromkeys(sorted(self._lost, key=lambda entry: entry.place in taken))
        self._pair(lambda each: (each.size, each.ends), self._begins_with)
        if not all(entry.origin for entry in self._lost):
            self._pair(lambda each: each.size, _came_through_pipe)

    def _pair(
        self, key: Callable[[Entry], Hashable], is_same: Callable[[Location, Entry], bool]
    ) -> None:
        candidates = defaultdict(list)
        for entry in self._lost:
            candidates[key(entry), entry.context(self._columns)].append(entry)
        for path, found in [*self._new.items()] if candidates else ():
            alike = candidates[key(found), found.context(self._columns)]
            if same := next((each for each in alike if is_same(path, each)), None):
                alike.remove(same)
                self._follow(same, path)

    def _follow(self, entry: Entry, path: Location) -> None:
        if not entry.origin:  # a pipe's hash is of another kind
            entry.digest = content.digest(path, entry.size, self._columns)
        entry.move_to(self._new.pop(path))
        self.files[path] = entry
        del self._lost[entry]

    def _begins_with(self, path: Location, entry: Entry) -> bool:
        """Whether the file's first bytes are those that were counted. Its ends are known to be."""
        found = self._new[path]
        found.digest = found.digest or content.digest(path, found.size, self._columns)
        is_whole = found.size == entry.size
        if entry.digest is not None:
            digest = found.digest if is_whole else content.digest(path, entry.size, None)
            return digest == entry.digest
        if entry.size <= 2 * content.END_BYTES or entry.fingerprint == found.fingerprint:
            return True
        if self._gone == DROP or not entry.has_rows:
            return False
        cause = f"{path} was touched or has changed, and {entry.place} was counted without a hash"
        raise self._refusal(cause, "restore its modification time")

    def _apply_rule(self) -> None:
        by_origin = {found.origin: path for path, found in self._new.items()}
        by_place = {found.place: path for path, found in self._new.items()}
        tables = {found.table for found in self.files.values()} - {""}
        has_files = any(found.origin for found in self.files.values())
        missing = {}  # each entry, with the file that has taken its place
        for entry in sorted(
            self._lost, key=lambda each: (each.origin not in by_origin, -each.size)
        ):
            path = by_origin.get(entry.origin) or by_place.get(entry.place)
            is_live = self._can_drop and entry.table in tables
            if not (entry.origin and has_files):  # a pipe tells nothing of files, nor they of it
                self.kept.append(entry)
            elif self._gone == DROP or is_live or not entry.has_rows:
                self.dropped.append(entry)
            elif self._gone == KEEP and path in self._new and self._has_grown(path, entry):
                entry.done = False
                self._follow(entry, path)
            elif self._gone == KEEP and path in self._new and entry.table:  # it only lost rows
                self._follow(entry, path)
            else:
                missing[entry] = path
        for entry, path in missing.items():
            if path in self._new:
                raise self._changed(path, entry)
        if missing and self._gone != KEEP:
            more = f", as with {plural(len(missing) - 1, 'more file')}" if len(missing) > 1 else ""
            cause = f"{next(iter(missing)).place} was counted, but is gone or not named{more}"
            raise self._refusal(cause, "pass --gone keep to keep those rows")
        self.kept += missing
        for entry in self.dropped:
            if not (entry.done or entry.has_rows or entry.origin in by_origin):
                note(f"Warning: {entry.place} is gone or not named, and was never counted")

    def _has_grown(self, path: Location, entry: Entry) -> bool:
        found = self._new[path]
        if found.size <= entry.size or content.ends(path, entry.size) != entry.ends:
            return False
        if open_source(path, self._dialect).has_types or not self._begins_with(path, entry):
            return False
        if not content.ends_line_at(path, entry.size):
            cause = f"{path} has changed: its last line was unfinished when it was counted"
            raise self._refusal(cause, "restore it")
        return True

    def _changed(self, path: Location, entry: Entry) -> GoneError:
        remedy = "restore it, rename it if all its rows are new"
        if entry.table or self._has_grown(path, entry):
            remedy = "pass --gone keep to keep the counted rows and add any new lines"
        elif self._new[path].origin != entry.origin:
            remedy = f"if it is not the {entry.place} of before, name the folder above it"
        return self._refusal(f"{path} has changed since its rows were counted", remedy)

    def _refusal(self, cause: str, remedy: str) -> GoneError:
        other = "pass --gone drop to have only the files that are there now"
        return GoneError(cause, f"{remedy}, or {other if self._can_drop else 'train afresh'}")


def _came_through_pipe(path: Location, entry: Entry) -> bool:
    return not entry.origin and content.pipe_checksum(path) == entry.digest


def _places(counted: list[Entry], named: dict[Location, str]) -> dict[Location, str]:
    """Places under one root. A counted file that lies there is not gone, though it is not named."""
    places = {path: with_folder_keys(path, place) for path, place in named.items()}
    on_disk = {
        path: os.path.abspath(path)
        for path in named
        if isinstance(path, Path) and not hasattr(path, "table_id")
    }
    if not on_disk:
        return places
    root = os.path.commonpath({whole.removesuffix(places[path]) for path, whole in on_disk.items()})
    if {entry.place for entry in counted}.isdisjoint(places.values()):
        root = _counted_root(counted, Path(root))
    places |= {path: whole[len(root) :].lstrip(os.sep) for path, whole in on_disk.items()}
    others = {each.place for each in counted if each.origin and not each.table} - {*places.values()}
    linked = {*map(os.path.realpath, on_disk if others else ())}  # named, perhaps by another name
    beside: dict[Location, str] = {}
    for place in sorted(others):
        path = os.path.normpath(os.path.join(root, place))
        if path.startswith(root) and os.path.isfile(path) and os.path.realpath(path) not in linked:
            beside[Path(path)] = place
    return beside | places


def _counted_root(counted: list[Entry], folder: Path) -> str:
    """The folder under which the files were counted, if this one is among its subfolders."""
    for depth, root in enumerate(map(str, (folder, *folder.parents))):
        deep = (entry for entry in counted if entry.place.count(os.sep) >= depth)
        if any(content.path_hash(os.path.join(root, each.place)) == each.origin for each in deep):
            return root
    return str(folder)
