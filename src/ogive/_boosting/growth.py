"""Grows one tree, level by level."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive import _threads
from ogive._bins import Bins
from ogive._boosting.dataset import Codes
from ogive._boosting.forest import Tree
from ogive._boosting.objective import Objective, too_large
from ogive._boosting.settings import Settings
from ogive._kernels.objectives import Loss
from ogive._kernels.partition import BLOCK_ROWS, SWEEP_COLUMNS, Partition
from ogive._kernels.splits import search, subtract

SPLIT = np.dtype(
    [(name, "f8") for name in ("gain", "gradient", "hessian")]
    + [(name, "i4") for name in ("column", "code", "missing_left")],
    align=True,
)
_LEVEL_BYTES = 2**25  # a level with more histograms than this is grown a part at a time
_TASK_VALUES = 2**20
_TASK_BLOCKS = 8
# Where a model is sure and wrong the hessian is tiny, and a Newton step would be enormous.
_LARGEST_LOGIT_STEP = 2.0


class _Level(NamedTuple):
    """Nodes of one depth."""

    ids: NDArray[np.int64]
    spans: NDArray[np.int32]  # [blocks, nodes, 2]
    totals: NDArray[np.float64]  # [nodes, 2]
    histograms: NDArray[np.float64]  # [columns, nodes, slots, 2]


class Grower:
    """Gradients are rounded to a grid on which every sum is exact, so that a sibling found by
    subtraction has no residue, an empty bin is exactly 0, and equal gains are exactly equal.
    """

    def __init__(
        self,
        codes: Codes,
        bins: Bins,
        objective: Objective,
        settings: Settings,
        n_threads: int | None,
    ) -> None:
        self.objective, self.settings, self.missing = objective, settings, bins.missing_code
        self.n_threads = _threads.thread_count(n_threads)
        self.n_rows = len(objective.pairs)
        gathered, order = np.empty_like(objective.pairs), np.empty(self.n_rows, np.uint16)
        self.partition = Partition(*codes, self.missing, objective.pairs, gathered, order)
        lengths = np.diff([*range(0, self.n_rows, BLOCK_ROWS), self.n_rows])
        self.root_spans = (lengths[:, None, None] * [0, 1]).astype(np.int32)

        self.n_edges = np.array([len(edges) for edges in bins.edges], np.int32)
        self.first_edge = np.cumsum(self.n_edges + 1) - self.n_edges - 1
        # The last threshold of a column parts the missing values from all others.
        self.thresholds = np.concatenate([np.append(edges, np.inf) for edges in bins.edges])
        least = max(settings.min_child_weight, sys.float_info.min)  # no child may be empty
        self.rules = {"l1": settings.l1, "l2": settings.l2, "min_child_weight": least}
        self.n_slots = self.missing + 5  # the padding keeps columns out of each other's cache sets
        self.most_pairs = max(_LEVEL_BYTES // (32 * self.n_slots * len(self.n_edges)), 1)
        self.memory = [np.empty(0)] * settings.max_depth  # reused, since fresh pages are slow

    def grow(self, output: int) -> Tree:
        """Fit a tree to the objective's pairs, and add it to that output's scores."""
        magnitudes = self.objective.sums[:2]
        if not all(magnitude < 1e38 for magnitude in magnitudes):
            raise too_large()
        # Adding a number above every partial sum rounds to a grid on which all of them fit.
        shifts = [math.ldexp(3, math.frexp(magnitude)[1]) for magnitude in magnitudes]
        self._share_blocks(partial(self.partition.restart, shifts[0], shifts[1]), self.n_rows)
        self.scores, self.size = self.objective.scores[output], 1
        self.found: list[tuple[NDArray[np.int64], Tree]] = []

        root = _Level(np.arange(1), self.root_spans, np.empty((1, 2)), self._histograms(0, 1))

        def fill(columns: slice) -> None:
            self.partition.accumulate(None, columns.start, root.histograms[columns])
            root.totals[0] = root.histograms[columns.start, 0].sum(axis=0)  # the same in any column

        self._descend(root, self._search(root, fill, self.n_rows), 0)
        ids, parts = zip(*self.found, strict=True)
        order = np.argsort(np.concatenate(ids))
        return Tree._make(field[order] for field in Tree.join(parts))

    def _descend(self, level: _Level, splits: NDArray[np.void], depth: int) -> None:
        """Record these nodes and all below them."""
        is_split = splits["gain"] > 0
        chosen = np.flatnonzero(is_split).astype(np.int32)
        left = np.stack([splits["gradient"], splits["hessian"]], axis=1)
        sides = np.stack([left, level.totals - left], axis=1)  # [nodes, side, 2]
        own = self._leaf_values(level.totals)
        first_child = (self.size - 2 + 2 * np.cumsum(is_split)) * is_split
        child_ids = first_child[:, None] + [0, 1]
        self.size += 2 * len(chosen)
        thresholds = self.thresholds[self.first_edge[splits["column"]] + splits["code"]]
        nodes = Tree(
            first_child.astype(np.int32),
            splits["column"],
            splits["missing_left"] != 0,
            np.where(is_split, thresholds, own),
            splits["gain"],
            level.totals[:, 1],
        )
        self.found.append((level.ids, nodes))

        if depth + 1 == self.settings.max_depth:
            values = np.where(is_split[:, None], self._leaf_values(sides), own[:, None])
            leaves = Tree.zeros(2 * len(chosen))
            leaves.value[:], leaves.hessian[:] = values[chosen].ravel(), sides[chosen, :, 1].ravel()
            self.found.append((child_ids[chosen].ravel(), leaves))
            self._settle(level.spans, splits, values)
            return
        if len(chosen) < len(splits):
            spans = level.spans.compress(~is_split, axis=1)
            self._settle(spans, splits[~is_split], own[~is_split, None].repeat(2, axis=1))
        for part in _threads.spans(len(chosen), self.most_pairs):
            some = chosen[part]
            children = self._divide(level, some, splits[some], child_ids[some], sides[some], depth)
            self._descend(*children, depth + 1)

    def _divide(
        self,
        level: _Level,
        chosen: NDArray[np.int32],
        splits: NDArray[np.void],
        child_ids: NDArray[np.int64],
        sides: NDArray[np.float64],
        depth: int,
    ) -> tuple[_Level, NDArray[np.void]]:
        """Return the chosen nodes' children, each pair's smaller one first, and their splits."""
        spans = level.spans.take(chosen, axis=1)
        middles = np.empty(spans.shape[:2], np.int32)
        self._share_blocks(partial(self.partition.divide, spans, splits, middles), _n_rows(spans))
        halves = np.stack([spans[..., 0], middles, middles, spans[..., 1]], axis=2)
        halves = halves.reshape(len(spans), -1, 2)
        counts = (halves[..., 1] - halves[..., 0]).sum(axis=0)
        smaller = np.arange(0, len(counts), 2) + (counts[1::2] < counts[::2])
        order = np.concatenate([smaller, smaller ^ 1])
        children = _Level(
            child_ids.ravel()[order],
            halves.take(order, axis=1),
            sides.reshape(-1, 2)[order],
            self._histograms(depth + 1, len(order)),
        )
        built = halves.take(smaller, axis=1)
        n_rows = _n_rows(built)
        self._share_blocks(partial(self.partition.gather, built), n_rows)

        def fill(columns: slice) -> None:
            self.partition.accumulate(built, columns.start, children.histograms[columns])
            subtract(level.histograms[columns], chosen, children.histograms[columns])

        return children, self._search(children, fill, n_rows)

    def _search(
        self, level: _Level, fill: Callable[[slice], None], n_rows: int
    ) -> NDArray[np.void]:
        """Fill and search a few columns at a time, while they are in the cache."""
        n_columns, n_nodes = level.histograms.shape[:2]
        column_values = n_rows + 4 * n_nodes * self.n_slots
        n_threads = _threads.thread_count(self.n_threads, n_columns * column_values // 2)
        width = SWEEP_COLUMNS * max(_TASK_VALUES // (SWEEP_COLUMNS * column_values), 1)
        turns = -(-n_columns // (width * n_threads))
        groups = _threads.spans(n_columns, -(-n_columns // (turns * n_threads)))
        best = np.zeros((len(groups), n_nodes), SPLIT)

        def work(index: int) -> None:
            columns = groups[index]
            fill(columns)
            part = level.histograms[columns], columns.start, self.n_edges[columns]
            search(*part, self.missing, level.totals, self.rules, best[index])

        _threads.run(work, len(groups), n_threads)
        splits: NDArray[np.void] = best[best["gain"].argmax(axis=0), np.arange(n_nodes)]
        return splits

    def _settle(
        self, spans: NDArray[np.int32], splits: NDArray[np.void], values: NDArray[np.float64]
    ) -> None:
        settle = partial(self.partition.settle, spans, splits, values, self.scores)
        self._share_blocks(settle, _n_rows(spans))

    def _share_blocks(self, work: Callable[[int, int], None], n_rows: int) -> None:
        n_threads, n_blocks = _threads.thread_count(self.n_threads, n_rows), len(self.root_spans)
        parts = _threads.spans(n_blocks, min(-(-n_blocks // n_threads), _TASK_BLOCKS))
        _threads.run(lambda i: work(parts[i].start, parts[i].stop), len(parts), n_threads)

    def _histograms(self, depth: int, n_nodes: int) -> NDArray[np.float64]:
        shape = len(self.n_edges), n_nodes, self.n_slots, 2
        if len(self.memory[depth]) < (size := math.prod(shape)):
            self.memory[depth] = np.empty(size)
        return self.memory[depth][:size].reshape(shape)

    def _leaf_values(self, totals: NDArray[np.float64]) -> NDArray[np.float64]:
        settings, gradient = self.settings, totals[..., 0]
        pull = np.minimum(np.maximum(gradient, -settings.l1), settings.l1) - gradient
        scale = totals[..., 1] + settings.l2
        values: NDArray[np.float64] = settings.learning_rate * pull / np.maximum(scale, 1e-200)
        if settings.loss == Loss.SQUARED_ERROR:
            return np.where(totals[..., 1] > 0, values, 0)
        return values.clip(-_LARGEST_LOGIT_STEP, _LARGEST_LOGIT_STEP)


def _n_rows(spans: NDArray[np.int32]) -> int:
    return int((spans[..., 1] - spans[..., 0]).sum())
