"""The files that a run looks at. The lake's folder is not saved, so it is found from them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ogive._cli.counting.entry import Entry, origin_of, path_hash, table_origin, with_folder_keys
from ogive._input.reading.lakes.live_files import LiveFile
from ogive._input.reading.locations import Location, Snapshot
from ogive._input.reading.remote.urls import Remote


class Lake:
    """`places` has the named files under one root, after the counted ones that still lie there."""

    def __init__(self, counted: list[Entry], named: dict[Location, str]) -> None:
        places = {path: with_folder_keys(path, place) for path, place in named.items()}
        self.tables = {path.table_id: path.table for path in named if isinstance(path, LiveFile)}
        self.live = {origin_of(file): file for each in self.tables.values() for file in each.files}
        self.is_inside = False  # whether a subfolder of the counted one was named
        # The folders that were searched, each with the start of its files' places.
        self._searched = {
            (str(path).removesuffix(place), places[path].removesuffix(place))
            for path, place in named.items()
            if isinstance(path, Remote) and path.root is not None
        }
        if on_disk := {path: _whole(path) for path in named if isinstance(path, Path)}:
            root = os.path.commonpath([on_disk[at].removesuffix(places[at]) for at in on_disk])
            is_known = not {each.origin for each in counted}.isdisjoint(map(origin_of, on_disk))
            if is_known or {each.place for each in counted}.isdisjoint(places.values()):
                named_root, root = root, _counted_root(counted, Path(root))
                self.is_inside = root != named_root
            places |= {path: whole[len(root) :].lstrip(os.sep) for path, whole in on_disk.items()}
            self._searched.add((root, ""))
            self._join_tables(counted, root)
            places = dict(self._beside(counted, places, root)) | places
        self.places = places
        unseen = self.live.keys() - {entry.origin for entry in counted}
        self.grown_tables = {self.live[origin].table_id for origin in unseen}
        omitted = map(self.live.__getitem__, unseen.difference(map(origin_of, named)))
        self._omitted = {(file.table_id, _partition(file.place)) for file in omitted}

    def omits_files_beside(self, entry: Entry) -> bool:
        """Whether its partition of its table has files that are neither counted nor named."""
        keys = _partition(entry.place)  # which may begin with some from above the table
        return any((entry.table, keys[start:]) in self._omitted for start in range(len(keys) + 1))

    def was_searched_for(self, entry: Entry) -> bool:
        """Whether this run looked at the very path at which the file was counted."""
        return any(
            path_hash(os.path.join(folder, entry.place[len(start) :])) == entry.origin
            for folder, start in self._searched
            if entry.place.startswith(start)
        )

    def lies_higher_up(self, entry: Entry) -> bool:
        """Whether it was counted on a server, under a folder above one that this run listed."""
        listed = (folder.rstrip("/") for folder, _ in self._searched if "://" in folder)
        above = (url[: slash.end()] for url in listed for slash in re.finditer("/", url))
        return any(path_hash(folder + entry.place) == entry.origin for folder in above)

    def _join_tables(self, counted: list[Entry], root: str) -> None:
        """A table's files may have been counted as plain ones, as version 2.0 counted all."""
        tables = {Path(os.path.abspath(table.root)): table for table in self.tables.values()}
        for entry in counted if tables else ():
            if entry.table or not entry.place.endswith(".parquet"):
                continue
            path = Path(root, entry.place)
            if folder := next(filter(tables.__contains__, path.parents), None):
                entry.table = tables[folder].uuid
                entry.origin = table_origin(entry.table, str(path.relative_to(folder)))
                file = self.live.get(entry.origin)
                entry.revision = file.identity if file and not file.deleted else "plain"

    def _beside(
        self, counted: list[Entry], named: dict[Location, str], root: str
    ) -> Iterator[tuple[Location, str]]:
        taken = {*named.values()}
        others = [entry for entry in counted if entry.origin and entry.place not in taken]
        files = (path for path in named if others and isinstance(path, Path))
        linked = {*map(os.path.realpath, files)}  # named, perhaps by another name
        for entry in sorted(others, key=lambda each: each.place):
            path = os.path.normpath(os.path.join(root, entry.place))
            if entry.table:
                file: Path | None = self.live.get(entry.origin)
            else:
                file = Snapshot(path) if path.startswith(root) else None
            if file and os.path.isfile(file) and os.path.realpath(file) not in linked:
                yield file, entry.place


def _partition(place: str) -> tuple[str, ...]:
    return tuple(folder for folder in place.split(os.sep)[:-1] if "=" in folder)


def _whole(path: Path) -> str:
    return os.path.abspath(path.table.root / path.place if isinstance(path, LiveFile) else path)


def _counted_root(counted: list[Entry], folder: Path) -> str:
    """The folder under which the files were counted, if this one is among its subfolders."""
    for depth, root in enumerate(map(str, (folder, *folder.parents))):
        deep = (entry for entry in counted if entry.place.count(os.sep) >= depth)
        if any(path_hash(os.path.join(root, each.place)) == each.origin for each in deep):
            return root
    return str(folder)
