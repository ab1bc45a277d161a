"""The two passes of an update over the trees. docs/updating.md explains the method."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._boosting.data.coded import encode_table
from ogive._boosting.data.labels import LocalLabels, Survey, Vector
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.growth import Grower, new_grower
from ogive._boosting.growing.monotony import directions_of, in_order
from ogive._boosting.growing.nodes import leaf_values
from ogive._boosting.growing.smoothing import smoothed
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.memory import Memory
from ogive._boosting.updating.replay import Sample
from ogive._boosting.updating.stand_ins import scarcity
from ogive._kernels.trees.leaves import add_values, follow_steps, sum_pairs

_GOOD_ENOUGH = 0.8  # old splits stay if they explain this share of what new ones would
_STEP = 0.6  # of the learning rate, in the pass that corrects the whole model
_ANCHOR = 0.5  # the share of the way back to the old scores that old weight asks for
_LEAST_SHARE = 2.0**-60  # of a tree's hessian in each leaf: too little to change any other sum
PROBES = 8  # about so many trees tell whether new rows crowd into a few leaves
_FAR_WORSE = 3.5  # times the usual loss: dates are always out of range, so a little worse is usual
_MOST_STRETCH = 2  # the rows in hand speak for at most so many times their hessian in a leaf


class Relearning:
    """A model's trees, and the rows in hand: made-up ones, kept ones, and then the new ones.

    Weight that a row carries for dropped rows is *borrowed*. Their labels are gone, and the row's
    own would only add noise, so borrowed weight is labelled with the old model's prediction.
    """

    def __init__(
        self,
        model: Model,
        memory: Memory,
        rows: Sample,
        leaves: NDArray[Any],
        settings: Settings,
        n_threads: int | None,
    ) -> None:
        self.model, self.rows, self.settings, self.n_threads = model, rows, settings, n_threads
        first_new, gradients = rows.n_rows - memory.waiting.n_rows, memory.gradients
        self.new, self.number = slice(first_new, None), memory.n_draws
        self.directions = directions_of(settings, model.schema)
        self.new_weights = np.append(np.zeros(first_new), rows.own_weights[first_new:])
        self.n_made, self.usual_loss = first_new - memory.kept.n_rows, memory.loss
        made = rows.weights[: self.n_made] / (rows.weights[:first_new].sum() or 1)
        made_up, scarce = float(made.sum()), scarcity(memory.waiting.n_rows)
        # Made-up rows are a poor guide if they come from few new ones, or if only a few of them
        # are like the old ones, and so hold the weight. Old splits then stay more often.
        uneven = 1 - made_up * made_up / (float((made * made).sum()) * len(made) or 1)
        doubt = max(scarce, uneven)
        self.good_enough = _GOOD_ENOUGH * (1 - made_up * doubt / 2)
        # Otherwise regrown trees do most of the learning, and made-up rows have no labels to undo
        # a long step.
        self.pace = 1 - made_up * (1 - max(scarce, uneven * uneven * uneven)) * 2 / 3
        self.table = rows.table(model.schema)
        self.trees = list(model.trees)
        self.leaves = list(leaves)

        # A leaf's value is the Newton step of its sums, plus all corrections since it was grown.
        nodes = Tree.join(self.trees)
        totals = np.stack([_implied_gradients(nodes, settings), nodes.hessian], axis=1)
        totals[: len(gradients), 0] = gradients / settings.learning_rate
        corrections = np.where(nodes.left, 0, nodes.value) - leaf_values(totals, settings)
        spans = [*pairwise(accumulate((len(tree.left) for tree in self.trees), initial=0))]
        self.totals = [totals[start:stop] for start, stop in spans]
        self.corrections = [corrections[start:stop] for start, stop in spans]
        for index, tree in enumerate(self.trees) if settings.monotone else ():
            self.corrections[index] = np.where(tree.left, 0, tree.value) - self._values(index)

        # For a unit of weight, a gradient less this one is that of the old prediction as a label.
        self.old_scores = model.scores_at(leaves)
        self.old_pairs = list(self._derivatives(self.old_scores))

    def foreign_share(self, least: float, old_over_new: float) -> float:
        """The mean of the new rows' shares: of the errors, and of the weight in their leaves.

        It is 0 unless both pass `least`. Errors alone rise in any bad week, and a column of dates
        alone crowds new rows together. Made-up rows have no errors of their own, so theirs are the
        new rows' times `old_over_new`.
        """
        new, weights = self.new_weights, self.rows.weights
        squares = self._errors()
        squares[: self.n_made] = (new * squares).sum() / new.sum() * old_over_new
        errors = float((new * squares).sum() / ((weights * squares).sum() or 1))
        if not errors > least:
            return 0
        pairs, shares = np.stack([new, weights], axis=1), []
        for index in range(0, len(self.trees), len(self.trees) // PROBES + 1):
            arrived, held = self._sum(index, slice(None), pairs)[self.trees[index].left == 0].T
            shares.append((arrived * ratio(arrived, held)).sum() / arrived.sum())
        crowding = float(np.mean(shares))
        is_new_range = old_over_new < 1 / _FAR_WORSE and self._share_out_of_range() > least
        return (errors + crowding) / 2 if crowding > least or is_new_range else 0

    def regrows(self, due: NDArray[np.bool_]) -> bool:
        """Whether `boost` will grow any tree."""
        return bool(due.any())

    def boost(self, fading: float, due: NDArray[np.bool_], *, is_foreign: bool) -> None:
        """Go through the rounds again. Trees that are due, [rounds, outputs], may be replaced.

        The others keep their splits, and add the new rows to their faded sums. Foreign rows move
        the early trees far, so the later ones' old sums must follow the old rows' scores.
        """
        rows, loss, n_outputs = self.rows, self.settings.loss, self.model.n_outputs
        self.intercept = self.model.intercept
        if (renewed := due.all(axis=0)).any():
            labels = LocalLabels(rows.labels, rows.weights)
            fresh = loss.intercept(labels, Survey.of(labels), loss.count_classes(n_outputs))
            self.intercept = np.where(renewed, fresh, self.intercept)
        self.scores = self.intercept[:, None].repeat(rows.n_rows, axis=1)
        self.everyone = self._scored(slice(None), rows.weights, self.scores)
        newcomers = self._scored(self.new, rows.own_weights, self.scores)
        shifts = self._first_shifts() if is_foreign else None
        for number, regrown in enumerate(due):
            if n_outputs > 1:  # each class's gradients rest on all scores as the round began
                newcomers.begin_round()
            if regrown.any():
                self.everyone.begin_round()
            for output, index in enumerate(range(number * n_outputs, (number + 1) * n_outputs)):
                if shifts:
                    old_leaves = self.leaves[index]
                    old_values = self._values(index)
                self.totals[index] = self.totals[index] * fading
                if not (regrown[output] and self._regrow(index, output)):
                    if output or n_outputs == 1:
                        newcomers.differentiate(output)
                    if shifts:
                        self._shift_sums(index, shifts[output])
                    self.totals[index] += self._sum(index, self.new, newcomers.pairs)
                values = self._values(index)
                add_values(self.leaves[index], values, self.scores[output])
                if shifts:
                    follow_steps(old_leaves, -old_values, shifts[output])
                    follow_steps(self.leaves[index], values, shifts[output])
        if self.settings.half_life is not None:
            # Corrections decay only when `half_life` is set. On a steady stream they gain more by
            # adding up.
            self.corrections = [each * fading for each in self.corrections]
        for index, correction in enumerate(self.corrections):
            add_values(self.leaves[index], correction, self.scores[index % n_outputs])

    def correct(self) -> None:
        """Take a damped Newton step in every leaf, tree after tree, from the whole model's scores.

        New rows pull towards their labels. All older weight pulls towards the old scores instead,
        which sum up the whole stream: its labels, used at every update, would be learned by heart.
        """
        n_outputs, new = self.model.n_outputs, self.new_weights
        older = self.rows.weights - new
        for output, pairs in enumerate(self._derivatives(self.scores)):
            gradients, hessians = pairs.T
            change = gradients - self.old_pairs[output][:, 0]
            # The overall level is pulled back all the way, so that it fades at the stated rate.
            level = hessians * ((older * change).sum() / ((older * hessians).sum() or 1))
            pairs[:, 0] = new * gradients + older * (_ANCHOR * change + (1 - _ANCHOR) * level)
            pairs[:, 1] *= self.rows.weights
            for index in range(output, len(self.trees), n_outputs):
                sums = self._sum(index, slice(None), pairs)
                # A leaf that few rows in hand reach still knows how much it has seen.
                np.maximum(sums[:, 1], self.totals[index][:, 1], out=sums[:, 1])
                wanted = _STEP * self.pace * leaf_values(sums, self.settings)
                steps = self._take_steps(index, wanted)
                follow_steps(self.leaves[index], steps, pairs)

    def result(self) -> tuple[Model, Vector]:
        """The new model, and each of its nodes' sum of gradients times the learning rate.

        Scaled so, the sums give the same leaves if the rate is changed.
        """
        nodes = Tree.join(self.trees)
        self.totals = [*map(_with_least_hessians, self.trees, self.totals)]
        totals = np.concatenate(self.totals)
        if self.settings.monotone:
            values = np.concatenate([self._corrected(i, 0) for i in range(len(self.trees))])
        else:
            values = leaf_values(totals, self.settings) + np.concatenate(self.corrections)
        # A gain is in units of weight, so it follows its node's.
        growth = np.divide(
            totals[:, 1], nodes.hessian, np.ones(len(totals)), where=nodes.hessian > 1e-100
        )
        nodes = nodes.with_leaves(values)._replace(
            gain=nodes.gain * growth, hessian=totals[:, 1].copy()
        )
        trees = nodes.split([len(tree.left) for tree in self.trees])
        model = replace(self.model, intercept=self.intercept, trees=trees)
        return model, totals[:, 0] * self.settings.learning_rate

    @cached_property
    def _grower(self) -> Grower:
        codes = encode_table(self.model.bins, self.table, self.n_threads)
        return new_grower(codes, self.model, self.everyone, self.settings, self.n_threads)

    def _propose(self, index: int) -> tuple[Tree, NDArray[Any]]:
        number, output = divmod(index, self.model.n_outputs)
        return self._grower.propose(f"{number} of update {self.number}", output)

    def _share_out_of_range(self) -> float:
        """Of the new rows, beyond chance, in the column where most pass all the old numbers.

        No leaf sets such rows apart until a tree splits on that column.
        """
        if not self.n_made or not isinstance(values := self.rows.values, np.ndarray):
            return 0
        old, new = values[: self.new.start], values[self.new]
        shares = ((new < np.fmin.reduce(old)) | (new > np.fmax.reduce(old))).mean(axis=0)
        shares[self.model.schema.category_columns] = 0
        return float(shares.max()) - 2 / math.sqrt(len(new))

    def _errors(self) -> Vector:
        errors: Vector = np.sum([pairs[:, 0] ** 2 for pairs in self.old_pairs], axis=0)
        return errors

    def _in_order(self, tree: Tree, values: Vector, weights: Vector) -> Vector:
        return (
            in_order(tree, values, weights, self.directions) if self.settings.monotone else values
        )

    def _values(self, index: int) -> Vector:
        """A tree's leaves by its sums, without its corrections."""
        totals = self.totals[index]
        return self._in_order(self.trees[index], leaf_values(totals, self.settings), totals[:, 1])

    def _fitted(self, tree: Tree, totals: Vector) -> Tree:
        values = self._in_order(tree, leaf_values(totals, self.settings), totals[:, 1])
        return tree._replace(value=values, hessian=totals[:, 1])

    def _corrected(self, index: int, steps: Vector | float) -> Vector:
        values = self._values(index) + self.corrections[index] + steps
        return self._in_order(self.trees[index], values, self.totals[index][:, 1])

    def _take_steps(self, index: int, steps: Vector) -> Vector:
        """Add to a tree's corrections as much of the steps as constraints allow, and return it."""
        if self.settings.monotone:
            steps = self._corrected(index, steps) - self._values(index) - self.corrections[index]
        self.corrections[index] = self.corrections[index] + steps
        return steps

    def _first_shifts(self) -> list[Vector]:
        """For each output, [rows, 2]: how far old weight's gradient has moved, and its hessian."""
        older, steps = self.rows.weights - self.new_weights, self.intercept - self.model.intercept
        return [
            (older * pairs[:, 1])[:, None] * [step, 1]
            for pairs, step in zip(self.old_pairs, steps, strict=True)
        ]

    def _shift_sums(self, index: int, shifts: Vector) -> None:
        """Move a tree's old gradients as far as those of the rows in hand have moved."""
        totals, (moved, hessians) = self.totals[index], self._sum(index, slice(None), shifts).T
        totals[:, 0] += moved * np.minimum(ratio(totals[:, 1], hessians), _MOST_STRETCH)

    def _regrow(self, index: int, output: int) -> bool:
        """Grow a tree, and return whether it replaced the old one.

        Later trees have mended the old one's errors, so one that is merely as good does harm.
        The old one also has credit for what it knows of weight that no row in hand speaks for.
        """
        if output:
            self.everyone.differentiate(output)
        borrowed = self.rows.weights - self.rows.own_weights
        self.everyone.subtract_gradients(borrowed * self.old_pairs[output][:, 0])
        sums = self._sum(index, slice(None), self.everyone.pairs)
        refitted = self._fitted(self.trees[index], sums)
        tree, leaves = self._propose(index)
        totals = np.empty((len(tree.left), 2))
        sum_pairs(leaves, self.everyone.pairs, tree.left, totals)
        fresh = self._fitted(tree, totals)  # to all rows, of which it may have seen a sample
        unseen = np.maximum(self.totals[index][:, 1] - _MOST_STRETCH * sums[:, 1], 0)
        lost = _spread(self.trees[index]._replace(hessian=unseen), _mean(fresh))
        if _explained(refitted) + lost > self.good_enough * _explained(fresh):
            return False
        if self.settings.smoothing:
            # Kept in the sums, as after `fit`, so that new rows outweigh it.
            values = smoothed(fresh, fresh.value, self.everyone.total_weight, self.settings)
            totals[:, 0] = _implied_gradients(fresh._replace(value=values), self.settings)
        self.trees[index], self.leaves[index], self.totals[index] = tree, leaves, totals
        self.corrections[index] = np.zeros(len(tree.left))
        return True

    def _derivatives(self, scores: Vector) -> Iterator[Vector]:
        """Each output's gradients and hessians, for a unit of weight."""
        return self._scored(slice(None), None, scores).derivatives()

    def _sum(self, index: int, rows: slice, pairs: NDArray[np.floating]) -> Vector:
        left = self.trees[index].left
        totals = np.empty((len(left), 2))
        sum_pairs(self.leaves[index][rows], pairs, left, totals)
        return totals

    def _scored(self, rows: slice, weights: Vector | None, scores: Vector) -> ScoredRows:
        loss, labels = self.settings.loss, self.rows.labels[rows]
        weights = None if weights is None else weights[rows]
        return ScoredRows(loss, labels, weights, scores[:, rows], self.n_threads, measures=False)


