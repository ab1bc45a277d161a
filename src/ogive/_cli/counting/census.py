"""The one rule of `--resume`: which files are the counted ones, and what becomes of the rest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from contextlib import nullcontext
from pathlib import Path

from ogive._base.notes import note, plural
from ogive._cli.counting import content
from ogive._cli.counting.entry import Entry, path_hash
from ogive._cli.counting.lake import Lake
from ogive._input.reading.locations import Location, codec_of, size_of
from ogive._input.reading.remote.urls import Remote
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
    them. Counted entries that have no file are `kept` or `dropped`, as `gone` says: the choice
    that was `given` in this run, or else the one `remembered`.
    """

    def __init__(
        self,
        counted: list[Entry],
        named: dict[Location, str],
        columns: Collection[str] | None,
        given: str | None,
        remembered: str | None,
        can_drop: bool = True,
        deletes_files: bool = False,
    ) -> None:
        self._columns = None if columns is None else {*columns}
        self._given, self._can_drop = given, can_drop
        self.gone = given or remembered
        # Outputs of a table's deleted rows cannot be made again, so `keep` holds for them too.
        self._follows_tables = can_drop and not (deletes_files and self.gone == KEEP)
        self._lake, self._has_moved = Lake(counted, named), False
        self.files = {path: Entry.of(path, place) for path, place in self._lake.places.items()}
        self._new = {path: found for path, found in self.files.items() if found.origin}
        self._lost = dict.fromkeys(counted)  # an ordered set
        self.kept: list[Entry] = []
        self.dropped: list[Entry] = []
        self.has_pipe = len(self._new) < len(self.files)  # such a run cannot be picked up halfway
        # All rows of a table change with its columns, unless for a model, which keeps its own.
        schemas = {
            uuid: path_hash(ascii([(field.name, str(field.type)) for field in table.schema]))
            for uuid, table in self._lake.tables.items()
        }
        for found in self.files.values() if can_drop else ():
            found.revision += schemas.get(found.table, "")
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
                found.head, ends = content.checksums(path, found.size)
            found.fingerprint += ends
        self._pair(lambda each: (each.place, each.size, each.ends), self._is_same)
        # Of two entries with one content, the one that has moved is the one whose place is empty.
        taken = {found.place for found in self._new.values()}
        self._lost = dict.fromkeys(sorted(self._lost, key=lambda entry: entry.place in taken))
        self._pair(lambda each: (each.size, each.ends), self._is_same)
        pipes = [entry for entry in self._lost if not entry.origin]
        self._pair(lambda each: each.size, _came_through_pipe, pipes)

    def _pair(
        self,
        key: Callable[[Entry], Hashable],
        is_same: Callable[[Location, Entry], bool],
        among: list[Entry] | None = None,
    ) -> None:
        candidates = defaultdict(list)
        for entry in self._lost if among is None else among:
            candidates[key(entry), entry.context(self._columns)].append(entry)
        for path, found in [*self._new.items()] if candidates else ():
            alike = candidates[key(found), found.context(self._columns)]
            if same := next((each for each in alike if is_same(path, each)), None):
                alike.remove(same)
                if isinstance(path, Path) and same.place == found.place:
                    self._has_moved |= same.origin != found.origin
                self._follow(same, path)

    def _follow(self, entry: Entry, path: Location) -> None:
        if not entry.origin:  # a pipe's hash is of another kind
            entry.digest = content.digest(path, entry.size, self._columns)
        entry.move_to(self._new.pop(path))
        self.files[path] = entry
        del self._lost[entry]

    def _follow_log(self, entry: Entry, path: Location) -> None:
        entry.done, entry.digest = False, None
        self._follow(entry, path)

    def _is_same(self, path: Location, entry: Entry) -> bool:
        """Whether the file has the bytes that were counted. Its size and its ends are theirs."""
        found = self._new[path]
        found.digest = found.digest or content.digest(path, found.size, self._columns)
        if entry.digest is not None:
            return found.digest == entry.digest
        return entry.fingerprint == found.fingerprint or self._ends_suffice(path, entry)

    def _ends_suffice(self, path: Location, entry: Entry) -> bool:
        if entry.size <= 2 * content.END_BYTES:
            return True
        if self.gone == DROP or not entry.has_rows:
            return False
        cause = f"{path} was touched or has changed, and {entry.place} was counted without a hash"
        raise self._refusal(cause, "restore its modification time")

    def _apply_rule(self) -> None:
        by_origin = {found.origin: path for path, found in self._new.items()}
        by_place = {found.place: path for path, found in self._new.items()}
        has_files = any(found.origin for found in self.files.values())
        missing: dict[Entry, Location | None] = {}  # each with the file that has taken its place
        for entry in sorted(
            self._lost, key=lambda each: (each.origin not in by_origin, -each.size)
        ):
            path = by_origin.get(entry.origin) or by_place.get(entry.place)
            if not (entry.origin and has_files):  # a pipe tells nothing of files, nor they of it
                self.kept.append(entry)
            elif not entry.has_rows:
                self.dropped.append(entry)
            elif entry.table in self._lake.tables:
                self._follow_table(entry, by_origin.get(entry.origin))
            elif self.gone == DROP:
                self._drop(entry, by_origin.get(entry.origin))
            elif self.gone == KEEP and path in self._new and self._continues(path, entry):
                self._follow_log(entry, path)
            else:
                missing[entry] = path
        if self.gone == KEEP:
            self._follow_rotated(missing)
        for entry, path in missing.items():
            if path in self._new:
                raise self._changed(path, entry)
        if missing and self.gone != KEEP:
            fate = (
                "gone" if self._lake.was_searched_for(next(iter(missing))) else "gone or not named"
            )
            cause = about([*missing], f"was counted, but is {fate}")
            raise self._refusal(cause, "pass --gone keep to keep those rows")
        self.kept += missing
        for entry in self.dropped:
            if not (entry.done or entry.has_rows or entry.origin in by_origin):
                note(f"Warning: {entry.place} is gone or not named, and was never counted")

    def _drop(self, entry: Entry, path: Location | None) -> None:
        """A remembered choice drops only what this run saw to be gone, or changed at `path`."""
        if path is not None:
            is_certain = bool(self._given) or not self._has_other_query(path, entry)
        else:
            is_certain = self._has_moved or self._lake.was_searched_for(entry)
            is_certain = is_certain or (bool(self._given) and not self._lake.lies_higher_up(entry))
        if not is_certain:
            cause = f"{entry.place} was counted, and may still be there, but is not named"
            remedy = "name it too, or the folder that holds it"
            raise GoneError(cause, remedy) if self._given else self._refusal(cause, remedy)
        self.dropped.append(entry)

    def _follow_table(self, entry: Entry, path: Location | None) -> None:
        """A table means its current rows. It has lost this file, or some rows of it at `path`."""
        cause = f"rows of {entry.place} were counted, and its table has deleted or rewritten some"
        if self._follows_tables:
            if self._given != DROP and self._lake.omits_files_beside(entry):
                raise self._refusal(cause, "name the whole table")
            self.dropped.append(entry)
        elif entry.revision and entry.table in self._lake.grown_tables:
            cause += ", so its new files may repeat them"
            raise self._refusal(cause, "run between a deletion and the next append")
        elif self.gone != KEEP:
            raise self._refusal(cause, "pass --gone keep to go on")
        elif path in self._new:
            self._follow(entry, path)
        else:
            entry.revision = ""
            self.kept.append(entry)

    def _has_other_query(self, path: Location, entry: Entry) -> bool:
        """A renewed signature cannot be told from `?day=2`. A stamp ends in a hash of the query."""
        old, new = (each.stamp.rpartition("-")[2] for each in (entry, self.files[path]))
        return isinstance(path, Remote) and old != new

    def _follow_rotated(self, missing: dict[Entry, Location | None]) -> None:
        """Find the logs that were renamed, and have also grown or been packed."""
        logs = defaultdict(list)
        for entry in missing:
            if entry.head and not entry.place.endswith(".parquet"):
                start = min(entry.size, content.END_BYTES), entry.head
                logs[start, entry.context(self._columns)].append(entry)
        lengths = sorted({length for (length, _), _ in logs})
        for path, found in [*self._new.items()] if logs else ():
            context = found.context(self._columns)
            with naming(path):
                keys = [(start, context) for start in content.heads(path, lengths)]
            alike = [each for key in keys for each in logs.get(key, ()) if each in missing]
            alike.sort(key=lambda each: -each.size)
            if log := next((each for each in alike if self._continues(path, each)), None):
                self._follow_log(log, path)
                del missing[log]

    def _continues(self, path: Location, entry: Entry) -> bool:
        """Whether the file begins with the lines that were counted, packed since or not."""
        if self._new[path].context(self._columns) != entry.context(self._columns):
            return False
        was_packed = codec_of(Path(entry.place)) is not None
        opened = nullcontext(path) if was_packed else content.plain(path, entry.size)
        with naming(path), opened as text:
            if size_of(text) < entry.size or content.ends(text, entry.size) != entry.ends:
                return False
            if entry.digest is None:
                is_same = self._ends_suffice(path, entry)
            else:
                is_same = entry.digest == content.digest(text, entry.size, None)
            if (
                is_same
                and size_of(text) > entry.size
                and not content.ends_line_at(text, entry.size)
            ):
                cause = f"{path} has changed: its last line was unfinished when it was counted"
                raise self._refusal(cause, "restore it")
        return is_same

    def _changed(self, path: Location, entry: Entry) -> GoneError:
        remedy = "restore it, rename it if all its rows are new"
        if self._continues(path, entry):
            remedy = "pass --gone keep to keep the counted rows and add any new lines"
        elif self._new[path].origin != entry.origin:
            remedy = f"if it is not the {entry.place} of before, name the folder above it"
        elif self._has_other_query(path, entry):
            remedy = "if its query names another file, name the earlier URLs too"
        return self._refusal(f"{path} has changed since its rows were counted", remedy)

    def _refusal(self, cause: str, remedy: str) -> GoneError:
        other = "pass --gone drop to have only the files that are found now"
        return GoneError(cause, f"{remedy}, or {other if self._can_drop else 'train afresh'}")


def about(entries: list[Entry], fact: str) -> str:
    more = f", as with {plural(len(entries) - 1, 'more file')}" if len(entries) > 1 else ""
    return f"{entries[0].place} {fact}{more}"


def _came_through_pipe(path: Location, entry: Entry) -> bool:
    return content.pipe_checksum(path) == entry.digest
