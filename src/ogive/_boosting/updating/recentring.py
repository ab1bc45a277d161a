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
from ogive._boosting.data.sampling import uniform
from ogive._boosting.growing.smoothing import smoothed
from ogive._boosting.labels import LocalLabels, Survey, Vector
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.monotony import in_order
from ogive._boosting.settings import Settings
from ogive._boosting.updating.relearning import Relearning, ratio
from ogive._boosting.updating.stand_ins import scarcity
from ogive._boosting.updating.sums import TreeSums
from ogive._kernels.trees.leaves import LeafTable
from ogive._kernels.trees.recentring import QuantileRows
from ogive._kernels.trees.relearning import add_rows

ERROR_RANGE = 3.0  # a made-up row's error is up to so many times the mean one
_PRIOR_ROWS = 10  # of the mean error, in each leaf
QUANTILE_DAMPING = 0.5  # times the learning rate
_TRUE_SHARE = 0.3  # of older weight keeps its row's own label, or a change would never add up
# A made-up row's own label is the old prediction. Without a little weight there, a leaf that no new
# row reaches would take the nearest label below it, and so sink a little at every update.
_TIE_SHARE = 1e-3
_WIDENING = 2.0  # of the made-up labels, which so hold the model back half as much as true ones


class Recentring(Relearning):
    def regrows(self, due: list[int]) -> bool:
        return self._has_all_rows or bool(due)

    def boost(self, fading: float, due: list[int], *, is_foreign: bool) -> None:
        """Trees that are due may be replaced, in the midst of the others; with every row, all."""
        self.scores = self.rows.scores.copy()
        self.everyone = self._scored(self.rows.weights, self.scores)
        if self._has_all_rows:
            self._train_afresh()
        else:
            self.rate = QUANTILE_DAMPING * (1 + self.pace) / 2 * self.settings.learning_rate
            self.targets = self._make_labels()
            self.sums.fade(fading)
            # Of the sums that this adds to the leaves, only the weights are wanted.
            unused = np.empty(len(self.sums.hessians))
            add_rows(
                self.sums.kernel, self._new_rows(self.scores.copy()), unused, 0, len(self.leaves)
            )
            self.sums.gradients[:] = 0
            for index in due:
                self._replace_if_better(index)
        self._take_regrown()

    def correct(self) -> None:
        """Move every leaf, tree after tree, a little towards the quantile of its residuals."""
        if not self._has_all_rows:
            self.targets.recentre(self.sums.kernel, self._table(), self.scores, self.rate)

    @cached_property
    def _has_all_rows(self) -> bool:
        return bool(self.rows.weights.sum() <= (1 + 1e-9) * self.rows.own_weights.sum())

    def _train_afresh(self) -> None:
        """Old splits suit the signs of old residuals only. This costs about what mending would."""
        labels = LocalLabels(self.rows.labels, self.rows.weights)
        self.scores[:] = self.intercept = self.settings.loss.intercept(
            labels, Survey.of(labels), None
        )
        for index in range(len(self.leaves)):
            self.everyone.begin_round()
            tree, leaves = self._propose(index)
            tree = self._grower.settle(tree, leaves, 0)
            self.regrown[index] = self._sums_of(tree, leaves), leaves
            self.regrown[index][0].corrections[:] = tree.value

    def _errors(self) -> Vector:
        errors: Vector = np.abs(self.rows.labels - self.rows.scores[0])
        return errors

    def _make_labels(self) -> QuantileRows:
        """Each row's own label, and the two made-up ones."""
        level, older = self.settings.loss.level, self.rows.weights - self.new_weights
        assert level is not None
        true_share = np.full(len(older), _TRUE_SHARE)
        true_share[: self.rows.n_made] = _TIE_SHARE
        true, older = self.new_weights + true_share * older, (1 - true_share) * older
        scores, errors = self.rows.scores[0], self._errors() * _WIDENING
        errors[: self.rows.n_made] = self._likely_errors()
        below, above = scores - 2 * level * errors, scores + 2 * (1 - level) * errors
        labels = np.stack([self.rows.labels, below, above], axis=1)
        weights = np.stack([true, level * older, (1 - level) * older], axis=1)
        return QuantileRows(labels, weights, level)

    def _likely_errors(self) -> Vector:
        """For the made-up rows: in proportion to the new rows' mean error in the same leaves.

        A row's own error will not do. Its pull would grow with its distance, as on a mean.
        """
        errors, weights, n_made = (
            self._errors()[self.new],
            self.rows.weights[self.new],
            self.rows.n_made,
        )
        weighted, prior = errors * weights, _PRIOR_ROWS * weights.mean()
        mean = weighted.sum() / weights.sum()
        mean += (usual_error(self.memory.loss, self.settings) - mean) * scarcity(len(errors))
        found, sizes = np.zeros(n_made), np.diff(self.sums.trees.starts)
        for index in (probes := self._probes()):
            leaves, size = self.leaves[index], sizes[index]
            totals, held = (_sums(leaves[self.new], each, size) for each in (weighted, weights))
            found += ((totals + prior * mean) / (held + prior)).take(leaves[:n_made])
        # Some must be near 0, or nothing would hold the old prediction in place.
        likely: Vector = ERROR_RANGE * found / len(probes) * uniform(self.memory.n_draws, n_made)
        return likely

    def _replace_if_better(self, index: int) -> None:
        """A new tree takes over what it can of the old one's values, and then both take a step."""
        scores, weights, old = self.scores[0], self.rows.weights, self.sums.trees[index]
        added = old.value.take(old_leaves := self.leaves[index])
        without, pairs = scores - added, self.everyone.pairs
        pairs[:, 0], pairs[:, 1] = self.targets.slopes(without)[0], weights
        tree, leaves = self._propose(index)
        fresh = self._sums_of(tree, leaves)
        values = ratio(_sums(leaves, weights * added, len(tree.left)), fresh.hessians)
        values += self._steps(tree, leaves, without + values.take(leaves))
        values = smoothed(tree, values, self.everyone.total_weight, self.settings)
        values = in_order(tree, values, fresh.hessians, self.sums.directions)
        mine = without + values.take(leaves)
        rival = scores + self._steps(old, old_leaves, scores).take(old_leaves)
        if self.targets.slopes(mine)[1] < self.targets.slopes(rival)[1]:
            self.regrown[index], fresh.corrections[:], scores[:] = (fresh, leaves), values, mine

    def _sums_of(self, tree: Tree, leaves: NDArray[Any]) -> TreeSums:
        pairs = np.zeros((len(leaves), 2))
        pairs[:, 1] = self.rows.weights
        return self.sums.of_rows(tree, leaves, pairs)

    def _steps(self, tree: Tree, leaves: NDArray[Any], scores: Vector) -> Vector:
        table = LeafTable(leaves[None], np.array([0, len(tree.left)]), 1)
        return self.rate * self.targets.quantiles(table, scores)


def usual_error(usual_loss: float, settings: Settings) -> float:
    """About the mean distance from label to prediction of a model with this mean loss."""
    level = settings.quantile
    return usual_loss if level is None else usual_loss / (2 * level * (1 - level))


def _sums(leaves: NDArray[Any], terms: Vector, size: int) -> Vector:
    """Older NumPy declares these sums to be integers."""
    return np.asarray(np.bincount(leaves, terms, size), np.float64)
