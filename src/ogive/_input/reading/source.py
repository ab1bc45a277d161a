"""What the two file formats have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ogive._base.notes import note


@dataclass(frozen=True)
class FileRows:
    """Consecutive rows of one file."""

    source: "Source"
    cells: pa.RecordBatch
    row_numbers: range | NDArray[np.int64]  # counted from 1, as an editor shows them
    position: int  # the number of the last row read, where a later run picks up
    share: float  # of the file, read so far

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        mask = pa.array(keep)
        columns = [  # Arrow cannot filter views
            (each.cast(pa.string()) if each.type == pa.string_view() else each).filter(mask)
            for each in self.cells.columns
        ]
        cells = pa.record_batch(columns, names=self.cells.schema.names)
        return replace(self, cells=cells, row_numbers=np.asarray(self.row_numbers)[keep])

    def place(self, column: str, index: int) -> str:
        return f"{self.source.path}, row {self.row_numbers[index]}, column {column!r}"


class Source(ABC):
    """A file of named columns."""

    has_types = True  # whether the file says which columns are text

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self.schema = schema
        self.size = path.stat().st_size  # 0 if it is not known
        self.indexes: Collection[str] = ()  # the columns whose place shows them to be row labels
        self._noted: set[str] = set()
        for name, count in Counter(schema.names).items():
            if count > 1:
                raise ValueError(f"{path}: {count} columns are named {name!r}; rename them")

    @abstractmethod
    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        """The rows beyond position `after`, cut at the same places wherever reading starts."""

    def reveal(self, names: Collection[str]) -> None:
        """Put in the schema any of these columns that it omits until they are asked for."""
        return

    def about_row(self, row: int | None) -> str | None:
        """Advice, if the row (or with None, the file's start) seems to lie outside the table."""
        return None

    def note_once(self, topic: str, message: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            note(message)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name on the decoder's errors."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path}: cannot be read: {error}") from error
