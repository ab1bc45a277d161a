"""scikit-learn estimators over `Sketch`, `Bins` and `Booster`."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, _safe_indexing, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ogive import Bins, Booster, Sketch
from ogive._binning.bins import schema_of
from ogive._boosting.growing.sampling import hold_out
from ogive._boosting.settings import Tuning
from ogive._format.upgrades import newest_version
from ogive._input import Kind, as_doubles, frame_columns, is_frame
from ogive._input.arguments import unwrap
from ogive._input.cells import kind_of_cell
from ogive._input.conforming import Chosen, check_categorical, find_chosen
from ogive._input.frames import wrap
from ogive._input.times import as_times
from ogive._sketch.categories import DEFAULT_CATEGORIES

__all__ = ["BoostedClassifier", "BoostedRegressor", "QuantileBinner"]


def _has_numpy_times(X: Any) -> bool:
    """Whether it holds them among objects."""
    with suppress(ValueError):  # a ragged list is for scikit-learn to refuse
        if isinstance(X, list | tuple | np.ndarray) and (cells := np.asarray(X)).dtype == object:
            return not {np.datetime64, np.timedelta64}.isdisjoint(map(type, cells.flat))
    return False


class _Estimator(BaseEstimator):
    """Takes what ogive takes: missing and infinite values, sparse matrices, frames uncopied."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "n_threads":  # the one parameter that needs no new fit
            for part in self._threaded_parts():
                part.n_threads = value
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for part in self._threaded_parts():  # in a pickle of version 1.0, they have no n_threads
            part.n_threads = part.n_threads or self.n_threads

    def _threaded_parts(self) -> list[Any]:
        return [vars(self)[name] for name in ("sketch_", "booster_") if name in vars(self)]

    def _as_table(self, X: Any, *, has_text: bool = False) -> Any:
        # check_array would copy a frame, rounding its large integers silently, and drop a mask.
        if is_frame(X):
            if 0 in X.shape:
                raise ValueError(f"X needs a row and a column, but has shape {X.shape}")
            return X
        check = partial(
            check_array, accept_sparse=True, ensure_all_finite=False, estimator=self, input_name="X"
        )
        if has_text or _has_numpy_times(X):  # either may pass for numbers
            return check(X if hasattr(X, "dtype") else np.asarray(X, object), dtype=None)
        try:
            array = check(X)
        except (TypeError, ValueError):
            cells = np.asarray(X, object).flat
            if not any(kind_of_cell(cell) not in (None, Kind.NUMBER) for cell in cells):
                raise
            return self._as_table(X, has_text=True)
        return np.ma.array(array, mask=X.mask) if np.ma.isMaskedArray(X) else array

    def _as_fitted_table(self, X: Any) -> Any:
        check_is_fitted(self)
        bins = self.bins_ if hasattr(self, "bins_") else self.booster_.bins
        has_text = bins is not None and Kind.TEXT in (schema_of(bins).kinds or ())
        X = self._as_table(X, has_text=has_text)
        return validate_data(self, X, reset=False, skip_check_array=True)

    def _record_features(self, X: Any) -> None:
        """Call once nothing else can refuse the fit, so that a refused one changes nothing."""
        validate_data(self, X, skip_check_array=True)

    def _check_categorical(self, before: Chosen | None, bins: Bins | None) -> None:
        """The same columns may be named in another way."""
        now, before = check_categorical("categorical", self.categorical), before or ()
        if now != before and (
            bins is None
            or find_chosen(now, schema := schema_of(bins)) != find_chosen(before, schema)
        ):
            raise _unchangeable("categorical")


def _unchangeable(name: str) -> ValueError:
    return ValueError(f"partial_fit cannot change {name}: call fit to begin afresh")


def _check_vector(values: Any, name: str, dtype: str | None) -> Any:
    values = unwrap(values) if dtype else values  # check_array would round decimals otherwise
    if np.ma.isMaskedArray(values) and values.mask.any():
        raise ValueError(f"{name} has masked entries")
    return check_array(values, ensure_2d=False, dtype=dtype, input_name=name)


def _check_weights(sample_weight: Any, X: Any, *, allow_all_zero: bool = False) -> Any:
    if sample_weight is None:
        return None
    weights = _check_vector(sample_weight, "sample_weight", "numeric")
    if weights.shape != X.shape[:1]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {X.shape[0]} rows")
    if not (allow_all_zero or weights.any()):
        raise ValueError("every sample_weight is zero")
    return weights


