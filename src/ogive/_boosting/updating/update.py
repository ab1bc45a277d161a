"""`Booster.update`: checks a batch, fades the old weight, and has the trees learn the new rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.limits import MAX_COUNT
from ogive._binning.bins import Bins, numbered
from ogive._boosting.data.batches import LabelledRows, check_size
from ogive._boosting.data.compressed import has_sparse_nan, row_cells
from ogive._boosting.data.sampling import key_of
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.labels import (
    LocalLabels,
    Vector,
    too_large,
    total_weight,
    weight_scale,
    weights_or_ones,
)
from ogive._boosting.losses import Loss, check_class_count
from ogive._boosting.model.forest import JoinedTrees, Tree
from ogive._boosting.model.marginals import Marginals, WeightedColumns, guessed
from ogive._boosting.model.memory import Memory
from ogive._boosting.model.monotony import directions_of
from ogive._boosting.model.outliers import LabelSpread, check_weights
from ogive._boosting.model.replay import ENOUGH_ROWS, Sample, measure_worth
from ogive._boosting.model.state import Model
from ogive._boosting.model.ties import count_ties
from ogive._boosting.settings import Settings
from ogive._boosting.updating.admission import admitting
from ogive._boosting.updating.bursts import watch_for_burst
from ogive._boosting.updating.recentring import Recentring
from ogive._boosting.updating.relearning import Relearning, RowsInHand
from ogive._boosting.updating.renumbering import with_bins_of
from ogive._boosting.updating.schedule import NewRows, take_turns, trees_earned
from ogive._boosting.updating.small_batches import is_small, learn_small_batch, weighted_pairs
from ogive._boosting.updating.stand_ins import stand_ins, trust_in_stand_ins
from ogive._kernels.trees.objectives import exponential, logarithm

_SAMPLING_ERROR = 0.05  # kept rows that lack no more of the old weight are a sample of it all
_WAITING_SHARE = 1 / 64  # of the kept rows, and of the weight
_MOST_GROWTH = 1e12  # of a tree's sums after a warm start, which must stay finite
_SAFE_SUM = 1e36  # of gradients: well under what is refused
_WORKING_BYTES = 2**30  # for a batch's values, scores and leaves; a larger batch is sampled


class _Predictions(NamedTuple):
    leaves: NDArray[Any]  # [trees, rows]
    scores: Vector  # [outputs, rows]
    mean_loss: float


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


def _spread_of(model: Model, memory: Memory, loss: Loss) -> LabelSpread | None:
    """An earlier release saved none. The first round's loss then bounds the farthest label."""
    if model.spread is not None or not loss.minds_outliers:
        return model.spread
    centre = float(loss.predict_row(model.intercept.tolist()))
    squares = model.losses[0][0] * memory.seen
    return LabelSpread(centre, min(math.sqrt(squares), 1e300) if squares > 0 else 0.0, 1.0)


