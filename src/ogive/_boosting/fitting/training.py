"""The boosting loop: rounds, validation and early stopping."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ogive._base.errors import warn
from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.data.sketching import ROWS_TO_JUDGE
from ogive._boosting.fitting.preparation import Prepared
from ogive._boosting.growing.rounds import RoundGrower
from ogive._boosting.labels import Labels, LocalLabels, Survey, Vector, weights_or_ones
from ogive._boosting.metrics import greater_is_better, measure, name_of
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings


class _Losses(NamedTuple):
    round: int
    n_rounds: int
    train_loss: float
    validation_loss: float | None


class Progress(_Losses):
    """What a callback is told after each round. Rounds count from 1 in each call."""

    model: Any  # a Booster of the rounds so far; the tuple unpacks without it


Callback = Callable[[Progress], object]
# Gives every machine all machines' rows, from its own along the last axis, in order of rank.
Gather = Callable[[Vector], Vector]


@dataclass
class Plan:
    """One call's work: `n_rounds` more than the `start` that the model had before it."""

    settings: Settings
    start: int
    n_rounds: int
    patience: int | None
    callback: Callable[[Progress, Model], object] | None
    n_threads: int | None
    greater_is_better: bool = False  # of what `patience` watches
    _is_stopped: bool = field(default=False, init=False)  # by the callback
    _best_so_far: int = field(default=0, init=False)
    _n_compared: int = field(default=0, init=False)

    def rounds(self, prepared: Prepared, held: LabelledRows | None) -> Iterator[Model]:
        """Yield the model after each further round, on this machine's rows."""
        (model, coded, scores, *_), loss = prepared, prepared.model.bind(self.settings).loss
        rows = ScoredRows(loss, coded.labels, coded.weights, scores, self.n_threads)
        grower = RoundGrower(coded.codes, model, rows, self.settings, self.n_threads)
        if held is not None:
            self.find_direction(model, LocalLabels(held.labels, held.weights))
        return self.reporting(self.boost(model, grower, held), prepared.survey, held is not None)

    def find_direction(self, model: Model, held: Labels) -> None:
        """Settle whether `patience` wants the first metric high or low, from validation labels."""
        settings = self.settings
        if self.patience is not None and settings.metrics:
            labels, weights = np.concatenate(held.map_parts(_stacked), axis=1)
            given = settings.metrics[0], settings.loss, labels, weights, model.intercept
            self.greater_is_better = greater_is_better(*given)

    def boost(
        self,
        model: Model,
        grower: RoundGrower,
        held: LabelledRows | None,
        gather: Gather = np.asarray,
    ) -> Iterator[Model]:
        """The rounds themselves, which on a cluster every worker goes through in step."""
        if held is not None:
            table, loss = model.read(held.table), grower.rows.loss
            held_scores = model.scores(table, self.n_threads)
            labelled = loss, held.labels, held.weights, held_scores, self.n_threads
            rows = ScoredRows(*labelled, allreduce=grower.rows.allreduce)
            grower.validate_on(table, model.bins, rows)
        if metrics := () if held is None else self.settings.metrics:
            assert held is not None
            labels, weights = gather(_stacked(held.labels, held.weights))
        grower.begin_round()
        while not self.is_done(model):
            trees = grower.grow(str(len(model.losses)))
            held_loss = grower.validation_loss()
            measured = {}
            if metrics:
                found = measure(metrics, self.settings.loss, labels, weights, gather(held_scores))
                # All machines must stop together, so the first one's values hold.
                values = gather(np.array([*found.values()])).tolist()
                measured = dict(zip(found, values, strict=False))
            # The gradients of the next round come with the loss of this one.
            yield (model := model.with_round(trees, (grower.begin_round(), held_loss), measured))

    def reporting(
        self, models: Iterator[Model], survey: Survey, validates: bool
    ) -> Iterator[Model]:
        """Pass the models on, and tell the user of each."""
        for model in models:
            if (done := len(model.losses) - self.start) == 1:
                _warn_if_held_back(model, survey, self.settings, is_first=not self.start)
            yield model
            if self.callback is not None:
                train, held = model.losses[-1]
                progress = Progress(done, self.n_rounds, train, held if validates else None)
                answer = self.callback(progress, model)
                if answer is True or answer is np.True_:
                    self._is_stopped = True
                    return

    def conclude(self, model: Model) -> Model:
        """With early stopping, drop the rounds after the best one."""
        if self.patience is None or self._is_stopped:
            return model
        return model.first_rounds(self._best(model))

    def _best(self, model: Model) -> int:
        """The rounds up to the best one in validation. Each call's model extends the last."""
        losses, best = model.losses, max(self._best_so_far, self.start)
        for count in range(max(self._n_compared, self.start) + 1, len(losses) + 1):
            if best == self.start or self._is_better(model, count - 1, best - 1):
                best = count
        self._best_so_far, self._n_compared = best, len(losses)
        return best

    def _is_better(self, model: Model, index: int, other: int) -> bool:
        """Where the first metric is undefined in both rounds, the loss decides."""
        if self.settings.metrics:
            values = model.metrics[name_of(self.settings.metrics[0])]
            new, old = values[index], values[other]
            if not math.isnan(old):
                return new > old if self.greater_is_better else new < old
            if not math.isnan(new):
                return True
        return model.losses[index][1] < model.losses[other][1]

    def is_done(self, model: Model) -> bool:
        return len(model.losses) >= self.start + self.n_rounds or (
            self.patience is not None and len(model.losses) - self._best(model) >= self.patience
        )


def _stacked(labels: Vector, weights: Vector | None) -> Vector:
    return np.stack([labels, weights_or_ones(labels, weights)])


def _warn_if_held_back(model: Model, survey: Survey, settings: Settings, *, is_first: bool) -> None:
    """Say so if the penalties, and not the data, are about to leave a model nearly constant."""
    first_round = model.trees[-model.n_outputs :]
    hessian = max(tree.hessian[0] for tree in first_round)
    if survey.extremes[0] == survey.extremes[1]:
        return
    n_rows = survey.n_weighted
    is_constant = is_first and all(len(tree.left) == 1 for tree in first_round)
    if is_constant and hessian < 2 * settings.min_child_weight:
        warn(
            f"the hessians of all rows sum to {hessian:.3g}, too little for two leaves of "
            f"min_child_weight={settings.min_child_weight:g}, so the model will be constant: "
            "lower it, or give more rows"
        )
    elif is_constant and settings.min_child_rows > max(n_rows * settings.subsample / 2, 1):
        warn(
            f"{n_rows:,} rows are too few for two leaves of "
            f"min_child_rows={settings.min_child_rows:,}, so the model will be constant"
        )
    elif is_constant and settings.l1:
        warn(f"no split gains anything under l1={settings.l1:g}, so the model will be constant")
    elif is_constant:
        _warn_of_rare_categories(model, n_rows * settings.subsample)


def _warn_of_rare_categories(model: Model, n_rows: float) -> None:
    sizes = {column: len(model.bins.edges[column]) for column in model.schema.category_columns}
    if rare := [column for column, size in sizes.items() if not 0 < size * ROWS_TO_JUDGE <= n_rows]:
        warn(
            "the first tree has no split, and the model may be constant: the categories of "
            f"{model.schema.label(rare[0])} have under {ROWS_TO_JUDGE:g} rows each, too few to "
            "tell from noise; give more rows, or make numbers of them with Sketch.bins"
        )