class QuantileBinner(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """Replace each value by the number of its bin; a feature's bins hold about equal weight.

    Parameters
    ----------
    max_bins : int
        The most bins a feature gets.
    epsilon : float
        The rank error allowed in the sketch that the edges are chosen from. It is lowered if it
        cannot resolve `max_bins`.
    missing : {"nan", "code"}
        "nan" gives float32 codes and keeps NaN. "code" gives unsigned integers, with `max_bins`
        for a missing value.
    categorical, max_categories
        As in `ogive.Sketch`.
    n_threads : int or None
        None or -1 uses every available core, and -2 all but one.

    Attributes
    ----------
    sketch_ : Sketch
    bins_ : Bins

    Examples
    --------
    >>> from ogive.sklearn import QuantileBinner
    >>> QuantileBinner(2).fit_transform([[1], [5], [7], [9]]).ravel().tolist()
    [0.0, 0.0, 1.0, 1.0]
    """

    bins_: Bins
    # For pickles from before these settings.
    categorical: Any = None
    max_categories = DEFAULT_CATEGORIES

    def __init__(
        self,
        max_bins: int = 255,
        *,
        epsilon: float = 1e-3,
        missing: Literal["nan", "code"] = "nan",
        categorical: Any = None,
        max_categories: int = DEFAULT_CATEGORIES,
        n_threads: int | None = None,
    ) -> None:
        self.max_bins = max_bins
        self.epsilon = epsilon
        self.missing = missing
        self.categorical = categorical
        self.max_categories = max_categories
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"] if self.missing == "nan" else []
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the bins from `X` alone.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : ignored
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the shapes differ, or a value is invalid.

        Examples
        --------
        >>> from ogive.sklearn import QuantileBinner
        >>> QuantileBinner(2).fit([[1], [5], [7], [9]]).bins_.edges[0].tolist()
        [6.0]
        """
        X = self._as_table(X)
        return self._start(X, _check_weights(sample_weight, X))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the bins from `X` and every batch before it.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : ignored
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the features are not those seen before, a value is invalid, or a setting of the
            sketch has changed.

        Examples
        --------
        >>> from ogive.sklearn import QuantileBinner
        >>> binner = QuantileBinner(2).partial_fit([[1], [5]]).partial_fit([[7], [9]])
        >>> binner.bins_.edges[0].tolist()
        [6.0]
        """
        fitted = hasattr(self, "sketch_")
        X = self._as_fitted_table(X) if fitted else self._as_table(X)
        weights = _check_weights(sample_weight, X, allow_all_zero=True)
        if not fitted:
            return self._start(X, weights)
        self._check_settings()
        self._check_categorical(self.sketch_._state.settings.categorical, self.bins_)
        if self.max_categories != self.sketch_.max_categories:
            raise _unchangeable("max_categories")
        if self.epsilon < self.sketch_.epsilon:  # a higher one is still met
            raise _unchangeable("epsilon")
        self.bins_ = self.sketch_.update(X, weights).bins(self.max_bins)
        return self

    def _start(self, X: Any, weights: Any) -> Self:
        self._check_settings()
        epsilon = Sketch(self.epsilon).epsilon  # checks it
        sketch = Sketch(
            epsilon if 2 * epsilon * self.max_bins <= 1 else 0.3 / self.max_bins,
            tails=None,
            categorical=self.categorical,
            max_categories=self.max_categories,
            n_threads=self.n_threads,
        ).update(X, weights)
        self._record_features(X)
        self.sketch_, self.bins_ = sketch, sketch.bins(self.max_bins)
        return self

    def _check_settings(self) -> None:
        """Try them on no rows, before any row is counted."""
        Bins([[]], max_bins=self.max_bins).transform([], missing=self.missing)

    def transform(self, X: Any) -> Any:
        """Replace each value by its code.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)

        Returns
        -------
        dense array of shape (rows, features)

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If the features are not those of the fit.

        Examples
        --------
        >>> from ogive.sklearn import QuantileBinner
        >>> QuantileBinner(2).fit([[1], [5], [7], [9]]).transform([[6.5]]).tolist()
        [[1.0]]
        """
        X = self._as_fitted_table(X)
        return self.bins_.transform(X, missing=self.missing, n_threads=self.n_threads)

    def inverse_transform(self, X: Any) -> NDArray[Any]:
        """Replace each code by a value inside its bin, near the bin's median.

        Parameters
        ----------
        X : array or frame of shape (rows, features)
            Codes.

        Returns
        -------
        array of shape (rows, features)
            Of float64, or of objects if there are categories or times. NaN for a missing code,
            and None for the code that rare categories share.

        Raises
        ------
        ValueError
            If a number is not the code of a bin.

        Examples
        --------
        >>> from ogive.sklearn import QuantileBinner
        >>> QuantileBinner().fit([[1], [5], [7]]).inverse_transform([[2]]).tolist()
        [[7.0]]
        """
        check_is_fitted(self)
        names = self.bins_.columns
        if is_frame(X) and names and sorted(map(str, wrap(X).columns)) == sorted(names):
            X = np.column_stack(
                [as_doubles(each) for each in frame_columns(X, schema_of(self.bins_))]
            )
        codes = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
        if codes.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {codes.shape[1]} features, not {self.n_features_in_}")
        values = np.full(codes.shape, np.nan, object if schema_of(self.bins_).kinds else float)
        for column, typical in enumerate(self._typical_values()):
            known = ~np.isnan(codes[:, column]) & (codes[:, column] != self.bins_.missing_code)
            found = codes[known, column]
            invalid = found[(found < 0) | (found >= len(typical)) | (found != np.floor(found))]
            if invalid.size:
                raise ValueError(f"{invalid[0]:g} is not the code of a bin of feature {column}")
            values[known, column] = typical[found.astype(np.intp)]
        return values

    def _typical_values(self) -> list[NDArray[Any]]:
        """Per feature and bin: the middle one of the quantiles inside it, or its last pivot."""
        edges = self.bins_.edges
        n_shares = 8 * (max(map(len, edges)) + 1)
        grids = self.sketch_.quantile((np.arange(n_shares) + 0.5) / n_shares).T
        typical = []
        for column_edges, grid, summary in zip(
            edges, grids, self.sketch_._summaries(), strict=True
        ):
            stops = np.append(np.searchsorted(grid, column_edges, side="right"), n_shares)
            starts = np.append(0, stops[:-1])
            middles = grid[(starts + stops - 1) // 2]
            pivots = summary.to_array()[:, 0]
            last = np.append(np.searchsorted(pivots, column_edges, side="right"), len(pivots))
            typical.append(np.where(stops > starts, middles, np.append(np.nan, pivots)[last]))
        schema, categories = schema_of(self.bins_), self.bins_.categories
        for column, kind in enumerate(schema.kinds or ()):
            if kind.is_category:
                typical[column] = np.array([*(categories[column] or ()), None], object)
            elif kind.is_time:
                typical[column] = np.fromiter(as_times(typical[column], kind), object)
        return typical


@dataclass(kw_only=True, eq=False, repr=False)
class _Boosted(Tuning, _Estimator):
    categorical: Any = None
    monotone: Any = None
    patience: int | None = None
    validation_fraction: float = 0.1
    n_threads: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": newest_version()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An estimator that was pickled with rows before format 3 goes on keeping them."""
        if state.pop("_format", None) is None and "booster_" in state and not state.get("replay"):
            state["replay"] = state["booster_"].replay or state.get("replay")
        super().__setstate__(state)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        return np.array(list(self.booster_.importances.values()))

    def _check_training_data(
        self, X: Any, y: Any, sample_weight: Any, *, goes_on: bool = False
    ) -> tuple[Any, Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        goes_on = goes_on and hasattr(self, "booster_")
        X = self._as_fitted_table(X) if goes_on else self._as_table(X)
        y = column_or_1d(_check_vector(y, "y", None), warn=True)
        check_consistent_length(X, y)
        return X, y, _check_weights(sample_weight, X, allow_all_zero=goes_on)

    def _new_booster(self, **options: Any) -> Booster:
        names = filter(partial(hasattr, self), inspect.signature(Booster).parameters)
        return Booster(**{name: getattr(self, name) for name in names} | options)

    def _fit(
        self,
        rows: tuple[Any, Any, Any],
        validation: tuple[Any, Any, Any] | None,
        strata: Any = None,
        **options: Any,
    ) -> Self:
        """Early stopping without a validation set takes its share of each of the `strata`."""
        booster, X = self._new_booster(**options), rows[0]
        if validation is None and self.patience is not None:
            strata = np.zeros(X.shape[0]) if strata is None else strata
            is_held = hold_out(strata, self.validation_fraction, booster._settings.seed)
            rows, validation = _rows_where(~is_held, *rows), _rows_where(is_held, *rows)
        return self._adopt(booster.fit(*rows, validation=validation, patience=self.patience), X)

    def _update(self, X: Any, y: Any, weights: Any, force: bool = False, **options: Any) -> Self:
        fresh = self._new_booster(**options)  # which checks the parameters
        if self.patience is not None:
            raise ValueError("partial_fit keeps its number of trees, so patience must be None")
        if not hasattr(self, "booster_"):
            return self._adopt(fresh.update(X, y, weights, force=force), X)
        for name in ("objective", "quantile", "monotone"):
            if getattr(fresh._settings, name) != getattr(self.booster_._settings, name):
                raise _unchangeable(name)
        self._check_categorical(self.booster_._settings.categorical, self.booster_.bins)
        booster = self.booster_
        before = booster._settings, booster._model
        try:
            for each in fields(Tuning):
                setattr(booster, each.name, getattr(fresh, each.name))
            booster.update(X, y, weights, force=force)
        except BaseException:
            booster._settings, booster._model = before
            raise
        return self

    def _adopt(self, booster: Booster, X: Any) -> Self:
        self._record_features(X)
        self.booster_ = booster
        return self

    def _check_validation(
        self, X: Any, y: Any, weights: Any, encode: Callable[[Any, Any], tuple[Any, Any]]
    ) -> tuple[Any, Any, Any] | None:
        """`encode` turns its labels and weights into the booster's."""
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError("a validation set needs both X_val and y_val")
        X, y, weights = self._check_training_data(X, y, weights)
        return X, *encode(y, weights)

    def _predict(self, X: Any, n_rounds: int | None, *, raw: bool = False) -> NDArray[np.float64]:
        X = self._as_fitted_table(X)
        return self.booster_.predict(X, raw=raw, n_rounds=n_rounds)


def _rows_where(mask: NDArray[np.bool_], X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    rows = np.flatnonzero(mask)
    if hasattr(X, "column_names"):  # Arrow, which older scikit-learns cannot index
        X = X.take(rows)
    else:
        X = _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows)
    return X, y[rows], None if weights is None else weights[rows]


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedRegressor(RegressorMixin, _Boosted):
    """Gradient-boosted trees for a mean, a quantile or a count.

    Parameters
    ----------
    objective : {"squared_error", "absolute_error", "quantile", "poisson", "logistic"}
        As in `ogive.Booster`. "logistic" predicts a share, from labels between 0 and 1.
    quantile : float, optional
        For the objective "quantile".
    n_trees, learning_rate, max_depth, max_bins, l1, l2, min_child_weight, min_child_rows
        As in `ogive.Booster`.
    max_leaves, subsample, column_sample, random_cuts, smoothing, seed, categorical, monotone
        As in `ogive.Booster`.
    replay, half_life
        As in `ogive.Booster`, for `partial_fit`.
    patience : int, optional
        Stop `fit` after this many rounds without a lower validation loss, and keep the best.
    validation_fraction : float
        The share of the rows that `patience` sets aside, unless `fit` is given `X_val`.
    n_threads : int or None
        None or -1 uses every available core, and -2 all but one.

    Attributes
    ----------
    booster_ : Booster

    Examples
    --------
    >>> from ogive.sklearn import BoostedRegressor
    >>> X = np.arange(100.0).reshape(-1, 1)
    >>> BoostedRegressor().fit(X, X[:, 0] // 50).feature_importances_.tolist()
    [1.0]
    """

    objective: str = "squared_error"
    quantile: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.objective in ("poisson", "logistic")
        return tags

    def _new_booster(self, **options: Any) -> Booster:
        if self.objective == "softmax":
            raise ValueError("the objective 'softmax' is for classes: use BoostedClassifier")
        return super()._new_booster(objective=self.objective, quantile=self.quantile)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.
        X_val, y_val, sample_weight_val : optional
            Validation rows, whose loss is recorded after each round, and read by `patience`.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the shapes differ, or a value is invalid.

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> BoostedRegressor(n_trees=5).fit(X, X[:, 0]).booster_.n_rounds
        5
        """
        X, y, weights = self._check_training_data(X, unwrap(y), sample_weight)
        held = self._check_validation(X_val, unwrap(y_val), sample_weight_val, _as_amounts)
        return self._fit((X, *_as_amounts(y, weights)), held)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, force: bool = False
    ) -> Self:
        """Learn from one more batch, through `ogive.Booster.update`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.
        force : bool
            Learn from a label or a weight that is far outside all others.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the features are not those seen before, or a value is invalid.

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> model = BoostedRegressor().partial_fit(X, X[:, 0]).partial_fit(X, X[:, 0] + 1)
        >>> model.booster_.n_rounds
        100
        """
        X, y, weights = self._check_training_data(X, unwrap(y), sample_weight, goes_on=True)
        return self._update(X, *_as_amounts(y, weights), force)

    def predict(self, X: Any, *, n_rounds: int | None = None) -> NDArray[np.float64]:
        """Predict a value for each row.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        n_rounds : int, optional
            Use only the first so many rounds.

        Returns
        -------
        float64 array of shape (rows,)

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If the features are not those of the fit.

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> BoostedRegressor().fit(X, X[:, 0] // 50).predict([[90]]).round(2).tolist()
        [1.0]
        """
        return self._predict(X, n_rounds)


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedClassifier(ClassifierMixin, _Boosted):
    """Gradient-boosted trees for two or more classes.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives all classes the same total.
    n_trees, learning_rate, max_depth, max_bins, l1, l2, min_child_weight, min_child_rows
        As in `ogive.Booster`.
    max_leaves, subsample, column_sample, random_cuts, smoothing, seed, categorical, monotone
        As in `ogive.Booster`.
    replay, half_life
        As in `ogive.Booster`, for `partial_fit`.
    patience : int, optional
        Stop `fit` after this many rounds without a lower validation loss, and keep the best.
    validation_fraction : float
        The share of the rows that `patience` sets aside, unless `fit` is given `X_val`.
    n_threads : int or None
        None or -1 uses every available core, and -2 all but one.

    Attributes
    ----------
    booster_ : Booster
        Its labels are positions in `classes_`.
    classes_ : array of shape (classes,)

    Examples
    --------
    >>> from ogive.sklearn import BoostedClassifier
    >>> X = np.arange(100.0).reshape(-1, 1)
    >>> y = np.where(X[:, 0] < 50, "low", "high")
    >>> BoostedClassifier().fit(X, y).classes_.tolist()
    ['high', 'low']
    """

    class_weight: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : array of shape (rows,)
            Numbers or text.
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.
        X_val, y_val, sample_weight_val : optional
            Validation rows, whose loss is recorded after each round, and read by `patience`.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the shapes differ, a value is invalid, or there is only one class.

        Examples
        --------
        >>> from ogive.sklearn import BoostedClassifier
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> y = np.where(X[:, 0] < 50, "low", "high")
        >>> float(BoostedClassifier().fit(X, y).score(X, y))
        1.0
        """
        X, y, weights = self._check_training_data(X, y, sample_weight)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise ValueError("y holds only one class; at least two are needed")
        factors = self._class_factors(classes, labels, weights)
        encode = partial(_as_classes, classes, factors)
        held = self._check_validation(X_val, y_val, sample_weight_val, encode)
        rows = X, labels, _times(factors, labels, weights)
        self._fit(rows, held, labels, **_settings_for(classes))
        self.classes_ = classes
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, force: bool = False
    ) -> Self:
        """Learn from one more batch, through `ogive.Booster.update`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : array of shape (rows,)
            Numbers or text. A batch may lack classes.
        classes : array of shape (classes,), optional
            Every class that the stream will hold. The first call needs it, unless it follows `fit`.
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.
        force : bool
            Learn from a weight that is far above all others.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the features or classes are not those seen before, or a value is invalid.

        Examples
        --------
        >>> from ogive.sklearn import BoostedClassifier
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> y = np.where(X[:, 0] < 50, "low", "high")
        >>> model = BoostedClassifier().partial_fit(X[:50], y[:50], classes=["high", "low"])
        >>> model.partial_fit(X[50:], y[50:]).predict([[1], [99]]).tolist()
        ['low', 'high']
        """
        X, y, weights = self._check_training_data(X, y, sample_weight, goes_on=True)
        check_classification_targets(y)
        known: Any = getattr(self, "classes_", None)
        if classes is not None:
            classes = np.unique(list(classes))
            if known is not None and classes.tolist() != known.tolist():
                raise ValueError(f"classes is {classes}, but the model was begun with {known}")
            known = classes
        if known is None or len(known) < 2:
            raise ValueError(
                "the first call of partial_fit needs classes: all of them, two or more"
            )
        if isinstance(self.class_weight, str):
            raise ValueError(
                f"class_weight={self.class_weight!r} needs all rows at once: "
                "for partial_fit, give each class's weight in a dict"
            )
        factors = self._class_factors(known, np.arange(len(known)), None)
        self._update(X, *_as_classes(known, factors, y, weights), force, **_settings_for(known))
        self.classes_ = known
        return self

    def _class_factors(self, classes: Any, labels: Any, weights: Any) -> Any:
        """What multiplies the weights of each class, or None."""
        if self.class_weight is None:
            return None
        if isinstance(self.class_weight, Mapping):
            factors = compute_class_weight(dict(self.class_weight), classes=classes, y=classes)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(f"class_weight must be finite and at least 0: {self.class_weight}")
            return factors
        if not isinstance(self.class_weight, str) or self.class_weight != "balanced":
            raise ValueError(
                f"class_weight must be a dict or 'balanced', not {self.class_weight!r}"
            )
        totals = np.bincount(labels, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)

    def decision_function(self, X: Any, *, n_rounds: int | None = None) -> NDArray[np.float64]:
        """Give raw scores.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        n_rounds : int, optional
            Use only the first so many rounds.

        Returns
        -------
        float64 array of shape (rows, classes), or for two classes log-odds of shape (rows,)

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If the features are not those of the fit.

        Examples
        --------
        >>> from ogive.sklearn import BoostedClassifier
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> y = np.where(X[:, 0] < 50, "low", "high")
        >>> (BoostedClassifier().fit(X, y).decision_function([[1], [99]]) > 0).tolist()
        [True, False]
        """
        return self._predict(X, n_rounds, raw=True)

    def predict_proba(self, X: Any, *, n_rounds: int | None = None) -> NDArray[np.float64]:
        """Give each class's probability, in the order of `classes_`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        n_rounds : int, optional
            Use only the first so many rounds.

        Returns
        -------
        float64 array of shape (rows, classes)

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If the features are not those of the fit.

        Examples
        --------
        >>> from ogive.sklearn import BoostedClassifier
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> y = np.where(X[:, 0] < 50, "low", "high")
        >>> BoostedClassifier().fit(X, y).predict_proba([[1]]).round(1).tolist()
        [[0.0, 1.0]]
        """
        chances = self._predict(X, n_rounds)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def predict(self, X: Any, *, n_rounds: int | None = None) -> NDArray[Any]:
        """Give each row's likeliest class.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        n_rounds : int, optional
            Use only the first so many rounds.

        Returns
        -------
        array of shape (rows,)

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If the features are not those of the fit.

        Examples
        --------
        >>> from ogive.sklearn import BoostedClassifier
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> y = np.where(X[:, 0] < 50, "low", "high")
        >>> BoostedClassifier().fit(X, y).predict([[1], [99]]).tolist()
        ['low', 'high']
        """
        likeliest = self.predict_proba(X, n_rounds=n_rounds).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def _settings_for(classes: NDArray[Any]) -> dict[str, Any]:
    return {"objective": "logistic" if len(classes) == 2 else "softmax", "n_classes": len(classes)}


def _as_amounts(y: Any, weights: Any) -> tuple[Any, Any]:
    return y.astype(np.float64, copy=False), weights


def _as_classes(classes: NDArray[Any], factors: Any, y: Any, weights: Any) -> tuple[Any, Any]:
    found, labels = np.unique(y, return_inverse=True)
    places = {each: place for place, each in enumerate(classes.tolist())}
    if unknown := [each for each in found.tolist() if each not in places]:
        raise ValueError(f"y has the class {unknown[0]!r}, which is not in classes_: {classes}")
    labels = np.array([places[each] for each in found.tolist()])[labels]
    return labels, _times(factors, labels, weights)


def _times(factors: Any, labels: Any, weights: Any) -> Any:
    return weights if factors is None else factors[labels] * (1 if weights is None else weights)
