"""Where a file's bytes come from: a disk, a URL or a pipe."""

import os
import re
from pathlib import Path, PosixPath, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from ogive._base.caching import cached_property
from ogive._base.urls import shown
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.remote.urls import Remote

Stored = Path | Remote
Location = Stored | Pipe

PARQUET = {".parquet", ".parq", ".pq"}
CSV = {".csv", ".tsv"}
JSON_LINES = {".jsonl", ".ndjson"}
ARROW = {".arrow", ".arrows", ".feather", ".ipc"}
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def local_path(name: str) -> str:
    """The path in a file:// URL. Any other name stays as it is."""
    if not name.lower().startswith("file://"):
        return name
    if re.search(r"[?#]\w+=|^.{7}[^/]*:[^/]*@", name):
        name = shown(name)  # a disk needs no login or signature
    path = re.sub(r"(?i)^file://(localhost(?=/))?", "", name)
    return path if os.path.lexists(path) else unquote(path, errors="surrogateescape")


class Snapshot(PosixPath):
    """A file as it was when first looked at. What is appended later is not `unpacked`."""

    @cached_property
    def _status(self) -> os.stat_result:
        return os.stat(self)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._status if follow_symlinks else os.lstat(self)


def suffix_of(path: Location) -> str:
    return PurePosixPath(path.name).suffix.lower()


def codec_of(path: Location) -> str | None:
    return CODECS.get(suffix_of(path))


def format_suffix(path: Location) -> str:
    """The suffix under any compression: '.csv' for 'a.CSV.gz'."""
    return suffix_of(Path(Path(path.name).stem) if codec_of(path) else path)


def folders_of(path: Location) -> tuple[str, ...]:
    """All that lie above it, however it was named."""
    if isinstance(path, Pipe):
        return ()
    return (Path(os.path.abspath(path)) if isinstance(path, Path) else path).parts[:-1]


def size_of(path: Location) -> int:
    """0 if it is not known."""
    return 0 if isinstance(path, Pipe) else path.stat().st_size


def open_bytes(path: Location) -> pa.NativeFile:
    """As they are stored, in a file that can seek."""
    if isinstance(path, Path):
        return pa.OSFile(os.fsencode(path))  # Arrow takes text only if it is UTF-8
    return pa.PythonFile(path.open_whole() if isinstance(path, Pipe) else path.open(), "r")


def open_stream(path: Location) -> pa.NativeFile:
    """As they are stored, from the start."""
    return pa.PythonFile(path.open(), "r") if isinstance(path, Pipe) else open_bytes(path)


def unpacked(path: Location) -> pa.NativeFile:
    stream = open_stream(path)
    if isinstance(path, Snapshot):
        stream = stream.get_stream(0, size_of(path))
    return pa.input_stream(stream, codec_of(path))
