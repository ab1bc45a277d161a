"""From the files, folders, globs, URLs and pipes that a user names, to a list of files."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from ogive._base.notes import note, plural
from ogive._input.reading.lakes import check_plain_folders, check_plain_listing
from ogive._input.reading.locations import (
    ARROW,
    CSV,
    JSON_LINES,
    PARQUET,
    Location,
    Stored,
    format_suffix,
)
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.urls import URL, Remote, find_remote, shown

_USUAL, _OTHER = PARQUET | CSV, JSON_LINES | ARROW
_SUFFIXES = {"csv": CSV, "parquet": PARQUET, "jsonl": {*JSON_LINES, ".json"}, "arrow": ARROW}
_HIDDEN = ".", "_"  # as are Spark's _SUCCESS and _temporary


@contextmanager
def opened(names: Iterable[str], form: str | None = None) -> Iterator[dict[Location, str]]:
    """As `find_places`. Afterwards no thread is left waiting on a pipe."""
    places = find_places(names, form)
    try:
        yield places
    finally:
        for path in places:
            if isinstance(path, Pipe):
                path.close()


def find_places(names: Iterable[str], form: str | None = None) -> dict[Location, str]:
    """Each file once, in the order named, with its path under the folder named.

    A folder's or a glob's files are sorted. Files that are named themselves, or by a glob, lie
    under the folder that they share. A `form` says which of a folder's files are wanted.
    """
    found: dict[str, Location] = {}
    folders: dict[Location, str] = {}
    for name in dict.fromkeys(names):
        for file, folder in _named(local_path(name), form):
            found.setdefault(str(file if isinstance(file, Pipe) else file.resolve()), file)
            if folder is not None:
                folders.setdefault(file, folder)
    if folders or len(found) > 1:  # one file that is named itself means just its rows
        check_plain_folders(file for file in found.values() if isinstance(file, Path))
    for kind in (Path, Remote):
        loose = [file for file in found.values() if isinstance(file, kind) and file not in folders]
        if loose:
            shared = os.path.commonpath([os.path.dirname(_rooted(file)) for file in loose])
            folders |= dict.fromkeys(loose, shared)
    return {
        file: file.name if isinstance(file, Pipe) else os.path.relpath(_rooted(file), folders[file])
        for file in found.values()
    }


def local_path(name: str) -> str:
    """The path in a file:// URL. Any other name stays as it is."""
    for start in ("file://localhost/", "file:///"):
        if name.lower().startswith(start):
            path = name[len(start) - 1 :]
            return path if os.path.lexists(path) else unquote(path, errors="surrogateescape")
    return name[len("file://") :] if name.lower().startswith("file://") else name


def _rooted(file: Location) -> str:
    return "/" + "/".join(file.parts) if isinstance(file, Remote) else os.path.abspath(str(file))


def _named(name: str, form: str | None) -> Sequence[tuple[Location, str | None]]:
    """The files that one name stands for, each with any folder that was named above it."""
    files: list[tuple[Location, str | None]] = []
    if name == "-":
        return [(Pipe(), None)]
    if URL.match(name):
        remote, is_folder = find_remote(name)
        check_plain_listing(shown(name), (file.parts for file in remote))
        if is_folder and remote:
            root = remote[0].root or ""
            depth = root.count("/")
            hidden = [f for f in remote if any(p.startswith(_HIDDEN) for p in f.parts[depth:])]
            visible = sorted({*remote}.difference(hidden), key=lambda file: file.parts)
            files += ((file, "/" + root) for file in _tables(root, visible, hidden, form))
        else:
            files += ((file, None) for file in remote)
        name = shown(name)
    else:
        # A name that exists is never a pattern, whatever brackets it holds.
        matches = [name] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        if not matches:
            raise ValueError(f"{name}: no such file or folder")
        for match in map(Path, matches):
            if match.is_dir():
                hidden_here: list[Path] = []
                listed = list(_walk(match, hidden_here))
                tables = _tables(str(match), listed, hidden_here, form)
                files += ((file, os.path.abspath(match)) for file in tables)
            else:
                files.append((Pipe(match) if match.is_fifo() else match, None))
    if not files:
        raise ValueError(f"{name}: holds no Parquet, CSV, JSON Lines or Arrow files")
    for file, _ in files:
        if isinstance(file, Path) and not file.is_file():
            raise ValueError(f"{file}: not a regular file")
    return files


def _walk(folder: Path, hidden: list[Path]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(_HIDDEN):
            hidden.append(entry)
        elif entry.is_dir():
            yield from _walk(entry, hidden)
        else:
            yield entry


def _tables(
    folder: str, files: Sequence[Stored], hidden: Sequence[Stored], form: str | None
) -> list[Stored]:
    """JSON Lines and Arrow files count only if there is no Parquet or CSV, or by `form`."""
    suffixes = {format_suffix(file) for file in files}
    wanted = _SUFFIXES[form] if form else _USUAL if suffixes & _USUAL else _OTHER
    others = [file for file in files if format_suffix(file) not in wanted]
    remedy = "; --format chooses others" if suffixes & (_OTHER | {".json"}) - wanted else ""
    others += [
        each
        for each in hidden
        if format_suffix(each) in wanted or (isinstance(each, Path) and each.is_dir())
    ]
    if others:
        named = ", ".join(sorted(wanted - {".parq", ".pq"}))
        note(
            f"{folder}: passed over {plural(len(others), 'name')}, hidden or not ending in "
            f"{named}, such as {others[0].name!r}{remedy}"
        )
    return [file for file in files if format_suffix(file) in wanted]