@dataclass
class Updater:
    """Serves one call, and binds its `settings` to the model of that call."""

    settings: Settings
    given_bins: Bins | None
    n_threads: int | None

    def update(
        self, model: Model, batch: LabelledRows, *, force: bool, may_wait: bool = True
    ) -> Model:
        """Return the model after a batch of positive weight, whose columns are the model's.

        Without `force`, a label or a weight that would spoil the model is refused.
        """
        model = model.calibrated(self.settings.loss, LocalLabels(batch.labels, batch.weights))
        self.settings = model.bind(self.settings)
        settings, loss = self.settings, self.settings.loss
        memory, scale = model.remembered(loss), _scale_of(batch, model)
        spread = _spread_of(model, memory, loss)
        if spread is not None and not force:
            spread.check(batch.labels, batch.weights)
        if batch.weights is not None and not force:
            check_weights(batch.weights, memory.seen, scale)
        check_size(batch.table, (self.given_bins or settings).max_bins)
        if batch.weights is not None and scale != 1:
            with np.errstate(over="ignore"):
                batch = batch._replace(weights=batch.weights * scale)
        if memory is not model.memory or not isinstance(model.trees, JoinedTrees):
            model = model.noting(memory=memory, trees=JoinedTrees.of(model.trees))

        model = before = self.with_classes_of(batch, model.named_after(batch.table.schema))
        if self.given_bins is None:
            model = admitting(model, batch, settings, self.n_threads)
        directions_of(settings, model.schema)  # a column may have just found its kind
        given, batch = batch, batch._replace(table=numbered(batch.table, model.bins))
        memory = model.remembered(loss)
        rows = self._rows_of(model, batch, memory).in_fixed_order()
        predictions = self._predict(model, rows)
        recorded = predictions.mean_loss
        if model.bins is not before.bins:  # a category that has just lost its code was known then
            recorded = self._mean_loss(given, before.scores(given.table, self.n_threads))
        notes: dict[str, Any] = {
            "spread": spread and spread.including(LocalLabels(batch.labels, batch.weights)),
            "had_sparse_nan": model.had_sparse_nan or has_sparse_nan(batch.table),
        }
        if self.given_bins is not None:
            notes["ties"] = count_ties(model.bins, batch, model.ties, self.n_threads)
        losses = memory.with_loss(recorded)

        if has_waited := memory.waiting.n_rows > 0:
            rows = Sample.join([memory.waiting, rows])
        if may_wait and self._can_wait(memory, rows):
            return model.noting(memory=replace(memory, waiting=rows, batch_losses=losses), **notes)
        if has_waited:
            predictions = self._predict(model, rows := rows.in_fixed_order())
            memory = replace(memory, waiting=Sample.empty(model.schema.n_columns))
        with np.errstate(all="ignore"):  # an overflow is refused by the checks of sums and trees
            model, memory, marginals = self._learn(model, memory, rows, predictions, scale)
        memory = replace(memory, batch_losses=losses)
        return model.noting(memory=memory, marginals=marginals, **notes)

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
        self.settings = model.bind(self.settings)
        if (memory := model.memory) is None:
            weight = float(rows.weights.sum())
            memory = replace(model.remembered(self.settings.loss), seen=weight, weight=weight)
        rows = Sample.join([memory.kept, rows])
        scores = model.scores(rows.table(model.schema), self.n_threads)
        memory = self._keep(memory, rows, scores, None)
        return model.noting(memory=replace(memory, n_draws=(memory.n_draws + 1) % MAX_COUNT))

    def _predict(self, model: Model, rows: Sample) -> _Predictions:
        leaves = model.forest.find_leaves(rows.table(model.schema), self.n_threads)
        scores = model.scores_at(leaves, self.n_threads)
        return _Predictions(leaves, scores, self._mean_loss(rows, scores))

    def _mean_loss(self, rows: Sample | LabelledRows, scores: Vector) -> float:
        """Refuses rows whose gradients are too large."""
        scored = ScoredRows(self.settings.loss, rows.labels, rows.weights, scores, self.n_threads)
        loss = scored.begin_round()
        scored.check_sums()
        return loss

    def _can_wait(self, memory: Memory, new: Sample) -> bool:
        """Rows that might be refused cannot: every later batch would be refused along with them."""
        n_kept = memory.kept.n_rows
        return bool(
            new.n_rows < _WAITING_SHARE * n_kept
            and new.weights.sum() < _WAITING_SHARE * memory.weight
            and self.settings.loss.gradient_scale(new.labels) * max(memory.weight, n_kept)
            < _SAFE_SUM
        )

    def _learn(
        self, model: Model, memory: Memory, rows: Sample, predictions: _Predictions, scale: float
    ) -> tuple[Model, Memory, Marginals]:
        """Take in rows whose weights were multiplied by `scale`."""
        settings, (leaves, scores, batch_loss) = self.settings, predictions
        arrived = total_weight(rows.labels, rows.weights)
        if (seen := memory.seen + arrived) == math.inf:
            raise too_large()
        fading = memory.seen / seen
        if settings.half_life is not None:
            half_lives = arrived / scale / settings.half_life
            fading = exponential(max(-math.log(2) * half_lives, -700))
        weight = memory.weight * fading + arrived
        share, loss_ratio = arrived / weight, batch_loss / max(memory.loss, 1e-300)

        key = key_of(settings.seed, f"marginals {memory.n_draws}")
        columns = WeightedColumns.of_rows(rows.values, rows.multiplicities, key, share)
        if (old := model.marginals) is None:
            old = guessed(model.bins, Marginals.of(columns, rows.n_rows, model.schema, key), key)
        n_threads = threads.thread_count(self.n_threads, 8 * len(columns.values))
        marginals = old.blended(columns, rows.n_rows, share, model.schema, key, n_threads)

        new, learned = NewRows(rows, leaves, scores, share, fading, loss_ratio, old), None
        for_columns = new.trees_for_new_columns(len(model.losses), model.n_late_columns)
        needs_full_way, recent = settings.replay or memory.kept.n_rows or for_columns, np.empty(0)
        if not needs_full_way and is_small(new, memory, settings, len(model.losses)):
            pairs = weighted_pairs(memory, new, scores, settings)
            recent, is_burst = watch_for_burst(model, memory.recent_errors, new, pairs)
            if not is_burst:
                learned = learn_small_batch(model, memory, new, pairs, settings, self.n_threads)
        model, memory, scores = learned or self._relearn(model, memory, new, weight, marginals)
        loss = memory.loss + (self._mean_loss(rows, scores) - memory.loss) * share
        n_draws = (memory.n_draws + 1) % MAX_COUNT
        memory = replace(
            memory, seen=seen, weight=weight, loss=loss, n_draws=n_draws, recent_errors=recent
        )
        return model, memory, marginals

    def _relearn(
        self, model: Model, memory: Memory, new: NewRows, weight: float, marginals: Marginals
    ) -> tuple[Model, Memory, Vector]:
        """The next model and memory, and the new rows' scores. `weight` is the old and new."""
        settings, n_rounds = self.settings, len(model.losses)
        kept = memory.kept.scaled(new.fading)
        rows = self._rows_in_hand(model, memory, kept, new, weight)
        method = Relearning if settings.loss.level is None else Recentring
        work = method(model, memory, rows, settings, self.n_threads)

        foreign = work.foreign_share(new)
        n_new = new.rows.n_rows
        trust = trust_in_stand_ins(n_new) if rows.n_made else n_new / ENOUGH_ROWS
        own_share = rows.own_weights.sum() / rows.weights.sum()
        trust = min(max(trust + kept.n_rows / ENOUGH_ROWS, own_share), 1)
        novelty = settings.loss.novelty(
            rows.labels, work.new_weights, rows.weights, model.n_outputs
        )
        earned = np.array([trees_earned(n_rounds, each, foreign, trust) for each in novelty])
        earned = np.maximum(earned, new.trees_for_new_columns(n_rounds, model.n_late_columns))
        due, credit, turns = take_turns(memory, earned, n_rounds)
        if work.regrows(due) and self.given_bins is None:
            key = key_of(settings.seed, f"bins {memory.n_draws}")
            work.model = with_bins_of(marginals, model, settings, key)

        work.boost(new.fading, due, is_foreign=foreign > 0)
        work.correct()
        model, gradients = work.result()
        memory = replace(memory, credit=credit, turns=turns, gradients=gradients)
        if settings.replay:
            real = slice(rows.n_made, None)
            candidates = Sample.join([kept, new.rows])
            memory = self._keep(memory, candidates, work.scores[:, real], work.leaves[:, real])
        elif kept.n_rows:
            memory = memory.without_rows()
        return model, memory, work.scores[:, rows.n_old :]

    def _rows_in_hand(
        self, model: Model, memory: Memory, kept: Sample, new: NewRows, weight: float
    ) -> RowsInHand:
        """Made-up rows stand for the old weight of which no sample was kept."""
        parts = [(new.rows._replace(own_weights=new.rows.weights), new.leaves, new.scores)]
        if kept.n_rows:
            leaves = memory.leaves
            if leaves is None or len(leaves) != len(model.trees):
                leaves = model.forest.find_leaves(kept.table(model.schema), self.n_threads)
            parts.insert(0, (kept, leaves, model.scores_at(leaves, self.n_threads)))
        lacking, n_made = weight - float(kept.weights.sum() + new.rows.weights.sum()), 0
        if lacking > max(_SAMPLING_ERROR * memory.weight * new.fading, 1e-9 * weight):
            key = key_of(self.settings.seed, f"stand-ins {memory.n_draws}")
            given = new.old_marginals, new.rows, new.scores, lacking, self.settings.loss
            parts.insert(0, stand_ins(model, *given, key, self.n_threads))
            n_made = parts[0][0].n_rows
        samples, all_leaves, scores = zip(*parts, strict=True)
        values, *vectors = zip(*samples, strict=True)
        labels, weights, own_weights = map(np.concatenate, vectors)
        weights *= max(weight / float(weights.sum()), 1)
        found = np.concatenate(all_leaves, axis=1), np.concatenate(scores, axis=1)
        return RowsInHand(
            values, labels, weights, own_weights, *found, n_made, n_made + kept.n_rows
        )

    def _keep(
        self, memory: Memory, rows: Sample, scores: Vector, leaves: NDArray[Any] | None
    ) -> Memory:
        """The memory with a sample of these rows, of the size that `replay` asks for."""
        most, worth = self.settings.replay or 0, None
        if rows.n_rows > most:
            loss = self.settings.loss
            worth = measure_worth(loss, rows.labels, rows.weights, scores, self.n_threads)
        kept, places = rows.thinned(
            most, worth, key_of(self.settings.seed, f"kept {memory.n_draws}")
        )
        return replace(memory, kept=kept, leaves=None if leaves is None else leaves.take(places, 1))

    def _rows_of(self, model: Model, batch: LabelledRows, memory: Memory) -> Sample:
        """The batch's rows of positive weight, or as many of them as there is room for."""
        n_cells, worth = row_cells(batch.table), None
        row_bytes = 16 * n_cells + 2 * len(model.trees) * model.forest.place_type.itemsize
        most = _WORKING_BYTES // (row_bytes + 48 * model.n_outputs + 128)
        if len(batch.labels) > (most := max(most, self.settings.replay or 1)):
            weights = weights_or_ones(batch.labels, batch.weights)
            scores = model.scores(batch.table, self.n_threads)
            worth = measure_worth(self.settings.loss, batch.labels, weights, scores, self.n_threads)
        return Sample.of(batch, most, worth, key_of(self.settings.seed, f"new {memory.n_draws}"))

    def with_classes_of(self, batch: LabelledRows, model: Model) -> Model:
        """Give each class that is new to the model an output, of trees that add nothing yet."""
        if not self.settings.loss.output_per_class:
            return model
        n_old, n_new = model.n_outputs, int(batch.labels.max()) + 1 - model.n_outputs
        if n_new <= 0:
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
            trees=JoinedTrees.of(
                [tree for own in rounds for tree in (*own, *[Tree.zeros(1)] * n_new)]
            ),
            memory=memory,
        )
