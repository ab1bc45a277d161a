"""The growth policies: which nodes are split, in what order, and what their leaves hold."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.entries import Entries
from ogive._boosting.data.labels import Vector
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.dense import DenseSplitter
from ogive._boosting.growing.monotony import in_order
from ogive._boosting.growing.nodes import NO_PLACE, SPLIT, Nodes, leaf_values
from ogive._boosting.growing.quantiles import leaf_quantiles
from ogive._boosting.growing.smoothing import smoothed
from ogive._boosting.growing.sparse import SparseSplitter
from ogive._boosting.growing.splitter import Splitter
from ogive._boosting.model.forest import Tree, set_of
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._kernels.trees.leaves import add_values

_SIDES = np.arange(2)


class _Found(NamedTuple):
    """Some of a tree's nodes."""

    ids: NDArray[np.int64]
    first_child: NDArray[np.int64]
    splits: bytes  # NumPy is slow to join arrays that have fields
    totals: Vector
    bounds: Vector


class Grower(ABC):
    """Grows trees on the rows' present gradients. An `seed_tag` names the round, for its draws."""

    def __init__(self, splitter: Splitter) -> None:
        self.splitter, self.settings = splitter, splitter.settings

    def grow(self, seed_tag: str, output: int) -> Tree:
        """Fit a tree, and add it to that output's scores."""
        if self.settings.loss.level is None and not self.settings.smoothing:
            scores = self.splitter.rows.scores[output]
            tree = self._grow(seed_tag, output, scores, marks_leaves=False)
        else:
            tree = self.settle(*self.propose(seed_tag, output), output)
        self.splitter.credit(tree, output)
        return tree

    def settle(self, tree: Tree, leaves: NDArray[Any], output: int) -> Tree:
        """Give the tree just proposed its final leaves, and add it to that output's scores."""
        splitter, rows, values = self.splitter, self.splitter.rows, tree.value
        if (level := self.settings.loss.level) is not None:
            weights = rows.pairs[:, 1]
            weights = weights if splitter.drawn is None else weights * splitter.drawn
            residuals = rows.labels - rows.scores[output]
            values = self.settings.learning_rate * leaf_quantiles(
                tree.left, leaves, residuals, weights, level, splitter.n_threads, rows.allreduce
            )
        values = smoothed(tree, values, rows.total_weight, self.settings)
        values = in_order(tree, values, tree.hessian, splitter.directions)
        add_values(leaves, values, rows.scores[output])
        return tree.with_leaves(values)

    def propose(self, seed_tag: str, output: int) -> tuple[Tree, NDArray[Any]]:
        """Fit a tree of Newton steps, and return each row's leaf. The scores stay as they are."""
        leaves = np.zeros(self.splitter.n_rows)
        tree = self._grow(seed_tag, output, leaves, marks_leaves=True)
        return tree, leaves.astype(np.min_scalar_type(len(tree.left) - 1))

    @abstractmethod
    def _explore(self, root: Nodes) -> None:
        """Divide nodes, and `_record` every one of the tree that was searched."""

    def _grow(self, seed_tag: str, output: int, target: Vector, *, marks_leaves: bool) -> Tree:
        self.target, self.marks_leaves = target, marks_leaves
        self.found: list[_Found] = []
        self.sets: dict[int, int] = {}
        self._explore(self.splitter.root(seed_tag, output))
        ids, first_child, records, totals, bounds = zip(*self.found, strict=True)
        order = np.concatenate(ids).argsort()
        left = np.concatenate(first_child, dtype=np.int32)[order]
        splits = np.frombuffer(b"".join(records), SPLIT)
        sums, members = np.concatenate(totals), np.zeros(len(order), object)
        for node, flags in self.sets.items():
            members[node] = flags
        own = self._leaf_values(sums, np.concatenate(bounds))
        return Tree(
            left,
            splits["column"][order],
            splits["missing_left"][order] != 0,
            np.where(left, self.splitter.thresholds(splits)[order], own[order]),
            splits["gain"][order],
            sums[order, 1] / self.settings.subsample,  # updates add the weight of all rows to it
            members,
        )

    def _leaf_values(self, totals: Vector, bounds: Vector) -> Vector:
        is_free = self.settings.monotone is None
        return leaf_values(totals, self.settings, None if is_free else bounds)

    def _record(
        self,
        nodes: Nodes,
        ids: NDArray[np.int64],
        first_child: NDArray[np.int64],
        ending: NDArray[np.int64],
    ) -> None:
        """Put nodes in the tree at `ids`. The rows of those that are `ending` get their leaves.

        Those are the leaves, which have no `first_child`, and the splits that were not divided.
        """
        self.found.append(
            _Found(ids, first_child, nodes.splits.tobytes(), nodes.totals, nodes.bounds)
        )
        for node in nodes.splits["has_set"].nonzero()[0]:
            self.sets[ids[node]] = set_of(nodes.members[node])
        if not len(ending):
            return

        nodes, first_child = nodes.take(ending), first_child[ending]
        is_split = first_child > 0
        own = ids[ending] if self.marks_leaves else self._leaf_values(nodes.totals, nodes.bounds)
        values = own.astype(np.float64)[:, None].repeat(2, 1)
        if size := 2 * np.count_nonzero(is_split):
            leaves = _Found(
                (first_child[is_split, None] + _SIDES).ravel(),
                np.zeros(size, np.int64),
                bytes(size * SPLIT.itemsize),
                nodes.sides()[is_split].reshape(size, -1),
                self.splitter.side_bounds(nodes)[is_split].reshape(size, 2),
            )
            self.found.append(leaves)
            below = leaves.ids if self.marks_leaves else self._leaf_values(*leaves[3:])
            values[is_split] = below.reshape(-1, 2)
        self.splitter.add_by_side(nodes, values, self.target)


