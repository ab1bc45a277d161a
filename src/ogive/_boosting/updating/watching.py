"""An update with its metrics, and with the guard that may leave it out."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ogive._boosting.data.batches import LabelledRows, named
from ogive._boosting.labels import Vector, total_weight
from ogive._boosting.metrics import measure, name_of
from ogive._boosting.model.memory import ACCEPTED
from ogive._boosting.model.outliers import OutlierError
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.guard import judge, mean_loss
from ogive._boosting.updating.update import Updater


@dataclass
class Watcher:
    """Serves one call. `held` are its validation rows."""

    updater: Updater
    held: LabelledRows | None

    def __post_init__(self) -> None:
        self.settings: Settings = self.updater.settings
        self.refusal: str | None = None  # why the batch was not taken
        if self.held is not None:
            with named("validation"):
                total_weight(self.held.labels, self.held.weights)  # refuses rows without weight

    def begin(self, model: Model) -> Model:
        """Conclude a first update, which had no model to measure its batch on, or to protect."""
        entry = {f"batch_{name_of(each)}": math.nan for each in self.settings.metrics}
        if self.held is not None:
            entry |= self._guard_entry(model, self._scores(model, self.held), math.nan)
        return self._recorded(self.updater.begin(model), entry)

    def update(self, before: Model, model: Model, batch: LabelledRows, *, force: bool) -> Model:
        """The next model. `model` is `before`, with any columns that the batch has brought."""
        if (held := self.held) is None:
            after, entry = self.updater.update(model, batch, force=force), {}
            if self.settings.metrics:
                entry = self._metrics("batch", batch, self._scores(model, batch))
            return self._recorded(after, entry)

        loss, batch_scores = model.bind(self.settings).loss, self._scores(model, batch)
        with named("validation"):
            scores = self._scores(model, held)
        try:
            after = self.updater.update(model, batch, force=force, may_wait=False)
        except OutlierError as error:
            harm, self.refusal = math.nan, error.cause
        else:
            with named("validation"):
                new_scores = self._scores(after, held)
            with np.errstate(all="ignore"):  # a loss that overflows is harm
                harm, self.refusal = judge(
                    model, loss, batch, batch_scores, held, scores, new_scores
                )
        if self.refusal is None:
            scores = new_scores
        else:
            with np.errstate(all="ignore"):
                batch_loss = mean_loss(loss, batch, batch_scores)
            memory = before.remembered(loss)
            after = before.noting(
                memory=replace(memory, batch_losses=memory.with_loss(batch_loss.value))
            )
        entry = self._metrics("batch", batch, batch_scores)
        return self._recorded(after, entry | self._guard_entry(after, scores, harm))

    def _scores(self, model: Model, rows: LabelledRows) -> Vector:
        """A class that the model has yet to meet has the chance that it would begin with."""
        return self.updater.with_classes_of(rows, model).scores(rows.table, self.updater.n_threads)

    def _metrics(self, prefix: str, rows: LabelledRows, scores: Vector) -> dict[str, float]:
        if not self.settings.metrics:
            return {}
        found = measure(self.settings.metrics, self.settings.loss, *rows[1:], scores)
        return {f"{prefix}_{name}": value for name, value in found.items()}

    def _guard_entry(self, model: Model, scores: Vector, harm: float) -> dict[str, float]:
        assert self.held is not None
        with np.errstate(all="ignore"):
            loss = mean_loss(model.bind(self.settings).loss, self.held, scores).value
        entry = {ACCEPTED: float(self.refusal is None), "harm": harm, "guard": loss}
        return entry | self._metrics("guard", self.held, scores)

    def _recorded(self, model: Model, entry: dict[str, float]) -> Model:
        assert model.memory is not None
        if not (entry or model.memory.series):
            return model
        return model.noting(memory=model.memory.with_entry(entry))


def undone(model: Model, earlier: Model, settings: Settings) -> Model:
    """The `earlier` model, with only the latest update of `model` added to its history."""
    assert model.memory is not None
    memory, latest = earlier.remembered(settings.loss), model.memory
    memory = replace(memory, batch_losses=memory.with_loss(latest.batch_losses[-1]))
    entry = {name: values[-1] for name, values in latest.series.items()}
    return earlier.noting(memory=memory.with_entry(entry))
