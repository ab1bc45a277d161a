"""A model's leaves as the sums that an update adds to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.labels import Vector, too_large
from ogive._boosting.losses import LARGEST_TERM
from ogive._boosting.model.forest import JoinedTrees, Tree
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._kernels.trees.leaf_sums import LeafSums
from ogive._kernels.trees.leaves import sum_pairs


class TreeSums:
    """A leaf's value is the Newton step of its sums, plus all corrections since it was grown.

    `gradients`, `hessians` and `corrections` have an entry for each node, and change in place.
    Where leaves are quantiles, the gradients are 0 and the corrections are the whole value.
    """

    def __init__(
        self,
        trees: JoinedTrees,
        arrays: tuple[Vector, Vector, Vector],
        settings: Settings,
        directions: NDArray[np.int8],
    ) -> None:
        """`directions` are the monotone constraints of the columns."""
        self.trees, self.settings, self.directions = trees, settings, directions
        self.gradients, self.hessians, self.corrections = arrays
        nodes, signs = trees.nodes, None
        if (
            settings.monotone
        ):  # an infinite threshold parts only missing values, which have no order
            signs = np.where(nodes.value < np.inf, directions[nodes.column], 0).astype(np.int8)
        rule = settings.learning_rate, settings.l1, settings.l2, settings.loss.largest_step
        self.kernel = LeafSums(trees.starts, nodes.left, signs, *arrays, *rule)

    @classmethod
    def of_model(
        cls, model: Model, saved: Vector, settings: Settings, directions: NDArray[np.int8]
    ) -> Self:
        """`saved` are the gradients that `finish` returned, for as many nodes as it has met."""
        trees = JoinedTrees.of(model.trees)
        nodes = trees.nodes
        if settings.loss.level is not None:
            gradients = np.zeros(len(nodes.left))
        elif len(saved) == len(nodes.left):
            gradients = saved / settings.learning_rate
        else:
            gradients = implied_gradients(nodes, settings)
            gradients[: len(saved)] = saved / settings.learning_rate
        arrays = gradients, nodes.hessian.copy(), np.empty(len(gradients))
        sums = cls(trees, arrays, settings, directions)
        np.subtract(nodes.value, sums.kernel.fitted(), sums.corrections)
        return sums

    def of_rows(self, tree: Tree, leaves: NDArray[Any], pairs: NDArray[Any]) -> "TreeSums":
        """The sums of one tree, for rows with these leaves and (gradient, hessian) pairs."""
        sum_pairs(leaves, pairs, tree.left, totals := np.empty((len(tree.left), 2)))
        arrays = totals[:, 0].copy(), totals[:, 1].copy(), np.zeros(len(totals))
        trees = JoinedTrees(tree, np.array([0, len(totals)]))
        return TreeSums(trees, arrays, self.settings, self.directions)

    def fade(self, fading: float) -> None:
        """Corrections decay only when `half_life` is set. On a steady stream they should add up."""
        self.gradients *= fading
        self.hessians *= fading
        if self.settings.half_life is not None and self.settings.loss.level is None:
            self.corrections *= fading

    def replacing(self, others: Mapping[int, "TreeSums"]) -> "TreeSums":
        """With other trees in the place of some, which are given in rising order."""
        if not others:
            return self
        starts, parts, done = self.trees.starts, [], 0
        sizes, own = np.diff(starts), self._arrays()
        for index, other in others.items():
            parts += [[each[done : starts[index]] for each in own], other._arrays()]
            sizes[index], done = len(other.hessians), starts[index + 1]
        parts.append([each[done:] for each in own])
        gradients, hessians, corrections, *fields = map(np.concatenate, zip(*parts, strict=True))
        trees = JoinedTrees(Tree._make(fields), np.append(0, sizes.cumsum()))
        return TreeSums(trees, (gradients, hessians, corrections), self.settings, self.directions)

    def finish(self, model: Model) -> tuple[Model, Vector]:
        """The model with these trees, and each node's sum of gradients times the learning rate.

        Scaled so, the sums give the same leaves if the rate is changed.
        """
        nodes = self.trees.nodes
        try:
            values, gains = self.kernel.finish(nodes.value, nodes.gain, nodes.hessian, LARGEST_TERM)
        except OverflowError:
            raise too_large() from None
        nodes = nodes._replace(value=values, gain=gains, hessian=self.hessians)
        trees = JoinedTrees(nodes, self.trees.starts)
        has_same_splits = self.trees is model.trees
        model = model.with_leaves(trees) if has_same_splits else replace(model, trees=trees)
        return model, self.gradients * self.settings.learning_rate

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.gradients, self.hessians, self.corrections, *self.trees.nodes]


def implied_gradients(nodes: Tree, settings: Settings) -> Vector:
    """The sums of gradients whose Newton steps are these leaves."""
    pulls = np.where(nodes.left, 0, nodes.value) * (nodes.hessian + settings.l2)
    gradients: Vector = -pulls / settings.learning_rate - np.sign(pulls) * settings.l1
    return gradients
