"""Small batches, held until they are worth a pass over the pivots."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._format.narrowing import narrowed, widened
from ogive._format.record import SavedState
from ogive._input import (
    DenseTable,
    DeviceTable,
    Schema,
    SparseTable,
    Table,
    Weights,
    as_weights,
    widen_alike,
)
from ogive._kernels.base.transpose import empty_columns, transpose
from ogive._kernels.base.weights import scan_weights

# The backlog is saved with the state, so this bounds a checkpoint as well.
_BYTES_PER_COLUMN = 160_000
_MOST_BYTES = 2**27
_MANY_PIVOTS = 20_000  # in a column: beyond this, the backlog may grow as large as the pivots
_PIVOT_BYTES = 32
_PIECE_BYTES = 2**15  # smaller pieces are joined, or their headers would outweigh their rows
_TASK_VALUES = 2**17

# Arrays that join along their first axis: weights, values and, if sparse, row_sizes and columns.
_Piece = dict[str, NDArray[Any]]


class WeightedRows(NamedTuple):
    table: Table
    weights: Weights


def capacity_for(n_columns: int, n_pivots: int) -> int:
    """The bytes of rows that repay a pass over this many pivots."""
    usual = min(_BYTES_PER_COLUMN * n_columns, _MOST_BYTES)
    return max(usual, _PIVOT_BYTES * n_pivots) if n_pivots > _MANY_PIVOTS * n_columns else usual


class Backlog(NamedTuple):
    """Immutable. What it does depends on its rows, never on how they are cut into pieces."""

    earlier: tuple[_Piece, ...] = ()
    last: _Piece = {}  # noqa: RUF012 (never changed)
    layout: str = "dense"  # or what an absent cell means: "zero" or "missing"
    n_rows: int = 0
    n_values: int = 0
    itemsize: int = 4

    def admit(
        self, batch: WeightedRows, schema: Schema, capacity: int, n_threads: int | None
    ) -> tuple["Backlog", list[WeightedRows]]:
        """Return the backlog after this batch, and the rows that are due to be folded, in order."""
        table = batch.table
        layout = _layout(table)
        n_values = table.n_rows * schema.n_columns
        if isinstance(table, SparseTable):
            n_values = len(table.values)
        # The backlog is on the host. A table's dtype plays no part in whether it waits.
        if isinstance(table, DeviceTable) or _bytes(layout, table.n_rows, n_values, 8) >= capacity:
            return self, [batch]
        backlog, due = (self, []) if layout == self.layout else (EMPTY, self.drained(schema))
        backlog = backlog._with(_copied(batch), layout)
        if _bytes(layout, backlog.n_rows, backlog.n_values, backlog.itemsize) < capacity:
            return backlog, due
        return EMPTY, due + backlog.drained(schema, n_threads)

    def with_rows(self, values: NDArray[np.floating], weights: NDArray[np.float64]) -> "Backlog":
        """With dense rows that are known to fit, and that nobody will change."""
        return self._with({"weights": weights, "values": values}, "dense") if len(values) else self

    def drained(self, schema: Schema, n_threads: int | None = 1) -> list[WeightedRows]:
        """All the rows as one batch, or no batch."""
        return [self.between(0, self.n_rows, schema, n_threads)] if self.n_rows else []

    def between(self, start: int, stop: int, schema: Schema, n_threads: int | None) -> WeightedRows:
        pieces = self._pieces(start, stop)
        is_large = (stop - start) * schema.n_columns >= _TASK_VALUES and self.layout == "dense"
        piece = (
            _join_by_column(pieces, n_threads) if is_large and len(pieces) > 1 else _join(pieces)
        )
        weights = Weights(piece["weights"], *scan_weights(piece["weights"])[:2])
        if self.layout == "dense":
            return WeightedRows(DenseTable(schema, stop - start, piece["values"]), weights)
        entries = np.append(0, np.cumsum(piece["row_sizes"])), piece["columns"], piece["values"]
        table = SparseTable(schema, stop - start, *entries, self.layout == "missing")
        return WeightedRows(table, weights)

    def _with(self, piece: _Piece, layout: str) -> "Backlog":
        earlier, last = self.earlier, piece
        if self.last:
            if _size(self.last) + _size(piece) <= _PIECE_BYTES:
                last = _join([self.last, piece])
            else:
                earlier = (*earlier, self.last)
        return Backlog(
            earlier,
            last,
            layout,
            self.n_rows + len(piece["weights"]),
            self.n_values + piece["values"].size,
            max(self.itemsize, piece["values"].itemsize),
        )

    def _pieces(self, start: int, stop: int) -> list[_Piece]:
        parts, end = [], self.n_rows
        for piece in itertools.chain([self.last], reversed(self.earlier)):
            first = end - len(piece["weights"])
            if first < stop:
                parts.append(_cut(piece, max(start - first, 0), min(stop, end) - first))
            if (end := first) <= start:
                break
        return parts[::-1]

    def export(self) -> SavedState:
        if not self.n_rows:
            return SavedState({}, {})
        piece, fields = _join(self._pieces(0, self.n_rows)), dict[str, Any]()
        arrays = {f"backlog_{name}": narrowed(array) for name, array in piece.items()}
        if (piece["weights"] == 1).all():
            del arrays["backlog_weights"]
        if self.layout != "dense":
            fields["backlog"] = self.layout
        if (self.itemsize == 4) != (arrays["backlog_values"].dtype == np.float32):
            fields["backlog_is_float32"] = self.itemsize == 4  # which decides when it is full
        return SavedState(fields, arrays)

    @classmethod
    def restore(cls, record: SavedState, n_columns: int) -> tuple["Backlog", Weights]:
        """Also return its rows' weights."""
        if (stored := record.arrays.get("backlog_values")) is None:
            return EMPTY, Weights(None, 0, 0)
        layout, piece = record.fields.get("backlog", "dense"), {}
        is_single = record.fields.get("backlog_is_float32", stored.dtype.char == "f")
        dtype = np.float32 if is_single else np.float64
        if layout == "dense":
            values = rows = stored
            if stored.shape[1:] != (n_columns,) or stored.dtype.type is not dtype:
                values = widened(record, "backlog_values", dtype, None, n_columns)
        elif layout in ("zero", "missing"):
            values = widened(record, "backlog_values", dtype, None)
            piece["row_sizes"] = rows = widened(record, "backlog_row_sizes", np.int64, None)
            piece["columns"] = columns = widened(record, "backlog_columns", np.int32, None)
            starts = np.append(0, np.cumsum(rows))
            SparseTable(Schema(n_columns), len(rows), starts, columns, values, False)  # checks them
            if not np.isin(np.flatnonzero(columns[1:] <= columns[:-1]) + 1, starts).all():
                raise ValueError("a sparse row's columns repeat or are out of order")
        else:
            raise ValueError("the backlog has an unknown layout")
        n_rows = len(rows)
        if "backlog_weights" in record.arrays:
            piece["weights"] = widened(record, "backlog_weights", np.float64, n_rows)
            weights = as_weights(piece["weights"], n_rows, 1)
        else:
            piece["weights"] = _ONES[:n_rows] if n_rows <= len(_ONES) else np.ones(n_rows)
            weights = Weights(None, n_rows, n_rows)
        piece["values"] = values
        backlog = Backlog((), piece, layout, n_rows, values.size, values.itemsize)
        return backlog if n_rows else EMPTY, weights


