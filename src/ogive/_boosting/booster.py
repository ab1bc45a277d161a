"""Booster: the public face of boosting."""

import dataclasses
import inspect
import os
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.files import StrPath, replacing
from ogive._base.limits import check_integer
from ogive._binning.bins import Bins
from ogive._boosting import resuming
from ogive._boosting.batches import Batches, LabelledRows
from ogive._boosting.export import to_xgboost
from ogive._boosting.forest import Tree
from ogive._boosting.model import Model
from ogive._boosting.preparation import Preparation, Prepared
from ogive._boosting.settings import MAX_ROUNDS, Settings, Tuning
from ogive._boosting.training import Callback, Plan
from ogive._format.persistent import Persistent, encode, load
from ogive._format.record import SavedState
from ogive._input import as_table

_WORK_PER_SAVE = 20  # training runs this many times as long as the last save before the next
_Parameters = ParamSpec("_Parameters")


@dataclasses.dataclass(kw_only=True)
class _Arguments(Settings):
    """The constructor's: the settings, and two that are not saved with them."""

    bins: Bins | None = None
    n_threads: int | None = None


def _taking(
    source: Callable[_Parameters, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, _Parameters], None]]:
    """Show a method, to `help` and to type checkers, with the parameters of `source`."""

    def decorate(method: Any) -> Any:
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        method.__signature__ = inspect.Signature(
            [own, *inspect.signature(source).parameters.values()]
        )
        return method

    return decorate


class Booster(Persistent, threads.Threaded, kind="booster"):
    """Gradient-boosted trees for "squared_error", "logistic" or "softmax".

    `n_trees` counts rounds; softmax grows a tree for each class in a round. Classes are numbered
    from 0. Given `bins` replace `max_bins` and are never refreshed. `n_threads` is not saved.

    The three ways to train take `validation=(X, y[, weights])`; `patience`, the rounds without a
    better validation loss after which to stop and keep the best; and a `callback` for each round.
    A call that fails leaves the booster as it was. Ctrl-C keeps the finished rounds.
    """

    @_taking(_Arguments)
    def __init__(
        self,
        objective: str = Settings.objective,
        *,
        bins: Any = None,
        n_threads: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        if not isinstance(bins, Bins | None):
            raise TypeError(f"bins must be a Bins, not {type(bins).__name__}")
        if unknown := settings.keys() - Settings().as_dict():
            raise TypeError(f"Booster() got an unexpected keyword argument {min(unknown)!r}")
        self._settings = Settings(objective, **settings)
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
            saved = load(checkpoint) if checkpoint and os.path.exists(checkpoint) else None
            if saved is not None and warm_start and base is self._interrupted[0]:
                base = self._interrupted[1]  # the same call again goes on with the same run
            plan = self._plan(base, self._settings.n_trees, validation, patience, callback)
            preparation = Preparation(self._settings, base, self._fixed_bins, self.n_threads)
            preparation.reader.read_validation(validation)  # a mistake should not wait two passes
            run = resuming.Run(
                resuming.fingerprint(self._settings, self._fixed_bins, base, patience)
            )
            if checkpoint is None:
                prepared = preparation.from_stream(batches, cache_dir, run.digest)
                return self._train(plan, prepared, preparation.reader.read_validation(validation))

            os.stat(os.path.dirname(os.path.abspath(checkpoint)))  # fail before the two passes
            if saved is not None:
                written = resuming.read_run(
                    isinstance(saved, Booster) and saved.metadata, checkpoint
                )
                if written.scheme == 1:
                    start = encode(self._with_model(base), {}, version=1)
                    run = resuming.Run(resuming.first_fingerprint(start, patience), scheme=1)
                resuming.check_same(written.settings, run.settings, "settings", checkpoint)
                resumed = saved._trained()
                preparation = Preparation(self._settings, resumed, resumed.bins, self.n_threads)
            prepared = preparation.from_stream(batches, cache_dir, run.digest)
            held = preparation.reader.read_validation(validation)
            run.data = preparation.digest + ("" if held is None else run.digest(held).hex())
            if saved is not None:
                resuming.check_same(written.data, run.data, "data", checkpoint)

            def save(model: Model) -> None:
                twin = self._with_model(model)
                twin.metadata = {**self.metadata, resuming.KEY: dataclasses.asdict(run)}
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
        table = as_table(X, model.schema, allow_extra=True)
        scores = np.ascontiguousarray(model.scores(table, self.n_threads).T)
        if not raw:
            loss.to_predictions(scores)
        return scores if loss.output_per_class else scores[:, 0]

    def export_xgboost(self, path: StrPath, *, names: bool = True) -> None:
        """Write a model for XGBoost: UBJSON if `path` ends in .ubj, and else JSON.

        `names=False` leaves out the names of the columns, for those that XGBoost refuses.
        """
        binary = os.fspath(path).lower().endswith(".ubj")
        data = to_xgboost(self._trained(), self._settings.loss, with_names=names, binary=binary)
        with replacing(path) as draft:
            draft.write_bytes(data)

    @property
    def objective(self) -> str:
        return self._settings.objective

    @property
    def n_classes(self) -> int | None:
        """None for squared error, and for softmax until it is given or learned."""
        model, settings = self._model, self._settings
        return settings.loss.count_classes(settings.n_classes if model is None else model.n_outputs)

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
        nodes, schema = Tree.join(model.trees), model.schema
        with np.errstate(over="ignore"):  # NumPy 1.26 reports one for a subnormal divisor
            scaled = nodes.gain / (nodes.gain.max() or 1)
        gains = np.bincount(nodes.column, scaled, schema.n_columns)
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
        return self._train(plan, prepared, preparation.reader.read_validation(validation))

    def _train(
        self,
        plan: Plan,
        prepared: Prepared,
        held: LabelledRows | None,
        save: Callable[[Model], None] = lambda model: None,
    ) -> Self:
        model, due = prepared.model, 0.0
        try:
            for model in plan.rounds(prepared, held):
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
        twin = Booster(**self._settings.as_dict(), bins=self._fixed_bins)
        twin._model = model
        return twin

    def _export(self) -> SavedState:
        model, record = self._model, SavedState({"settings": self._settings.as_dict()}, {})
        if (bins := self._fixed_bins if model is None else model.bins) is not None:
            record.embed("bins", bins._export())
        if model is not None:
            model.export(record)
        return record

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        settings = Settings(**record.fields["settings"])
        bins = None if (part := record.part("bins")) is None else Bins._restore(part)
        booster = cls(**settings.as_dict(), bins=None if "sketch" in record.fields else bins)
        if not all(str(name).startswith("bins.") for name in record.arrays):
            if bins is None:
                raise ValueError("the model has no bins")
            booster._model = Model.restore(record, bins, settings)
        return booster


def _setting_property(name: str, text: str) -> property:
    def assign(booster: Booster, value: object) -> None:
        with booster._lock:
            booster._settings = dataclasses.replace(booster._settings, **{name: value})  # type: ignore[arg-type]

    return property(lambda booster: getattr(booster._settings, name), assign, doc=text)


for _field in dataclasses.fields(Tuning):
    setattr(Booster, _field.name, _setting_property(_field.name, _field.metadata["help"]))
