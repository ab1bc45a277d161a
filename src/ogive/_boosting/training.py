"""The boosting loop: rounds, validation and early stopping."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ogive._base.errors import warn
from ogive._boosting.batches import LabelledRows
from ogive._boosting.forest import Forest, Tree
from ogive._boosting.growth import LevelWise
from ogive._boosting.model import Model
from ogive._boosting.preparation import Prepared
from ogive._boosting.scoring import ScoredRows
from ogive._boosting.settings import Settings
from ogive._boosting.splitter import Splitter

_FEW_LEAVES = 20  # rows whose hessians fill no more leaves than this are held back by the penalties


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
    callback: Callback | None
    n_threads: int | None

    def rounds(self, prepared: Prepared, held: LabelledRows | None) -> Iterator[Model]:
        """Yield the model after each further round."""
        (model, coded, scores, _), settings = prepared, self.settings
        loss, n_threads = settings.loss, self.n_threads
        rows = ScoredRows(loss, coded.labels, coded.weights, scores, n_threads)
        grower = LevelWise(Splitter(coded.codes, model.bins, rows, settings, n_threads), settings)
        if held is not None:
            held = held._replace(table=model.read(held.table))
            held_scores = model.scores(held.table, n_threads)
            validation = ScoredRows(loss, held.labels, held.weights, held_scores, n_threads)
        rows.begin_round()
        while not self._is_done(model):
            trees = []
            for output in range(len(scores)):
                if output:
                    rows.differentiate(output)
                trees.append(grower.grow(output))
            if len(model.losses) == self.start:
                _warn_if_held_back(trees, rows, settings, is_first=not self.start)
            held_loss = math.nan
            if held is not None:
                forest = Forest(trees, model.schema.n_columns)
                forest.add_scores(held.table, held_scores, n_threads)
                held_loss = validation.begin_round()
            losses = rows.begin_round(), held_loss
            model = replace(model, trees=(*model.trees, *trees), losses=(*model.losses, losses))
            yield model
            if self.callback is not None:
                done, shown = len(model.losses) - self.start, None if held is None else held_loss
                self.callback(Progress(done, self.n_rounds, losses[0], shown))

    def conclude(self, model: Model) -> Model:
        """With early stopping, drop the rounds after the best one."""
        return model if self.patience is None else model.first_rounds(self._best(model))

    def _best(self, model: Model) -> int:
        losses = [loss for _, loss in model.losses[self.start :]]
        return self.start + (losses.index(min(losses)) + 1 if losses else 0)

    def _is_done(self, model: Model) -> bool:
        return len(model.losses) >= self.start + self.n_rounds or (
            self.patience is not None and len(model.losses) - self._best(model) >= self.patience
        )


def _warn_if_held_back(
    first_round: list[Tree], rows: ScoredRows, settings: Settings, *, is_first: bool
) -> None:
    """Say so if the penalties, and not the data, are about to leave a model nearly constant."""
    hessian = max(tree.hessian[0] for tree in first_round)
    is_light = hessian < _FEW_LEAVES * max(settings.min_child_weight, settings.l2)
    if (not is_light and not settings.l1) or rows.labels.min() == rows.labels.max():
        return
    n_rows = len(rows.labels) if rows.weights is None else np.count_nonzero(rows.weights)
    is_constant = is_first and all(len(tree.left) == 1 for tree in first_round)
    if is_light and rows.total_weight <= n_rows / 4:
        warn(
            f"the weights of {n_rows:,} rows sum to only {rows.total_weight:.3g}, and "
            "min_child_weight, l1 and l2 count in the same units, so the model will learn little "
            "or nothing: scale the weights to average 1"
        )
    elif is_constant and hessian < 2 * settings.min_child_weight:
        warn(
            f"the hessians of all rows sum to {hessian:.3g}, too little for two leaves of "
            f"min_child_weight={settings.min_child_weight:g}, so the model will be constant: "
            "lower it, or give more rows"
        )
    elif is_constant and settings.l1:
        warn(f"no split gains anything under l1={settings.l1:g}, so the model will be constant")
