"""The growth policy: which nodes are split, in what order, and what their leaves hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.forest import Tree
from ogive._boosting.losses import Vector
from ogive._boosting.settings import Settings
from ogive._boosting.splitter import Nodes, Splitter


class LevelWise:
    """Splits every node that gains, down to `max_depth`."""

    def __init__(self, splitter: Splitter, settings: Settings) -> None:
        self.splitter, self.settings = splitter, settings

    def grow(self, output: int) -> Tree:
        """Fit a tree to the rows' gradients, and add it to that output's scores."""
        return self._grow(self.splitter.rows.scores[output], marks_leaves=False)

    def propose(self) -> tuple[Tree, NDArray[Any]]:
        """Fit a tree, and return each row's leaf in it. The scores stay as they are."""
        leaves = np.zeros(self.splitter.n_rows)
        tree = self._grow(leaves, marks_leaves=True)
        return tree, leaves.astype(np.min_scalar_type(len(tree.left) - 1))

    def _grow(self, target: Vector, *, marks_leaves: bool) -> Tree:
        self.target, self.marks_leaves, self.size = target, marks_leaves, 1
        self.found: list[tuple[NDArray[np.int64], Tree]] = []
        self._descend(self.splitter.root(), np.arange(1), 0)
        ids, parts = zip(*self.found, strict=True)
        order = np.argsort(np.concatenate(ids))
        return Tree._make(field[order] for field in Tree.join(parts))

    def _descend(self, nodes: Nodes, ids: NDArray[np.int64], depth: int) -> None:
        """Record these nodes, whose places in the tree are `ids`, and all below them."""
        splitter, splits, sides = self.splitter, nodes.splits, nodes.sides()
        is_split = splits["gain"] > 0
        chosen = np.flatnonzero(is_split).astype(np.int32)
        own = leaf_values(nodes.totals, self.settings)
        first_child = (self.size - 2 + 2 * np.cumsum(is_split)) * is_split
        child_ids = first_child[:, None] + [0, 1]
        self.size += 2 * len(chosen)
        level = Tree(
            first_child.astype(np.int32),
            splits["column"],
            splits["missing_left"] != 0,
            np.where(is_split, splitter.thresholds(splits), own),
            splits["gain"],
            nodes.totals[:, 1],
        )
        self.found.append((ids, level))

        if depth + 1 == self.settings.max_depth:
            values = np.where(is_split[:, None], leaf_values(sides, self.settings), own[:, None])
            leaves = Tree.zeros(2 * len(chosen))
            leaves.value[:], leaves.hessian[:] = values[chosen].ravel(), sides[chosen, :, 1].ravel()
            self.found.append((child_ids[chosen].ravel(), leaves))
            if self.marks_leaves:
                values = np.where(is_split[:, None], child_ids, ids[:, None]).astype(np.float64)
            splitter.add_by_side(nodes.spans, splits, values, self.target)
            return
        if len(chosen) < len(splits):
            values = (ids.astype(np.float64) if self.marks_leaves else own)[~is_split, None]
            spans = nodes.spans.compress(~is_split, axis=1)
            splitter.add_by_side(spans, splits[~is_split], values.repeat(2, axis=1), self.target)
        for part in threads.spans(len(chosen), splitter.pool.most_pairs):
            some = chosen[part]
            children, order = splitter.divide(nodes, some, sides[some], depth + 1)
            self._descend(children, child_ids[some].ravel()[order], depth + 1)


def leaf_values(totals: Vector, settings: Settings) -> Vector:
    """The shrunken Newton step for each [..., (gradient, hessian)]."""
    gradient, hessian = totals[..., 0], totals[..., 1]
    pull = np.minimum(np.maximum(gradient, -settings.l1), settings.l1) - gradient
    steps = settings.learning_rate * pull / np.maximum(hessian + settings.l2, 1e-200)
    return settings.loss.limit_leaves(steps, hessian)
