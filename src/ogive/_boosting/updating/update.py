"""`Booster.update`: what is forgotten, which trees are regrown, and which rows are kept."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.limits import MAX_COUNT
from ogive._binning.bins import Bins, numbered
from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.compressed import has_sparse_nan, row_cells
from ogive._boosting.data.labels import LocalLabels, Vector, too_large, total_weight, weight_scale
from ogive._boosting.data.preparation import check_size
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.data.ties import count_ties
from ogive._boosting.growing.monotony import directions_of
from ogive._boosting.growing.sampling import key_of
from ogive._boosting.losses import Loss, check_class_count
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.admission import admitting
from ogive._boosting.updating.marginals import Marginals, WeightedColumns, guessed
from ogive._boosting.updating.memory import MAX_HISTORY, Memory
from ogive._boosting.updating.outliers import LabelSpread, check_first_labels, check_weights
from ogive._boosting.updating.recentring import Recentring
from ogive._boosting.updating.relearning import Relearning
from ogive._boosting.updating.renumbering import recut
from ogive._boosting.updating.replay import ENOUGH_ROWS, Sample, measure_worth
from ogive._boosting.updating.stand_ins import stand_ins
from ogive._kernels.trees.objectives import exponential, logarithm

_REGROWTH = 0.35  # the share of the trees regrown while the evidence is renewed e-fold
_FOREIGN_PACE = 1.5  # foreign rows renew the evidence about them so many times as fast as the rest
_SAMPLING_ERROR = 0.05  # kept rows that lack no more of the old weight are a sample of it all
_WAITING_SHARE = 1 / 64  # of the kept rows, and of the weight
_MOST_GROWTH = 1e12  # of a tree's sums after a warm start, which must stay finite
_SAFE_SUM = 1e36  # of gradients: well under what is refused
_WORKING_BYTES = 2**30  # for a batch's values, scores and leaves; a larger batch is sampled


def check_batch(model: Model | None, batch: LabelledRows, loss: Loss) -> None:
    """Refuse a label or a weight that would spoil the model."""
    if model is None:
        if loss.minds_outliers:
            check_first_labels(batch.labels, batch.weights)
        return
    if spread := _spread_of(model, loss):
        spread.check(batch.labels, batch.weights)
    if batch.weights is not None:
        check_weights(batch.weights, model.remembered(loss).seen, _scale_of(batch, model))


def _scale_of(batch: LabelledRows, model: Model) -> float:
    """The model's scale of weights, unless the batch's are plainly in other units.

    So are those of a batch without weights, and of a small one whose weights sum to 1 as the first
    one's did. A few rows may all be heavy by chance.
    """
    if batch.weights is None or model.weight_scale == 1:
        return 1.0
    weights = batch.weights[batch.weights > 0]
    usual = float(np.median(weights))  # which one wild weight does not move
    if model.weight_scale > weight_scale(usual, 1) * (2 + 100 / len(weights)):
        return weight_scale(total_weight(weights, weights), len(weights))
    return model.weight_scale


def _spread_of(model: Model, loss: Loss) -> LabelSpread | None:
    """An earlier release saved none. The first round's loss then bounds the farthest label."""
    if model.spread is not None or not loss.minds_outliers:
        return model.spread
    centre = float(loss.predict_row(model.intercept.tolist()))
    squares = model.losses[0][0] * model.remembered(loss).seen
    return LabelSpread(centre, min(math.sqrt(squares), 1e300) if squares > 0 else 0.0, 1.0)