def ratio(above: Vector, below: Vector) -> Vector:
    ratios: Vector = np.divide(above, below, np.zeros(len(above)), where=below > 0)
    return ratios


def _explained(tree: Tree) -> float:
    return _spread(tree, _mean(tree))


def _mean(tree: Tree) -> float:
    values, hessians = tree.value[tree.left == 0], tree.hessian[tree.left == 0]
    return float((hessians * values).sum() / (hessians.sum() or 1))


def _spread(tree: Tree, centre: float) -> float:
    """The weighted squares of the leaves, about `centre`."""
    values, hessians = tree.value[tree.left == 0], tree.hessian[tree.left == 0]
    return float((hessians * (values - centre) ** 2).sum())


def _with_least_hessians(tree: Tree, totals: Vector) -> Vector:
    """No leaf fades to nothing: XGBoost divides by hessians, in float32, to explain a score."""
    if totals[:, 1].min() >= (least := _LEAST_SHARE * totals[0, 1]):
        return totals
    leaves, raised = np.flatnonzero(tree.left == 0).astype(np.uint32), np.empty_like(totals)
    sum_pairs(leaves, np.maximum(totals[leaves], [-np.inf, least]), tree.left, raised)
    return raised


def _implied_gradients(nodes: Tree, settings: Settings) -> Vector:
    """The sums from which `leaf_values` would give these leaves."""
    pulls = np.where(nodes.left, 0, nodes.value) * (nodes.hessian + settings.l2)
    gradients: Vector = -pulls / settings.learning_rate - np.sign(pulls) * settings.l1
    return gradients
