"""An update for the losses whose leaves are quantiles, of which no sums can be kept.

Each row in hand speaks for most older weight with two made-up labels, one on each side of the old
prediction. Their weights make that prediction their quantile exactly, and their distances, which
follow the row's own error, make them dense around it where the true labels were. New rows then move
a leaf in proportion to their share of its weight, and to the spread of its labels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._boosting.data.labels import LocalLabels, Vector
from ogive._boosting.growing.quantiles import label_quantile, leaf_quantiles
from ogive._boosting.growing.sampling import uniform
from ogive._boosting.growing.smoothing import smoothed
from ogive._boosting.model.forest import Tree
from ogive._boosting.updating.relearning import PROBES, Relearning, ratio
from ogive._boosting.updating.stand_ins import scarcity
from ogive._kernels.trees.leaves import add_values

_ERROR_RANGE = 3.0  # a made-up row's error is up to so many times the mean one
_PRIOR_ROWS = 10  # of the mean error, in each leaf
_STEP = 0.5  # of the learning rate
_TRUE_SHARE = 0.3  # of older weight keeps its row's own label, or a change would never add up
# A made-up row's own label is the old prediction. Without a little weight there, a leaf that no new
# row reaches would take the nearest label below it, and so sink a little at every update.
_TIE_SHARE = 1e-3
_WIDENING = 2.0  # of the made-up labels, which so hold the model back half as much as true ones


class Recentring(Relearning):
    """Leaves live in `corrections` alone, and `totals` hold only their weights."""

    def regrows(self, due: NDArray[np.bool_]) -> bool:
        return self._has_all_rows or super().regrows(due)

    def boost(self, fading: float, due: NDArray[np.bool_], *, is_foreign: bool) -> None:
        """Trees that are due may be replaced, in the midst of the others; with every row, all."""
        self.intercept, self.scores = self.model.intercept, self.old_scores.copy()
        self.everyone = self._scored(slice(None), self.rows.weights, self.scores)
        if self._has_all_rows:
            return self._train_afresh()
        self._make_labels()
        arrivals = self.new_weights[self.new, None] * [0, 1]
        for index, tree in enumerate(self.trees):
            self.corrections[index] = np.where(tree.left, 0, tree.value)
            self.totals[index] = self.totals[index] * [0, fading]
            self.totals[index] += self._sum(index, self.new, arrivals)
        for index in np.flatnonzero(due).tolist():
            self._replace_if_better(index)

    def correct(self) -> None:
        """Move every leaf, tree after tree, a little towards the quantile of its residuals."""
        if self._has_all_rows:
            return
        scores = self.scores[0]
        for index, (tree, leaves) in enumerate(zip(self.trees, self.leaves, strict=True)):
            # A leaf that few rows in hand reach still knows how much it has seen.
            held = _sums(leaves, self.rows.weights, len(tree.left))
            trust = ratio(held, np.maximum(held, self.totals[index][:, 1]))
            steps = self._take_steps(index, trust * self._steps(tree, leaves, scores))
            add_values(leaves, steps, scores)

    @cached_property
    def _has_all_rows(self) -> bool:
        return bool(self.rows.weights.sum() <= (1 + 1e-9) * self.rows.own_weights.sum())

    def _train_afresh(self) -> None:
        """Old splits suit the signs of old residuals only. This costs about what mending would."""
        rows, scores, level = self.rows, self.scores[0], self.settings.loss.level
        assert level is not None
        self.intercept = np.array([label_quantile(LocalLabels(rows.labels, rows.weights), level)])
        scores[:] = self.intercept
        for index in range(len(self.trees)):
            self.everyone.begin_round()
            tree, leaves = self._propose(index)
            tree = self._grower.settle(tree, leaves, 0)
            self.trees[index], self.leaves[index] = tree, leaves
            self.totals[index] = self._sum(index, slice(None), self.everyone.pairs) * [0, 1]
            self.corrections[index] = np.where(tree.left, 0, tree.value)

    def _errors(self) -> Vector:
        errors: Vector = np.abs(self.rows.labels - self.old_scores[0])
        return errors

    def _make_labels(self) -> None:
        """Set `labels`, their `weights`, and the rows in hand that are their `owners`."""
        level, older = self.settings.loss.level, self.rows.weights - self.new_weights
        assert level is not None
        self.level, self.rate = level, _STEP * (1 + self.pace) / 2 * self.settings.learning_rate
        true_share = np.full(len(older), _TRUE_SHARE)
        true_share[: self.n_made] = _TIE_SHARE
        true, older = self.new_weights + true_share * older, (1 - true_share) * older
        scores, errors = self.old_scores[0], self._errors() * _WIDENING
        errors[: self.n_made] = self._likely_errors(level)
        below, above = scores - 2 * level * errors, scores + 2 * (1 - level) * errors
        weights = np.concatenate([true, level * older, (1 - level) * older])
        present = np.flatnonzero(weights > 0)
        self.labels = np.concatenate([self.rows.labels, below, above])[present]
        self.weights, self.owners = weights[present], present % self.rows.n_rows

    def _likely_errors(self, level: float) -> Vector:
        """For the made-up rows: in proportion to the new rows' mean error in the same leaves.

        A row's own error will not do. Its pull would grow with its distance, as on a mean.
        """
        errors = self._errors()[self.new]
        pairs = np.stack([errors * (weights := self.rows.weights[self.new]), weights], axis=1)
        usual = self.usual_loss / (1 if self.settings.quantile is None else 2 * level * (1 - level))
        mean = pairs[:, 0].sum() / weights.sum()
        mean += (usual - mean) * scarcity(len(errors))
        probes = range(0, len(self.trees), len(self.trees) // PROBES + 1)
        found = np.zeros(self.n_made)
        for index in probes:
            sums = self._sum(index, self.new, pairs) + _PRIOR_ROWS * weights.mean() * np.array(
                [mean, 1]
            )
            found += (sums[:, 0] / sums[:, 1])[self.leaves[index][: self.n_made]]
        # Some must be near 0, or nothing would hold the old prediction in place.
        likely: Vector = _ERROR_RANGE * found / len(probes) * uniform(self.number, self.n_made)
        return likely

    def _replace_if_better(self, index: int) -> None:
        """A new tree takes over what it can of the old one's values, and then both take a step."""
        scores, weights, old = self.scores[0], self.rows.weights, self.trees[index]
        added = self.corrections[index][self.leaves[index]]
        without = scores - added
        slopes = self._slopes(self.labels - without[self.owners])
        self.everyone.set_pairs(_sums(self.owners, slopes, len(scores)), weights)
        tree, leaves = self._propose(index)
        held = _sums(leaves, weights, len(tree.left))
        values = ratio(_sums(leaves, weights * added, len(tree.left)), held)
        values += self._steps(tree, leaves, without + values[leaves])
        values = smoothed(tree, values, self.everyone.total_weight, self.settings)
        values = self._in_order(tree, values, held)
        rival = scores + self._steps(old, self.leaves[index], scores)[self.leaves[index]]
        if self._loss(without + values[leaves]) < self._loss(rival):
            self.trees[index], self.leaves[index], self.corrections[index] = tree, leaves, values
            self.totals[index] = self._sum(index, slice(None), weights[:, None] * [0, 1])
            scores[:] = without + values[leaves]

    def _steps(self, tree: Tree, leaves: NDArray[Any], scores: Vector) -> Vector:
        residuals = self.labels - scores.take(self.owners)
        # On one thread, as these weights have no exact sums.
        return self.rate * leaf_quantiles(
            tree.left, leaves.take(self.owners), residuals, self.weights, self.level, 1
        )

    def _slopes(self, residuals: Vector) -> Vector:
        signs = (residuals < 0) * (1 - self.level) - (residuals > 0) * self.level
        slopes: Vector = signs * self.weights
        return slopes

    def _loss(self, scores: Vector) -> float:
        residuals = self.labels - scores[self.owners]
        return -float((self._slopes(residuals) * residuals).sum())


def _sums(places: NDArray[Any], terms: NDArray[Any] | None, size: int) -> NDArray[np.float64]:
    """Older NumPy declares these sums to be integers."""
    return np.asarray(np.bincount(places, terms, size), np.float64)
