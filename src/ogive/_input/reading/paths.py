"""From the files, folders and globs that a user names, to a list of files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ogive._base.notes import note, plural

PARQUET = {".parquet", ".parq", ".pq"}
CSV = {".csv", ".tsv"}
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def codec_of(path: Path) -> str | None:
    return CODECS.get(path.suffix.lower())


def format_suffix(path: Path) -> str:
    """The suffix under any compression: '.csv' for 'a.CSV.gz'."""
    return (Path(path.stem) if codec_of(path) else path).suffix.lower()


def find_files(names: Iterable[str]) -> list[Path]:
    """Each file once, in the order named; a folder's or a glob's files are sorted."""
    return list(find_places(names))


def find_places(names: Iterable[str]) -> dict[Path, str]:
    """Those files, each with its path under the folder named.

    Files that are named themselves, or by a glob, lie under the folder that they share.
    """
    found: dict[Path, Path] = {}
    folders: dict[Path, Path] = {}
    for name in names:
        if "://" in name:
            raise ValueError(f"{name}: only local files are read; download it first")
        # A name that exists is never a pattern, whatever brackets it holds.
        matches = [name] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        if not matches:
            raise ValueError(f"{name}: no such file or folder")
        files = [(file, match) for match in map(Path, matches) for file in _files_at(match)]
        if not files:
            raise ValueError(f"{name}: holds no Parquet or CSV files")
        for file, match in files:
            if not file.is_file():
                raise ValueError(f"{file}: not a regular file; save a pipe's data to a file first")
            found.setdefault(file.resolve(), file)
            if file != match:
                folders.setdefault(file, match)
    loose = [os.path.abspath(file.parent) for file in found.values() if file not in folders]
    shared = os.path.commonpath(loose) if loose else None
    return {file: os.path.relpath(file, folders.get(file, shared)) for file in found.values()}


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    others = []
    for entry in sorted(path.iterdir()):
        if entry.name.startswith((".", "_")):  # Spark's _SUCCESS and _temporary, and hidden files
            if entry.is_dir() or format_suffix(entry) in PARQUET | CSV:
                others.append(entry)
        elif entry.is_dir() or format_suffix(entry) in PARQUET | CSV:
            yield from _files_at(entry)
        else:
            others.append(entry)
    if others:
        note(
            f"{path}: passed over {plural(len(others), 'name')} that are hidden or "
            f"not .parquet, .csv or .tsv, such as {others[0].name!r}"
        )