EMPTY = Backlog()
_ONES = np.ones(1024)  # never changed


def _copied(batch: WeightedRows) -> _Piece:
    table, rows = batch.table, slice(0, batch.table.n_rows)
    read = batch.weights.read(rows)
    piece: _Piece = {"weights": np.ones(table.n_rows) if read is None else read.copy()}
    if isinstance(table, SparseTable):
        starts, columns, values = table.entries(rows)
        piece.update(row_sizes=np.diff(starts), columns=columns.copy(), values=values.copy())
    else:
        panels = [panel for _, panel in table.panels(rows, slice(None))]
        piece["values"] = np.concatenate(widen_alike(panels), axis=1)
    return piece


def _cut(piece: _Piece, start: int, stop: int) -> _Piece:
    if stop - start == len(piece["weights"]):
        return piece
    part = {name: array[start:stop] for name, array in piece.items()}
    if "row_sizes" in piece:
        first = piece["row_sizes"][:start].sum()
        entries = slice(first, first + part["row_sizes"].sum())
        part.update(columns=piece["columns"][entries], values=piece["values"][entries])
    return part


def _size(piece: _Piece) -> int:
    return piece["weights"].nbytes + piece["values"].nbytes


def _join(pieces: list[_Piece]) -> _Piece:
    if len(pieces) == 1:
        return pieces[0]
    return {
        name: np.concatenate(widen_alike([piece[name] for piece in pieces])) for name in pieces[0]
    }


def _join_by_column(pieces: list[_Piece], n_threads: int | None) -> _Piece:
    """Dense rows, in the layout that spares their fold a second copy."""
    tables = widen_alike([piece["values"] for piece in pieces])
    weights, width = np.concatenate([piece["weights"] for piece in pieces]), tables[0].shape[1]
    columns, copies, top = empty_columns(width, len(weights), tables[0].dtype), [], 0
    for table in tables:
        for rows in range(0, len(table), step := (_TASK_VALUES // width | 15) + 1):
            part = table[rows : rows + step]
            copies.append((part, columns[:, top : (top := top + len(part))]))
    n_threads = threads.thread_count(n_threads, columns.size)
    threads.run(lambda index: transpose(*copies[index]), len(copies), n_threads)
    return {"weights": weights, "values": columns.T}


def _bytes(layout: str, n_rows: int, n_values: int, itemsize: int) -> int:
    indexes = 0 if layout == "dense" else 8 * n_rows + 4 * n_values
    return 8 * n_rows + itemsize * n_values + indexes


def _layout(table: Table) -> str:
    if isinstance(table, SparseTable):
        return "missing" if table.absent_is_missing else "zero"
    return "dense"
