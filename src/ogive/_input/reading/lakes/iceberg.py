"""The live files of an Iceberg table, as `pyiceberg` reads them from its manifests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO, schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from ogive._input.reading.lakes.live_files import FIELD_ID, LiveFile, Table, on_disk


class _Disk(PyArrowFileIO):
    """Manifests hold absolute paths. Those under the table's `location` follow it if it moves."""

    def __init__(self, root: Path, location: str) -> None:
        super().__init__()
        self._root, self._location = root, _plain(location).rstrip("/") + "/"

    def path(self, location: str) -> Path:
        if (plain := _plain(location)).startswith(self._location):
            return self._root / plain.removeprefix(self._location)
        return Path(on_disk(location))

    def new_input(self, location: str) -> PyArrowFile:
        return _input(self.path(location))


def live_files(root: Path, version: Path | None) -> list[LiveFile]:
    """The oldest first. `version` is a metadata file."""
    version = version or _current(root)
    metadata = _load(version)
    is_inside = version.parent.name == "metadata"  # or else it cannot show that the table moved
    schema = metadata.schema()
    disk = _Disk(root if is_inside else Path(on_disk(metadata.location)), metadata.location)
    old_names = dict(_names_by_id(metadata.name_mapping() or ()))

    def stored_as(field: pa.Field) -> tuple[bytes | None, list[str]]:
        field_id = (field.metadata or {}).get(FIELD_ID)
        return field_id, old_names.get(int(field_id or -1), [field.name])

    table = Table(root, str(metadata.table_uuid), schema_to_pyarrow(schema), stored_as)
    names = {each: schema.find_column_name(each) or "" for each in schema.field_ids}
    fields = {name: schema.find_field(each) for each, name in names.items()}
    defaults = {name: field.initial_default for name, field in fields.items()}
    defaults = {name: value for name, value in defaults.items() if value is not None}
    # A name that passes to another field changes what every file holds under that name.
    past = {
        (each, old.find_column_name(each)) for old in metadata.schemas for each in old.field_ids
    }
    taken = {name for each, name in past if names.get(each) != name}
    reused = [(each, name) for each, name in sorted(names.items()) if name in taken]
    files = []
    for task in reversed([*DataScan(metadata, disk).plan_files()]):
        data, deletes = task.file, sorted(task.delete_files, key=lambda each: each.file_path)
        for each in (data, *deletes):
            if each.file_format != FileFormat.PARQUET:
                raise ValueError(f"it has {each.file_format.name} files, and only Parquet is read")
        constants = defaults | {
            names[field.source_id]: data.partition[index]
            for index, field in enumerate(metadata.specs()[data.spec_id].fields)
            if isinstance(field.transform, IdentityTransform) and field.source_id in names
        }
        deleted = partial(_deleted, data, deletes, disk) if deletes else None
        changes = [Path(each.file_path).name for each in deletes], reused
        files.append(LiveFile.of(table, disk.path(data.file_path), constants, deleted, changes))
    return files or [LiveFile.empty(table, version)]


def _current(root: Path) -> Path:
    """The metadata file of the highest number, if no other can be the one that the catalog names.

    A commit that lost a race leaves two of one number, and a dropped table may leave its own.
    """
    paths = root.glob("metadata/*.metadata.json*")
    found = {path: re.match(r"v?(\d+)(\.|-\w{8})", path.name) for path in paths}
    numbers = {path: int(number[1]) for path, number in found.items() if number}
    counts = Counter(numbers.values())
    ends = [path for path, number in numbers.items() if counts[number] > counts[number + 1]]
    last = max(ends, key=numbers.__getitem__, default=None)
    if not last or counts[numbers[last]] > 1 or len({_load(path).table_uuid for path in ends}) > 1:
        raise ValueError(
            "only its catalog can tell which file in metadata/ is current; name that file instead"
        )
    return last


def _load(path: Path) -> TableMetadata:
    return FromInputFile.table_metadata(_input(path))


def _input(path: Path) -> PyArrowFile:
    return PyArrowFile(str(path), str(path.absolute()), LocalFileSystem())


def _plain(location: str) -> str:
    """Writers differ in the scheme: `file:/a`, `file:///a` and `/a` are one place."""
    return re.sub(r"^\w+:/+", "/", location)


def _names_by_id(mapping: Iterable[Any]) -> Iterator[tuple[int, list[str]]]:
    for field in mapping:
        yield field.field_id, field.names
        yield from _names_by_id(field.fields)


def _deleted(data: DataFile, deletes: list[DataFile], disk: _Disk) -> np.ndarray:
    of_this_file = [("file_path", "=", data.file_path)]
    read = partial(pq.read_table, columns=["pos"], filters=of_this_file, partitioning=None)
    return np.concatenate([read(disk.path(each.file_path))["pos"].to_numpy() for each in deletes])
