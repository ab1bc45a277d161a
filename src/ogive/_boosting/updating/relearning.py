"""The two passes of an update over the trees. docs/updating.md explains the method."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.caching import cached_property
from ogive._boosting.data.coded import encode_table
from ogive._boosting.data.compressed import Values, joined, table_of
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.grower import Grower
from ogive._boosting.growing.smoothing import smoothed
from ogive._boosting.labels import LocalLabels, Survey, Vector
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.memory import Memory
from ogive._boosting.model.monotony import directions_of
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.schedule import NewRows
from ogive._boosting.updating.stand_ins import scarcity
from ogive._boosting.updating.sums import TreeSums, implied_gradients
from ogive._kernels.trees.leaves import LeafTable, add_values, follow_steps, sum_pairs
from ogive._kernels.trees.relearning import ScoredLeaves, add_rows, correct_leaves

_GOOD_ENOUGH = 0.8  # old splits stay if they explain this share of what new ones would
DAMPING = 0.6  # times the learning rate, in the pass that corrects the whole model
_ANCHOR = 0.5  # the share of the way back to the old scores that old weight asks for
_PROBES = 8  # about so many trees tell whether new rows crowd into a few leaves
_MOST_STRETCH = 2  # the rows in hand speak for at most so many times their hessian in a leaf


class RowsInHand(NamedTuple):
    """All the rows that an update works on: made-up ones, then kept ones, then the new ones.

    Weight that a row carries for dropped rows, beyond its own, is *borrowed*. Their labels are
    gone, and the row's own would only add noise, so it is labelled with the old model's prediction.
    """

    values: Sequence[Values]  # in parts, which are joined only if a tree is regrown
    labels: Vector
    weights: Vector
    own_weights: Vector
    leaves: NDArray[Any]  # [trees, rows], in the old model
    scores: Vector  # [outputs, rows], the same
    n_made: int
    n_old: int  # made up or kept


class Relearning:
    """Call `boost`, `correct` and `result`, in that order."""

    def __init__(
        self,
        model: Model,
        memory: Memory,
        rows: RowsInHand,
        settings: Settings,
        n_threads: int | None,
    ) -> None:
        self.model, self.memory, self.rows, self.settings = model, memory, rows, settings
        self.n_threads = threads.thread_count(n_threads)
        self.new, n_new = slice(rows.n_old, None), len(rows.labels) - rows.n_old
        self.new_weights = np.append(np.zeros(rows.n_old), rows.own_weights[self.new])
        self.sums = TreeSums.of_model(
            model, memory.gradients, settings, directions_of(settings, model.schema)
        )
        self.leaves, self.scores, self.intercept = rows.leaves, rows.scores, model.intercept
        self.regrown: dict[int, tuple[TreeSums, NDArray[Any]]] = {}  # with the rows' leaves
        # For a unit of weight, a gradient less this one is that of the old prediction as a label.
        self.old_pairs = list(self._derivatives(rows.scores))

        made = rows.weights[: rows.n_made] / (rows.weights[: rows.n_old].sum() or 1)
        made_up, scarce = float(made.sum()), scarcity(n_new)
        # Made-up rows are a poor guide if they come from few new ones, or if only a few of them
        # are like the old ones, and so hold the weight. Old splits then stay more often.
        uneven = 1 - made_up * made_up / (float((made * made).sum()) * len(made) or 1)
        self.good_enough = _GOOD_ENOUGH * (1 - made_up * max(scarce, uneven) / 2)
        # Otherwise regrown trees do most of the learning, and made-up rows have no labels to undo
        # a long step.
        self.pace = 1 - made_up * (1 - max(scarce, uneven * uneven * uneven)) * 2 / 3

    def foreign_share(self, new: NewRows) -> float:
        """Made-up rows have no errors of their own, so theirs are scaled from the new rows'."""
        weights, n_made, squares = self.new_weights, self.rows.n_made, self._errors()
        new_total = (weights * squares).sum()
        squares[:n_made] = new_total / weights.sum() / max(new.loss_ratio, 1e-300)
        error_share = float(new_total / ((self.rows.weights * squares).sum() or 1))
        return new.foreign_share(error_share, self._crowding, self.model.schema if n_made else None)

    def regrows(self, due: list[int]) -> bool:
        """Whether `boost` will grow any tree."""
        return bool(due)

    def boost(self, fading: float, due: list[int], *, is_foreign: bool) -> None:
        """Go through the trees again. Those that are due may be replaced.

        The others keep their splits, and add the new rows to their faded sums. Foreign rows move
        the early trees far, so the later ones' old sums must follow the old rows' scores.
        """
        rows, n_outputs = self.rows, self.model.n_outputs
        self._renew_intercept(due)
        self.scores = self.intercept[:, None].repeat(len(rows.labels), axis=1)
        self.everyone = self._scored(rows.weights, self.scores)
        self.shifts = self._first_shifts() if is_foreign and rows.n_old else None
        self.old_values = self.sums.kernel.fitted() if is_foreign else None
        self.sums.fade(fading)
        values, old_rows = np.empty(len(self.sums.hessians)), self._table(slice(rows.n_old))
        new_rows = self._new_rows(self.scores)

        def advance(first: int, last: int, *, with_old_rows: bool = True) -> int:
            following = old_rows, self.shifts, self.old_values, _MOST_STRETCH
            add_rows(self.sums.kernel, new_rows, values, first, last, *following)
            if with_old_rows:
                old_rows.add(values, self.scores[:, : rows.n_old], first, last)
            return last

        done = 0
        for index in due:
            if done <= (round_start := index - index % n_outputs):
                done = advance(done, round_start)
                self.everyone.begin_round()  # each class's gradients rest on all scores as of now
            done = advance(done, index) + self._regrow(index)
        advance(done, len(self.model.trees), with_old_rows=False)
        self._take_regrown()
        self.scores = self.intercept[:, None].repeat(len(rows.labels), axis=1)
        values = self.sums.kernel.fitted() + self.sums.corrections
        self._table().add(values, self.scores, 0, len(self.model.trees))

    def correct(self) -> None:
        """Take a damped Newton step in every leaf, tree after tree, from the whole model's scores.

        New rows pull towards their labels. All older weight pulls towards the old scores instead,
        which sum up the whole stream: its labels, used at every update, would be learned by heart.
        """
        n_outputs, new, table = self.model.n_outputs, self.new_weights, self._table()
        older = self.rows.weights - new
        for output, pairs in enumerate(self._derivatives(self.scores)):
            gradients, hessians = pairs.T
            change = gradients - self.old_pairs[output][:, 0]
            # The overall level is pulled back all the way, so that it fades at the stated rate.
            level = hessians * ((older * change).sum() / ((older * hessians).sum() or 1))
            pairs[:, 0] = new * gradients + older * (_ANCHOR * change + (1 - _ANCHOR) * level)
            pairs[:, 1] *= self.rows.weights
            correct_leaves(self.sums.kernel, table, pairs, output, n_outputs, DAMPING * self.pace)

    def result(self) -> tuple[Model, Vector]:
        """As `TreeSums.finish`."""
        model, gradients = self.sums.finish(self.model)
        if self.intercept is not model.intercept:
            model = replace(model, intercept=self.intercept)
        return model, gradients

    def _regrow(self, index: int) -> bool:
        """Grow a tree, and return whether it replaced the old one.

        Later trees have mended the old one's errors, so one that is merely as good does harm.
        The old one also has credit for what it knows of weight that no row in hand speaks for.
        """
        if output := index % self.model.n_outputs:
            self.everyone.differentiate(output)
        pairs, old, nodes = self.everyone.pairs, self.sums.trees[index], self.sums.trees.span(index)
        pairs[:, 0] -= self._borrowed_gradients[output]
        refitted = self.sums.of_rows(old, self.leaves[index], pairs)
        tree, leaves = self._propose(index)
        fresh = self.sums.of_rows(
            tree, leaves, pairs
        )  # all rows, of which it may have seen a sample
        values = fresh.kernel.fitted()
        mean, explained = _mean_and_spread(tree, values, fresh.hessians)
        _, kept = _mean_and_spread(old, refitted.kernel.fitted(), refitted.hessians)
        unseen = np.maximum(self.sums.hessians[nodes] - _MOST_STRETCH * refitted.hessians, 0)
        lost = (unseen * (old.value - mean) ** 2)[old.left == 0].sum()
        if kept + lost > self.good_enough * explained:
            return False

        if (
            self.settings.smoothing
        ):  # kept in the sums, as after `fit`, so that new rows outweigh it
            tree = tree._replace(hessian=fresh.hessians)
            values = smoothed(tree, values, self.everyone.total_weight, self.settings)
            fresh.gradients[:] = implied_gradients(tree._replace(value=values), self.settings)
            values = fresh.kernel.fitted()
        self.regrown[index] = fresh, leaves
        add_values(leaves, values, self.scores[output])
        if self.shifts is not None and self.old_values is not None:
            n_old, shifts = self.rows.n_old, self.shifts[output]
            follow_steps(self.leaves[index, :n_old], -self.old_values[nodes], shifts)
            follow_steps(leaves[:n_old], values, shifts)
        return True

    def _take_regrown(self) -> None:
        self.sums = self.sums.replacing({i: sums for i, (sums, _) in self.regrown.items()})
        for index, (_, leaves) in self.regrown.items():
            if leaves.itemsize > self.leaves.itemsize:
                self.leaves = self.leaves.astype(leaves.dtype)
            self.leaves[index] = leaves

    def _renew_intercept(self, due: list[int]) -> None:
        """Of each output whose trees are all due."""
        loss, n_outputs = self.settings.loss, self.model.n_outputs
        counts = Counter(index % n_outputs for index in due)
        if renewed := [each for each, count in counts.items() if count == len(self.model.losses)]:
            labels, self.intercept = (
                LocalLabels(self.rows.labels, self.rows.weights),
                self.intercept.copy(),
            )
            fresh = loss.intercept(labels, Survey.of(labels), loss.count_classes(n_outputs))
            self.intercept[renewed] = fresh[renewed]

    def _first_shifts(self) -> Vector:
        """[outputs, old rows, 2]: how far each row's gradient has moved, and its hessian."""
        old, steps = slice(self.rows.n_old), self.intercept - self.model.intercept
        hessians = np.array([pairs[old, 1] for pairs in self.old_pairs]) * self.rows.weights[old]
        return np.stack([hessians * steps[:, None], hessians], axis=2)

    def _crowding(self) -> float:
        """The new rows' mean share of the weight in the leaves that they reach."""
        pairs, shares = np.stack([self.new_weights, self.rows.weights], axis=1), []
        for index in self._probes():
            left = self.sums.trees.nodes.left[self.sums.trees.span(index)]
            sum_pairs(self.leaves[index], pairs, left, totals := np.empty((len(left), 2)))
            arrived, held = totals[left == 0].T
            shares.append((arrived * ratio(arrived, held)).sum() / arrived.sum())
        return float(np.mean(shares))

    def _probes(self) -> range:
        return range(0, len(self.model.trees), len(self.model.trees) // _PROBES + 1)

    def _errors(self) -> Vector:
        errors: Vector = np.sum([pairs[:, 0] ** 2 for pairs in self.old_pairs], axis=0)
        return errors

    @cached_property
    def _borrowed_gradients(self) -> list[Vector]:
        borrowed = self.rows.weights - self.rows.own_weights
        return [borrowed * pairs[:, 0] for pairs in self.old_pairs]

    @cached_property
    def _grower(self) -> Grower:
        table = table_of(joined(self.rows.values), self.model.schema)
        codes = encode_table(self.model.bins, table, self.n_threads)
        return Grower(codes, self.model, self.everyone, self.settings, self.n_threads)

    def _propose(self, index: int) -> tuple[Tree, NDArray[Any]]:
        number, output = divmod(index, self.model.n_outputs)
        return self._grower.propose(f"{number} of update {self.memory.n_draws}", output)

    def _table(self, rows: slice = slice(None)) -> LeafTable:
        return LeafTable(self.leaves[:, rows], self.sums.trees.starts, self.n_threads)

    def _new_rows(self, scores: Vector) -> ScoredLeaves:
        new, loss, normalizers = self.new, self.settings.loss, self.everyone.normalizers
        rows = self._table(new), scores[:, new], self.rows.labels[new], self.new_weights[new]
        own = None if normalizers is None else normalizers[new]
        return ScoredLeaves(*rows, own, loss)

    def _derivatives(self, scores: Vector) -> Iterator[Vector]:
        """Each output's gradients and hessians, for a unit of weight."""
        return self._scored(None, scores).derivatives()

    def _scored(self, weights: Vector | None, scores: Vector) -> ScoredRows:
        loss, labels = self.settings.loss, self.rows.labels
        return ScoredRows(loss, labels, weights, scores, self.n_threads, measures=False)


def ratio(above: Vector, below: Vector) -> Vector:
    ratios: Vector = np.divide(above, below, np.zeros(len(above)), where=below > 0)
    return ratios


def _mean_and_spread(tree: Tree, values: Vector, hessians: Vector) -> tuple[float, float]:
    """The weighted mean of the leaves, and their weighted squares about it."""
    is_leaf = tree.left == 0
    values, hessians = values[is_leaf], hessians[is_leaf]
    mean = float((hessians * values).sum() / (hessians.sum() or 1))
    return mean, float((hessians * (values - mean) ** 2).sum())
