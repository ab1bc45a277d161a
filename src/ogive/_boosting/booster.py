"""Booster: the public face of boosting."""

import collections
import copy
import dataclasses
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._base.files import StrPath
from ogive._base.limits import check_integer
from ogive._base.signatures import taking
from ogive._binning.bins import Bins, codes_of, schema_of
from ogive._boosting.custom_loss import CustomLoss, ObjectiveFunction
from ogive._boosting.data.batches import labelled_batches
from ogive._boosting.explaining import Explaining
from ogive._boosting.exporting import Exporting
from ogive._boosting.fitting.preparation import Preparation
from ogive._boosting.fitting.resuming import Checkpoint
from ogive._boosting.fitting.training import Callback, Plan, Progress
from ogive._boosting.labels import LocalLabels, Survey
from ogive._boosting.losses import Huber
from ogive._boosting.metrics import Metric, name_of
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.memory import ACCEPTED
from ogive._boosting.model.outliers import check_first_labels
from ogive._boosting.model.replay import Sample
from ogive._boosting.model.state import Model
from ogive._boosting.settings import MAX_ROUNDS, Settings, Tuning
from ogive._boosting.updating.columns import (
    check_new_columns,
    read_for_learning,
    read_known,
    widened,
    with_known_columns,
)
from ogive._boosting.updating.update import Updater
from ogive._boosting.updating.watching import Watcher
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import Table
from ogive._input.choice import Choice, as_keys
from ogive._input.conforming import check_chosen


@dataclasses.dataclass(kw_only=True)
class _Arguments(Settings):
    """The constructor's: the settings, and two that are not saved with them."""

    bins: Bins | None = None
    n_threads: int | None = None


