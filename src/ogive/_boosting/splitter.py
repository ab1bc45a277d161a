"""The steps of growing a tree: sum nodes' histograms, find their best splits, and divide them.

Gradients are rounded to a grid on which every sum is exact, so that a sibling found by subtraction
has no residue, an empty bin is exactly 0, and equal gains are exactly equal. No sum therefore
depends on the order of the rows, or on how they are shared among threads or machines.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._binning.bins import Bins
from ogive._boosting.coded import Codes
from ogive._boosting.losses import Vector, too_large
from ogive._boosting.pool import HistogramPool, Histograms
from ogive._boosting.scoring import ScoredRows
from ogive._boosting.settings import Settings
from ogive._kernels.trees.partition import BLOCK_ROWS, SWEEP_COLUMNS, Partition
from ogive._kernels.trees.splits import search, subtract

SPLIT = np.dtype(
    [(name, "f8") for name in ("gain", "gradient", "hessian")]
    + [(name, "i4") for name in ("column", "code", "missing_left")],
    align=True,
)
_TASK_VALUES = 2**20
_TASK_BLOCKS = 8

# Replaces sums over one machine's rows, in place, by the sums over all machines' rows.
AddUp = Callable[[NDArray[Any]], None]


def on_one_machine(sums: NDArray[Any]) -> None:
    """The sums are complete already."""


class Nodes(NamedTuple):
    """Nodes of one depth, each with its best split."""

    spans: NDArray[np.int32]  # [blocks, nodes, 2]: where their rows are, as `Partition` has it
    totals: Vector  # [nodes, 2]: gradient and hessian
    histograms: Histograms
    splits: NDArray[np.void]

    def sides(self) -> Vector:
        """The totals of each split's children: [nodes, side, 2]."""
        left = np.stack([self.splits["gradient"], self.splits["hessian"]], axis=1)
        return np.stack([left, self.totals - left], axis=1)


