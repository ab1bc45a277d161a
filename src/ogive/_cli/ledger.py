"""The record, in a sketch's metadata, of the rows that it has counted."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from ogive._cli.reading.dialect import Dialect
from ogive._sketch import Sketch

KEY = "ogive sketch"
END_BYTES = 1 << 16


def fingerprint(path: Path) -> str:
    """Size, modification time and a checksum of both ends: no second pass over the file."""
    status = path.stat()
    with path.open("rb") as file:
        checksum = zlib.crc32(file.read(END_BYTES))
        file.seek(max(status.st_size - END_BYTES, 0))
        checksum = zlib.crc32(file.read(END_BYTES), checksum)
    return f"{status.st_size}-{status.st_mtime_ns}-{checksum:08x}"


@dataclass
class Entry:
    """How far one file has been counted."""

    path: str
    fingerprint: str
    position: int = 0
    rows: int = 0
    done: bool = False

    def check(self, path: Path) -> None:
        if fingerprint(path) != self.fingerprint:
            raise ValueError(
                f"{path} has changed since its rows were counted; "
                "restore it, or sketch everything again without --resume"
            )


@dataclass
class Ledger:
    columns: list[str]
    weight: str | None
    dialect: Dialect
    files: list[Entry] = field(default_factory=list)

    @classmethod
    def of(cls, sketch: Sketch) -> Self | None:
        if (saved := sketch.metadata.get(KEY)) is None:
            return None
        files = [Entry(**entry) for entry in saved["files"]]
        return cls(saved["columns"], saved["weight"], Dialect(**saved["dialect"]), files)

    def attach(self, sketch: Sketch) -> None:
        dialect = asdict(self.dialect) | {"na": list(self.dialect.na)}
        sketch.metadata[KEY] = asdict(self) | {"dialect": dialect}

    @property
    def rows(self) -> int:
        return sum(entry.rows for entry in self.files)

    def admit(self, paths: Sequence[Path]) -> dict[Path, Entry]:
        """The files that have rows left to count. Files already begun must be as they were."""
        known = {entry.path: entry for entry in self.files}
        gone = {entry.fingerprint: entry for entry in self.files if not Path(entry.path).exists()}
        entries = {}
        for path in paths:
            name, mark = str(path.resolve()), fingerprint(path)
            if name in known:
                entry = known[name]
                entry.check(path)
            elif mark in gone:  # moved or renamed, and not to be counted again
                entry = gone.pop(mark)
                entry.path = name
            else:
                entry = Entry(name, mark)
                self.files.append(entry)
            entries[path] = entry
        named = {entry.path for entry in entries.values()}
        for entry in self.files:
            if entry.path not in named and not entry.done:
                raise ValueError(f"{entry.path} is not counted to its end; name it again")
        return {path: entry for path, entry in entries.items() if not entry.done}

    def absorb(self, other: "Ledger", origin: Path) -> None:
        if other.weight != self.weight:
            raise ValueError(
                f"{origin} has --weight {other.weight!r}, but the first sketch {self.weight!r}"
            )
        counted = {(entry.path, entry.fingerprint) for entry in self.files}
        for entry in other.files:
            if (entry.path, entry.fingerprint) in counted:
                raise ValueError(f"{origin} would count {entry.path} a second time")
        self.files += other.files
