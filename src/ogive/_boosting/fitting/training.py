"""The boosting loop: rounds, validation and early stopping."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ogive._base.errors import warn
from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.coded import encode_table
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.data.sketching import ROWS_TO_JUDGE
from ogive._boosting.fitting.preparation import Prepared
from ogive._boosting.growing.grower import Grower
from ogive._boosting.labels import Survey
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings


class Progress(NamedTuple):
    """What a callback is told after each round. Rounds count from 1 in each call."""

    round: int
    n_rounds: int
    train_loss: float
    validation_loss: float | None


Callback = Callable[[Progress], object]


@dataclass
class Plan:
    """One call's work: `n_rounds` more than the `start` that the model had before it."""

    settings: Settings
    start: int
    n_rounds: int
    patience: int | None
    callback: Callable[[Progress, Model], None] | None
    n_threads: int | None
    _best_so_far: int = field(default=0, init=False)
    _n_compared: int = field(default=0, init=False)

    def rounds(self, prepared: Prepared, held: LabelledRows | None) -> Iterator[Model]:
        """Yield the model after each further round, on this machine's rows."""
        (model, coded, scores, *_), loss = prepared, prepared.model.bind(self.settings).loss
        rows = ScoredRows(loss, coded.labels, coded.weights, scores, self.n_threads)
        grower = Grower(coded.codes, model, rows, self.settings, self.n_threads)
        return self.reporting(self.boost(model, grower, held), prepared.survey, held is not None)

    def boost(self, model: Model, grower: Grower, held: LabelledRows | None) -> Iterator[Model]:
        """The rounds themselves, which on a cluster every worker goes through in step."""
        backend, validation = grower.backend, None
        if held is not None:
            table, loss = model.read(held.table), grower.rows.loss
            held_scores = model.scores(table, self.n_threads)
            labelled = loss, held.labels, held.weights, held_scores, self.n_threads
            validation = grower.backend_for(
                encode_table(model.bins, table, self.n_threads),
                ScoredRows(*labelled, allreduce=grower.rows.allreduce),
            )
        backend.gradients(0)
        while not self.is_done(model):
            trees = []
            for output in range(model.n_outputs):
                if output:
                    backend.gradients(output)
                trees.append(grower.grow(str(len(model.losses)), output))
                if validation is not None:
                    grower.apply(validation, trees[-1].value, held_scores[output])
            held_loss = math.nan if validation is None else validation.gradients(0)
            # The gradients of the next round come with the loss of this one.
            yield (model := model.with_round(trees, (backend.gradients(0), held_loss)))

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
                self.callback(progress, model)

    def conclude(self, model: Model) -> Model:
        """With early stopping, drop the rounds after the best one."""
        return model if self.patience is None else model.first_rounds(self._best(model))

    def _best(self, model: Model) -> int:
        """The rounds up to the one of least validation loss. Each call's model extends the last."""
        losses, best = model.losses, max(self._best_so_far, self.start)
        for count in range(max(self._n_compared, self.start) + 1, len(losses) + 1):
            if best == self.start or losses[count - 1][1] < losses[best - 1][1]:
                best = count
        self._best_so_far, self._n_compared = best, len(losses)
        return best

    def is_done(self, model: Model) -> bool:
        return len(model.losses) >= self.start + self.n_rounds or (
            self.patience is not None and len(model.losses) - self._best(model) >= self.patience
        )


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