class LevelWise(Grower):
    """Splits every node that gains, down to `max_depth`."""

    def _explore(self, root: Nodes) -> None:
        self.size = 1
        self._descend(root, np.arange(1), 0)

    def _descend(self, nodes: Nodes, ids: NDArray[np.int64], depth: int) -> None:
        is_split = nodes.splits["gain"] > 0
        chosen, start = is_split.nonzero()[0], self.size
        self.size += 2 * len(chosen)
        first_child = np.zeros(len(ids), np.int64)
        first_child[chosen] = np.arange(start, self.size, 2)
        is_last = depth + 1 == self.settings.max_depth
        ending = np.arange(len(ids)) if is_last else (~is_split).nonzero()[0]
        self._record(nodes, ids, first_child, ending)
        self.splitter.release(nodes.places[ending])
        for part in () if is_last else threads.spans(len(chosen), self.splitter.most_pairs):
            children, order = self.splitter.divide(nodes.take(chosen[part]))
            self._descend(children, order + (start + 2 * part.start), depth + 1)


class LeafWise(Grower):
    """Makes the split of most gain, again and again, until the tree has `max_leaves`.

    One split at a time would cost a call of every kernel, and on a cluster a round trip, for each
    leaf. So it divides at once many nodes that would be split if no better ones turned up below
    them. Some work is wasted, but the tree is the same. Only the best nodes that fit the memory
    keep their histograms.
    """

    def _explore(self, root: Nodes) -> None:
        assert self.settings.max_leaves is not None
        nodes, budget = root, self.settings.max_leaves - 1
        self.gains, self.depths = root.splits["gain"].tolist(), [0]
        self.children: dict[int, list[int]] = {}  # left and right, for the nodes divided so far
        held = {0}  # nodes that have a histogram
        room = 2 * self.splitter.most_pairs * self.settings.max_depth
        while True:
            chosen = self._best_first(budget)
            # Neither the last split nor the deepest can have splits below them.
            ranks = [
                rank
                for rank, node in enumerate(chosen[: budget - 1])
                if node not in self.children and self.depths[node] + 1 < self.settings.max_depth
            ]
            if not ranks:
                return self._conclude(nodes, np.array(sorted(chosen), np.int64))
            likely = [chosen[rank] for rank in ranks if rank <= (ranks[0] + budget) // 2]
            alike = [node for node in likely if (node in held) == (likely[0] in held)]
            parents = sorted(alike[: max(room // 4, 1)])
            # A node that has dropped out of the choice never comes back.
            others = held.difference(parents)
            held = {*[node for node in chosen if node in others][: room - 2 * len(parents)]}
            self.splitter.release(nodes.places[dropped := sorted(others - held)])
            nodes.places[dropped] = NO_PLACE
            found, order = self.splitter.divide(nodes.take(np.array(parents)))
            numbers = len(self.gains) + np.argsort(order)
            self.children.update(zip(parents, numbers.reshape(-1, 2).tolist(), strict=True))
            held.update(numbers.tolist())
            self.gains += found.splits["gain"].tolist()
            self.depths += [self.depths[parent] + 1 for parent in parents] * 2
            nodes = Nodes.join([nodes, found])

    def _best_first(self, budget: int) -> list[int]:
        """The nodes that are split, in order, as far as is known."""
        chosen: list[int] = []
        waiting = [(-self.gains[0], 0)]
        while waiting and waiting[0][0] < 0 and len(chosen) < budget:
            chosen.append(heapq.heappop(waiting)[1])
            for child in self.children.get(chosen[-1], ()):
                heapq.heappush(waiting, (-self.gains[child], child))
        return chosen

    def _conclude(self, nodes: Nodes, chosen: NDArray[np.int64]) -> None:
        first_child, ids = np.zeros(len(self.gains), np.int64), np.full(len(self.gains), -1)
        first_child[chosen], ids[0] = 1 + 2 * np.arange(len(chosen)), 0
        is_ending = np.ones(len(ids), bool)
        if divided := [node for node in chosen.tolist() if node in self.children]:
            ids[[self.children[node] for node in divided]] = first_child[divided, None] + _SIDES
            is_ending[divided] = False
        nodes.splits[first_child == 0] = 0
        kept = (ids >= 0).nonzero()[0]
        self._record(nodes.take(kept), ids[kept], first_child[kept], is_ending[kept].nonzero()[0])


def new_grower(
    codes: Codes | Entries,
    model: Model,
    rows: ScoredRows,
    settings: Settings,
    n_threads: int | None,
    numbers: Sequence[range] | None = None,
) -> Grower:
    others = model, rows, settings, n_threads, numbers
    splitter = (
        DenseSplitter(codes, *others)
        if isinstance(codes, Codes)
        else SparseSplitter(codes, *others)
    )
    return LevelWise(splitter) if settings.max_leaves is None else LeafWise(splitter)
