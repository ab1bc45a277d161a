"""What the boosted estimators share: their parameters, and training through a `Booster`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from ogive import Booster
from ogive._boosting.data.sampling import hold_out
from ogive._boosting.settings import OF_THE_LOSS, Tuning
from ogive._format.upgrades import newest_version
from ogive._input import is_frame
from ogive._input.frames import wrap
from ogive.sklearn._base import Estimator, check_vector, check_weights, unchangeable
from ogive.sklearn._exporting import ExportMixin


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedEstimator(Tuning, ExportMixin, Estimator):
    categorical: Any = None
    monotone: Any = None
    metrics: Any = ()
    allow_absent: bool = False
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

    def contributions(self, X: Any, *, n_rounds: int | None = None) -> NDArray[np.float64]:
        """Split each row's raw score among the features, as `ogive.Booster.contributions` does.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        n_rounds : int, optional
            Use only the first so many rounds.

        Returns
        -------
        float64 array of shape (rows, features + 1), or (rows, classes, features + 1)
            Exact SHAP values, and then the baseline. Two classes have only the second's log-odds.

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> BoostedRegressor().fit(X, X[:, 0] // 50).contributions([[10]]).round(2).tolist()
        [[-0.5, 0.5]]
        """
        X = self._as_fitted_table(X)
        return self.booster_.contributions(X, n_rounds=n_rounds, allow_absent=self.allow_absent)

    def leaves(self, X: Any, *, n_rounds: int | None = None) -> NDArray[np.int32]:
        """Find the leaf that each row reaches in each tree, as `ogive.Booster.leaves` does.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        n_rounds : int, optional
            Use only the first so many rounds.

        Returns
        -------
        int32 array of shape (rows, trees)

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> BoostedRegressor(n_trees=3).fit(X, X[:, 0] // 50).leaves([[90]]).tolist()
        [[2, 2, 2]]
        """
        X = self._as_fitted_table(X)
        return self.booster_.leaves(X, n_rounds=n_rounds, allow_absent=self.allow_absent)

    def _check_training_data(
        self, X: Any, y: Any, sample_weight: Any, *, is_partial: bool = False
    ) -> tuple[Any, Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        is_continued = is_partial and hasattr(self, "booster_")
        is_checked = is_continued and not self._has_new_columns(X)
        X = self._as_fitted_table(X) if is_checked else self._as_table(X)
        y = column_or_1d(check_vector(y, "y", None), warn=True)
        check_consistent_length(X, y)
        return X, y, check_weights(sample_weight, X, allow_all_zero=is_continued)

    def _has_new_columns(self, X: Any) -> bool:
        """Whether it is a frame with all the fitted columns, and more."""
        if not (hasattr(self, "feature_names_in_") and is_frame(X)):
            return False
        return {*wrap(X).columns} > {*self.feature_names_in_}

    def _as_fitted_table(self, X: Any) -> Any:
        """Once columns may come and go, the booster matches a frame's by name, in any order."""
        is_named = hasattr(self, "feature_names_in_") and is_frame(X)
        if is_named and (self.allow_absent or self.booster_._trained().n_late_columns):
            return self._as_table(X)
        return super()._as_fitted_table(X)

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
        """With `patience` and no validation set, hold out the same share of each stratum."""
        booster, X = self._new_booster(**options), rows[0]
        if validation is None and self.patience is not None:
            strata = np.zeros(X.shape[0]) if strata is None else strata
            is_validation = hold_out(strata, self.validation_fraction, booster._settings.seed)
            rows, validation = _rows_where(~is_validation, *rows), _rows_where(is_validation, *rows)
        booster.fit(*rows, validation=validation, patience=self.patience)
        return self._set_booster(booster, X)

    def _update(
        self, rows: tuple[Any, Any, Any], validation: Any, force: bool, **options: Any
    ) -> Self:
        how = {"validation": validation, "allow_absent": self.allow_absent, "force": force}
        fresh = self._new_booster(**options)  # which checks the parameters
        if self.patience is not None:
            raise ValueError("partial_fit keeps its number of trees, so patience must be None")
        if not hasattr(self, "booster_"):
            return self._set_booster(fresh.update(*rows, **how), rows[0])
        wanted, held = fresh._settings.saved(), self.booster_._settings.saved()
        for name in (*OF_THE_LOSS, "monotone"):
            if wanted.get(name) != held.get(name):
                raise unchangeable(name)
        self._check_categorical(self.booster_._settings.categorical, self.booster_.bins)
        booster = self.booster_
        before = booster._settings, booster._model
        try:
            for each in fields(Tuning):
                setattr(booster, each.name, getattr(fresh, each.name))
            for name, function in fresh._settings.functions().items():
                setattr(booster, name, function)
            booster.metrics = fresh.metrics
            booster.update(*rows, **how)
        except BaseException:
            booster._settings, booster._model = before
            raise
        if len(names := booster.columns or ()) > self.n_features_in_:
            self.n_features_in_: int = len(names)
            self.feature_names_in_ = np.array(names, object)
        return self

    def _set_booster(self, booster: Booster, X: Any) -> Self:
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
        return self.booster_.predict(X, raw=raw, n_rounds=n_rounds, allow_absent=self.allow_absent)


def _rows_where(mask: NDArray[np.bool_], X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    rows = np.flatnonzero(mask)
    if hasattr(X, "column_names"):  # Arrow, which older scikit-learns cannot index
        X = X.take(rows)
    else:
        X = _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows)
    return X, y[rows], None if weights is None else weights[rows]
