"""The quick way to learn a batch that is a small share of the weight.

The rows are added to the leaves' sums, and correct them, as in any update. But no rows are made up
to hold the old scores in place. The leaves' hessians do that for the overall level, which every
tree would otherwise move by the same evidence.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.labels import Vector
from ogive._boosting.model.memory import MOST_CREDIT, Memory
from ogive._boosting.model.monotony import directions_of
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.bursts import probe_trees
from ogive._boosting.updating.recentring import ERROR_RANGE, QUANTILE_DAMPING, usual_error
from ogive._boosting.updating.relearning import DAMPING, ratio
from ogive._boosting.updating.schedule import NewRows, trees_earned
from ogive._boosting.updating.stand_ins import trust_in_stand_ins
from ogive._boosting.updating.sums import TreeSums
from ogive._kernels.trees.leaves import LeafTable
from ogive._kernels.trees.relearning import ScoredLeaves, add_rows, correct_leaves

_LARGEST_SHARE = 1 / 32  # of the weight
# Each tree moves by the learning rate, so all together could move this far towards the batch.
_LARGEST_PULL = 1 / 3
_LARGEST_LOCAL_PULL = 1 / 32  # the same, where rows of one region err together
_WAITING_TREES = 1 / 32  # the share of them that may wait, if that is more than one
_WILD_MEAN = 20  # times the median error
_MOST_QUANTILE_ROWS = 32  # more rows teach a quantile noticeably more in a full update


def learn_small_batch(
    model: Model,
    memory: Memory,
    new: NewRows,
    old_pairs: list[Vector],
    settings: Settings,
    n_threads: int | None,
) -> tuple[Model, Memory, Vector] | None:
    """The next model and memory, and the rows' new scores. None if it takes a full update.

    `old_pairs` are the `weighted_pairs` at the rows' present scores.
    """
    rows, loss, n_rounds = new.rows, settings.loss, len(model.losses)
    trust, most_credit = max(trust_in_stand_ins(rows.n_rows), new.share), memory.credit.max()
    earned = trees_earned(n_rounds, new.share, 0, trust)
    most_waiting = min(max(_WAITING_TREES * n_rounds, 1), MOST_CREDIT)
    if most_credit + earned >= most_waiting:
        return None
    sums = TreeSums.of_model(
        model, memory.gradients, settings, directions_of(settings, model.schema)
    )
    sums.fade(new.fading)
    if (level_steps := _level_steps(model, new, old_pairs, sums, settings)) is None:
        return None

    trees, n_outputs, faded = sums.trees, model.n_outputs, sums.hessians.copy()
    table = LeafTable(new.leaves, trees.starts, threads.thread_count(n_threads))
    scores = model.intercept[:, None].repeat(rows.n_rows, axis=1)
    scored = ScoredLeaves(table, scores, rows.labels, rows.weights, None, loss)
    add_rows(sums.kernel, scored, np.empty(len(faded)), 0, len(trees))

    def crowding() -> float:
        arrived = sums.hessians - faded
        return float((arrived * ratio(arrived, sums.hessians)).sum() / (arrived.sum() or 1))

    error_share = new.share / (new.share + (1 - new.share) / max(new.loss_ratio, 1e-300))
    if foreign := new.foreign_share(error_share, crowding, model.schema):
        earned = trees_earned(n_rounds, new.share, foreign, trust)
        if most_credit + earned >= 1:
            return None

    if loss.level is None:
        table.add(sums.corrections, scores, 0, len(trees))
        damping = DAMPING
    else:
        sums.gradients[:], scores, damping = 0, new.scores, QUANTILE_DAMPING
    for output, pairs in enumerate(weighted_pairs(memory, new, scores, settings)):
        correct_leaves(sums.kernel, table, pairs, output, n_outputs, damping)
    moved = sums.kernel.means(sums.kernel.fitted(True) - trees.nodes.value)
    back = (level_steps - moved.reshape(n_rounds, n_outputs).sum(axis=0)) / n_rounds
    sums.corrections += back if n_outputs == 1 else np.tile(back, n_rounds).repeat(trees.sizes)
    model, gradients = sums.finish(model)
    return model, replace(memory, credit=memory.credit + earned, gradients=gradients), scores


def is_small(new: NewRows, memory: Memory, settings: Settings, n_rounds: int) -> bool:
    if new.share > min(_LARGEST_SHARE, _LARGEST_PULL / (n_rounds * settings.learning_rate)):
        return False
    if settings.loss.level is None:
        return True
    # A quantile's steps follow the mean error. If wild labels have raised it, they would overshoot.
    errors = np.sort(np.abs(new.rows.labels - new.scores[0]))
    is_usual = usual_error(memory.loss, settings) <= _WILD_MEAN * errors[len(errors) // 2]
    return bool(is_usual) and len(errors) <= _MOST_QUANTILE_ROWS


def _level_steps(
    model: Model, new: NewRows, old_pairs: list[Vector], sums: TreeSums, settings: Settings
) -> Vector | None:
    """How far each output should move overall. None if a class or region has much to learn."""
    loss, steps, n_rounds = settings.loss, [], len(model.losses)
    probes = probe_trees(model)
    held = sums.hessians[sums.trees.starts[-model.n_outputs - 1 : -1]].tolist()  # by the last round
    for output, pairs in enumerate(old_pairs):
        old, pull = held[output], _local_pull(new, pairs, sums, probes[output])
        if pull * n_rounds * settings.learning_rate > _LARGEST_LOCAL_PULL:
            return None
        # If a class's chances are right, its squared gradients are about its hessians.
        surprise = (pairs[:, 0] ** 2 / new.rows.weights).sum() if loss.most_classes else 0
        if surprise > 2 * _LARGEST_SHARE * old:
            return None
        gradient, hessian = pairs.sum(axis=0).tolist()
        step = -gradient / max(old + hessian, 1e-200)
        steps.append(min(max(step, -loss.largest_step), loss.largest_step))
    return np.array(steps)


def _local_pull(new: NewRows, pairs: Vector, sums: TreeSums, trees: NDArray[np.intp]) -> float:
    """The share of a row's error that a full step of one tree removes, thanks to the other rows in
    its leaf, and beyond the overall level. It is about 0 for a random sample of the stream.

    Every tree would take that step by the same evidence, and only the level is brought back.
    """
    if len(pairs) == 1:
        return 0
    gradients, hessians = pairs.T
    roots = sums.trees.starts[trees, None]
    nodes = new.leaves[trees] + roots  # [trees, rows]
    totals = np.bincount(nodes.ravel(), np.tile(gradients, len(trees)))
    in_leaf = (totals[nodes] - gradients) / (sums.hessians[nodes] + hessians + 1e-200)
    overall = (gradients.sum() - gradients) / (sums.hessians[roots] + hessians + 1e-200)
    removed = ((in_leaf - overall) * (gradients * hessians)).sum() / len(trees)
    return float(removed / ((gradients * gradients).sum() or 1))


def weighted_pairs(
    memory: Memory, new: NewRows, scores: Vector, settings: Settings
) -> list[Vector]:
    """Each output's gradients and hessians, [rows, 2]."""
    rows, level = new.rows, settings.loss.level
    if level is None:
        scored = ScoredRows(settings.loss, rows.labels, None, scores, 1, measures=False)
        return [pairs * rows.weights[:, None] for pairs in scored.derivatives()]
    # A quantile moves by the weight that passes it, over the density of the labels around it. That
    # is taken as among the labels that `Recentring` makes up.
    width = 2 * ERROR_RANGE * usual_error(memory.loss, settings)
    slopes = (scores[0] > rows.labels) * (1 - level) - (scores[0] < rows.labels) * level
    return [np.stack([width * slopes * rows.weights, rows.weights], axis=1)]
