"""The boosting loop: rounds, validation and early stopping."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.batches import Batch
from ogive._boosting.dataset import Dataset
from ogive._boosting.forest import Forest
from ogive._boosting.grower import Grower
from ogive._boosting.model import Model
from ogive._boosting.objective import Objective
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
    callback: Callback | None
    n_threads: int | None

    def rounds(
        self, model: Model, dataset: Dataset, scores: NDArray[np.float64], held: Batch | None
    ) -> Iterator[Model]:
        """Yield the model after each further round. `scores` are the given model's."""
        loss, n_threads = self.settings.loss, self.n_threads
        objective = Objective(loss, dataset.labels, dataset.weights, scores, n_threads)
        grower = Grower(dataset.codes, model.bins, objective, self.settings, n_threads)
        if held is not None:
            held_scores = model.scores(held.table, n_threads)
            validation = Objective(loss, held.labels, held.weights, held_scores, n_threads)
        objective.begin_round()
        while not self._is_done(model):
            trees = []
            for output in range(len(scores)):
                if output:
                    objective.differentiate(output)
                trees.append(grower.grow(output))
            held_loss = math.nan
            if held is not None:
                forest = Forest(trees, model.bins._schema.n_columns)
                forest.add_scores(held.table, held_scores, n_threads)
                held_loss = validation.begin_round()
            losses = objective.begin_round(), held_loss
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
