"""The two passes of an update over the trees. docs/updating.md explains the method."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._binning.bins import Bins
from ogive._boosting.coded import Codes, encode
from ogive._boosting.forest import Forest, Tree
from ogive._boosting.growth import LevelWise, leaf_values
from ogive._boosting.losses import Vector
from ogive._boosting.model import Model
from ogive._boosting.replay import Sample
from ogive._boosting.scoring import ScoredRows
from ogive._boosting.settings import Settings
from ogive._boosting.splitter import Splitter
from ogive._kernels.trees.leaves import add_values, follow_steps, sum_pairs

_STEP = 0.6  # of the learning rate, in the pass that corrects the whole model
_ANCHOR = 0.5  # the share of the way back to the old scores that old weight asks for


class Relearning:
    """A model's trees, and the rows in hand: those kept, and from `first_new` on the new ones.

    Weight that a row carries for dropped rows is *borrowed*. Their labels are gone, and the row's
    own would only add noise, so borrowed weight is labelled with the old model's prediction.
    """

    def __init__(
        self,
        model: Model,
        gradients: Vector,
        rows: Sample,
        leaves: NDArray[Any],
        first_new: int,
        settings: Settings,
        n_threads: int | None,
    ) -> None:
        self.model, self.rows, self.settings, self.n_threads = model, rows, settings, n_threads
        self.new = slice(first_new, None)
        self.table = rows.table(model.schema)
        self.trees = list(model.trees)
        self.leaves = list(leaves)

        # A leaf's value is the Newton step of its sums, plus all corrections since it was grown.
        nodes = Tree.join(self.trees)
        totals = np.stack([_implied_gradients(nodes, settings), nodes.hessian], axis=1)
        totals[: len(gradients), 0] = gradients
        corrections = np.where(nodes.left, 0, nodes.value) - leaf_values(totals, settings)
        stops = np.cumsum([len(tree.left) for tree in self.trees])[:-1]
        self.totals, self.corrections = np.split(totals, stops), np.split(corrections, stops)

        self.old_scores = model.scores_at(leaves)
        self.old_pairs = None  # of the borrowed weight, for each output
        if (borrowed := rows.weights - rows.own_weights).any():
            self.old_pairs = [*self._scored(slice(None), borrowed, self.old_scores).derivatives()]

    def boost(self, fading: float, due: NDArray[np.bool_], bins: Bins) -> None:
        """Go through the rounds again. Trees that are due, [rounds, outputs], are grown afresh.

        The others keep their splits, and add the new rows to their faded sums.
        """
        rows, loss, n_outputs = self.rows, self.settings.loss, self.model.n_outputs
        self.bins, self.intercept = bins, self.model.intercept
        if (renewed := due.all(axis=0)).any():
            fresh = loss.intercept(rows.labels, rows.weights, loss.count_classes(n_outputs))
            self.intercept = np.where(renewed, fresh, self.intercept)
        self.scores = self.intercept[:, None].repeat(rows.n_rows, axis=1)
        self.everyone = self._scored(slice(None), rows.weights, self.scores)
        newcomers = self._scored(self.new, rows.own_weights, self.scores)
        for number, regrown in enumerate(due):
            newcomers.begin_round()
            if regrown.any():
                self.everyone.begin_round()
            for output, index in enumerate(range(number * n_outputs, (number + 1) * n_outputs)):
                source = self.everyone if regrown[output] else newcomers
                if output:
                    source.differentiate(output)
                if regrown[output]:
                    self._regrow(index, output)
                else:
                    sums = self._sum(index, self.new, newcomers.pairs)
                    totals = self.totals[index] = self.totals[index] * fading + sums
                    add_values(
                        self.leaves[index], leaf_values(totals, self.settings), self.scores[output]
                    )
        for index, correction in enumerate(self.corrections):
            add_values(self.leaves[index], correction, self.scores[index % n_outputs])

    def correct(self) -> None:
        """Take a damped Newton step in every leaf, tree after tree, from the whole model's scores.

        New rows pull towards their labels. All older weight pulls towards the old scores instead,
        which sum up the whole stream: its labels, used at every update, would be learned by heart.
        """
        n_outputs, kept = self.model.n_outputs, slice(self.new.start)
        own = self._scored(slice(None), self.rows.own_weights, self.scores)
        for output, pairs in enumerate(own.derivatives()):
            older = np.zeros(len(pairs))  # the hessians of all but the new weight
            if self.old_pairs is not None:
                older += self.old_pairs[output][:, 1]
            pairs[:, 1] += older
            older[kept], pairs[kept, 0] = pairs[kept, 1], 0
            # The overall level is pulled back all the way, so that it fades at the stated rate.
            change = self.scores[output] - self.old_scores[output]
            level = (older * change).sum() / (older.sum() or 1)
            pairs[:, 0] += older * (_ANCHOR * change + (1 - _ANCHOR) * level)
            for index in range(output, len(self.trees), n_outputs):
                sums = self._sum(index, slice(None), pairs)
                # A leaf that few rows in hand reach still knows how much it has seen.
                np.maximum(sums[:, 1], self.totals[index][:, 1], out=sums[:, 1])
                steps = _STEP * leaf_values(sums, self.settings)
                self.corrections[index] = self.corrections[index] + steps
                follow_steps(self.leaves[index], steps, pairs)

    def result(self) -> tuple[Model, Vector]:
        """The new model, and each of its nodes' sum of gradients."""
        nodes, totals = Tree.join(self.trees), np.concatenate(self.totals)
        values = leaf_values(totals, self.settings) + np.concatenate(self.corrections)
        # A gain is in units of weight, so it follows its node's.
        growth = np.divide(
            totals[:, 1], nodes.hessian, np.ones(len(totals)), where=nodes.hessian > 1e-100
        )
        nodes = nodes._replace(
            value=np.where(nodes.left, nodes.value, values),
            gain=nodes.gain * growth,
            hessian=totals[:, 1].copy(),
        )
        trees = nodes.split([len(tree.left) for tree in self.trees])
        model = replace(
            self.model, sketch=None, bins=self.bins, intercept=self.intercept, trees=trees
        )
        return model, totals[:, 0].copy()

    @cached_property
    def _grower(self) -> LevelWise:
        codes = Codes.from_array(encode(self.bins, self.table, self.n_threads))
        splitter = Splitter(codes, self.bins, self.everyone, self.settings, self.n_threads)
        return LevelWise(splitter, self.settings)

    def _regrow(self, index: int, output: int) -> None:
        if self.old_pairs is not None:  # this turns the label of borrowed weight into a prediction
            self.everyone.subtract_gradients(self.old_pairs[output][:, 0])
        tree = self.trees[index] = self._grower.grow(output)
        forest = Forest([tree], self.model.schema.n_columns)
        self.leaves[index] = forest.find_leaves(self.table, self.n_threads)[0]
        self.totals[index] = self._sum(index, slice(None), self.everyone.pairs)
        self.corrections[index] = np.zeros(len(tree.left))

    def _sum(self, index: int, rows: slice, pairs: NDArray[np.floating]) -> Vector:
        left = self.trees[index].left
        totals = np.empty((len(left), 2))
        sum_pairs(self.leaves[index][rows], pairs, left, totals)
        return totals

    def _scored(self, rows: slice, weights: Vector, scores: Vector) -> ScoredRows:
        labels = self.rows.labels[rows]
        return ScoredRows(
            self.settings.loss, labels, weights[rows], scores[:, rows], self.n_threads
        )


def _implied_gradients(nodes: Tree, settings: Settings) -> Vector:
    """The sums from which `leaf_values` would give these leaves."""
    pulls = np.where(nodes.left, 0, nodes.value) * (nodes.hessian + settings.l2)
    gradients: Vector = -pulls / settings.learning_rate - np.sign(pulls) * settings.l1
    return gradients
