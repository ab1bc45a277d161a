"""Takes the small batches that have waited into their columns' summaries: see insertion.pyx."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._input import DenseTable, SparseTable
from ogive._kernels.base.sparse import group_by_column
from ogive._kernels.sketch.insertion import Inserter, weigh_batches
from ogive._kernels.sketch.summary import Summary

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
        apart, as_one = (_weighed(weights, each, has_zeros) for each in (ends, ends[-1:]))
        adds_exactly = not has_zeros or (weights.sum() < 2**51 and (weights % 1 == 0).all())

        def insert(inserter: Inserter, column: int) -> tuple[Summary, bytes]:
            (summary, plan), own = columns[column], slice(starts[column], starts[column + 1] - 1)
            # Taken apart, every batch costs a step, even one with no entry in this column.
            is_one = adds_exactly and not plan and inserter.ignores_batches(summary, len(rows[own]))
            cuts = as_one if is_one else apart
            return inserter.sparse(summary, plan, values[own], rows[own], weights, *cuts)
    else:
        values, n_values = np.asarray(table.source), table.n_rows * len(columns)
        unless_ones = None if (weights == 1).all() else weights

        def insert(inserter: Inserter, column: int) -> tuple[Summary, bytes]:
            return inserter.dense(*columns[column], values[:, column], unless_ones, ends)

    idle: list[Inserter] = []

    def task(column: int) -> None:
        try:
            inserter = idle.pop()
        except IndexError:
            inserter = Inserter(accuracy)
        columns[column] = insert(inserter, column)
        idle.append(inserter)

    threads.run(task, len(columns), threads.thread_count(n_threads, n_values))
    new_summaries, new_plans = zip(*columns, strict=True)
    return new_summaries, new_plans


def _weighed(
    weights: NDArray[np.float64], ends: NDArray[np.int64], has_zeros: bool
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None]:
    if not has_zeros:
        return ends, None
    weigh_batches(weights, ends, totals := np.empty((len(ends), 3)))
    return ends, totals
