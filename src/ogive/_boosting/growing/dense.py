"""Finds the splits of a dense table in its nodes' histograms."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.labels import Vector, on_one_machine
from ogive._boosting.growing.nodes import NO_PLACE, Nodes
from ogive._boosting.growing.pool import HistogramPool
from ogive._boosting.growing.splitter import Splitter
from ogive._kernels.trees.partition import SWEEP_COLUMNS
from ogive._kernels.trees.siblings import count_rows
from ogive._kernels.trees.splits import combine

_TASK_VALUES = 2**20
_BLOCKS_FOR_GAPS = 8
_VALUES_PER_SUM = 2  # a part zeroes and adds whole histograms, which its rows must repay


class DenseSplitter(Splitter):
    """Where a parent has a histogram, only its smaller child is summed. The other is the rest."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        shape = self.n_edges, self.width, self.sampler.n_columns, self.settings.max_depth
        # Gaps repay only long sweeps on several threads, and would travel between machines.
        is_busy = self.n_threads > 1 and self.n_blocks >= _BLOCKS_FOR_GAPS
        self.pool = HistogramPool(
            *shape, has_gaps=is_busy and self.rows.allreduce is on_one_machine
        )
        self.most_pairs = self.pool.most_pairs

    def release(self, places: NDArray[np.int32]) -> None:
        self.pool.release(places)

    def _prepare_splits(self, nodes: Nodes) -> None:
        """Every code is at hand."""

    def _search_root(self, spans: NDArray[np.int32], bounds: Vector) -> Nodes:
        self.pool.restart(self.columns)
        is_plain = self.drawn is None and self.width == 2
        summed = None if is_plain else spans[: self.n_blocks]
        places, totals = self.pool.take(1), np.empty((1, self.width))
        return Nodes(spans, totals, bounds, places, *self._search(summed, totals, bounds, places))

    def _search_children(
        self, spans: NDArray[np.int32], totals: Vector, bounds: Vector, parents: Nodes
    ) -> Nodes:
        inherited = parents.places[parents.places != NO_PLACE]
        n_summed = len(totals) - len(inherited)
        places = np.concatenate([self.pool.take(n_summed), inherited])
        summed = np.ascontiguousarray(spans[: self.n_blocks, :n_summed])
        return Nodes(spans, totals, bounds, places, *self._search(summed, totals, bounds, places))

    def _search(
        self,
        summed: NDArray[np.int32] | None,
        totals: Vector,
        bounds: Vector,
        places: NDArray[np.int32],
    ) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
        """Sum the rows of `summed`, or else all. A lone node is the root, and gets `totals`."""
        if summed is not None:
            self._share(partial(self.partition.gather, summed), summed)
        n_nodes, smaller = len(places), places[: 1 if summed is None else summed.shape[1]]
        n_rows = self.n_rows if summed is None else count_rows(summed)
        groups, n_threads = self._group_columns(n_rows, n_nodes)
        sweeps, parts = self._cut_rows(n_rows, len(smaller), groups, n_threads)
        # Each part of the rows after the first is summed apart.
        spare = self.pool.take((len(parts) - 1) * len(smaller))
        targets = [smaller, *spare.reshape(-1, len(smaller))]
        cells, starts = self.pool.cells, self.pool.starts
        layout, is_alone = (self.columns, starts, cells), self.rows.allreduce is on_one_machine
        is_fused = is_alone and len(parts) == 1  # columns are searched while they are in the cache

        def fill(index: int) -> None:
            part, sweep = divmod(index, len(sweeps))
            share = sweeps[sweep].start, sweeps[sweep].stop, parts[part].start, parts[part].stop
            self.partition.accumulate(summed, self.square_shift, *layout, targets[part], *share)

        def join(index: int) -> None:
            first, last = groups[index].start, groups[index].stop
            combine(cells, smaller, spare, 1, starts[first], starts[last])

        def find(index: int, best: NDArray[np.void], members: NDArray[np.uint8]) -> None:
            first, last = groups[index].start, groups[index].stop
            if is_alone:
                (fill if is_fused else join)(index)
            if n_nodes == 1:  # the same in any column
                column = cells[places[0], starts[first] : starts[first + 1]]
                totals[0] = column.reshape(-1, self.width).sum(axis=0)
            elif n_nodes > len(smaller):
                combine(cells, places[len(smaller) :], smaller, -1, starts[first], starts[last])
            self.search.search(*layout, places, totals, bounds, best, members, first, last)

        if not is_fused:
            threads.run(fill, len(sweeps) * len(parts), n_threads)
        if not is_alone:
            threads.run(join, len(groups) if len(spare) else 0, n_threads)
            self.rows.allreduce(sums := cells[smaller, : starts[-1]])
            cells[smaller, : starts[-1]] = sums
        found = self._best_of(find, len(groups), n_nodes, n_threads)
        self.pool.release(spare)
        return found

    def _cut_rows(
        self, n_rows: int, n_summed: int, groups: list[slice], n_threads: int
    ) -> tuple[list[slice], list[slice]]:
        """Runs of columns and runs of blocks. A task sums one of each.

        With too few columns to give each thread a full sweep, the rows are shared out too.
        """
        n_columns = len(self.columns)
        repaid = n_rows * n_columns // (_VALUES_PER_SUM * n_summed * self.pool.node_size)
        n_parts = min(n_threads // -(-n_columns // SWEEP_COLUMNS), self.n_blocks, repaid)
        if n_parts < 2:
            return groups, [slice(0, self.n_blocks)]
        parts = threads.spans(self.n_blocks, -(-self.n_blocks // n_parts))
        return threads.spans(n_columns, SWEEP_COLUMNS), parts

    def _group_columns(self, n_rows: int, n_nodes: int) -> tuple[list[slice], int]:
        """The tasks, and the threads that they are worth."""
        n_columns = len(self.columns)
        column_values = n_rows + 2 * n_nodes * self.pool.node_size // n_columns
        n_threads = threads.thread_count(self.n_threads, n_columns * column_values // 2)
        width = SWEEP_COLUMNS * max(_TASK_VALUES // (SWEEP_COLUMNS * column_values), 1)
        turns = -(-n_columns // (width * n_threads))
        return threads.spans(n_columns, -(-n_columns // (turns * n_threads))), n_threads
