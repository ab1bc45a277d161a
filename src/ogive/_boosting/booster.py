"""Booster: the public face of boosting."""

import copy
import dataclasses
import hashlib
import os
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ogive import _threads
from ogive._bins import Bins
from ogive._boosting.batches import Batch, Batches
from ogive._boosting.export import to_xgboost_json
from ogive._boosting.forest import Tree
from ogive._boosting.model import Model, embed, extract
from ogive._boosting.objective import to_predictions
from ogive._boosting.preparation import Preparation, Prepared
from ogive._boosting.settings import MAX_ROUNDS, Settings
from ogive._boosting.training import Callback, Plan
from ogive._checkpoint import Persistent, Record, load
from ogive._files import StrPath, replacing
from ogive._input import as_table
from ogive._kernels.objectives import Loss
from ogive._limits import check_integer

_RUN = "fit_stream"  # the key in a checkpoint's metadata that says which run wrote it
_WORK_PER_SAVE = 20  # training runs this many times as long as the last save before the next


class Booster(Persistent, kind="booster"):
    """Gradient-boosted trees for "squared_error", "logistic" or "softmax".

    `n_trees` counts rounds; softmax grows a tree for each class in a round. Classes are numbered
    from 0. Given `bins` replace `max_bins` and are never refreshed. `n_threads` is not saved.

    The three ways to train take `validation=(X, y[, weights])`; `patience`, the rounds without a
    better validation loss after which to stop and keep the best; and a `callback` for each round.
    A call that fails leaves the booster as it was. Ctrl-C keeps the finished rounds.
    """

    def __init__(
        self,
        objective: str = "squared_error",
        *,
        n_trees: int = 100,
        learning_rate: float = 0.1,
        max_depth: int = 6,
        max_bins: int = 255,
        l1: float = 0.0,
        l2: float = 1.0,
        min_child_weight: float = 1.0,
        n_classes: int | None = None,
        bins: Bins | None = None,
        n_threads: int | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(bins, Bins | None):
            raise TypeError(f"bins must be a Bins, not {type(bins).__name__}")
        self._settings = Settings(
            objective, n_trees, learning_rate, max_depth, max_bins, l1, l2, min_child_weight,
            n_classes,
        )  # fmt: skip
        self._fixed_bins = bins
        self._model: Model | None = None
        self._interrupted: tuple[Model | None, Model | None] = None, None  # (kept, its base)
        self.n_threads = n_threads

    def fit(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        validation: Any = None,
        patience: int | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train afresh on X [rows, columns], with one label and one weight for each row."""
        with self._lock:
            plan = self._plan(None, self._settings.n_trees, validation, patience, callback)
            return self._fit_memory(None, plan, (X, y, weights), validation)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        n_trees: int = 10,
        validation: Any = None,
        patience: int | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Add `n_trees` rounds fitted to these rows alone, with bins that cover all rows so far."""
        with self._lock:
            plan = self._plan(self._model, n_trees, validation, patience, callback)
            return self._fit_memory(self._model, plan, (X, y, weights), validation)

    def fit_stream(
        self,
        batches: Batches,
        *,
        checkpoint: StrPath | None = None,
        cache_dir: StrPath | None = None,
        warm_start: bool = False,
        validation: Any = None,
        patience: int | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train on the (X, y[, weights]) that `batches()` yields, the same on each of two calls.

        Codes are cached in `cache_dir`. With `checkpoint`, the same call made again after a crash
        goes on from that file, to the same model. `warm_start` adds to the present trees.
        """
        if not callable(batches):
            raise TypeError("batches must be a function that returns the batches on each call")
        with self._lock:
            base = self._model if warm_start else None
            resuming = checkpoint is not None and os.path.exists(checkpoint)
            if resuming and warm_start and base is self._interrupted[0]:
                base = self._interrupted[1]  # the same call again goes on with the same run
            plan = self._plan(base, self._settings.n_trees, validation, patience, callback)
            preparation = Preparation(self._settings, base, self._fixed_bins, self.n_threads)
            if validation is not None:  # a mistake in it should not wait for two passes
                copy.copy(preparation.reader).read(validation, "validation", allow_extra=True)
            if checkpoint is None:
                prepared = preparation.from_stream(batches, cache_dir)
                return self._train(plan, prepared, _hold(preparation, validation))

            os.stat(os.path.dirname(os.path.abspath(checkpoint)))  # fail before the two passes
            run = {"settings": self._fingerprint(base, patience)}
            saved = load(checkpoint) if resuming else None
            if saved is not None:
                _check_run(saved, run, checkpoint)
                resumed = saved._trained()
                preparation = Preparation(self._settings, resumed, resumed.bins, self.n_threads)
            prepared = preparation.from_stream(batches, cache_dir)
            held = _hold(preparation, validation)
            run["data"] = preparation.digest + ("" if held is None else held.digest().hex())
            if saved is not None:
                _check_run(saved, run, checkpoint)

            def save(model: Model) -> None:
                twin = self._with_model(model)
                twin.metadata = {**self.metadata, _RUN: run}
                twin.save(checkpoint)

            before = self._model
            try:
                return self._train(plan, prepared, held, save)
            except KeyboardInterrupt:
                if self._model is not before:
                    self._interrupted = self._model, base
                raise

    def predict(self, X: Any, *, raw: bool = False) -> NDArray[np.float64]:
        """Return values or class 1's probability, [rows], or for softmax [rows, classes].

        `raw` gives the scores before the logistic or softmax function.
        """
        model, loss = self._trained(), self._settings.loss
        table = as_table(X, model.bins._schema, allow_extra=True)
        scores = np.ascontiguousarray(model.scores(table, self.n_threads).T)
        if not raw:
            to_predictions(loss, scores)
        return scores if loss == Loss.SOFTMAX else scores[:, 0]

    def export_xgboost(self, path: StrPath) -> None:
        """Write a JSON model for XGBoost, which predicts the same on float32 input."""
        text = to_xgboost_json(self._trained(), self._settings.loss)
        with replacing(path) as draft:
            draft.write_text(text, "utf-8")

    @property
    def n_threads(self) -> int | None:
        return self._n_threads

    @n_threads.setter
    def n_threads(self, count: int | None) -> None:
        self._n_threads = _threads.check_threads(count)

    @property
    def objective(self) -> str:
        return self._settings.objective

    @property
    def n_classes(self) -> int | None:
        """None for squared error, and for softmax until it is given or learned."""
        model, loss = self._model, self._settings.loss
        if loss == Loss.SOFTMAX and model is not None:
            return len(model.intercept)
        return 2 if loss == Loss.LOGISTIC else self._settings.n_classes

    @property
    def n_rounds(self) -> int:
        """The rounds that the model holds."""
        return 0 if (model := self._model) is None else len(model.losses)

    @property
    def bins(self) -> Bins | None:
        """The bins of the latest training."""
        return self._fixed_bins if (model := self._model) is None else model.bins

    @property
    def columns(self) -> list[str] | None:
        return None if (bins := self.bins) is None else bins.columns

    @property
    def history(self) -> dict[str, NDArray[np.float64]]:
        """Each round's mean "train" and "validation" loss; the latter NaN where there was none."""
        losses = np.reshape(() if (model := self._model) is None else model.losses, (-1, 2))
        return {"train": losses[:, 0], "validation": losses[:, 1]}

    @property
    def importances(self) -> dict[str | int, float]:
        """Each column's share of the gain of all splits, by name or else by position, in order."""
        model = self._trained()
        nodes, schema = Tree.join(model.trees), model.bins._schema
        gains = np.bincount(nodes.column, nodes.gain / (nodes.gain.max() or 1), schema.n_columns)
        shares = gains / (gains.sum() or 1)
        return dict(zip(schema.names or range(schema.n_columns), shares.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"<Booster objective={self.objective!r} rounds={self.n_rounds}>"

    def _trained(self) -> Model:
        if (model := self._model) is None:
            raise ValueError("the booster is not trained: call fit, fit_stream or partial_fit")
        return model

    def _plan(
        self,
        base: Model | None,
        n_trees: int,
        validation: Any,
        patience: int | None,
        callback: Callback | None,
    ) -> Plan:
        n_trees = check_integer("n_trees", n_trees, 1, MAX_ROUNDS)
        if patience is not None:
            patience = check_integer("patience", patience, 1, MAX_ROUNDS)
            if validation is None:
                raise ValueError("patience needs a validation set")
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be a function, not {type(callback).__name__}")
        start = 0 if base is None else len(base.losses)
        return Plan(self._settings, start, n_trees, patience, callback, self.n_threads)

    def _fit_memory(self, base: Model | None, plan: Plan, rows: Any, validation: Any) -> Self:
        preparation = Preparation(self._settings, base, self._fixed_bins, self.n_threads)
        prepared = preparation.from_memory(preparation.reader.read(rows))
        return self._train(plan, prepared, _hold(preparation, validation))

    def _train(
        self,
        plan: Plan,
        prepared: Prepared,
        held: Batch | None,
        save: Callable[[Model], None] = lambda model: None,
    ) -> Self:
        model, due = prepared[0], 0.0
        try:
            for model in plan.rounds(*prepared, held):
                if (now := time.monotonic()) >= due:
                    save(model)
                    due = now + (1 + _WORK_PER_SAVE) * (time.monotonic() - now)
            save(model)
        except KeyboardInterrupt:
            if len(model.losses) > plan.start:
                self._model = model
                save(model)
            raise
        self._model = plan.conclude(model)
        return self

    def _with_model(self, model: Model | None) -> "Booster":
        twin = Booster(**dataclasses.asdict(self._settings), bins=self._fixed_bins)
        twin._model = model
        return twin

    def _fingerprint(self, base: Model | None, patience: int | None) -> str:
        """Identifies all that decides a run's result, apart from its data."""
        start = self._with_model(base).to_bytes()
        return hashlib.sha256(start + str(patience).encode()).hexdigest()

    def _export(self) -> Record:
        model, record = self._model, Record({"settings": dataclasses.asdict(self._settings)}, {})
        if (bins := self._fixed_bins if model is None else model.bins) is not None:
            embed(record, "bins", bins)
        if model is not None:
            model.export(record)
        return record

    @classmethod
    def _restore(cls, record: Record) -> Self:
        settings = Settings(**record.fields["settings"])
        bins = extract(record, "bins", Bins)
        booster = cls(
            **dataclasses.asdict(settings), bins=None if "sketch" in record.fields else bins
        )
        if not all(str(name).startswith("bins.") for name in record.arrays):
            if bins is None:
                raise ValueError("the model has no bins")
            booster._model = Model.restore(record, bins, settings)
        return booster


def _hold(preparation: Preparation, validation: Any) -> Batch | None:
    if validation is None:
        return None
    return preparation.reader.read(validation, "validation", allow_extra=True)


def _check_run(saved: Persistent, run: dict[str, str], path: StrPath) -> None:
    written = saved.metadata.get(_RUN)
    if not (isinstance(saved, Booster) and isinstance(written, dict)):
        raise ValueError(f"{os.fspath(path)!r} is not a checkpoint of fit_stream: it is left alone")
    for name, fingerprint in run.items():
        if written.get(name) != fingerprint:
            raise ValueError(
                f"the checkpoint {os.fspath(path)!r} is from a run with other {name}: "
                "delete it, or choose another path"
            )
