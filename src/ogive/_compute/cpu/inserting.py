"""Takes the small batches that have waited into their columns' summaries: see insertion.pyx."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._input import DenseTable, SparseTable
from ogive._kernels.base.sparse import group_by_column
from ogive._kernels.sketch.insertion import Inserter
from ogive._kernels.sketch.summary import Summary
from ogive._kernels.sketch.zeros import Zeros

Plans = tuple[bytes, ...]  # one for each column, or none at all


class Batches(NamedTuple):
    """The rows of several batches, one after another. Dense ones are one array of floats."""

    table: DenseTable | SparseTable
    weights: NDArray[np.float64]  # all positive
    ends: NDArray[np.int64]  # of each batch


def insert_batches(
    summaries: tuple[Summary, ...],
    plans: Plans,
    accuracy: Accuracy,
    batches: Batches,
    n_threads: int | None,
) -> tuple[tuple[Summary, ...], Plans]:
    table, weights, ends = batches
    columns = list(zip(summaries, plans or (b"",) * len(summaries), strict=True))
    if isinstance(table, SparseTable):
        entries = table.entries(slice(0, table.n_rows))
        starts, rows, values = group_by_column(*entries, len(columns))
        n_values, has_zeros = len(values) + len(columns), not table.absent_is_missing

        def insert(inserter: Inserter, zeros: Zeros | None, column: int) -> tuple[Summary, bytes]:
            own = slice(starts[column], starts[column + 1] - 1)
            return inserter.sparse(*columns[column], values[own], rows[own], weights, ends, zeros)
    else:
        values, n_values = np.asarray(table.source), table.n_rows * len(columns)
        unless_ones, has_zeros = None if (weights == 1).all() else weights, False

        def insert(inserter: Inserter, zeros: Zeros | None, column: int) -> tuple[Summary, bytes]:
            return inserter.dense(*columns[column], values[:, column], unless_ones, ends)

    idle: list[tuple[Inserter, Zeros | None]] = []

    def task(column: int) -> None:
        try:
            tools = idle.pop()
        except IndexError:
            tools = Inserter(accuracy), Zeros(weights, ends) if has_zeros else None
        columns[column] = insert(*tools, column)
        idle.append(tools)

    threads.run(task, len(columns), threads.thread_count(n_threads, n_values))
    new_summaries, new_plans = zip(*columns, strict=True)
    return new_summaries, new_plans
