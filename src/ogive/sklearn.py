"""scikit-learn estimators over `Sketch`, `Bins` and `Booster`."""

import inspect
from dataclasses import dataclass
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
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ogive import Bins, Booster, Sketch
from ogive._base.errors import warn
from ogive._binning.bins import schema_of
from ogive._boosting.settings import Tuning
from ogive._input import as_doubles, frame_columns, is_frame
from ogive._input.arguments import unwrap
from ogive._input.frames import wrap

__all__ = ["BoostedClassifier", "BoostedRegressor", "QuantileBinner"]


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

    def _as_table(self, X: Any) -> Any:
        # check_array would copy a frame, rounding its large integers silently, and drop a mask.
        if is_frame(X):
            if 0 in X.shape:
                raise ValueError(f"X needs a row and a column, but has shape {X.shape}")
            return X
        array = check_array(
            X, accept_sparse=True, ensure_all_finite=False, estimator=self, input_name="X"
        )
        return np.ma.array(array, mask=X.mask) if np.ma.isMaskedArray(X) else array

    def _as_fitted_table(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, self._as_table(X), reset=False, skip_check_array=True)

    def _record_features(self, X: Any) -> None:
        """Call once nothing else can refuse the fit, so that a refused one changes nothing."""
        validate_data(self, X, skip_check_array=True)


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
        The rank error allowed in the sketch that the edges are chosen from.
    missing : {"nan", "code"}
        "nan" gives float32 codes and keeps NaN. "code" gives unsigned integers, with `max_bins`
        for a missing value.
    n_threads : int or None
        None or -1 uses every available core, and -2 all but one.

    Attributes
    ----------
    sketch_ : Sketch
    bins_ : Bins
    """

    def __init__(
        self,
        max_bins: int = 255,
        *,
        epsilon: float = 1e-3,
        missing: Literal["nan", "code"] = "nan",
        n_threads: int | None = None,
    ) -> None:
        self.max_bins = max_bins
        self.epsilon = epsilon
        self.missing = missing
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"] if self.missing == "nan" else []
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the bins from `X` alone. `y` is ignored."""
        X = self._as_table(X)
        return self._start(X, _check_weights(sample_weight, X))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the bins from `X` and every batch before it. `y` is ignored."""
        fitted = hasattr(self, "sketch_")
        X = self._as_fitted_table(X) if fitted else self._as_table(X)
        weights = _check_weights(sample_weight, X, allow_all_zero=True)
        if not fitted:
            return self._start(X, weights)
        self._check_settings()
        if self.epsilon != self.sketch_.epsilon:
            warn(f"partial_fit keeps epsilon={self.sketch_.epsilon:g}: call fit to change it")
        self.bins_ = self.sketch_.update(X, weights).bins(self.max_bins)
        return self

    def _start(self, X: Any, weights: Any) -> Self:
        self._check_settings()
        sketch = Sketch(self.epsilon, n_threads=self.n_threads).update(X, weights)
        self._record_features(X)
        self.sketch_, self.bins_ = sketch, sketch.bins(self.max_bins)
        return self

    def _check_settings(self) -> None:
        """Try them on no rows, before any row is counted."""
        Bins([[]], max_bins=self.max_bins).transform([], missing=self.missing)

    def transform(self, X: Any) -> Any:
        """Return the codes, a dense `[n_rows, n_features]` array."""
        X = self._as_fitted_table(X)
        return self.bins_.transform(X, missing=self.missing, n_threads=self.n_threads)

    def inverse_transform(self, X: Any) -> NDArray[np.float64]:
        """Return a value inside each code's bin, near its median; NaN for a missing code."""
        check_is_fitted(self)
        names = self.bins_.columns
        if is_frame(X) and names and sorted(map(str, wrap(X).columns)) == sorted(names):
            X = np.column_stack(
                [as_doubles(each) for each in frame_columns(X, schema_of(self.bins_))]
            )
        codes = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
        if codes.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {codes.shape[1]} features, not {self.n_features_in_}")
        values = np.full(codes.shape, np.nan)
        for column, typical in enumerate(self._typical_values()):
            known = ~np.isnan(codes[:, column]) & (codes[:, column] != self.bins_.missing_code)
            found = codes[known, column]
            invalid = found[(found < 0) | (found >= len(typical)) | (found != np.floor(found))]
            if invalid.size:
                raise ValueError(f"{invalid[0]:g} is not the code of a bin of feature {column}")
            values[known, column] = typical[found.astype(np.intp)]
        return values

    def _typical_values(self) -> list[NDArray[np.float64]]:
        """Per feature and bin: the middle one of the quantiles inside it, or else its top."""
        edges = self.bins_.edges
        n_shares = 8 * (max(map(len, edges)) + 1)
        grids = self.sketch_.quantile((np.arange(n_shares) + 0.5) / n_shares).T
        typical = []
        for column_edges, grid, largest in zip(edges, grids, self.sketch_.max, strict=True):
            stops = np.append(np.searchsorted(grid, column_edges, side="right"), n_shares)
            starts = np.append(0, stops[:-1])
            middles = grid[(starts + stops - 1) // 2]
            typical.append(np.where(stops > starts, middles, np.append(column_edges, largest)))
        return typical


@dataclass(kw_only=True, eq=False, repr=False)
class _Boosted(Tuning, _Estimator):
    n_threads: int | None = None

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        return np.array(list(self.booster_.importances.values()))

    def _check_training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X = self._as_table(X)
        y = column_or_1d(_check_vector(y, "y", None), warn=True)
        check_consistent_length(X, y)
        return X, y, _check_weights(sample_weight, X)

    def _fit(self, objective: str, X: Any, y: Any, weights: Any, **options: Any) -> Self:
        # A subclass may fix some of these parameters, and add others that are not the booster's.
        names = {*_Boosted._get_param_names(), *self.get_params(deep=False)}
        known = inspect.signature(Booster).parameters
        settings = {name: getattr(self, name) for name in names if name in known}
        booster = Booster(objective, **settings, **options).fit(X, y, weights)
        self._record_features(X)
        self.booster_ = booster
        return self

    def _predict(self, X: Any, *, raw: bool = False) -> NDArray[np.float64]:
        X = self._as_fitted_table(X)
        return self.booster_.predict(X, raw=raw)


class BoostedRegressor(RegressorMixin, _Boosted):
    """Gradient-boosted trees for squared error. The parameters are those of `Booster`.

    Attributes
    ----------
    booster_ : Booster
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model."""
        X, y, weights = self._check_training_data(X, unwrap(y), sample_weight)
        return self._fit("squared_error", X, y.astype(np.float64, copy=False), weights)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return one value per row."""
        return self._predict(X)


class BoostedClassifier(ClassifierMixin, _Boosted):
    """Gradient-boosted trees for two or more classes. The parameters are those of `Booster`.

    Attributes
    ----------
    booster_ : Booster
        Its labels are positions in `classes_`.
    classes_ : array
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model. The labels may be numbers or text."""
        X, y, weights = self._check_training_data(X, y, sample_weight)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise ValueError("y holds only one class; at least two are needed")
        if len(classes) == 2:
            self._fit("logistic", X, labels, weights)
        else:
            self._fit("softmax", X, labels, weights, n_classes=len(classes))
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return raw scores: `[n_rows]` log-odds for two classes, else `[n_rows, n_classes]`."""
        return self._predict(X, raw=True)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return `[n_rows, n_classes]` probabilities, in the order of `classes_`."""
        chances = self._predict(X)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
