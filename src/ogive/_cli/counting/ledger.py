"""The record, in the metadata of a sketch or a model, of the rows that it has counted."""

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

from ogive._cli.counting import identity
from ogive._cli.records import rebuilt
from ogive._format.persistent import Persistent
from ogive._input import Kind, Schema
from ogive._input.reading.choosing import split_names
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location, Stored
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader

KEY = "ogive sketch"


class ChangedError(ValueError):
    """The command adds the remedy."""

    def __init__(self, path: Location) -> None:
        self.cause = f"{path} has changed since its rows were counted"
        super().__init__(self.cause)


class UnfinishedError(ValueError):
    def __init__(self, path: str) -> None:
        self.cause = f"{path} is not counted to its end"
        super().__init__(f"{self.cause}; name it again")


def _is_on_disk(path: str) -> bool:
    """A file's path is recorded resolved, unlike a URL or a pipe's name in brackets."""
    return os.path.isabs(path)


@dataclass(eq=False)
class Entry:
    """How far one file has been counted. A ledger from version 1.0 has the first five fields."""

    path: str
    fingerprint: str
    position: int = 0
    rows: int = 0
    done: bool = False
    place: str = ""  # under the folder that was named
    stamp: str = ""
    digest: str | None = None  # also absent if a run stopped before the file was hashed
    opening: str = ""
    copies: dict[str, str] = field(default_factory=dict)  # the stamp of each, by its path
    replaced: bool = False  # by another file, and the user has said how that one counts
    passed_over: bool = False  # as the user said that its rows came from other files
    vanished: bool = False  # for a URL: its folder has been listed without it
    n_blank: int | None = None  # the blank rows passed over, which 1.0 and 2.0 did not record

    def __post_init__(self) -> None:
        if not self.fingerprint.partition("-")[0].isdecimal():
            raise ValueError("a fingerprint does not begin with a size")

    @classmethod
    def of(cls, path: Stored, place: str) -> Self:
        stamp = identity.stamp(path)
        return cls(str(path.resolve()), identity.fingerprint(path), place=place, stamp=stamp)

    def advance(self, batch: FileRows) -> None:
        if not self.position or self.n_blank is not None:
            self.n_blank = (self.n_blank or 0) + batch.n_blank
        self.position = batch.position
        self.rows += batch.cells.num_rows

    def close_pipe(self, pipe: Pipe) -> None:
        """A pipe has no path, and is named after what came through it."""
        pipe.drain()
        self.path, self.digest = f"<{pipe.name} {pipe.checksum:08x}>", f"{pipe.checksum:08x}"
        self.fingerprint, self.done = f"{pipe.length}-0-{pipe.checksum:08x}", True

    def lies_at(self, path: str) -> bool:
        """No server is asked about a file that the user has not named."""
        return os.path.exists(path) if _is_on_disk(path) else not self.vanished

    @property
    def is_on_disk(self) -> bool:
        return _is_on_disk(self.path)

    @property
    def paths(self) -> list[str]:
        return [self.path, *self.copies]

    @property
    def has_rows(self) -> bool:
        return self.rows > 0 or self.passed_over

    @property
    def inode(self) -> str:
        return self.stamp.rpartition("-")[2]

    @property
    def is_gone(self) -> bool:
        return not any(map(self.lies_at, self.paths))

    @property
    def size(self) -> int:
        return int(self.fingerprint.partition("-")[0])

    @property
    def ends(self) -> tuple[int, str]:
        """What any file of the same content shares with this one."""
        return self.size, self.fingerprint.rpartition("-")[2]

    @property
    def depth(self) -> int:
        return self.place.count(os.sep) + 1

    @property
    def parts(self) -> tuple[str, ...]:
        """The path, ending as the place does even where that is a link."""
        parts = tuple(self.path.split(os.sep))
        return (*parts[: -self.depth], *self.place.split(os.sep)) if self.place else parts

    @property
    def labels(self) -> tuple[str, str]:
        """The partition right above the file and the dates in its name, or else empty text."""
        parts = self.parts
        return "".join(identity.partitions(parts)[-1:]), " ".join(identity.DATE.findall(parts[-1]))

    def in_other_partition(self, other: "Entry") -> bool:
        mine, theirs = self.parts, other.parts
        folders = zip(*(identity.partitions(each)[::-1] for each in (mine, theirs)), strict=False)
        pairs = *folders, (self.labels[1], other.labels[1])
        return any(a and b and a != b for a, b in pairs)

    def may_be(self, other: "Entry") -> bool:
        """False for files of different days, and for files that lie side by side in one tree."""
        depth = max(self.depth, other.depth)
        return not self.in_other_partition(other) and (
            self.parts[:-depth] != other.parts[:-depth]
            or not all(each.lies_at(path) for each in (self, other) for path in each.paths)
        )

    def has_place_of(self, other: "Entry") -> bool:
        """The two runs may have named folders at different levels, so the longer place decides."""
        depth = max(self.depth, other.depth)
        return self.parts[-depth:] == other.parts[-depth:] and not self.in_other_partition(other)

    def begins_like(self, other: "Entry") -> bool:
        steps = list(zip(self.opening.split(), other.opening.split(), strict=False))
        return bool(steps) and all(a.startswith(b) or b.startswith(a) for a, b in steps)

    def has_content_of(self, other: "Entry") -> bool:
        """Without both digests, the size and the ends are all there is to go by."""
        digests = self.digest, other.digest
        return self.ends == other.ends and (None in digests or self.digest == other.digest)


