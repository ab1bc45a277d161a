"""One counted file: its place, its content, and how far it has been read."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from ogive._cli.counting import content
from ogive._input.reading.lakes.live_files import LiveFile
from ogive._input.reading.locations import Location, folders_of
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import FileRows


@dataclass(eq=False)
class Entry:
    place: str  # under the folder that was named
    origin: str  # a hash of its whole path, or of its table and its place there; empty for a pipe
    fingerprint: str  # its size, its modification time, and a checksum of its ends
    stamp: str = ""
    head: str = ""  # a checksum of its start, by which a log is found once it has been rotated
    table: str = ""  # the Delta or Iceberg table that holds it
    revision: str = ""  # changes as the table deletes rows from it; empty once it has left
    digest: str | None = None  # absent if a run stopped before it was hashed, and from version 1.0
    position: int = 0
    rows: int = 0
    done: bool = False
    n_blank: int | None = None  # the blank rows passed over, which 1.0 and 2.0 did not record
    passed_over: bool = False  # version 2.0 was told that other files had given its rows

    def __post_init__(self) -> None:
        if not self.fingerprint.partition("-")[0].isdecimal():
            raise ValueError("a fingerprint does not begin with a size")

    @classmethod
    def of(cls, path: Location, place: str) -> Self:
        """Without opening the file, so that the fingerprint still lacks its checksum."""
        if isinstance(path, Pipe):
            return cls(f"<{path.name}>", "", "0-0-")
        stamp = content.stamp(path)
        size, modified = stamp.split("-")[:2]
        table, revision = getattr(path, "table_id", ""), getattr(path, "identity", "")
        return cls(
            place, origin_of(path), f"{size}-{modified}-", stamp, table=table, revision=revision
        )

    def advance(self, batch: FileRows) -> None:
        if not self.position or self.n_blank is not None:
            self.n_blank = (self.n_blank or 0) + batch.n_blank
        self.position = batch.position
        self.rows += batch.cells.num_rows

    def move_to(self, found: "Entry") -> None:
        """Keep the progress, for the file as it is now."""
        self.digest = found.digest or self.digest
        self.place, self.origin = found.place, found.origin
        if self.stamp != found.stamp:
            self.fingerprint, self.stamp, self.head = found.fingerprint, found.stamp, found.head
        self.table, self.revision = found.table, found.revision

    @property
    def size(self) -> int:
        return int(self.fingerprint.partition("-")[0])

    @property
    def ends(self) -> str:
        return self.fingerprint.rpartition("-")[2]

    @property
    def is_live_pipe(self) -> bool:
        """Whether it lasted until a save, or was stopped."""
        return bool(self.head) and not self.origin

    @property
    def has_rows(self) -> bool:
        return self.rows > 0 or self.passed_over

    def context(self, columns: Collection[str] | None) -> tuple[str, ...]:
        """What decides its rows besides its bytes: a table's deletes, and folder keys in use."""
        folders = self.place.split(os.sep)[:-1] if columns else ()
        keys = (each for each in folders if "=" in each and each.split("=")[0] in (columns or ()))
        return self.revision, *keys


def origin_of(path: Location) -> str:
    if isinstance(path, LiveFile):
        return table_origin(path.table_id, path.place)
    return path_hash(os.path.abspath(path) if isinstance(path, Path) else str(path))


def table_origin(table: str, place: str) -> str:
    return path_hash(f"{table}/{place}")


def path_hash(path: str) -> str:
    """Tells whether two runs saw a file at one path, without saving the path."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def with_folder_keys(path: Location, place: str) -> str:
    """`lake/day=1/a.csv` has the same place whether `lake` is named, or `lake/day=1`."""
    return _with_keys(folders_of(path), place)


def _with_keys(folders: Sequence[str], place: str) -> str:
    above = folders[::-1][place.count(os.sep) :]
    return os.path.join(*[*takewhile(lambda name: "=" in name, above)][::-1], place)


def upgraded(saved: Any) -> Any:
    """An entry as versions 1.0 and 2.0 saved it, with its whole path, in today's fields."""
    if not (isinstance(saved, dict) and isinstance(path := saved.get("path"), str)):
        return saved
    path = path if os.path.isabs(path) else path.partition("?")[0]
    *folders, name = path.split(os.sep)
    dropped = "path", "opening", "copies", "replaced", "vanished"
    return {key: value for key, value in saved.items() if key not in dropped} | {
        "place": _with_keys(folders, str(saved.get("place") or name)),
        "origin": "" if path.startswith("<") else path_hash(path),
    }
