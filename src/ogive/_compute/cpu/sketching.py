"""Folds a table into its columns' summaries, a block of rows at a time.

Blocks and their parts follow from the table's shape and the rows seen, never from the threads.
Columns are independent, so how they are grouped may follow the threads.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._compute.cpu.grids import Run, runs_of
from ogive._compute.cpu.sparse import sparse_row_ranges
from ogive._input import DenseTable, Floats, SparseTable, Table, Weights
from ogive._kernels.base.sparse import group_by_column, weigh_entries
from ogive._kernels.base.transpose import transpose
from ogive._kernels.base.weights import scan_weights
from ogive._kernels.sketch.fold import Fold
from ogive._kernels.sketch.summary import Summary

_PART_ROWS = 80 * 1024
_MOST_PART_ROWS = 2**22
_ROWS_PER_PIVOT = 8  # a block costs a few passes over the pivots, which its rows must repay
_NARROW_COLUMNS = 8  # up to here, a column's block is tallied in parts, to give every thread work
_NARROW_PARTS = 32
_GROUP_COLUMNS = 32
_COPY_VALUES = 2**18


def fold_table(
    summaries: Sequence[Summary],
    accuracy: Accuracy,
    table: Table,
    weights: Weights,
    n_threads: int | None,
) -> tuple[Summary, ...]:
    """Return new summaries that also hold the table's rows."""
    folder = _Folder(summaries, accuracy, n_threads)
    if isinstance(table, SparseTable):
        for rows in sparse_row_ranges(table):
            folder.fold_sparse(table, _Block.of(rows, weights, table.n_rows, 1))
    elif (runs := runs_of(table, accuracy, summaries[0].count + summaries[0].missing)) is None:
        folder.fold_rows(table, slice(0, table.n_rows), weights, range(len(summaries)))
    else:
        for rows in runs:
            block = _Block.of(rows, weights, table.n_rows, 1)
            run = Run(table, rows, block.weights, block.n_counted)
            own_threads = threads.thread_count(n_threads, run.n_rows * len(summaries))
            if left := run.merge_into(folder.summaries, accuracy, own_threads):
                folder.fold_rows(table, rows, weights, left)
    return tuple(folder.summaries)


