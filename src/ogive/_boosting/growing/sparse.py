"""Finds the splits of a sparse table at the cost of its entries, without histograms."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.entries import Entries
from ogive._boosting.data.labels import Vector
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.nodes import Nodes
from ogive._boosting.growing.splitter import Splitter
from ogive._boosting.model.state import Model
from ogive._kernels.trees.entries import Columns
from ogive._kernels.trees.partition import BLOCK_ROWS

_TASK_ENTRIES = 2**21  # bounds the wait for Ctrl-C
_RUNS = 32  # of neighbouring columns, in a task
_COLUMN_COST = 16  # in entries, for the nodes that a column meets


class SparseSplitter(Splitter):
    """Gives the splits that the dense table would.

    Before rows are divided, each one's code in the column of its node's split is staged, and the
    partition reads that one vector as if it were every column.
    """

    most_pairs = sys.maxsize

    def __init__(self, entries: Entries, model: Model, rows: ScoredRows, *others: Any) -> None:
        staged, owners = np.zeros(len(rows.pairs), np.uint16), np.empty(len(rows.pairs), np.int32)
        super().__init__(Codes(staged.view(np.uint8), 2, 2 * BLOCK_ROWS, 0), model, rows, *others)
        self.table = Columns(*entries, rows.pairs, self.order, owners, staged, BLOCK_ROWS)
        self.sizes = np.diff(entries.starts)

    def release(self, places: NDArray[np.int32]) -> None:
        """Nodes hold no memory."""

    def _prepare_splits(self, nodes: Nodes) -> None:
        self.table.mark(nodes.spans)
        self.table.stage(nodes.splits)

    def _search_root(self, spans: NDArray[np.int32], bounds: Vector) -> Nodes:
        columns = self.columns[self.sizes[self.columns] > 0]
        stops = np.append(0, (self.sizes[columns] + _COLUMN_COST).cumsum())
        self.n_searchers = threads.thread_count(self.n_threads, 4 * int(stops[-1]))
        n_groups = self.n_searchers * (stops[-1] // (self.n_searchers * _TASK_ENTRIES) + 1)
        # Dealt out in turns, since common and rare columns lie apart, and differ in cost.
        turns = stops[:-1] * (_RUNS * n_groups) // max(stops[-1], 1) % n_groups
        self.groups = [columns[turns == group] for group in range(n_groups)]
        self.table.mark(spans[: self.n_blocks])
        return self._search(spans, np.array([self.table.total()]), bounds)

    def _search_children(
        self, spans: NDArray[np.int32], totals: Vector, bounds: Vector, parents: Nodes
    ) -> Nodes:
        self.table.mark(spans[: self.n_blocks])
        return self._search(spans, totals, bounds)

    def _search(self, spans: NDArray[np.int32], totals: Vector, bounds: Vector) -> Nodes:
        def find(index: int, best: NDArray[np.void], _: NDArray[np.uint8]) -> None:
            self.table.search(self.search, self.groups[index], totals, bounds, best)

        found = self._best_of(find, len(self.groups), len(totals), self.n_searchers)
        return Nodes(spans, totals, bounds, np.zeros(len(totals), np.int32), *found)
