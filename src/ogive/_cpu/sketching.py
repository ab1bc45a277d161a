"""Folds a table into its columns' summaries, a block of rows at a time.

Blocks and their parts follow from the table's shape and the summaries, never from the threads.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ogive import _threads
from ogive._cpu.sparse import slabs
from ogive._input import DenseTable, Floats, SparseTable, Table, Weights
from ogive._kernels.fold import Fold
from ogive._kernels.sparse import group_by_column, weigh_entries
from ogive._kernels.summary import Summary
from ogive._kernels.transpose import transpose
from ogive._kernels.weights import scan_weights

_PART_ROWS = 2**16
_ROWS_PER_PIVOT = 8  # a block costs a few passes over the pivots, which its rows must repay
_GROUP_COLUMNS = 32
_NARROW_COLUMNS = 8  # up to here, a column's block is tallied in parts, to give every thread work
_COPY_VALUES = 2**18


def fold_table(
    summaries: Sequence[Summary],
    epsilon: float,
    table: Table,
    weights: Weights,
    n_threads: int | None,
) -> tuple[Summary, ...]:
    """Return new summaries that also hold the table's rows."""
    folder = _Folder(summaries, epsilon, n_threads)
    if isinstance(table, SparseTable):
        for rows in slabs(table):
            folder.fold_sparse(table, rows, weights.read(rows))
    else:
        # Groups are independent, so their width may follow the threads.
        width = max(_GROUP_COLUMNS, 2 * _threads.thread_count(n_threads))
        for columns in _threads.spans(table.schema.n_columns, width):
            folder.fold_dense(table, columns, weights)
    return tuple(folder.summaries)


class _Folder:
    def __init__(self, summaries: Sequence[Summary], epsilon: float, n_threads: int | None) -> None:
        self.summaries = list(summaries)
        self.epsilon = epsilon
        self.n_threads = n_threads
        self.idle: list[Fold] = []
        self.scratch = np.empty(0, np.uint8)

    def fold_dense(self, table: DenseTable, columns: slice, weights: Weights) -> None:
        n_columns, start = table.schema.n_columns, 0
        most_parts = _GROUP_COLUMNS // n_columns if n_columns <= _NARROW_COLUMNS else 1
        seen = self.summaries[columns.start].count + self.summaries[columns.start].missing
        while left := table.n_rows - start:
            part_rows = _part_rows(self.epsilon, seen + start)
            # A block far larger than what came before would overflow every gap.
            n_parts = max(1, min(most_parts, (seen + start) // part_rows))
            n_rows = _threads.spans(min(left, 2 * n_parts * part_rows), n_parts * part_rows)[0].stop
            rows = slice(start, start + n_rows)
            n_threads = _threads.thread_count(self.n_threads, n_rows * n_columns)
            values = self.read_columns(table, rows, columns, n_threads)
            parts = -(-n_rows // part_rows)
            self.fold_block(columns.start, values, weights.read(rows), parts, n_threads)
            start = rows.stop

    def read_columns(
        self, table: DenseTable, rows: slice, columns: slice, n_threads: int
    ) -> list[Floats]:
        """Return contiguous columns: the user's own where they are so, or else copies."""
        n_rows = rows.stop - rows.start
        stride = n_rows + 16 - n_rows % 16 | 16  # an odd number of cache lines
        size = (columns.stop - columns.start) * stride * 8
        if self.scratch.size < size + 64:
            self.scratch = np.empty(size + 64, np.uint8)
        scratch = self.scratch[-self.scratch.ctypes.data % 64 :]
        values: list[Floats] = []
        copies = []
        for first, panel in table.panels(rows, columns):
            out = panel.T
            if panel.strides[0] != panel.itemsize:
                room = scratch[(first - columns.start) * stride * 8 :]
                out = room[: len(out) * stride * panel.itemsize].view(panel.dtype)
                out = out.reshape(-1, stride)[:, :n_rows]
                step = _COPY_VALUES // len(out) & ~15
                copies += [
                    (panel[i : i + step], out[:, i : i + step]) for i in range(0, n_rows, step)
                ]
            values.extend(out)
        _threads.run(lambda index: transpose(*copies[index]), len(copies), n_threads)
        return values

    def fold_block(
        self,
        first: int,
        values: list[Floats],
        weights: NDArray[np.float64] | None,
        n_parts: int,
        n_threads: int,
    ) -> None:
        counted = len(values[0]) if weights is None else scan_weights(weights)[1]
        if n_parts == 1:
            _threads.run(
                lambda i: self.fold_column(first + i, values[i], weights, counted),
                len(values),
                n_threads,
            )
            return
        self.idle += [Fold() for _ in range(len(values) - len(self.idle))]
        folds = self.idle
        for i, column in enumerate(values):
            folds[i].start(self.summaries[first + i], self.epsilon, column, weights, n_parts)
        _threads.run(
            lambda i: folds[i // n_parts].tally(i % n_parts), len(values) * n_parts, n_threads
        )

        def finish(i: int) -> None:
            self.summaries[first + i] = folds[i].finish(counted)

        _threads.run(finish, len(values), n_threads)

    def fold_column(
        self,
        column: int,
        values: Floats,
        weights: NDArray[np.float64] | None,
        counted: int,
        absent: int = 0,
    ) -> None:
        try:
            fold = self.idle.pop()
        except IndexError:
            fold = Fold()
        fold.start(self.summaries[column], self.epsilon, values, weights, 1)
        fold.tally(0)
        self.summaries[column] = fold.finish(counted, absent)
        self.idle.append(fold)

    def fold_sparse(
        self, table: SparseTable, rows: slice, weights: NDArray[np.float64] | None
    ) -> None:
        if weights is None:
            weights = np.ones(rows.stop - rows.start)
        starts, entry_rows, values = group_by_column(*table.entries(rows), len(self.summaries))
        entry_weights, absent = weigh_entries(starts, entry_rows, weights)
        counted = scan_weights(weights)[1]
        if table.absent_is_missing:
            entry_weights[starts[1:] - 1] = 0
        else:
            absent[:] = 0

        def fold(column: int) -> None:
            entries = slice(starts[column], starts[column + 1])
            self.fold_column(
                column, values[entries], entry_weights[entries], counted, absent[column]
            )

        _threads.run(fold, len(self.summaries), _threads.thread_count(self.n_threads, len(values)))


def _part_rows(epsilon: float, rows_seen: int) -> int:
    """Enough rows to repay the passes over as many pivots as the summaries are likely to have."""
    pivots = min(2 / epsilon, rows_seen // 8) if epsilon else rows_seen // 8
    return min(max(_PART_ROWS, _ROWS_PER_PIVOT * int(pivots)), 2**22)
