"""Which batches wait in a `RowBuffer`, and how tables go into it and come out of it.

Buffering only puts off a pass over the pivots: when the buffer is flushed changes no byte (see
insertion.pyx). So it is never saved, and a checkpoint holds the summaries with its rows in them.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ogive._compute.dispatch import Batches
from ogive._input import DenseTable, DeviceTable, Schema, SparseTable, Table, Weights
from ogive._input.cells import is_missing
from ogive._kernels.base.cells import Cells
from ogive._kernels.base.single_row import SingleRowReader
from ogive._kernels.sketch.row_buffer import RowBuffer, bytes_of
from ogive._kernels.sketch.row_storage import live_bytes
from ogive._sketch.weighing import Totals

EMPTY = RowBuffer()

_BYTES_PER_COLUMN = 160_000
_MAX_BYTES = 2**27
_MANY_PIVOTS = 20_000  # in a column: beyond this, the buffer may grow as large as the pivots
_PIVOT_BYTES = 32
_SHORT_BATCH_ROWS = 1024
_BULK_ROWS = 256
_BULK_BYTES_PER_COLUMN = 2_000_000
_MAX_BULK_BYTES = 24_000_000  # malloc would map fresh pages for each buffer of over 32 MiB
_PROCESS_BYTES = 64_000_000
_MAX_VALUES_UNDER_GIL = 2**18  # `RowBuffer.try_append` holds the GIL while it copies


class WeightedRows(NamedTuple):
    table: Table
    weights: Weights


class Buffered(Protocol):
    """The state of a sketch or of groups."""

    @property
    def buffer(self) -> RowBuffer: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def totals(self) -> Totals: ...


def opened(state: Buffered, max_bytes: int, max_batch_rows: int) -> RowBuffer:
    """A copy of the state's buffer that holds the state, and appends rows in place."""
    buffer, schema, totals = state.buffer.copy(state), state.schema, state.totals
    if 0 < totals.n_rows < 2**62:
        reader = SingleRowReader(schema.n_columns, schema.names, schema.kinds, is_missing)
        buffer.open(reader, max_bytes, max_batch_rows, totals.weight, totals.unit)
    return buffer


def appended_categories(buffer: RowBuffer, schema: Schema, rows: slice) -> dict[int, Cells]:
    """By column, the categories in rows that a buffer from `opened` has appended in place."""
    columns = zip(schema.category_columns, buffer.listed(rows.start, rows.stop), strict=True)
    return {
        column: Cells.of_objects(np.fromiter(cells, object, len(cells)), bytes, is_text=True)
        for column, cells in columns
    }


def buffer_capacity(n_columns: int, n_pivots: int) -> int:
    """The bytes of rows that repay a pass over this many pivots."""
    usual = min(_BYTES_PER_COLUMN * n_columns, _MAX_BYTES)
    return max(usual, _PIVOT_BYTES * n_pivots) if n_pivots > _MANY_PIVOTS * n_columns else usual


def bulk_capacity(table: Table) -> int:
    """A larger capacity, for dense batches of hundreds of rows, while the process buffers little.

    Such rows cost so little that the passes over the pivots would take much of their time.
    """
    if table.n_rows < _BULK_ROWS or layout_of(table) != "dense" or live_bytes() > _PROCESS_BYTES:
        return 0
    return min(_BULK_BYTES_PER_COLUMN * table.schema.n_columns, _MAX_BULK_BYTES)


def max_buffered_rows(n_seen: int) -> int:
    """A batch with more rows would overflow the gaps, and is quicker to fold as a block."""
    return max(_SHORT_BATCH_ROWS, n_seen // 4)


def likely_pivots(n_rows: int, epsilon: float) -> int:
    """In a column. The true number depends on when the buffer was flushed, so no choice may."""
    return int(min(n_rows, 2 / epsilon)) if epsilon else n_rows


def should_buffer(table: Table, n_seen: int, epsilon: float) -> bool:
    """Whether a batch is small enough to wait. Its dtype plays no part, and a GPU's never waits."""
    if isinstance(table, DeviceTable) or table.n_rows > max_buffered_rows(n_seen):
        return False
    n_columns = table.schema.n_columns
    n_values = len(table.values) if isinstance(table, SparseTable) else table.n_rows * n_columns
    size = bytes_of(layout_of(table), table.n_rows, n_values, 8)
    return size < _BYTES_PER_COLUMN or size < _large_batch_bytes(n_columns, n_seen, epsilon)


def max_appended_rows(n_columns: int, n_seen: int, epsilon: float) -> int:
    """The longest array for `RowBuffer.try_append`. `should_buffer` holds of any that short."""
    row_bytes = bytes_of("dense", 1, n_columns, 8)
    n_small = (_large_batch_bytes(n_columns, n_seen, epsilon) - 1) // row_bytes
    return min(n_small, max_buffered_rows(n_seen), _MAX_VALUES_UNDER_GIL // n_columns + 1)


def _large_batch_bytes(n_columns: int, n_seen: int, epsilon: float) -> int:
    """A batch of so many bytes, as float64, repays a pass over the pivots by itself."""
    return min(buffer_capacity(n_columns, n_columns * likely_pivots(n_seen, epsilon)), _MAX_BYTES)


def layout_of(table: Table) -> str:
    if isinstance(table, SparseTable):
        return "missing" if table.absent_is_missing else "zero"
    return "dense"


def with_batch(buffer: RowBuffer, batch: WeightedRows, max_bytes: int = 0) -> RowBuffer:
    """The buffer with a copy of a batch that has weight, and its layout unless it is empty."""
    table, rows = batch.table, slice(0, batch.table.n_rows)
    weights = batch.weights.read(rows)
    if isinstance(table, DenseTable):
        return buffer.with_dense(table.panels(rows, slice(None)), weights, max_bytes)
    starts, columns, values = table.entries(rows)
    if weights is not None and batch.weights.n_positive < table.n_rows:
        is_kept, sizes = weights > 0, np.diff(starts)
        entries = is_kept.repeat(sizes)
        starts, weights = np.append(0, sizes[is_kept].cumsum()), weights[is_kept]
        columns, values = columns[entries], values[entries]
    return buffer.with_sparse(starts, columns, values, weights, layout_of(table))


def read_batches(buffer: RowBuffer, schema: Schema, start: int = 0) -> Batches:
    """The buffer's batches, from the one that begins at row `start`. No value is copied."""
    values, weights, ends = buffer.read(start)
    if buffer.layout == "dense":
        return Batches(DenseTable(schema, len(weights), values), weights, ends)
    starts, columns, values = values
    table = SparseTable(schema, len(weights), starts, columns, values, buffer.layout == "missing")
    return Batches(table, weights, ends)
