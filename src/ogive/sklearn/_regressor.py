"""BoostedRegressor: boosted trees that predict a number."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    RegressorMixin,
)
from sklearn.utils import Tags

from ogive import Booster
from ogive._boosting.custom_loss import ObjectiveFunction
from ogive._input.arguments import unwrap
from ogive.sklearn._boosted import BoostedEstimator


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedRegressor(RegressorMixin, BoostedEstimator):
    """Gradient-boosted trees for a mean, a quantile, a count or an amount.

    Parameters
    ----------
    objective : str or function
        As in `ogive.Booster`, but for "softmax". "logistic" predicts a share, from labels between 0
        and 1.
    quantile, delta, power : float, optional
        For the objectives "quantile", "huber" and "tweedie", as in `ogive.Booster`.
    n_trees, learning_rate, max_depth, max_bins, l1, l2, min_child_weight, min_child_rows
        As in `ogive.Booster`.
    max_leaves, subsample, column_sample, random_cuts, smoothing, seed, categorical, monotone
        As in `ogive.Booster`.
    replay, half_life
        As in `ogive.Booster`, for `partial_fit`.
    metrics : list of str or function
        As in `ogive.Booster`, whose `history` records them. `patience` watches the first.
    allow_absent : bool
        In `partial_fit` and in prediction, count a column that a frame lacks as missing.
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

    objective: str | ObjectiveFunction = "squared_error"
    quantile: float | None = None
    delta: float | None = None
    power: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.objective in (
            "poisson",
            "gamma",
            "tweedie",
            "logistic",
        )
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
        validation = self._check_validation(X_val, unwrap(y_val), sample_weight_val, _as_targets)
        return self._fit((X, *_as_targets(y, weights)), validation)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        force: bool = False,
    ) -> Self:
        """Learn from one more batch, through `ogive.Booster.update`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.
        X_val, y_val, sample_weight_val : optional
            Rows that guard the model: a batch that harms them is not taken, as
            `booster_.history["accepted"]` tells.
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
        X, y, weights = self._check_training_data(X, unwrap(y), sample_weight, is_partial=True)
        validation = self._check_validation(X_val, unwrap(y_val), sample_weight_val, _as_targets)
        return self._update((X, *_as_targets(y, weights)), validation, force)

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


def _as_targets(y: Any, weights: Any) -> tuple[Any, Any]:
    return y.astype(np.float64, copy=False), weights
