"""BoostedClassifier: boosted trees that predict a class."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    ClassifierMixin,
)
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from ogive._boosting.exporting import CLASSES
from ogive.sklearn._boosted import BoostedEstimator
from ogive.sklearn._exporting import as_metadata


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedClassifier(ClassifierMixin, BoostedEstimator):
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
        Its labels are positions in `classes_`. If those differ, `metadata["classes"]` has them.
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
        encode = partial(_encode_classes, classes, factors)
        validation = self._check_validation(X_val, y_val, sample_weight_val, encode)
        rows = X, labels, _with_class_weights(factors, labels, weights)
        self._fit(rows, validation, labels, **_settings_for(classes))
        return self._set_classes(classes)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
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
            Numbers or text. A batch may lack classes.
        classes : array of shape (classes,), optional
            Every class that the stream will hold. The first call needs it, unless it follows `fit`.
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0.
        X_val, y_val, sample_weight_val : optional
            Rows that guard the model: a batch that harms them is not taken, as
            `booster_.history["accepted"]` tells.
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
        X, y, weights = self._check_training_data(X, y, sample_weight, is_partial=True)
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
        encode = partial(_encode_classes, known, factors)
        validation = self._check_validation(X_val, y_val, sample_weight_val, encode)
        self._update((X, *encode(y, weights)), validation, force, **_settings_for(known))
        return self._set_classes(known)

    def _set_classes(self, classes: NDArray[Any]) -> Self:
        """The booster may be saved alone, so it too must know what its labels stand for."""
        self.classes_ = classes
        if (listed := as_metadata(classes)) != list(range(len(classes))):
            self.booster_.metadata[CLASSES] = listed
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
        proba = self._predict(X, n_rounds)
        return np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba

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


def _encode_classes(classes: NDArray[Any], factors: Any, y: Any, weights: Any) -> tuple[Any, Any]:
    found, labels = np.unique(y, return_inverse=True)
    places = {each: place for place, each in enumerate(classes.tolist())}
    if unknown := [each for each in found.tolist() if each not in places]:
        raise ValueError(f"y has the class {unknown[0]!r}, which is not in classes_: {classes}")
    labels = np.array([places[each] for each in found.tolist()])[labels]
    return labels, _with_class_weights(factors, labels, weights)


def _with_class_weights(factors: Any, labels: Any, weights: Any) -> Any:
    return weights if factors is None else factors[labels] * (1 if weights is None else weights)
