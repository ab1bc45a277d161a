"""From the files, folders, globs, URLs and pipes that a user names, to a list of files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any

from ogive._base.errors import ReadError
from ogive._base.notes import note, plural
from ogive._base.urls import URL, shown
from ogive._input.reading.formats import PART, is_empty, tables_among
from ogive._input.reading.lakes.live_files import LiveFile
from ogive._input.reading.lakes.logs import Lakes, check_plain_listing
from ogive._input.reading.locations import Location, Stored
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.remote.listing import find_remote
from ogive._input.reading.remote.urls import Remote

# What writers leave beside their data. A shell's glob names these as well.
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|(common_|spark_)?metadata|delta_log|change_data|(started|committed)_.*)"
    r"|.*\.crc|.*_\$folder\$|README(\.md|\.txt)?"
)


@contextmanager
def opened(names: Iterable[Any], form: str | None = None) -> Iterator[dict[Location, str]]:
    """As `find_places`. Afterwards no thread is left waiting on a pipe."""
    places = find_places(names, form)
    try:
        yield places
    finally:
        for path in places:
            if isinstance(path, Pipe):
                path.close()


def find_places(names: Iterable[Any], form: str | None = None) -> dict[Location, str]:
    """Each file once, in the order named, with its path under the folder named.

    A folder's or a glob's files are sorted, and a table gives its live files. A glob's folder is
    what stands before its first wildcard, and files that are named themselves lie under the
    folder that they share. A `form` says which of a folder's files are wanted.
    """
    listing = _Listing(names, form)
    found: dict[object, Location] = {}
    places: dict[Location, str] = {}
    for name in listing.names:
        for file, place in listing.files(name):
            file = found.setdefault(str(file) if isinstance(file, Pipe) else file.resolve(), file)
            if place is not None:
                places.setdefault(file, place)
    if not found:
        raise ReadError("holds only dead, empty or hidden files", file=shown(listing.names[0]))
    if passed := [*dict.fromkeys(listing.passed)]:
        count = plural(len(passed), "name")
        note(f"Passed over {count}, hidden, empty or of another format, such as {passed[0]}")
    for kind in (Path, Remote):
        if loose := [
            file for file in found.values() if isinstance(file, kind) and file not in places
        ]:
            shared = os.path.commonpath([os.path.dirname(_rooted(file)) for file in loose])
            places |= {file: _place(file, shared) for file in loose}
    return {file: places[file] for file in found.values()}


class _Listing:
    def __init__(self, names: Iterable[Any], form: str | None) -> None:
        self._lakes, self._form = Lakes(), form
        self.names = [*dict.fromkeys(map(self._lakes.pin, names))]
        self.passed: list[str] = []  # what might have been data
        self._shared = set.intersection(*({*name.split("/")} for name in self.names))

    def files(self, name: str) -> Sequence[tuple[Location, str | None]]:
        """The files that one name stands for. One that is named itself has no place yet."""
        if URL.match(name):
            return self._remote(name)
        if name == "-":
            return [(pipe := Pipe(), pipe.name)]
        if not os.path.lexists(name):  # else it is no pattern, whatever brackets it holds
            return self._matches(name)
        if any(map(_BOOKKEEPING.fullmatch, {*name.split("/")} - self._shared)):
            self.passed.append(name)
            return []
        if Path(name).is_fifo():
            return [(pipe := Pipe(Path(name)), pipe.name)]
        if os.path.isdir(name):
            return [(file, _place(file, name)) for file in self._folder(Path(name), name)]
        if len(self.names) == 1:  # it means just its own rows, even in a table
            return [(_regular(Path(name)), None)]
        return [(file, None) for file in self._with_rows(self._live([Path(name)]))]

    def _matches(self, pattern: str) -> list[tuple[Location, str | None]]:
        if not (matches := sorted(glob.glob(pattern, recursive=True))):
            raise ReadError("no such file or folder", file=pattern)
        folder = Path(*takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts))
        files: list[Stored] = []
        for match in self._visible([*map(Path, matches)], pattern):
            files += self._folder(match) if match.is_dir() else self._with_rows(self._live([match]))
        return [(file, _place(file, str(folder))) for file in files]

    def _remote(self, url: str) -> list[tuple[Location, str | None]]:
        files, is_folder = find_remote(url)
        check_plain_listing(url, files, is_folder)
        name = shown(url)
        if is_folder and files:
            root = files[0].root or ""
            tables = self._tables(self._visible(files, root), name)
            return [(file, _place(file, "/" + root)) for file in tables]
        if not files:
            raise _no_tables(name)
        if "*" in name or len(self.names) > 1:
            return [(file, None) for file in self._with_rows(self._visible(files, name))]
        return [(files[0], None)]

    def _folder(self, folder: Path, name: str | None = None) -> list[Stored]:
        """One that the user gave by `name` must hold a table, or a part of one."""
        if not (files := [*self._walk(folder)]) and name:
            raise _no_tables(name)
        return self._tables(self._live(files), name)

    def _walk(self, folder: Path) -> Iterator[Path]:
        if (live := self._lakes.in_folder(folder)) is not None:
            yield from live
            return
        for entry in self._visible(sorted(folder.iterdir()), glob.escape(str(folder))):
            yield from self._walk(entry) if entry.is_dir() else [entry]

    def _visible(self, paths: Sequence[Stored], pattern: str) -> list[Any]:
        """Less those with a hidden part, unless the pattern spells it as hidden."""
        spelled = [*filter(_is_hidden, pattern.split("/"))]
        visible = []
        for path in paths:
            hidden = {*filter(_is_hidden, path.parts)}.difference(spelled)
            hidden = {part for part in hidden if not any(fnmatchcase(part, p) for p in spelled)}
            if not hidden:
                visible.append(path)
            elif not any(map(_BOOKKEEPING.fullmatch, hidden)):
                self.passed.append(str(path))
        return visible

    def _live(self, files: Iterable[Path]) -> list[Stored]:
        live = (file if isinstance(file, LiveFile) else self._lakes.current(file) for file in files)
        return [*filter(None, live)]

    def _tables(self, files: Sequence[Stored], name: str | None) -> list[Stored]:
        tables = tables_among(files, self._form)
        if files and name and not tables:
            raise _no_tables(name)
        self.passed += map(str, sorted({*files}.difference(tables), key=str))
        return self._with_rows(tables)

    def _with_rows(self, files: Iterable[Stored]) -> list[Stored]:
        found = []
        for file in map(_regular, files):
            if isinstance(file, LiveFile) or not is_empty(file):
                found.append(file)
            elif not PART.match(file.name):
                self.passed.append(str(file))
        return found


def _is_hidden(name: str) -> bool:
    """As Spark has it, a key may begin with an underscore."""
    is_private = name.startswith(".") or (name.startswith("_") and "=" not in name)
    return is_private or bool(_BOOKKEEPING.fullmatch(name))


def _regular(file: Stored) -> Stored:
    if isinstance(file, Path) and not file.is_file():
        is_lost = isinstance(file, LiveFile)
        raise ReadError(
            "its table lists it, but it is gone" if is_lost else "not a regular file", file=file
        )
    return file


def _no_tables(name: str) -> ReadError:
    return ReadError("holds no Parquet, CSV, JSON Lines or Arrow files", file=name)


def _rooted(file: Location) -> str:
    if isinstance(file, LiveFile):
        return os.path.abspath(file.table.root / file.place)
    return "/" + "/".join(file.parts) if isinstance(file, Remote) else os.path.abspath(str(file))


def _place(file: Location, folder: str) -> str:
    return os.path.relpath(_rooted(file), folder)