@dataclass
class Updater:
    settings: Settings
    given_bins: Bins | None
    n_threads: int | None

    def update(self, model: Model, batch: LabelledRows) -> Model:
        """Return the model after a batch of positive weight, whose columns are the model's."""
        settings, scale = self.settings, _scale_of(batch, model)
        check_size(batch.table, (self.given_bins or settings).max_bins)
        if batch.weights is not None and scale != 1:
            with np.errstate(over="ignore"):
                batch = batch._replace(weights=batch.weights * scale)
        model = before = self._with_classes_of(batch, model.named_after(batch.table.schema))
        if self.given_bins is None:
            model = admitting(model, batch, settings, self.n_threads)
        directions_of(settings, model.schema)  # a column may have just found its kind
        given, batch = batch, batch._replace(table=numbered(batch.table, model.bins))
        memory = model.remembered(settings.loss)
        rows = self._draw(model, batch, memory)
        leaves = model.forest.find_leaves(rows.table(model.schema), self.n_threads)
        if model.bins is before.bins:
            loss = self._mean_loss(rows, model.scores_at(leaves))
        else:  # a category that has just lost its code is no longer predicted as it was
            loss = self._mean_loss(given, before.scores(given.table, self.n_threads))
        losses = np.append(memory.batch_losses, loss)[-MAX_HISTORY:]
        if self.given_bins is not None:
            model = model.noting(ties=count_ties(model.bins, batch, model.ties, self.n_threads))
        had_nan = model.had_sparse_nan or has_sparse_nan(batch.table)
        spread = _spread_of(model, settings.loss)
        spread = spread and spread.including(LocalLabels(batch.labels, batch.weights))
        memory = replace(memory, waiting=Sample.join([memory.waiting, rows]), batch_losses=losses)
        model = model.noting(memory=memory, spread=spread, had_sparse_nan=had_nan)
        if self._can_wait(memory):
            return model
        with np.errstate(all="ignore"):  # an overflow is refused by the checks of sums and trees
            return self._learn(model, memory, leaves, scale)

    def begin(self, model: Model) -> Model:
        """Conclude a first update, which had no model to measure its batch on."""
        memory = replace(model.remembered(self.settings.loss), batch_losses=np.array([np.nan]))
        return replace(model, memory=memory)

    def extended(self, model: Model, n_old_rounds: int, added: float) -> Model:
        """Conclude a warm start, whose rounds after the old ones were fitted to `added` weight.

        Every tree now rests on all the weight, or updates would move it as if it knew a part.
        """
        memory, n_old = model.remembered(self.settings.loss), n_old_rounds * model.n_outputs
        weight = memory.weight + added
        growth = [min(weight / each, _MOST_GROWTH) for each in (memory.weight, added)]
        with np.errstate(over="ignore"):
            hessians = [tree.hessian * growth[i >= n_old] for i, tree in enumerate(model.trees)]
            gradients = memory.gradients * growth[0]
        if not np.isfinite(np.concatenate([*hessians, gradients, [memory.seen + weight]])).all():
            raise too_large()
        trees = tuple(
            tree._replace(hessian=own) for tree, own in zip(model.trees, hessians, strict=True)
        )
        memory = replace(
            memory,
            seen=memory.seen + added,
            weight=weight,
            loss=model.losses[-1][0],
            gradients=gradients,
        )
        return replace(model, trees=trees, memory=memory)

    def remember(self, model: Model, rows: Sample) -> Model:
        """Keep a sample of the rows that `model` was just trained on, beside any earlier ones."""
        if (memory := model.memory) is None:
            weight = float(rows.weights.sum())
            memory = replace(model.remembered(self.settings.loss), seen=weight, weight=weight)
        rows = Sample.join([memory.kept, rows])
        scores = model.scores(rows.table(model.schema), self.n_threads)
        return model.noting(memory=self._keep(memory, rows, scores, None))

    def _mean_loss(self, rows: Sample | LabelledRows, scores: Vector) -> float:
        """Refuses rows whose gradients are too large."""
        scored = ScoredRows(self.settings.loss, rows.labels, rows.weights, scores, self.n_threads)
        loss = scored.begin_round()
        scored.check_sums()
        return loss

    def _can_wait(self, memory: Memory) -> bool:
        """Rows that might be refused cannot: every later batch would be refused along with them."""
        new, n_kept = memory.waiting, memory.kept.n_rows
        largest = self.settings.loss.gradient_scale(new.labels)
        return bool(
            new.n_rows < _WAITING_SHARE * n_kept
            and new.weights.sum() < _WAITING_SHARE * memory.weight
            and largest * max(memory.weight, n_kept) < _SAFE_SUM
        )

    def _learn(self, model: Model, memory: Memory, leaves: NDArray[Any], scale: float) -> Model:
        """Take in the waiting rows, the last of which reach these leaves and had this `scale`."""
        new, settings = memory.waiting, self.settings
        arrived = total_weight(new.labels, new.weights)
        if (seen := memory.seen + arrived) == math.inf:
            raise too_large()
        fading = memory.seen / seen
        if settings.half_life is not None:
            half_lives = arrived / scale / settings.half_life
            fading = exponential(max(-math.log(2) * half_lives, -700))
        weight = memory.weight * fading + arrived
        rows = real = Sample.join([memory.kept.scaled(fading), new])
        leaves = self._leaves_in_hand(model, memory, real, leaves)
        old_marginals, marginals = self._marginals(model, memory, arrived / weight)

        # Made-up rows stand for the old weight of which no sample was kept.
        lacking = weight - float(real.weights.sum())
        if lacking > max(_SAMPLING_ERROR * memory.weight * fading, 1e-9 * weight):
            key = key_of(settings.seed, f"stand-ins {memory.n_draws}")
            given = new, lacking, settings.loss, key, self.n_threads
            made, found = stand_ins(model, old_marginals, *given)
            rows, leaves = Sample.join([made, real]), np.concatenate([found, leaves], axis=1)
        n_made, n_old = rows.n_rows - real.n_rows, rows.n_rows - new.n_rows
        rows = rows._replace(
            weights=rows.weights * max(weight / float(rows.weights.sum()), 1),
            own_weights=np.append(rows.own_weights[:n_old], new.weights),
        )
        method = Relearning if settings.loss.level is None else Recentring
        work = method(model, memory, rows, leaves, settings, self.n_threads)
        staying = max(1 - arrived / float(rows.weights.sum()), 1e-9)
        foreign = work.foreign_share(
            1 - exponential(_FOREIGN_PACE * logarithm(staying)),
            memory.loss / max(self._mean_loss(new, work.old_scores[:, n_old:]), 1e-300),
        )
        due, memory = self._schedule(model, memory, rows, work.new_weights, foreign)
        if work.regrows(due) and self.given_bins is None:
            work.model = recut(model, rows, settings, self.n_threads)
        work.boost(fading, due, is_foreign=foreign > 0)
        work.correct()
        model, gradients = work.result()
        _ = model.forest  # laying the trees out checks them
        if not np.isfinite(gradients).all():
            raise too_large()

        loss = self._mean_loss(new, work.scores[:, n_old:])
        memory = replace(
            memory,
            waiting=Sample.empty(model.schema.n_columns),
            seen=seen,
            weight=weight,
            loss=memory.loss + (loss - memory.loss) * (arrived / weight),
            gradients=gradients,
        )
        places = [each[n_made:] for each in work.leaves]
        memory = self._keep(memory, real, work.scores[:, n_made:], places)
        return model.noting(memory=memory, marginals=marginals)

    def _marginals(self, model: Model, memory: Memory, share: float) -> tuple[Marginals, Marginals]:
        """The model's, and the same with the waiting rows, which have this share of the weight."""
        new, key = memory.waiting, key_of(self.settings.seed, f"marginals {memory.n_draws}")
        columns, old = WeightedColumns.of_rows(new.values, new.multiplicities, key), model.marginals
        if old is None:
            old = guessed(model.bins, Marginals.of(columns, new.n_rows, model.schema, key), key)
        return old, old.blended(columns, new.n_rows, share, model.schema, key)

    def _schedule(
        self, model: Model, memory: Memory, rows: Sample, new_weights: Vector, foreign: float
    ) -> tuple[NDArray[np.bool_], Memory]:
        """Which trees are due, [rounds, outputs], and the credit and turns after them."""
        novelty = self.settings.loss.novelty(
            rows.labels, new_weights, rows.weights, model.n_outputs
        )
        renewal = np.array([-logarithm(max(1 - max(share, foreign), 1e-9)) for share in novelty])
        # A few rows that stand for many would grow worse trees than those they replace,
        # except for a class or a region of which those know little.
        trust = min(max(rows.own_weights.sum() / rows.weights.sum(), rows.n_rows / ENOUGH_ROWS), 1)
        trusts = np.maximum(1 if foreign else trust, novelty)
        n_rounds = len(model.losses)
        credit = memory.credit + np.minimum(_REGROWTH * trusts * renewal, 1) * n_rounds
        counts = np.minimum(credit, n_rounds).astype(np.int64)
        # This stride visits every round once, and spreads neighbouring turns far apart.
        stride = next(
            s for s in range(n_rounds * 3 // 8, n_rounds + 1) if math.gcd(s, n_rounds) == 1
        )
        due = np.zeros((n_rounds, model.n_outputs), bool)
        for output, (turn, count) in enumerate(zip(memory.turns % n_rounds, counts, strict=True)):
            due[np.arange(turn, turn + count) * stride % n_rounds, output] = True
        return due, replace(memory, credit=credit % 1, turns=memory.turns % n_rounds + counts)

    def _keep(
        self, memory: Memory, rows: Sample, scores: Vector, leaves: list[NDArray[Any]] | None
    ) -> Memory:
        most, worth = self.settings.replay or 0, None
        n_draws = (memory.n_draws + 1) % MAX_COUNT
        if not most:
            return replace(memory, n_draws=n_draws).without_rows()
        if rows.n_rows > most:
            loss = self.settings.loss
            worth = measure_worth(loss, rows.labels, rows.weights, scores, self.n_threads)
        key = key_of(self.settings.seed, f"kept {memory.n_draws}")
        kept, places = rows.thinned(most, worth, key)
        known = None if leaves is None else np.stack([each.take(places) for each in leaves])
        return replace(memory, kept=kept, n_draws=n_draws, leaves=known)

    def _draw(self, model: Model, batch: LabelledRows, memory: Memory) -> Sample:
        """The batch's rows of positive weight, or as many of them as there is room for."""
        n_cells, worth = row_cells(batch.table), None
        row_bytes = 16 * n_cells + 2 * len(model.trees) * model.forest.place_type.itemsize
        most = _WORKING_BYTES // (row_bytes + 48 * model.n_outputs + 128)
        if len(batch.labels) > (most := max(most, self.settings.replay or 1)):
            weights = np.ones(len(batch.labels)) if batch.weights is None else batch.weights
            scores = model.scores(batch.table, self.n_threads)
            worth = measure_worth(self.settings.loss, batch.labels, weights, scores, self.n_threads)
        return Sample.of(batch, most, worth, key_of(self.settings.seed, f"new {memory.n_draws}"))

    def _leaves_in_hand(
        self, model: Model, memory: Memory, rows: Sample, last: NDArray[Any]
    ) -> NDArray[Any]:
        """The leaves of `rows`, which are the kept ones and then the new; `last` ends them."""
        known = memory.leaves
        if known is None or len(known) != len(model.trees):
            known = last[:, :0]
        between = rows.take(np.arange(known.shape[1], rows.n_rows - last.shape[1]))
        found = model.forest.find_leaves(between.table(model.schema), self.n_threads)
        return np.concatenate([known, found, last], axis=1)

    def _with_classes_of(self, batch: LabelledRows, model: Model) -> Model:
        """Give each class that is new to the model an output, of trees that add nothing yet."""
        n_old, n_new = model.n_outputs, int(batch.labels.max()) + 1 - model.n_outputs
        if not self.settings.loss.output_per_class or n_new <= 0:
            return model
        if self.settings.n_classes is None:
            n_seen = n_old + len(np.unique(batch.labels[batch.labels >= n_old]))
            check_class_count(n_old + n_new, n_seen)
        memory = model.remembered(self.settings.loss)
        rounds = [model.trees[start : start + n_old] for start in range(0, len(model.trees), n_old)]
        gradients = memory.gradients
        stops = np.cumsum([sum(len(tree.left) for tree in trees) for trees in rounds])
        memory = replace(
            memory,
            credit=np.pad(memory.credit, (0, n_new)),
            turns=np.pad(memory.turns, (0, n_new)),
            gradients=np.insert(gradients, stops[stops <= len(gradients)].repeat(n_new), 0),
        )
        # As in a first training, an absent class counts as half a row.
        row = total_weight(batch.labels, batch.weights) / len(batch.labels)
        start = logarithm(min(max(row / 2 / memory.weight, 1e-300), 0.5))
        return replace(
            model,
            intercept=np.append(model.intercept, [start] * n_new),
            trees=tuple(tree for trees in rounds for tree in (*trees, *[Tree.zeros(1)] * n_new)),
            memory=memory,
        )