@dataclass
class Ledger:
    key: ClassVar[str] = KEY
    owner: ClassVar[str] = "sketch"

    columns: list[str]
    weight: str | None
    dialect: Dialect
    files: list[Entry] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)  # as read, unless numbers
    unused: list[str] | None = None  # the files' other columns; None if no column can be added
    by: list[str] = field(default_factory=list)  # the keys of a grouped sketch

    @classmethod
    def of(cls, holder: Persistent) -> Self | None:
        if (saved := holder.metadata.get(cls.key)) is None:
            return None
        return rebuilt(cls, saved, f"the {cls.owner}'s record of its files")

    def __post_init__(self) -> None:
        if len({*self.columns}) < len(self.columns):
            raise ValueError("a column is listed twice")
        for kind in self.kinds.values():
            Kind(kind)
        if unknown := {*self.by} - self.kinds.keys() if self.files else None:
            raise ValueError(f"the key {min(unknown)!r} has no kind")

    def attach(self, holder: Persistent) -> None:
        dialect = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self.dialect).items()
        }
        files = [
            vars(entry) | {"opening": identity.opening_to_save(entry.opening)}
            for entry in self._worth_saving()
        ]
        saved = holder.metadata[self.key] = vars(self) | {"dialect": dialect, "files": files}
        if not self.by:
            del saved["by"]

    @property
    def rows(self) -> int:
        return sum(entry.rows for entry in self.files)

    @property
    def n_blank(self) -> int | None:
        """The blank rows passed over. None if an old record skips more than a header line."""
        is_unknown = not self.dialect.keep_blank_rows and any(
            entry.n_blank is None and entry.position > entry.rows + 1 for entry in self.files
        )
        return None if is_unknown else sum(entry.n_blank or 0 for entry in self.files)

    @property
    def needed(self) -> list[str]:
        return [*self.columns, *self.by, *([] if self.weight is None else [self.weight])]

    def amend_dialect(self, options: dict[str, Any]) -> None:
        """Words add to the saved ones, or the advice to pass one more would undo the others."""
        words: dict[str, Any] = {
            name: list(dict.fromkeys([*getattr(self.dialect, name), *options[name]]))
            for name in {"na", "not_na"}.intersection(options)
        }
        self.dialect = replace(self.dialect, **options | words)

    def check_columns(self, columns: Sequence[str], exclude: Sequence[str], flag: str) -> None:
        """A later run may repeat --columns and --exclude, but not change their outcome."""
        wanted = (self._named(columns) or {*self.columns}) - self._named(exclude)
        if changed := sorted(wanted.symmetric_difference(self.columns)):
            raise ValueError(f"{flag} cannot add or drop the column {changed[0]!r}; start afresh")

    def _named(self, given: Sequence[str]) -> set[str]:
        """A struct's name stands for those of its fields that are in use."""
        names = {*split_names(given, self.columns)}
        for name in names.difference(self.columns):
            if fields := [each for each in self.columns if each.startswith(f"{name}.")]:
                names.remove(name)
                names.update(fields)
        return names

    def prepare(self, reader: TableReader, schema: Schema, vacant: Collection[int]) -> None:
        """A column that has had no value yet is read in the kind that the first run found."""
        if len(self.columns) != schema.n_columns:
            raise ValueError(
                f"the {self.owner} and its record of its files differ in their columns"
            )
        kinds = [
            Kind(self.kinds[name]) if place in vacant and name in self.kinds else schema.kind(place)
            for place, name in enumerate(self.columns)
        ]
        schema = replace(schema, names=tuple(self.columns)).with_kinds(kinds)
        reader.expect(schema, vacant, learns=True)
        reader.kinds |= {name: Kind(self.kinds[name]) for name in self.by}

    def remember(self, reader: TableReader) -> None:
        kinds = {name: reader.kinds[name] for name in (*self.columns, *self.by)}
        self.kinds = {name: kind.value for name, kind in kinds.items() if kind is not Kind.NUMBER}
        if self.unused is not None:
            self.unused = sorted({*reader.chooser.owners, *self.unused}.difference(self.needed))

    def _worth_saving(self) -> list[Entry]:
        return self.files
