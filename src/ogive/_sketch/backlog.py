"""Small batches, held until they are worth a pass over the pivots.

The backlog only puts work off: when its rows go into the summaries changes no byte (see
insertion.pyx). So it is never saved, and a checkpoint holds the summaries with its rows in them.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.dispatch import Batches
from ogive._format.narrowing import widened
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

_BYTES_PER_COLUMN = 160_000
_MOST_BYTES = 2**27
_MANY_PIVOTS = 20_000  # in a column: beyond this, the backlog may grow as large as the pivots
_PIVOT_BYTES = 32
_PIECE_BYTES = 2**15  # smaller pieces are joined, or their headers would outweigh their rows
_TASK_VALUES = 2**17
_FEW_ROWS = 1024

# Whole batches, as arrays that join along their first axis: weights, is_last (of its batch), values
# and, if sparse, row_sizes and columns.
_Piece = dict[str, NDArray[Any]]


class WeightedRows(NamedTuple):
    table: Table
    weights: Weights


def capacity_for(n_columns: int, n_pivots: int) -> int:
    """The bytes of rows that repay a pass over this many pivots."""
    usual = min(_BYTES_PER_COLUMN * n_columns, _MOST_BYTES)
    return max(usual, _PIVOT_BYTES * n_pivots) if n_pivots > _MANY_PIVOTS * n_columns else usual


def longest_to_wait(n_seen: int) -> int:
    """A batch with more rows would overflow the gaps, and is quicker to fold as a block."""
    return max(_FEW_ROWS, n_seen // 4)


def likely_pivots(n_rows: int, epsilon: float) -> int:
    """In a column. The true number hangs on when the backlog was last taken in."""
    return int(min(n_rows, 2 / epsilon)) if epsilon else n_rows


def bytes_to_wait(n_columns: int, n_seen: int, epsilon: float) -> int:
    """A batch of so many bytes, as float64, repays a pass over the pivots by itself."""
    return min(capacity_for(n_columns, n_columns * likely_pivots(n_seen, epsilon)), _MOST_BYTES)


def waits(table: Table, n_seen: int, epsilon: float) -> bool:
    """Whether a batch is for the backlog, which is on the host. Its dtype plays no part."""
    if isinstance(table, DeviceTable) or table.n_rows > longest_to_wait(n_seen):
        return False
    n_columns = table.schema.n_columns
    n_values = len(table.values) if isinstance(table, SparseTable) else table.n_rows * n_columns
    size = _bytes(layout_of(table), table.n_rows, n_values, 8)
    return size < _BYTES_PER_COLUMN or size < bytes_to_wait(n_columns, n_seen, epsilon)


class Backlog(NamedTuple):
    """Immutable. What it does depends on its batches, never on how they are joined into pieces."""

    earlier: tuple[_Piece, ...] = ()
    last: _Piece = {}  # noqa: RUF012 (never changed)
    layout: str = "dense"  # or what an absent cell means: "zero" or "missing"
    n_rows: int = 0
    n_values: int = 0
    itemsize: int = 4

    @property
    def n_bytes(self) -> int:
        return _bytes(self.layout, self.n_rows, self.n_values, self.itemsize)

    def with_batch(self, batch: WeightedRows) -> "Backlog":
        """With a copy of a batch, which has this layout unless there are no rows yet."""
        return self._with(_copied(batch), layout_of(batch.table))

    def with_rows(
        self,
        values: NDArray[np.floating],
        weights: NDArray[np.float64],
        is_last: NDArray[np.bool_] | None = None,
    ) -> "Backlog":
        """With dense rows that nobody will change, which are by default one batch."""
        if not len(values):
            return self
        is_last = _one_batch(len(values)) if is_last is None else is_last
        return self._with({"weights": weights, "is_last": is_last, "values": values}, "dense")

    def since(self, start: int, schema: Schema, n_threads: int | None) -> Batches:
        """The batches from the one that begins at this row, without their rows of no weight."""
        pieces = [_weighty(piece) for piece in self._pieces(start)]
        n_rows = sum(len(piece["weights"]) for piece in pieces)
        is_large = n_rows * schema.n_columns >= _TASK_VALUES and self.layout == "dense"
        piece = _join_by_column(pieces, n_threads) if is_large else _join(pieces)
        table: DenseTable | SparseTable
        if self.layout == "dense":
            table = DenseTable(schema, n_rows, piece["values"])
        else:
            entries = np.append(0, np.cumsum(piece["row_sizes"])), piece["columns"], piece["values"]
            table = SparseTable(schema, n_rows, *entries, self.layout == "missing")
        return Batches(table, piece["weights"], piece["is_last"].nonzero()[0] + 1)

    def has_values(self, column: int) -> bool:
        """Whether the column is not missing in some row that has weight."""
        for piece in self._pieces(0) if self.n_rows else ():
            counts = piece["weights"] > 0
            if self.layout == "dense":
                present = ~np.isnan(piece["values"][:, column])
            else:
                present = np.full(len(counts), self.layout == "zero")
                entries = np.flatnonzero(piece["columns"] == column)
                rows = np.cumsum(piece["row_sizes"]).searchsorted(entries, "right")
                present[rows] = ~np.isnan(piece["values"][entries])
            if (present & counts).any():
                return True
        return False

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

    def _pieces(self, start: int) -> list[_Piece]:
        parts, end = [], self.n_rows
        for piece in itertools.chain([self.last], reversed(self.earlier)):
            end -= len(piece["weights"])
            parts.append(_without_first(piece, start - end) if start > end else piece)
            if end <= start:
                break
        return parts[::-1]

    @classmethod
    def restore(cls, record: SavedState, n_columns: int) -> tuple["Backlog", Weights]:
        """The rows that waited in a file of format 1 or 2, as one batch, and their weights."""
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
            piece["weights"] = np.ones(n_rows)
            weights = Weights(None, n_rows, n_rows)
        piece.update(values=values, is_last=_one_batch(n_rows))
        backlog = Backlog((), piece, layout, n_rows, values.size, values.itemsize)
        return backlog if weights.n_positive else EMPTY, weights


EMPTY = Backlog()


def _copied(batch: WeightedRows) -> _Piece:
    table, rows = batch.table, slice(0, batch.table.n_rows)
    read = batch.weights.read(rows)
    piece: _Piece = {"weights": np.ones(table.n_rows) if read is None else read.copy()}
    piece["is_last"] = _one_batch(table.n_rows)
    if isinstance(table, SparseTable):
        starts, columns, values = table.entries(rows)
        piece.update(row_sizes=np.diff(starts), columns=columns.copy(), values=values.copy())
    else:
        panels = [panel for _, panel in table.panels(rows, slice(None))]
        is_one = len(panels) == 1
        piece["values"] = np.array(panels[0]) if is_one else np.concatenate(widen_alike(panels), 1)
    return piece


def _one_batch(n_rows: int) -> NDArray[np.bool_]:
    is_last = np.zeros(n_rows, np.bool_)
    is_last[-1:] = True
    return is_last


def _without_first(piece: _Piece, n_rows: int) -> _Piece:
    part = {name: array[n_rows:] for name, array in piece.items()}
    if "row_sizes" in piece:
        first = piece["row_sizes"][:n_rows].sum()
        part.update(columns=piece["columns"][first:], values=piece["values"][first:])
    return part


def _weighty(piece: _Piece) -> _Piece:
    if np.count_nonzero(piece["weights"]) == len(piece["weights"]):  # quicker than `all`
        return piece
    counts = piece["weights"] > 0
    entries = counts.repeat(piece["row_sizes"]) if "row_sizes" in piece else counts
    part = {
        name: array[entries if name in ("columns", "values") else counts]
        for name, array in piece.items()
    }
    batches = (piece["is_last"].cumsum() - piece["is_last"])[counts]
    return part | {"is_last": np.diff(batches, append=-1) != 0}


def _size(piece: _Piece) -> int:
    return piece["weights"].nbytes + piece["values"].nbytes


def _join(pieces: list[_Piece]) -> _Piece:
    if len(pieces) == 1:
        return pieces[0]
    parts = {name: [piece[name] for piece in pieces] for name in pieces[0]}
    parts["values"] = widen_alike(parts["values"])
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _join_by_column(pieces: list[_Piece], n_threads: int | None) -> _Piece:
    """Dense rows, in the layout that spares each column a strided pass."""
    tables = widen_alike([piece["values"] for piece in pieces])
    weights, width = np.concatenate([piece["weights"] for piece in pieces]), tables[0].shape[1]
    # glibc keeps up to twice its largest freed block, of at most 32 MB. Without spare room, which
    # is never touched, it would give back this and the rows, and the next would take fresh pages.
    n_spare = width if len(weights) * width * tables[0].itemsize < 2**24 else 0
    columns = empty_columns(width + n_spare, len(weights), tables[0].dtype)[:width]
    copies, top = [], 0
    for table in tables:
        for rows in range(0, len(table), step := (_TASK_VALUES // width | 15) + 1):
            part = table[rows : rows + step]
            copies.append((part, columns[:, top : (top := top + len(part))]))
    n_threads = threads.thread_count(n_threads, columns.size)
    threads.run(lambda index: transpose(*copies[index]), len(copies), n_threads)
    is_last = np.concatenate([piece["is_last"] for piece in pieces])
    return {"weights": weights, "is_last": is_last, "values": columns.T}


def _bytes(layout: str, n_rows: int, n_values: int, itemsize: int) -> int:
    indexes = 0 if layout == "dense" else 8 * n_rows + 4 * n_values
    return 9 * n_rows + itemsize * n_values + indexes


def layout_of(table: Table) -> str:
    if isinstance(table, SparseTable):
        return "missing" if table.absent_is_missing else "zero"
    return "dense"
