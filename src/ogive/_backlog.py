"""Small batches, held until they are worth a pass over the pivots."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._checkpoint import Record
from ogive._input import DenseTable, DeviceTable, Schema, SparseTable, Table, Weights, as_weights

# The backlog is saved with the state, so this bounds a checkpoint as well.
_BYTES_PER_COLUMN = 160_000
_MOST_BYTES = 2**27

# Arrays that join along their first axis: weights, values and, if sparse, row_sizes and columns.
_Piece = dict[str, NDArray[Any]]


class Backlog(NamedTuple):
    """Immutable: a successor appends to the same list, past the `n_pieces` that this one reads."""

    pieces: list[_Piece]
    n_pieces: int = 0
    layout: str = "dense"  # or what an absent cell means: "zero" or "missing"
    n_rows: int = 0
    n_values: int = 0
    itemsize: int = 4

    def is_full(self, n_columns: int) -> bool:
        return _is_large(self.layout, self.n_rows, self.n_values, self.itemsize, n_columns)

    def accepts(self, table: Table) -> bool:
        return not self.n_pieces or self.layout == _layout(table)

    def plus(self, table: Table, weights: Weights) -> "Backlog":
        rows = slice(0, table.n_rows)
        read = weights.read(rows)
        piece: _Piece = {"weights": np.ones(table.n_rows) if read is None else read.copy()}
        if isinstance(table, SparseTable):
            starts, columns, values = table.entries(rows)
            piece.update(row_sizes=np.diff(starts), columns=columns.copy(), values=values.copy())
        else:
            panels = [panel for _, panel in table.panels(rows, slice(None))]
            piece["values"] = np.concatenate(panels, axis=1)
        return self._with(piece, _layout(table))

    def _with(self, piece: _Piece, layout: str) -> "Backlog":
        pieces = self.pieces if self.n_pieces else []
        pieces[self.n_pieces :] = [piece]
        return Backlog(
            pieces,
            self.n_pieces + 1,
            layout,
            self.n_rows + len(piece["weights"]),
            self.n_values + piece["values"].size,
            max(self.itemsize, piece["values"].itemsize),
        )

    def joined(self) -> _Piece:
        pieces = self.pieces[: self.n_pieces]
        if len(pieces) <= 1:
            return pieces[0] if pieces else {}
        with np.errstate(invalid="ignore"):  # a signalling NaN is missing like any other
            return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def as_batch(self, schema: Schema) -> tuple[Table, Weights]:
        piece = self.joined()
        weights = as_weights(piece["weights"], self.n_rows, 1)
        if self.layout == "dense":
            return DenseTable(schema, self.n_rows, piece["values"]), weights
        starts = np.append(0, np.cumsum(piece["row_sizes"]))
        entries = piece["columns"], piece["values"]
        return SparseTable(schema, self.n_rows, starts, *entries, self.layout == "missing"), weights

    def export(self) -> Record:
        arrays = {f"backlog_{name}": array for name, array in self.joined().items()}
        return Record({"backlog": self.layout if arrays else None}, arrays)

    @classmethod
    def restore(cls, record: Record, n_columns: int) -> "Backlog":
        layout = record.fields["backlog"]
        if layout is None:
            return EMPTY
        weights = record.array("backlog_weights", np.float64, None)
        dtype = np.float32 if record.arrays["backlog_values"].itemsize == 4 else np.float64
        piece = {"weights": weights}
        if layout == "dense":
            piece["values"] = record.array("backlog_values", dtype, len(weights), n_columns)
        elif layout in ("zero", "missing"):
            piece["values"] = record.array("backlog_values", dtype, None)
            piece["row_sizes"] = record.array("backlog_row_sizes", np.int64, len(weights))
            piece["columns"] = record.array("backlog_columns", np.int32, None)
            falls = np.flatnonzero(piece["columns"][1:] <= piece["columns"][:-1]) + 1
            if not np.isin(falls, np.cumsum(piece["row_sizes"])).all():
                raise ValueError("a sparse row's columns repeat or are out of order")
        else:
            raise ValueError("the backlog has an unknown layout")
        return EMPTY._with(piece, layout)


EMPTY = Backlog([])


def is_small(table: Table) -> bool:
    """Whether the table should wait in a backlog. Its dtype and layout play no part."""
    if isinstance(table, DeviceTable):
        return False  # the backlog is on the host
    n_columns = table.schema.n_columns
    n_values = len(table.values) if isinstance(table, SparseTable) else table.n_rows * n_columns
    return not _is_large(_layout(table), table.n_rows, n_values, 8, n_columns)


def _is_large(layout: str, n_rows: int, n_values: int, itemsize: int, n_columns: int) -> bool:
    indexes = 0 if layout == "dense" else 8 * n_rows + 4 * n_values
    size = 8 * n_rows + itemsize * n_values + indexes
    return size >= min(_BYTES_PER_COLUMN * n_columns, _MOST_BYTES)


def _layout(table: Table) -> str:
    if isinstance(table, SparseTable):
        return "missing" if table.absent_is_missing else "zero"
    return "dense"