class Splitter:
    """Every sum over rows goes through `add_up`: the grid's scale, histograms, and counts."""

    def __init__(
        self,
        codes: Codes,
        bins: Bins,
        rows: ScoredRows,
        settings: Settings,
        n_threads: int | None,
        add_up: AddUp = on_one_machine,
    ) -> None:
        self.rows, self.add_up = rows, add_up
        self.n_threads = threads.thread_count(n_threads)
        self.n_rows = len(rows.pairs)
        self.n_edges = np.array([len(edges) for edges in bins.edges], np.int32)
        self.pool = HistogramPool(self.n_edges, settings.max_depth)
        gathered, order = np.empty_like(rows.pairs), np.empty(self.n_rows, np.uint16)
        self.partition = Partition(*codes, self.n_edges, rows.pairs, gathered, order)
        lengths = np.diff([*range(0, self.n_rows, BLOCK_ROWS), self.n_rows])
        self.root_spans = (lengths[:, None, None] * [0, 1]).astype(np.int32)

        self.first_edge = np.cumsum(self.n_edges + 1) - self.n_edges - 1
        # The last threshold of a column parts the missing values from all others.
        self.all_thresholds = np.concatenate([np.append(edges, np.inf) for edges in bins.edges])
        least = max(settings.min_child_weight, sys.float_info.min)  # no child may be empty
        self.rules = {"l1": settings.l1, "l2": settings.l2, "min_child_weight": least}

    def root(self) -> Nodes:
        """Begin a tree on the rows' present gradients."""
        magnitudes = np.array(self.rows.sums[:2])
        self.add_up(magnitudes)
        if not (magnitudes < 1e38).all():
            raise too_large()
        # Adding a number above every partial sum rounds to a grid on which all of them fit.
        shifts = [math.ldexp(3, math.frexp(magnitude)[1]) for magnitude in magnitudes]
        self._share_blocks(partial(self.partition.restart, shifts[0], shifts[1]), self.n_rows)
        histograms, totals = self.pool.take(0, 1), np.empty((1, 2))

        def complete(first: int, last: int) -> None:
            totals[0] = histograms.column(first)[0].sum(axis=0)  # the same in any column

        splits = self._search(histograms, totals, None, complete)
        return Nodes(self.root_spans, totals, histograms, splits)

    def divide(
        self, parents: Nodes, chosen: NDArray[np.int32], totals: Vector, depth: int
    ) -> tuple[Nodes, NDArray[np.int64]]:
        """Return the chosen nodes' children, which lie at `depth`; `totals` are their `sides`.

        They are reordered, and the second result is each one's place in left, right, left, ...
        """
        spans, splits = parents.spans.take(chosen, axis=1), parents.splits[chosen]
        middles = np.empty(spans.shape[:2], np.int32)
        self._share_blocks(partial(self.partition.divide, spans, splits, middles), _n_rows(spans))
        halves = np.stack([spans[..., 0], middles, middles, spans[..., 1]], axis=2)
        halves = halves.reshape(len(spans), -1, 2)
        counts = (halves[..., 1] - halves[..., 0]).sum(axis=0)
        self.add_up(counts)

        # Only each pair's smaller child is summed. The other is its parent less that one.
        smaller = np.arange(0, len(counts), 2) + (counts[1::2] < counts[::2])
        order = np.concatenate([smaller, smaller ^ 1])
        summed = halves.take(smaller, axis=1)
        self._share_blocks(partial(self.partition.gather, summed), _n_rows(summed))
        histograms, totals = self.pool.take(depth, len(order)), totals.reshape(-1, 2)[order]
        whole = parents.histograms
        complete = partial(subtract, whole.cells, whole.n_nodes, chosen, *histograms)
        splits = self._search(histograms, totals, summed, complete)
        return Nodes(halves.take(order, axis=1), totals, histograms, splits), order

    def thresholds(self, splits: NDArray[np.void]) -> Vector:
        found: Vector = self.all_thresholds[self.first_edge[splits["column"]] + splits["code"]]
        return found

    def add_by_side(
        self, spans: NDArray[np.int32], splits: NDArray[np.void], values: Vector, target: Vector
    ) -> None:
        """Add to each row's `target` its node's left or right value, as the split directs."""
        add = partial(self.partition.add_scores, spans, splits, values, target)
        self._share_blocks(add, _n_rows(spans))

    def _search(
        self,
        histograms: Histograms,
        totals: Vector,
        summed: NDArray[np.int32] | None,
        complete: Callable[[int, int], None],
    ) -> NDArray[np.void]:
        """Sum the rows of `summed` (None is the root), `complete` the columns, and search them."""
        n_columns, n_nodes = len(self.n_edges), histograms.n_nodes
        n_rows = self.n_rows if summed is None else _n_rows(summed)
        column_values = n_rows + 4 * n_nodes * self.pool.node_slots // n_columns
        n_threads = threads.thread_count(self.n_threads, n_columns * column_values // 2)
        width = SWEEP_COLUMNS * max(_TASK_VALUES // (SWEEP_COLUMNS * column_values), 1)
        turns = -(-n_columns // (width * n_threads))
        groups = threads.spans(n_columns, -(-n_columns // (turns * n_threads)))
        best = np.zeros((len(groups), n_nodes), SPLIT)

        def fill(index: int) -> None:
            self.partition.accumulate(summed, *histograms, groups[index].start, groups[index].stop)

        def find(index: int) -> None:
            columns = groups[index].start, groups[index].stop
            complete(*columns)
            search(*histograms, *columns, self.n_edges, totals, self.rules, best[index])

        def fill_and_find(index: int) -> None:
            fill(index)
            find(index)

        if self.add_up is on_one_machine:  # columns can be searched while they are in the cache
            threads.run(fill_and_find, len(groups), n_threads)
        else:
            histograms.cells[:] = 0
            threads.run(fill, len(groups), n_threads)
            self.add_up(histograms.cells)
            threads.run(find, len(groups), n_threads)
        splits: NDArray[np.void] = best[best["gain"].argmax(axis=0), np.arange(n_nodes)]
        return splits

    def _share_blocks(self, work: Callable[[int, int], None], n_rows: int) -> None:
        n_threads, n_blocks = threads.thread_count(self.n_threads, n_rows), len(self.root_spans)
        parts = threads.spans(n_blocks, min(-(-n_blocks // n_threads), _TASK_BLOCKS))
        threads.run(lambda i: work(parts[i].start, parts[i].stop), len(parts), n_threads)


def _n_rows(spans: NDArray[np.int32]) -> int:
    return int((spans[..., 1] - spans[..., 0]).sum())
