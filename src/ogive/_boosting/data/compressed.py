"""Rows of numbers that stay sparse while a model keeps them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.data.batches import read_floats
from ogive._format.record import SavedState
from ogive._input import DenseTable, Floats, Schema, SparseTable, Table, widen_alike

_THIN = 1 / 32  # of the cells are stored; with more, dense codes train faster
_ENTRY_CELLS = 3  # an entry, with its column, takes the memory of about so many


class SparseRows:
    """The few operations of a dense [rows, columns] array that a sample needs."""

    def __init__(
        self, starts: NDArray[np.int64], columns: NDArray[np.int32], values: Floats, n_columns: int
    ) -> None:
        self.starts, self.columns, self.values = starts, columns, values
        self.shape = len(starts) - 1, n_columns

    @classmethod
    def of(cls, table: Table, rows: slice) -> "SparseRows":
        if isinstance(table, SparseTable):
            return cls(*table.entries(rows), table.schema.n_columns)
        return cls.of_array(read_floats(table, rows))

    @classmethod
    def of_array(cls, array: Floats) -> "SparseRows":
        rows, columns = array.nonzero()
        starts = rows.searchsorted(np.arange(len(array) + 1))
        return cls(starts, columns.astype(np.int32), array[rows, columns], array.shape[1])

    def table(self, schema: Schema) -> SparseTable:
        return SparseTable(schema, self.shape[0], self.starts, self.columns, self.values, False)

    def take(self, rows: NDArray[np.intp], axis: int = 0) -> "SparseRows":
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.append(0, sizes.cumsum())
        stored = np.arange(starts[-1]) + (self.starts[rows] - starts[:-1]).repeat(sizes)
        return SparseRows(starts, self.columns[stored], self.values[stored], self.shape[1])

    def export(self, name: str) -> dict[str, NDArray[Any]]:
        parts: dict[str, Any] = {
            "starts": self.starts,
            "columns": self.columns,
            "values": self.values,
        }
        return {f"{name}_{part}": array for part, array in parts.items()}

    @classmethod
    def restore(cls, record: SavedState, name: str, dtype: Any, *shape: int) -> "SparseRows":
        starts = record.array(f"{name}_starts", np.int64, shape[0] + 1)
        columns = record.array(f"{name}_columns", np.int32, None)
        rows = cls(starts, columns, record.array(f"{name}_values", dtype, len(columns)), shape[1])
        rows.table(Schema(shape[1]))  # which checks the indices
        owners = np.arange(shape[0]).repeat(np.diff(starts))
        if len(np.unique(owners * shape[1] + columns)) < len(columns):
            raise ValueError(f"the {name} rows have a cell twice")
        return rows


Values = Floats | SparseRows


def is_thin(table: Table) -> bool:
    """Whether it is stored sparse, and sparse enough to stay so."""
    n_cells = table.n_rows * table.schema.n_columns
    return isinstance(table, SparseTable) and len(table.values) < _THIN * n_cells


def has_sparse_nan(table: Table) -> bool:
    return isinstance(table, SparseTable) and bool(np.any(table.values != table.values))


def row_cells(table: Table) -> int:
    """The memory that a kept row of the table takes, in cells."""
    if isinstance(table, SparseTable) and is_thin(table):
        return _ENTRY_CELLS * len(table.values) // table.n_rows + 2
    return table.schema.n_columns


def joined(parts: Sequence[Values]) -> Values:
    """Sparse if any part is, unless the dense ones fill too many of the cells."""
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) < len(parts):
        rows = [
            part if isinstance(part, SparseRows) else SparseRows.of_array(part) for part in parts
        ]
        whole = SparseRows(
            np.append(0, np.concatenate([np.diff(each.starts) for each in rows]).cumsum()),
            np.concatenate([each.columns for each in rows]),
            np.concatenate(widen_alike([each.values for each in rows])),
            parts[0].shape[1],
        )
        return whole if is_thin(whole.table(Schema(whole.shape[1]))) else densified(whole)
    return np.concatenate(widen_alike(arrays))


def densified(values: Values) -> Floats:
    """A copy."""
    if isinstance(values, np.ndarray):
        return values.copy()
    return read_floats(values.table(Schema(values.shape[1])), slice(0, values.shape[0]))


def column_of(values: Values, column: int) -> Floats:
    if isinstance(values, np.ndarray):
        return values[:, column]
    cells, stored = np.zeros(values.shape[0]), np.flatnonzero(values.columns == column)
    cells[values.starts.searchsorted(stored, "right") - 1] = values.values[stored]
    return cells


def table_of(values: Values, schema: Schema) -> Table:
    if isinstance(values, SparseRows):
        return values.table(schema)
    return DenseTable(schema, len(values), values)


def in_float32_if_exact(values: Floats) -> Floats:
    if values.dtype == np.float32:
        return values
    with np.errstate(all="ignore"):
        for part in (values.flat[:16], values):  # most doubles show what they are at once
            if (((narrow := part.astype(np.float32)) != part) & (part == part)).any():
                return values
    return narrow
