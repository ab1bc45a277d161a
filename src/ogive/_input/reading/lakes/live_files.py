"""The live files of a Delta or Iceberg table, read in the table's current schema."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PosixPath
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.urls import shown
from ogive._input.reading.parquet import ParquetSource
from ogive._input.reading.source import FileRows, Source, naming

FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class Table:
    root: Path
    uuid: str
    schema: pa.Schema
    # A field's id, or None, and the names that it has in files without ids.
    stored_as: Callable[[pa.Field], tuple[bytes | None, Collection[str]]]
    files: list["LiveFile"] = field(default_factory=list, compare=False)  # all that are live

    def find(self, field: pa.Field, stored: pa.Schema | pa.StructType) -> pa.Field | None:
        field_id, names = self.stored_as(field)
        by_id = {each.metadata.get(FIELD_ID): each for each in stored if each.metadata}
        if field_id and any(by_id):
            return by_id.get(field_id)
        return next((each for each in stored if each.name in names), None)


class LiveFile(PosixPath):
    """The path of a Parquet file, with what the table's log says of it."""

    table: Table
    table_id: str
    place: str  # under the table's folder
    identity: str  # changes whenever its rows do, and not when the table moves
    constants: Mapping[str, Any]  # the values of fields that it does not store, by dotted name
    deleted: Callable[[], NDArray[np.int64]] | None  # the positions of its deleted rows
    has_rows = True

    @classmethod
    def of(
        cls,
        table: Table,
        path: Path,
        constants: Mapping[str, Any],
        deleted: Callable[[], NDArray[np.int64]] | None = None,
        changes: object = None,
    ) -> Self:
        """`changes` is whatever else decides its rows. The file itself is never rewritten."""
        file = cls(path)
        table.files.append(file)
        file.table, file.constants, file.deleted = table, constants, deleted
        file.place = os.path.relpath(path, table.root)
        if file.place.startswith("../"):
            file.place = f"{_digest(str(path))}-{path.name}"
        file.table_id, file.identity = table.uuid, _digest((file.place, changes))
        return file

    @classmethod
    def empty(cls, table: Table, log: Path) -> Self:
        """Stands for a table without files, which still has columns."""
        file = cls.of(table, log, {})
        file.place, file.has_rows = "empty.parquet", False
        table.files.clear()
        return file


def on_disk(location: str) -> str:
    """A log's absolute paths are URLs."""
    path = re.sub("^file:(//(localhost)?(?=/))?", "", location)
    if re.match(r"\w+://", path):
        raise ValueError(f"it has files on a server, such as {shown(path)}")
    return path


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


class LiveSource(Source):
    has_table_schema = True

    def __init__(self, file: LiveFile) -> None:
        super().__init__(file, file.table.schema)
        self._file = file
        self._keyed = file.table.root / file.name  # below the table, the log gives partitions

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        if not self._file.has_rows:
            return
        parquet, fields = ParquetSource(self.path), [*map(self.schema.field, columns)]
        stored = [self._file.table.find(field, parquet.schema) for field in fields]
        with naming(self.path):
            deleted = np.sort(self._file.deleted()) + 1 if self._file.deleted else np.empty(0, int)
            for batch in parquet.batches([each.name for each in stored if each], after):
                rows = batch.row_numbers
                cells = batch.cells.to_struct_array()
                cells = pa.RecordBatch.from_struct_array(self._as(cells, pa.struct(fields), ""))
                batch = replace(batch, source=self, cells=cells)
                if len(dead := deleted[slice(*deleted.searchsorted([rows[0], rows[-1] + 1]))]):
                    batch = batch.filter(
                        np.isin(np.arange(rows[0], rows[-1] + 1), dead, invert=True)
                    )
                yield batch

    def _as(self, cells: pa.Array, wanted: pa.DataType, prefix: str) -> pa.Array:
        """Fields may have been added, renamed, dropped or widened since the file was written."""
        if pa.types.is_null(cells.type) or not wanted.num_fields:
            return pc.cast(cells, options=pc.CastOptions(wanted, allow_time_truncate=True))
        if pa.types.is_struct(wanted):
            children = [self._child(cells, field, prefix + field.name) for field in wanted]
            return pa.StructArray.from_arrays(children, fields=[*wanted], mask=cells.is_null())
        if not pa.types.is_map(wanted):
            as_wide = pa.large_list if pa.types.is_large_list(wanted) else pa.list_
            cells = cells.cast(as_wide(cells.type.value_field))
        values = self._as(cells.values, wanted.field(0).type, prefix)
        return pa.Array.from_buffers(wanted, len(cells), cells.buffers()[:2], -1, 0, [values])

    def _child(self, cells: pa.StructArray, field: pa.Field, name: str) -> pa.Array:
        if stored := self._file.table.find(field, cells.type):
            return self._as(cells.field(stored.name), field.type, f"{name}.")
        if (value := self._file.constants.get(name)) is None:
            return pa.nulls(len(cells), field.type)
        return pa.repeat(pa.scalar(value, field.type), len(cells))