class Booster(Persistent, Explaining, Exporting, kind="booster"):
    """Gradient-boosted trees: from memory, from a stream, or kept up to date a batch at a time.

    A call that fails leaves the booster as it was. Ctrl-C does so in `update`, and elsewhere keeps
    the finished rounds. The settings from `n_trees` to `seed` can be assigned, for later calls.

    Parameters
    ----------
    objective : str or function
        "squared_error" for a mean, "huber" for one that resists outliers, "absolute_error" for a
        median, or "quantile". "poisson" for the mean of counts, "gamma" of amounts above 0, and
        "tweedie" of amounts that are often 0. "logistic" for the classes 0 and 1, or chances
        between them, and "softmax" for classes numbered from 0. Or `f(scores, y)`, which returns
        the unweighted gradients and hessians of any rows that it is given.
    n_trees : int
        Rounds of boosting. Softmax grows a tree for each class in a round.
    learning_rate : float
        Scales each leaf; above 0 and at most 1.
    max_depth : int
        The most splits from the root to a leaf.
    max_bins : int
        The most bins in a column of numbers. Below 255, it limits categories too.
    l1, l2 : float
        Penalties on leaf values and on their squares, in units of weight.
    min_child_weight : float
        The least sum of hessians in a child.
    min_child_rows : int
        The fewest rows in a child, however heavy they are.
    max_leaves : int, optional
        The most leaves in a tree, which then grows where it gains most. `max_depth` still holds.
    subsample, column_sample : float
        The share of the rows that a round is fitted to, and of the columns that a tree may split.
    random_cuts : float
        The chance that a node tries one random cut of a column of numbers, and not all cuts.
    smoothing : float
        Draws each node's value towards its parent's, which counts as rows of this weight.
    replay : int, optional
        The most raw rows that the model keeps for `update`, and saves; by default none. Assigning
        None or 0 drops them at once.
    half_life : float, optional
        In `update`, the weight of new rows that halves the weight of all older ones. By default a
        row's weight is in proportion to how late in the stream it came.
    seed : int
        Decides what is sampled, and which rows are kept.
    n_classes : int, optional
        For softmax. By default it follows the largest label, and `update` may raise it.
    categorical : list of str or int, optional
        The names or positions of columns whose numbers are categories, as text always is.
    monotone : dict, optional
        Maps the name or position of a column to 1 if predictions may only rise with it, or to -1.
    quantile : float, optional
        For the objective "quantile"; between 0 and 1.
    delta : float, optional
        For "huber": the error past which the loss is a straight line. By default, the first
        labels' median distance from their median.
    power : float, optional
        For "tweedie": between 1 (Poisson) and 2 (gamma), and by default 1.5.
    metrics : list of str or function
        What `history` records beside the loss: "auc", "average_precision", "accuracy", "mae",
        "rmse", or `f(y, predictions, weights)`, which returns a number. They can be assigned.
    bins : Bins, optional
        Fixed bins, in place of `max_bins`. They are never refreshed. Each category's code must be
        its place in `bins.categories`, which `like=` and `best_bins` may not leave it.
    n_threads : int, optional
        By default every core allowed. It changes no result, and is not saved.

    Raises
    ------
    ValueError, TypeError
        If a setting is out of range, or of the wrong type.

    Examples
    --------
    >>> X = np.arange(100.0).reshape(-1, 1)
    >>> model = ogive.Booster("logistic", n_trees=20).fit(X, X[:, 0] >= 50)
    >>> model.objective, model.n_classes, model.n_rounds, model.columns, model.importances
    ('logistic', 2, 20, None, {0: 1.0})
    >>> model.bins.max_bins, model.history["train"].shape
    (255, (20,))
    """

    @taking(_Arguments)
    def __init__(
        self,
        objective: str | ObjectiveFunction = Settings.objective,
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
        if bins is not None:
            _check_coded_by_place(bins)
        self._fixed_bins = bins
        self._finished: Model | None = None
        # During a callback: its thread, and the model that it sees.
        self._so_far: tuple[int, Model] | None = None
        self._interrupted: tuple[Model | None, Model | None] = None, None  # (kept, its base)
        self._refusal: str | None = None
        self.n_threads = n_threads

    def fit(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        warm_start: bool = False,
        validation: Any = None,
        patience: int | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train on rows in memory.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, columns)
            Frames are matched by name. NaN and nulls are missing.
        y : array of shape (rows,)
            Finite numbers, or classes numbered from 0, as the objective asks.
        weights : array of shape (rows,), optional
            Finite, and at least 0. A row of weight 2 counts as two rows, and weights whose mean is
            under 1 are scaled up to that.
        warm_start : bool
            Add `n_trees` rounds, fitted to these rows alone. For a stream of batches, use `update`.
        validation : (X, y) or (X, y, weights), optional
            Rows whose loss is recorded after each round.
        patience : int, optional
            Stop after this many rounds without a better first metric, or else a lower validation
            loss, and keep the best.
        callback : function, optional
            Called after each round with a named tuple of `round`, `n_rounds`, `train_loss` and
            `validation_loss`, whose `model` is a booster of the rounds so far. Returning True
            stops, and keeps those rounds.

        Returns
        -------
        Booster
            This booster.

        Raises
        ------
        ValueError
            If there are no rows, the shapes differ, or a label or a weight is invalid.
        TypeError
            If a column holds something else than numbers, text or times, or changes its kind.

        Examples
        --------
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> ogive.Booster().fit(X, X[:, 0] // 50).predict([[10], [90]]).round(2).tolist()
        [0.0, 1.0]
        """
        with self._lock:
            base = self._model if warm_start else None
            X, base = self._with_columns_of(X, base, allow_absent=False)
            validation = with_known_columns(validation, base)
            plan = self._plan(base, validation, patience, callback)
            preparation = self._preparation(base)
            rows = preparation.reader.read((X, y, weights))
            prepared = preparation.from_memory(rows)  # bins, codes, and the model to start from
            validation_rows = preparation.reader.read_validation(validation)
            rounds = plan.rounds(prepared, validation_rows)  # each step grows one round's trees
            self._train(plan, prepared.model, rounds, prepared.survey, prepared.sample)
        return self

    def update(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        validation: Any = None,
        allow_absent: bool = False,
        force: bool = False,
    ) -> Self:
        """Learn from one more batch, about as well as by retraining on all rows so far.

        The first call trains `n_trees` rounds, and later ones keep the number that the model has.
        It keeps no rows, unless `replay` asks for them. A batch without weight changes nothing.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, columns)
            Frames are matched by name. NaN and nulls are missing. A new column joins the model,
            and counts as missing in older rows.
        y : array of shape (rows,)
            Finite numbers, or classes numbered from 0, as the objective asks.
        weights : array of shape (rows,), optional
            Finite, and at least 0. A row of weight 2 counts as two rows.
        validation : (X, y) or (X, y, weights), optional
            Rows that guard the model: an update that harms them is not taken. That raises
            nothing, but `history["accepted"]` and `refusal` say so.
        allow_absent : bool
            Count a column that a frame lacks as missing, here and in `validation`.
        force : bool
            Learn from a label or a weight that is far outside all others, and from a new column
            that equals y.

        Returns
        -------
        Booster
            This booster.

        Raises
        ------
        ValueError
            If the shapes differ, a column is absent, or a label or a weight is invalid; or, without
            `validation`, far outside all others.
        TypeError
            If a column holds something else than numbers, text or times, or changes its kind.

        Examples
        --------
        >>> X, model = np.arange(100.0).reshape(-1, 1), ogive.Booster(half_life=100)
        >>> for level in [0] * 5 + [8] * 10:
        ...     _ = model.update(X, np.full(100, level))
        >>> model.n_rounds, model.predict([[50]]).round().tolist(), len(model.history["batch"])
        (100, [8.0], 15)
        """
        with self._lock:
            model, settings = self._model, self._settings
            X, wide = self._with_columns_of(X, model, allow_absent=allow_absent)
            validation = with_known_columns(validation, wide, allow_absent=allow_absent)
            reader = (preparation := self._preparation(wide)).reader
            reader.n_classes = settings.loss.count_classes(settings.n_classes)
            batch = reader.read((X, y, weights))
            if not batch.table.n_rows or (batch.weights is not None and not batch.weights.any()):
                self._refusal = None
                return self
            watcher = Watcher(self._updater(), reader.read_validation(validation))
            if model is None:
                if settings.loss.minds_outliers and not force:
                    telling = settings.loss.scale_weights(batch.labels, batch.weights)
                    check_first_labels(batch.labels, telling)
                plan, prepared = self._plan(None), preparation.from_memory(batch)
                (model,) = collections.deque(plan.rounds(prepared, None), 1)
                model = watcher.begin(self._finish(plan, prepared.survey, prepared.sample, model))
            else:
                if not force:
                    check_new_columns(batch, model.schema.n_columns)
                model = watcher.update(model, wide or model, batch, force=force)
            self._model, self._refusal = model, watcher.refusal
        return self

    def fit_stream(
        self,
        batches: Any,
        *,
        target: str | int | None = None,
        columns: Iterable[str | int] | None = None,
        exclude: Iterable[str | int] = (),
        weights: str | int | None = None,
        checkpoint: StrPath | None = None,
        cache_dir: StrPath | None = None,
        warm_start: bool = False,
        validation: Any = None,
        patience: int | None = None,
        callback: Callback | None = None,
        **reading: Any,
    ) -> Self:
        """Train on batches that do not fit in memory together.

        Parameters
        ----------
        batches : function, or a source
            Yields (X, y) or (X, y, weights), as `fit` takes them, the same on each of two calls.
            With `target`, it is a source of `ogive.sketch` that can be read twice, or a function
            that returns one.
        target : str or int, optional
            The source's column of labels.
        columns, exclude : list of str or int, optional
            The source's features, by default all its other columns; and those to leave out.
        weights : str or int, optional
            The source's column of weights.
        checkpoint : path, optional
            Where progress is saved. After a crash, the same call goes on to the same model.
        cache_dir : path, optional
            Where the rows' codes are kept meanwhile; by default the temporary folder.
        warm_start : bool
            Add to the present trees.
        validation : (X, y) or (X, y, weights), optional
            Rows whose loss is recorded after each round.
        patience : int, optional
            Stop after this many rounds without a better first metric, or else a lower validation
            loss, and keep the best.
        callback : function, optional
            Called after each round with a named tuple of `round`, `n_rounds`, `train_loss` and
            `validation_loss`, whose `model` is a booster of the rounds so far. Returning True
            stops, and keeps those rounds.
        **reading
            For paths, the reading options of `ogive.sketch`.

        Returns
        -------
        Booster
            This booster.

        Raises
        ------
        ValueError
            As in `fit`, or if the two passes differ, or the checkpoint is another run's.
        TypeError
            If a column holds something else than numbers, text or times, or changes its kind.

        Examples
        --------
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> def batches():
        ...     return ((rows, rows[:, 0] // 50) for rows in np.split(X, 4))
        >>> ogive.Booster().fit_stream(batches, checkpoint="run.ogive").n_rounds
        100
        """
        chosen = None if columns is None else as_keys(columns)
        categorical = self._settings.categorical or ()
        choice = Choice(chosen, as_keys(exclude), target, weights, categorical, reading)
        with self._lock, ExitStack() as stack:
            batches = labelled_batches(batches, choice, stack)
            base = self._model if warm_start else None
            progress = Checkpoint(checkpoint, self, Booster)
            if progress.model is not None and warm_start and base is self._interrupted[0]:
                base = self._interrupted[1]  # the same call again goes on with the same run
            validation = with_known_columns(validation, base)
            plan = self._plan(base, validation, patience, callback)
            preparation = self._preparation(base)
            preparation.reader.read_validation(validation)  # a mistake should not wait two passes
            progress.check_settings(base, patience)
            if (resumed := progress.model) is not None:
                preparation = Preparation(
                    self._settings, resumed, resumed.bins, self._n_threads, is_resumed=True
                )
            prepared = preparation.from_stream(batches, cache_dir, progress.run.digest)
            validation_rows = preparation.reader.read_validation(validation)
            if checkpoint is not None:
                extra = b"" if validation_rows is None else progress.run.digest(validation_rows)
                labels = LocalLabels(prepared.rows.labels, prepared.rows.weights)
                progress.check_data(preparation.digest + extra.hex(), labels)
            rounds, before = plan.rounds(prepared, validation_rows), self._model
            try:
                self._train(
                    plan, prepared.model, rounds, prepared.survey, prepared.sample, progress
                )
            except KeyboardInterrupt:
                if checkpoint is not None and self._model is not before:
                    self._interrupted = self._model, base
                raise
        return self

    def predict(
        self, X: Any, *, raw: bool = False, n_rounds: int | None = None, allow_absent: bool = False
    ) -> NDArray[np.float64]:
        """Predict each row.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, columns)
            A frame's columns are matched by name, and its others ignored.
        raw : bool
            Give the scores before the logistic, softmax or exponential function.
        n_rounds : int, optional
            Use only the first so many rounds.
        allow_absent : bool
            Count a column that a frame lacks as missing.

        Returns
        -------
        float64 array of shape (rows,), or for softmax (rows, classes)
            Values, the probability of class 1, or each class's probability.

        Raises
        ------
        ValueError
            If the booster is not trained or has fewer rounds, or a column is absent.

        Examples
        --------
        >>> X = np.arange(90.0).reshape(-1, 1)
        >>> ogive.Booster("softmax").fit(X, X[:, 0] // 30).predict([[45]]).round(1).tolist()
        [[0.0, 1.0, 0.0]]
        """
        (model, table), loss = self._model_and_table(X, n_rounds, allow_absent), self._settings.loss
        scores = np.ascontiguousarray(model.scores(table, self._n_threads).T)
        if not raw:
            loss.to_predictions(scores)
        return scores if loss.output_per_class else scores[:, 0]

    def predict_one(self, row: Any, *, raw: bool = False) -> Any:
        """Predict one row as `predict` would, at far less cost.

        Parameters
        ----------
        row : dict, series, named tuple or sequence
            Keys, labels and fields are matched by name, and others are ignored. None and NaN are
            missing.
        raw : bool
            Give the scores before the logistic, softmax or exponential function.

        Returns
        -------
        float, or for softmax a float64 array of shape (classes,)
            The value, the probability of class 1, or each class's probability.

        Raises
        ------
        ValueError
            If the booster is not trained, or a column is absent.
        TypeError
            If a cell is not of its column's kind.

        Examples
        --------
        >>> model = ogive.Booster().fit([["UA", 1], ["AA", 1]] * 10, [5, 9] * 10)
        >>> round(model.predict_one(["AA", 1]), 2)
        9.0
        """
        scores, loss = self._trained().row_scorer.scores(row), self._settings.loss
        if raw:
            return np.array(scores) if loss.output_per_class else scores[0]
        return loss.predict_row(scores)

    def for_serving(self) -> Self:
        """Return a smaller copy that predicts the same, and holds no rows even with `replay`.

        Returns
        -------
        Booster
            With the same settings and `metadata`, but no `history["batch"]`. It keeps at most 255
            values of each column of numbers, so that it can still be updated.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(5000, 3))
        >>> model = ogive.Booster(n_trees=5, replay=5000).fit(X, X[:, 0])
        >>> len(model.for_serving().to_bytes()) < len(model.to_bytes()) / 5
        True
        """
        twin = copy.deepcopy(self)
        if twin._model is not None:
            twin._model = twin._model.for_serving()
        return twin

    @property
    def objective(self) -> str | ObjectiveFunction:
        """The name of the loss, or its function.

        A function is not saved. After loading this is "custom", until you assign the function.
        """
        return self._settings.objective

    @objective.setter
    def objective(self, function: ObjectiveFunction) -> None:
        with self._lock:
            if (name := self._settings.objective_name) != CustomLoss.name:
                raise AttributeError(f"the objective {name!r} cannot change: make a new booster")
            if not callable(function):
                raise TypeError(f"objective must be a function, not {type(function).__name__}")
            self._settings = dataclasses.replace(self._settings, objective=function)

    @property
    def delta(self) -> float | None:
        """Huber's, as given or learned. None for other objectives, and until labels differ."""
        if self.objective != Huber.name or (model := self._model) is None:
            return self._settings.delta
        return delta if (delta := model.bind(self._settings).loss.shape) < np.inf else None

    @property
    def metrics(self) -> Sequence[Metric]:
        """What `history` records. After loading, a function is "name()" until you assign it."""
        return self._settings.metrics

    @metrics.setter
    def metrics(self, metrics: Sequence[Metric]) -> None:
        with self._lock:
            self._settings = dataclasses.replace(self._settings, metrics=metrics)

    @property
    def n_classes(self) -> int | None:
        """None for amounts, and for softmax until it is given or learned."""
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
        """The names of the columns, once a frame has given them."""
        if (model := self._model) is None:
            return None if self._fixed_bins is None else self._fixed_bins.columns
        return None if model.schema.names is None else list(model.schema.names)

    @property
    def history(self) -> dict[str, NDArray[Any]]:
        """Mean losses and metrics, as arrays. A metric adds keys such as "batch_auc".

        "train" and "validation" have one for each round, from when it was first grown; the latter
        is NaN where there was no validation. After `update`, "batch" has each batch's loss before
        the model saw it: the latest 65,536, and NaN for a batch that began the model. Once an
        update has had `validation`, there are also "accepted", which is False where one was not
        taken; "guard", those rows' loss after the call; and "harm", its rise if the batch is taken.
        """
        losses = np.reshape(() if (model := self._model) is None else model.losses, (-1, 2))
        history: dict[str, NDArray[Any]] = {"train": losses[:, 0], "validation": losses[:, 1]}
        metrics = dict.fromkeys(map(name_of, self.metrics), (np.nan,) * len(losses))
        for name, values in {**metrics, **({} if model is None else model.metrics)}.items():
            history[f"validation_{name}"] = np.array(values)
        if model is not None and model.memory is not None and len(model.memory.batch_losses):
            history["batch"] = model.memory.batch_losses.copy()
            for name, series in model.memory.series.items():
                history[name] = series != 0 if name == ACCEPTED else series.copy()
        return history

    @property
    def refusal(self) -> str | None:
        """Why the latest `update` was not taken, or None if it was. It is not saved."""
        return self._refusal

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
        return f"<Booster objective={self._settings.objective_name!r} rounds={self.n_rounds}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and copies carry the user's functions, which Python assigns as it would slots."""
        rebuild, arguments, state = super().__reduce__()
        if functions := self._settings.functions():
            attributes, slots = state if isinstance(state, tuple) else (state, {})
            state = attributes, slots | functions
        return rebuild, arguments, state

    def _trained(self) -> Model:
        if (model := self._model) is None:
            raise ValueError("the booster is not trained: call fit, fit_stream or update")
        return model

    def _model_and_table(
        self, X: Any, n_rounds: int | None, allow_absent: bool
    ) -> tuple[Model, Table]:
        """The model's first rounds, and X with its columns."""
        model = self._trained()
        if n_rounds is not None:
            model = model.first_rounds(check_integer("n_rounds", n_rounds, 0, len(model.losses)))
        optional = (model.schema.names or ()) if allow_absent else ()
        return model, read_known(X, model.schema, optional)

    def _plan(
        self,
        base: Model | None,
        validation: Any = None,
        patience: int | None = None,
        callback: Callback | None = None,
    ) -> Plan:
        if patience is not None:
            patience = check_integer("patience", patience, 1, MAX_ROUNDS)
            if validation is None:
                raise ValueError("patience needs a validation set")
            if not (self._settings.loss.is_measured or self.metrics):
                raise ValueError("patience needs a metric, as an objective function gives no loss")
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be a function, not {type(callback).__name__}")
        start = 0 if base is None else len(base.losses)
        report = None if callback is None else partial(self._call_back, callback)
        settings = self._settings
        return Plan(settings, start, settings.n_trees, patience, report, self._n_threads)

    def _call_back(self, callback: Callback, progress: Progress, model: Model) -> object:
        """The callback sees the model so far, while other threads go on seeing the earlier one."""
        progress.model = self._with_model(model)
        progress.model.n_threads, progress.model.metadata = self._n_threads, dict(self.metadata)
        self._so_far = threading.get_ident(), model
        try:
            return callback(progress)
        finally:
            self._so_far = None

    @property
    def _model(self) -> Model | None:
        if (so_far := self._so_far) is not None and so_far[0] == threading.get_ident():
            return so_far[1]
        return self._finished

    @_model.setter
    def _model(self, model: Model | None) -> None:
        self._finished = model

    def _with_columns_of(
        self, X: Any, model: Model | None, *, allow_absent: bool
    ) -> tuple[Any, Model | None]:
        """X in the model's columns and any new ones, and the model with those too."""
        if model is None:
            return X, None
        table = read_for_learning(X, model.schema, allow_absent=allow_absent)
        has_bins = self._fixed_bins is not None
        return table, widened(model, table.schema, self._settings, has_given_bins=has_bins)

    def _preparation(self, base: Model | None) -> Preparation:
        self._settings.check_functions()
        return Preparation(self._settings, base, self._fixed_bins, self._n_threads)

    def _train(
        self,
        plan: Plan,
        model: Model,
        rounds: Iterator[Model],
        survey: Survey,
        sample: Sample | None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """Run the rounds that follow `model`, and keep the result. Ctrl-C keeps those finished."""
        checkpoint = checkpoint or Checkpoint(None, self, Booster)
        try:
            for model in rounds:
                checkpoint.save_if_due(model)
            checkpoint.save(model)
        except KeyboardInterrupt:
            if len(model.losses) > plan.start:
                self._model = model
                checkpoint.save(model)
            raise
        self._model = self._finish(plan, survey, sample, model)

    def _finish(self, plan: Plan, survey: Survey, sample: Sample | None, model: Model) -> Model:
        """Drop the rounds past the best, and note for `update` the new weight and any kept rows."""
        model, updater, scale = plan.conclude(model), self._updater(), model.scale_for(survey)
        if plan.start:
            model = updater.extended(model, plan.start, survey.total_weight * scale)
        if sample is None:
            return model
        return updater.remember(model, sample.scaled(scale))

    def _updater(self) -> Updater:
        return Updater(self._settings, self._fixed_bins, self._n_threads)

    def _with_model(self, model: Model | None) -> "Booster":
        twin = Booster(**self._settings.as_dict(), bins=self._fixed_bins)
        twin._model = model
        return twin

    def _export(self) -> SavedState:
        model, record = self._model, SavedState({"settings": self._settings.saved()}, {})
        record.fields["bins_given"] = self._fixed_bins is not None
        if (bins := self._fixed_bins if model is None else model.bins) is not None:
            record.embed("bins", bins._export())
        if model is not None:
            model.export(record)
        return record

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        settings = Settings(**record.fields["settings"])
        bins = None if (part := record.part("bins")) is None else Bins._restore(part)
        if bins is not None:
            _check_coded_by_place(bins)
        booster = cls(**settings.as_dict(), bins=bins if record.fields["bins_given"] else None)
        if not all(str(name).startswith("bins.") for name in record.arrays):
            if bins is None:
                raise ValueError("the model has no bins")
            booster._model = Model.restore(record, bins, settings)
            if booster._fixed_bins is None:
                check_chosen(settings.categorical or (), booster._model.schema)
                if booster._model.ties is not None:
                    raise ValueError("ties are kept only for bins that were given")
        return booster


def _check_coded_by_place(bins: Bins) -> None:
    """Trees and their exports take a category's place in its list for its code."""
    for column, codes in enumerate(codes_of(bins)):
        if codes and codes != [*range(len(codes))]:
            raise ValueError(
                f"the codes of {schema_of(bins).label(column)} are not the places of its "
                "categories, as after like= or best_bins, so a booster would renumber them: give "
                "it no bins, or train on bins.transform(X), with that column in `categorical`"
            )


def _setting_property(name: str, text: str) -> property:
    def read(booster: Booster) -> Any:
        return getattr(booster._settings, name)

    def assign(booster: Booster, value: Any) -> None:
        with booster._lock:
            before = booster._settings
            booster._settings = dataclasses.replace(before, **{name: value})
            model = booster._finished
            if name == "replay" and not value and model is not None and model.memory is not None:
                booster._finished = model.noting(memory=model.memory.without_rows())
        if booster._fixed_bins is not None and booster._settings.max_bins != before.max_bins:
            warn("max_bins has no effect on a booster that was given its bins")

    return property(read, assign, doc=text)


for _field in dataclasses.fields(Tuning):
    setattr(Booster, _field.name, _setting_property(_field.name, _field.metadata["help"]))
