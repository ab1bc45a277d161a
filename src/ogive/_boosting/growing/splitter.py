"""The steps of growing a tree: find nodes' best splits, and divide their rows.

Gradients are rounded to a grid on which every sum is exact, so that a sibling found by subtraction
has no residue, an empty bin is exactly 0, and equal gains are exactly equal. No sum therefore
depends on the order of the rows, or on how they are shared among threads or machines.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.aggregates import is_aggregated, mean_weight, rounded
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.labels import Vector, too_large
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.data.sketching import ROWS_TO_JUDGE
from ogive._boosting.growing.monotony import directions_of
from ogive._boosting.growing.nodes import SPLIT, Nodes, newton_steps
from ogive._boosting.growing.sampling import Sampler
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._kernels.trees.objectives import logarithm
from ogive._kernels.trees.partition import BLOCK_ROWS, Partition
from ogive._kernels.trees.siblings import count_rows, count_sides, keep_best, list_children
from ogive._kernels.trees.splits import Search

_TASK_BLOCKS = 8
_SMOOTHING = 10.0  # rows' worth of the node's mean in each category, when they are sorted
_SET_COST = 1.5  # times the logarithm of the number of sets that chance could have chosen from
_FREE_CHOICE = 5.5  # of that logarithm: a column of numbers chooses among 254 cuts for nothing


class Splitter(ABC):
    """Every sum goes through `allreduce`. A subclass searches one layout of codes."""

    most_pairs: int  # of siblings, that `divide` may be asked for at each depth

    def __init__(
        self,
        codes: Codes,
        model: Model,
        rows: ScoredRows,
        settings: Settings,
        n_threads: int | None,
        numbers: Sequence[range] | None = None,
    ) -> None:
        """The model gives the columns and their bins. `numbers` are as in `Sampler`."""
        self.rows, self.settings, self.n_rows = rows, settings, len(rows.pairs)
        self.n_threads, edges = threads.thread_count(n_threads), model.bins.edges
        self.sampler = Sampler(settings, numbers or [range(self.n_rows)], len(edges), n_threads)
        self.n_edges = np.array([len(each) for each in edges], np.int32)
        self.order, gathered = np.empty(self.n_rows, np.uint16), np.empty_like(rows.pairs)
        self.partition = Partition(*codes, self.n_edges, rows.pairs, gathered, self.order)
        lengths = np.diff([*range(0, self.n_rows, BLOCK_ROWS), self.n_rows])
        self.whole_blocks = (lengths[:, None, None] * [0, 1]).astype(np.int32)
        self.n_blocks = len(lengths)

        self.first_edge = np.cumsum(self.n_edges + 1) - self.n_edges - 1
        # The last threshold of a column parts the missing values from all others.
        self.all_thresholds = np.insert(np.concatenate(edges), np.cumsum(self.n_edges), np.inf)
        self.directions = directions_of(settings, model.schema)
        is_category = np.zeros(len(edges), np.uint8)
        is_category[model.schema.category_columns] = 1
        most = int(self.n_edges.max(initial=0, where=is_category > 0))
        self.set_size = most + 2
        self.width = 4 if is_category.any() or settings.min_child_rows > 1 else 2  # sums in a cell
        weight = mean_weight(rows) if most else 1.0
        counts_rows = weight > 1 and is_aggregated(codes, self.n_edges, is_category, rows)
        rules = {
            "l1": settings.l1,
            "l2": settings.l2,
            "min_child_weight": max(settings.min_child_weight, sys.float_info.min),  # never empty
            "min_child_rows": settings.min_child_rows if settings.min_child_rows > 1 else 0,
            "random_cuts": settings.random_cuts,
            "smoothing": _SMOOTHING,
            "set_cost": _SET_COST,
            "free_choice": _FREE_CHOICE,
            "rows_to_judge": ROWS_TO_JUDGE,
            "total_weight": rounded(rows.total_weight),
            "mean_weight": weight,
            "copies": weight if counts_rows else 1.0,
        }
        log_factorials = np.cumsum([0.0, *map(logarithm, range(1, most + 1))])
        zero_codes = np.add.reduceat(self.all_thresholds < 0, self.first_edge, dtype=np.int32)
        self.search = Search(
            rules, self.n_edges, zero_codes, self.directions, is_category, log_factorials
        )
        self.explained = np.zeros((model.n_outputs, len(edges) if most else 0))
        for index, tree in enumerate(model.trees if most else ()):
            self.credit(tree, index % model.n_outputs)

    def credit(self, tree: Tree, output: int) -> None:
        """Note what each column's sets have explained in a tree, which lowers their price."""
        if self.explained.size:
            nodes, rate = tree.members.nonzero()[0], self.settings.learning_rate
            gains = tree.gain[nodes] * (rate * (2 - rate))  # a step of `rate` takes this share
            np.add.at(self.explained[output], tree.column[nodes], gains)

    def root(self, seed_tag: str, output: int) -> Nodes:
        """Begin a tree on the rows' present gradients. The `seed_tag` names its round."""
        magnitudes, squares = (
            np.append(np.abs(self.rows.pairs).sum(0, "f8"), 0),
            np.zeros(self.n_blocks),
        )
        if self.width == 4:
            self._share(partial(self.partition.sum_squares, squares), self.whole_blocks)
            magnitudes[2] = squares.sum()
        self.rows.allreduce(magnitudes)
        if not (magnitudes[:2] < 1e38).all():
            raise too_large()
        # Adding a number above every partial sum rounds to a grid on which all of them fit.
        if self.settings.random_cuts:  # they follow the sums' bits, and weights often add to 2**k
            magnitudes *= 1 + 2.0**-30
        shifts = [math.ldexp(3, math.frexp(magnitude)[1]) for magnitude in magnitudes]
        self._share(partial(self.partition.restart, shifts[0], shifts[1]), self.whole_blocks)
        self.square_shift = shifts[2] if self.width == 4 else 0.0
        self.columns = self.sampler.columns(seed_tag, output)
        self.search.key = self.sampler.cut_key(seed_tag, output)
        self.search.explained = self.explained[output]
        self.drawn, spans = self.sampler.rows(seed_tag), self.whole_blocks
        if self.drawn is not None:
            counts = np.empty(self.n_blocks, np.int32)
            self._share(partial(self.partition.set_aside, self.drawn, counts), spans)
            spans = np.concatenate([spans, spans])
            spans[: self.n_blocks, 0, 1] = spans[self.n_blocks :, 0, 0] = counts
        return self._search_root(spans, np.array([[-np.inf, np.inf]]))

    def divide(self, parents: Nodes) -> tuple[Nodes, NDArray[np.int64]]:
        """Return these nodes' children, which take over their histograms: all have one, or none.

        They are reordered, and the second result is each one's place in left, right, left, ...
        """
        spans, counts = parents.spans, None
        self._prepare_splits(parents)
        middles = np.empty(spans.shape[:2], np.int32)
        self._share(
            partial(self.partition.divide, spans, parents.splits, parents.members, middles), spans
        )
        if self.width == 2:
            self.rows.allreduce(counts := count_sides(spans, middles, self.n_blocks))
        halves, totals, order = list_children(
            spans, middles, parents.splits, parents.totals, counts
        )
        bounds = self.side_bounds(parents).reshape(-1, 2)
        if self.settings.monotone is not None:
            bounds = bounds[order]
        return self._search_children(halves, totals, bounds, parents), order

    def side_bounds(self, nodes: Nodes) -> Vector:
        """[nodes, side, 2]. A constrained split keeps its children apart at their middle."""
        bounds = nodes.bounds[:, None].repeat(2, axis=1)
        if self.settings.monotone is not None:
            columns = nodes.splits["column"]
            signs = self.directions[columns] * (nodes.splits["code"] < self.n_edges[columns])
            steps = newton_steps(nodes.sides(), self.settings).clip(bounds[..., 0], bounds[..., 1])
            middles = steps[:, 0] / 2 + steps[:, 1] / 2
            bounds[signs > 0, 0, 1] = bounds[signs > 0, 1, 0] = middles[signs > 0]
            bounds[signs < 0, 0, 0] = bounds[signs < 0, 1, 1] = middles[signs < 0]
        return bounds

    def thresholds(self, splits: NDArray[np.void]) -> Vector:
        found: Vector = self.all_thresholds[self.first_edge[splits["column"]] + splits["code"]]
        return found

    def add_by_side(self, nodes: Nodes, values: Vector, target: Vector) -> None:
        """Add to each row's `target` its node's left or right value, as the split directs."""
        self._prepare_splits(nodes)
        add = self.partition.add_scores
        self._share(
            partial(add, nodes.spans, nodes.splits, nodes.members, values, target), nodes.spans
        )

    @abstractmethod
    def release(self, places: NDArray[np.int32]) -> None:
        """The nodes that have these places will not be divided."""

    @abstractmethod
    def _search_root(self, spans: NDArray[np.int32], bounds: Vector) -> Nodes: ...

    @abstractmethod
    def _search_children(
        self, spans: NDArray[np.int32], totals: Vector, bounds: Vector, parents: Nodes
    ) -> Nodes:
        """They are each parent's smaller child, and then each one's larger."""

    @abstractmethod
    def _prepare_splits(self, nodes: Nodes) -> None:
        """The partition is about to read the codes that these nodes' splits ask for."""

    def _best_of(
        self,
        find: Callable[[int, NDArray[np.void], NDArray[np.uint8]], None],
        n_groups: int,
        n_nodes: int,
        n_threads: int,
    ) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
        """Splits and members, from each group of columns."""
        best = np.zeros((n_groups, n_nodes), SPLIT)
        members = np.zeros((n_groups, n_nodes, self.set_size), np.uint8)
        threads.run(lambda i: find(i, best[i], members[i]), n_groups, n_threads)
        if n_groups == 1:
            return best[0], members[0]
        keep_best(best, members)
        return best[0], members[0].copy()  # or it would hold every group's

    def _share(self, work: Callable[[int, int], None], spans: NDArray[np.int32]) -> None:
        """Share out the lanes of these spans."""
        if len(spans) == 1:
            return work(0, 1)
        n_threads = threads.thread_count(self.n_threads, 4 * count_rows(spans))  # rows lie apart
        parts = threads.spans(len(spans), min(-(-self.n_blocks // n_threads), _TASK_BLOCKS))
        threads.run(lambda i: work(parts[i].start, parts[i].stop), len(parts), n_threads)
