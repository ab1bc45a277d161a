"""What the file formats have in common."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import unquote_to_bytes

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._base.errors import ReadError
from ogive._base.notes import note
from ogive._base.wording import Clause
from ogive._input.reading.locations import Location, folders_of, size_of

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class FileRows:
    """Consecutive rows of one file."""

    source: "Source"
    cells: pa.RecordBatch
    row_numbers: range | NDArray[np.int64]  # counted from 1, as an editor shows them
    position: int  # the number of the last row read, where a later run picks up
    share: float  # of the file, read so far
    n_blank: int = 0  # the rows of CSV that were passed over among these
    late: Mapping[str, pa.Array] = field(default_factory=dict)  # columns that outgrew the schema

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        mask = pa.array(keep)
        columns = [  # Arrow cannot filter views
            (each.cast(pa.string()) if each.type == pa.string_view() else each).filter(mask)
            for each in self.cells.columns
        ]
        cells = pa.record_batch(columns, names=self.cells.schema.names)
        return replace(self, cells=cells, row_numbers=np.asarray(self.row_numbers)[keep])

    def place(self, column: str, index: int) -> str:
        row = f"{self.source.unit} {self.row_numbers[index]}"
        return f"{self.source.path}, {row}, column {column!r}"

    def error(self, column: str, index: int, *clauses: Clause, alike: Any = None) -> ReadError:
        """About one cell. `alike` is a mask of all that have its fault."""
        file, row = self.source, int(self.row_numbers[index])
        error = ReadError(*clauses, file=file.path, row=row, column=column, unit=file.unit)
        error._alike = np.arange(len(self.row_numbers)) == index if alike is None else alike
        return error


class Source(ABC):
    """A file of named columns."""

    has_types = True  # whether the file says which columns are text
    has_table_schema = False  # whether its text is text, even if it is all digits
    has_nulls = True  # or else words such as NA stand for them
    is_sparse = False  # whether each row names its own columns, as in JSON
    is_scanned = False  # whether its schema was found by a pass over all its rows
    is_read_whole = False  # whether the run takes whichever columns it has
    unit = "row"  # what `row_numbers` count

    def __init__(self, path: Location, schema: pa.Schema) -> None:
        self.path = self._keyed = path
        self.schema = schema
        self.size = size_of(path)
        self.indexes: Collection[str] = ()  # the columns whose place shows them to be row labels
        self.leads: Mapping[str, int] = {}  # by how many a column's numbers outnumber its words
        self._noted: set[str] = set()
        with naming(path):
            counts = Counter(schema.names)
        for name, count in counts.items():
            if count > 1:
                raise ReadError(
                    f"{count} columns are named {name!r}; rename them", file=path, column=name
                )

    @abstractmethod
    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        """The rows beyond position `after`, cut at the same places wherever reading starts."""

    def reveal(self, names: Collection[str]) -> None:
        """Put in the schema any of these columns that it omits until they are asked for."""
        return

    @cached_property
    def folders(self) -> dict[str, str | None]:
        """The keys in all its folders' names. A column of its own hides a key or a field."""
        keys = folder_keys(folders_of(self._keyed))
        return {key: each for key, each in keys.items() if not self.holds(key)}

    @cached_property
    def fields(self) -> dict[str, tuple[str, pa.DataType]]:
        """The fields of its structs, each with the column that holds it, and its type."""
        with naming(self.path):
            return {
                name: (column.name, cells.type)
                for column in self.schema
                if pa.types.is_struct(column.type)
                for name, cells in struct_fields(column.name, pa.nulls(0, column.type))
                if not self.holds(name) and name not in self.folders
            }

    @property
    def names(self) -> list[str]:
        """Its columns and its folders' keys."""
        return [*self.schema.names, *self.folders]

    def holds(self, name: str) -> bool:
        return bool(self.schema.get_field_index(name) >= 0)

    def has(self, name: str) -> bool:
        return self.holds(name) or name in self.fields or name in self.folders

    def lacking(self, names: Collection[str]) -> list[str]:
        """Those that it does not have, even when asked for them."""
        if unknown := [name for name in names if not self.has(name)]:
            self.reveal(unknown)
        return [name for name in unknown if not self.has(name)]

    def type_of(self, name: str) -> pa.DataType:
        if self.holds(name):
            return self.schema.field(name).type
        if name in self.fields:
            return self.fields[name][1]
        return pa.string() if name in self.folders else pa.null()

    def is_typed(self, name: str) -> bool:
        """Whether text in this column was declared to be text."""
        return self.has_types and name not in self.folders

    def spells_missing(self, name: str) -> bool:
        return not self.has_nulls and name not in self.folders

    def read(self, columns: Sequence[str], after: int = 0) -> Generator[FileRows, None, None]:
        """As `batches`, for keys and fields too. A column that it lacks is null."""
        stored = list(filter(self.holds, columns))
        structs = dict.fromkeys(self.fields[name][0] for name in columns if name in self.fields)
        for batch in self.batches(list(dict.fromkeys([*stored, *structs])), after):
            if len(stored) < len(columns):
                found = dict(
                    pair for top in structs for pair in struct_fields(top, batch.cells.column(top))
                )
                found |= {name: batch.cells.column(name) for name in stored}
                n_rows = len(batch.row_numbers)
                for key in self.folders.keys() & columns:
                    found[key] = pa.repeat(pa.scalar(self.folders[key], pa.string()), n_rows)
                cells = [found[name] if name in found else pa.nulls(n_rows) for name in columns]
                batch = replace(batch, cells=pa.record_batch(cells, names=list(columns)))
            yield batch

    def about_row(self, row: int | None) -> Clause:
        """Advice, if the row (or with None, the file's start) seems to lie outside the table."""
        return None

    def note_once(self, topic: str, *clauses: Clause) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            note(*clauses)


def folder_keys(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (map(_unescaped, part.split("=", 1)) for part in folders if part.find("=") > 0)
    return {key: None if value == NULL_PARTITION else value for key, value in pairs}


def _unescaped(text: str) -> str:
    return unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")


def struct_fields(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """A struct's fields at every depth, as `size.low`. They are null wherever a parent is."""
    if pa.types.is_struct(cells.type):
        for part, child in zip(cells.type, cells.flatten(), strict=True):
            yield f"{name}.{part.name}", child
            yield from struct_fields(f"{name}.{part.name}", child)


@contextmanager
def naming(path: Location) -> Iterator[None]:
    """Put the file's name on the decoder's errors."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise ReadError(f"cannot be read: {error}", file=path) from error