def _blocks(rows: slice, n_columns: int, epsilon: float, seen: int) -> Iterator[tuple[slice, int]]:
    start, seen = rows.start, seen - rows.start
    most_parts = _NARROW_PARTS // n_columns if n_columns <= _NARROW_COLUMNS else 1
    while left := rows.stop - start:
        pivots = int(min((seen + start) // 8, 2 / epsilon if epsilon else np.inf))
        part_rows = min(max(_PART_ROWS, _ROWS_PER_PIVOT * pivots), _MOST_PART_ROWS)
        # A block far larger than what came before would overflow every gap.
        size = part_rows * max(1, min(most_parts, (seen + start) // part_rows))
        n_rows = threads.spans(min(left, 2 * size), size)[0].stop
        yield slice(start, start + n_rows), -(-n_rows // part_rows)
        start += n_rows


class _Block(NamedTuple):
    rows: slice
    weights: NDArray[np.float64] | None
    n_counted: int  # rows of positive weight
    n_parts: int

    @classmethod
    def of(cls, rows: slice, weights: Weights, n_rows: int, n_parts: int) -> "_Block":
        read, n_counted = weights.read(rows), rows.stop - rows.start
        if read is not None and weights.n_positive < n_rows:
            n_counted = scan_weights(read)[1]
        return cls(rows, read, n_counted, n_parts)


class _Folder:
    """One call's summaries so far, and the memory that its threads take turns to reuse."""

    def __init__(
        self, summaries: Sequence[Summary], accuracy: Accuracy, n_threads: int | None
    ) -> None:
        self.summaries = list(summaries)
        self.accuracy = accuracy
        self.n_threads = n_threads
        self.idle_folds: list[Fold] = []
        self.reader = _Reader()

    def fold_rows(
        self, table: DenseTable, rows: slice, weights: Weights, columns: Sequence[int]
    ) -> None:
        seen = self.summaries[columns[0]].count + self.summaries[columns[0]].missing
        width = max(_GROUP_COLUMNS, 2 * threads.thread_count(self.n_threads))
        groups = [[*group] for _, group in itertools.groupby(columns, lambda each: each // width)]
        for own, n_parts in _blocks(rows, len(self.summaries), self.accuracy.epsilon, seen):
            block = _Block.of(own, weights, table.n_rows, n_parts)
            for group in groups:
                self.fold_dense(table, group, block)

    def fold_dense(self, table: DenseTable, columns: list[int], block: _Block) -> None:
        n_values = (block.rows.stop - block.rows.start) * len(columns)
        n_threads = threads.thread_count(self.n_threads, n_values)
        values = self.reader.read(table, block.rows, columns, n_threads)
        if block.n_parts > 1:
            self.fold_parts(columns, values, block, n_threads)
        else:
            threads.run(
                lambda i: self.fold_column(columns[i], values[i], block), len(values), n_threads
            )

    def take_fold(self) -> Fold:
        try:
            return self.idle_folds.pop()
        except IndexError:
            return Fold()

    def fold_parts(
        self, columns: list[int], values: list[Floats], block: _Block, n_threads: int
    ) -> None:
        n_parts = block.n_parts
        folds = [self.take_fold() for _ in values]
        for fold, column, own in zip(folds, columns, values, strict=True):
            fold.start(self.summaries[column], self.accuracy, own, block.weights, n_parts)
        n_tasks = len(folds) * n_parts
        threads.run(lambda i: folds[i // n_parts].tally(i % n_parts), n_tasks, n_threads)

        def finish(index: int) -> None:
            self.summaries[columns[index]] = folds[index].finish(block.n_counted)

        threads.run(finish, len(folds), n_threads)
        self.idle_folds += folds

    def fold_column(self, column: int, values: Floats, block: _Block, absent: int = 0) -> None:
        fold = self.take_fold()
        summary = self.summaries[column]
        self.summaries[column] = fold.run(
            summary, self.accuracy, values, block.weights, block.n_counted, absent
        )
        self.idle_folds.append(fold)

    def fold_sparse(self, table: SparseTable, block: _Block) -> None:
        weights = np.ones(block.n_counted) if block.weights is None else block.weights
        starts, rows, values = group_by_column(*table.entries(block.rows), len(self.summaries))
        entry_weights, absent = weigh_entries(starts, rows, weights)
        if table.absent_is_missing:
            entry_weights[starts[1:] - 1] = 0
        else:
            absent[:] = 0

        def fold(column: int) -> None:
            entries = slice(starts[column], starts[column + 1])
            weighted = block._replace(weights=entry_weights[entries])
            self.fold_column(column, values[entries], weighted, absent[column])

        threads.run(fold, len(self.summaries), threads.thread_count(self.n_threads, len(values)))


class _Reader:
    def __init__(self) -> None:
        self.memory = np.empty(0, np.uint8)

    def read(
        self, table: DenseTable, rows: slice, wanted: list[int], n_threads: int
    ) -> list[Floats]:
        """Return contiguous columns: the user's own, or copies that last until the next call."""
        n_rows, columns = rows.stop - rows.start, slice(wanted[0], wanted[-1] + 1)
        spans = [columns]  # each reading of an array's rows costs about the same
        is_by_column = not isinstance(table.source, np.ndarray) or table.source.flags.f_contiguous
        if is_by_column and len(wanted) < columns.stop - columns.start:
            spans = [slice(column, column + 1) for column in wanted]
        stride = (n_rows + 16 - n_rows % 16) | 16  # an odd number of cache lines
        size = (columns.stop - columns.start) * stride * 8 + 64
        if self.memory.size < size:
            self.memory = np.empty(2 * size, np.uint8)  # pages cost nothing until they are used
        aligned = self.memory[-self.memory.ctypes.data % 64 :]
        values: dict[int, Floats] = {}
        copies = []
        for first, panel in (each for span in spans for each in table.panels(rows, span)):
            out = panel.T
            if panel.strides[0] != panel.itemsize:
                room = aligned[(first - columns.start) * stride * 8 :]
                out = room[: len(out) * stride * panel.itemsize].view(panel.dtype)
                out = out.reshape(-1, stride)[:, :n_rows]
                step = (_COPY_VALUES // len(out) | 15) + 1
                for start in range(0, n_rows, step):
                    copies.append((panel[start : start + step], out[:, start : start + step]))
            values.update(enumerate(out, first))
        threads.run(lambda index: transpose(*copies[index]), len(copies), n_threads)
        return [values[column] for column in wanted]
