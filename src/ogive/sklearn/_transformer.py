"""QuantileTransformer: a transformer from values to their ranks, or to normal scores."""

from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ogive import Sketch
from ogive._input import DenseTable, Kind, Table, as_table, is_frame
from ogive._input.frames import wrap
from ogive._input.sources import is_sparse
from ogive._sketch.rank_maps import map_dense, map_sparse, maps_of
from ogive.sklearn._base import Estimator, check_weights, unchangeable


class QuantileTransformer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Replace each value by its rank in its feature, as a share of the weight or a normal score.

    As in scikit-learn, ranks are interpolated between values, and ties get their middle rank. The
    least value and all below it get 0, and the greatest and all above it 1. NaN stays NaN.

    Parameters
    ----------
    output_distribution : {"uniform", "normal"}
        Shares from 0 to 1, or their standard normal quantiles, which stop at about -5.2 and 5.2.
    epsilon : float
        That of the sketch of all rows. A share is within twice this, and one row, of the truth.
    n_threads : int or None
        None or -1 uses every available core, and -2 all but one.

    Attributes
    ----------
    sketch_ : Sketch

    Examples
    --------
    >>> from ogive.sklearn import QuantileTransformer
    >>> QuantileTransformer().fit_transform([[1], [5], [5], [8], [90]]).ravel().tolist()
    [0.0, 0.375, 0.375, 0.75, 1.0]
    """

    def __init__(
        self,
        output_distribution: Literal["uniform", "normal"] = "uniform",
        *,
        epsilon: float = 1e-3,
        n_threads: int | None = None,
    ) -> None:
        self.output_distribution = output_distribution
        self.epsilon = epsilon
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.output_distribution == "uniform"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each feature's distribution from `X` alone.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            Numbers. NaN is skipped, and infinities are ranked like other values.
        y : ignored
        sample_weight : array of shape (rows,), optional
            Finite, and at least 0. A whole number acts as so many copies of its row.

        Returns
        -------
        self

        Raises
        ------
        TypeError
            If a feature holds categories or times.
        ValueError
            If the shapes differ, or a weight or a setting is invalid.

        Examples
        --------
        >>> from ogive.sklearn import QuantileTransformer
        >>> ranks = QuantileTransformer().fit([[1], [5], [9]], sample_weight=[3, 1, 1])
        >>> ranks.transform([[5]]).tolist()
        [[0.75]]
        """
        X = self._as_table(X)
        return self._start(X, check_weights(sample_weight, X))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each feature's distribution from `X` and every batch before it.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self

        Raises
        ------
        TypeError, ValueError
            As in `fit`; and if the features are not those seen before, or `epsilon` was lowered.

        Examples
        --------
        >>> from ogive.sklearn import QuantileTransformer
        >>> ranks = QuantileTransformer().partial_fit([[1], [5]]).partial_fit([[9]])
        >>> ranks.transform([[5]]).tolist()
        [[0.5]]
        """
        X = self._as_table(X)
        weights = check_weights(sample_weight, X, allow_all_zero=True)
        if not hasattr(self, "sketch_"):
            return self._start(X, weights)
        validate_data(self, X, reset=False, skip_check_array=True)
        if self.epsilon < self.sketch_.epsilon:  # a higher one is still met
            raise unchangeable("epsilon")
        self._as_numbers(X)
        self.sketch_.update(X, weights)
        return self

    def transform(self, X: Any) -> Any:
        """Replace each value by its share or its normal score.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)

        Returns
        -------
        array or sparse matrix of shape (rows, features)
            Of float32 if `X` is, and else of float64. A feature that had no values gives NaN.

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If the features are not those of the fit, or a sparse matrix's zeros would not stay 0.

        Examples
        --------
        >>> from ogive.sklearn import QuantileTransformer
        >>> scores = QuantileTransformer("normal").fit([[1], [5], [9]])
        >>> scores.transform([[3], [5], [99]]).round(2).tolist()
        [[-0.67], [0.0], [5.2]]
        """
        if not self._needs_no_check(X):
            check_is_fitted(self)
            X = validate_data(self, self._as_table(X), reset=False, skip_check_array=True)
        return self._map(X, inverse=False)

    def inverse_transform(self, X: Any) -> Any:
        """Replace each share or normal score by the value of that rank.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            A frame's columns are matched by name if they have the names of the fit.

        Returns
        -------
        array or sparse matrix of shape (rows, features)
            From each feature's least value to its greatest.

        Raises
        ------
        NotFittedError, ValueError
            As in `transform`.

        Examples
        --------
        >>> from ogive.sklearn import QuantileTransformer
        >>> QuantileTransformer().fit([[1], [5], [9]]).inverse_transform([[0.25], [1]]).tolist()
        [[3.0], [9.0]]
        """
        check_is_fitted(self)
        X = self._as_table(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {X.shape[1]} features, not {self.n_features_in_}")
        return self._map(X, inverse=True)

    def _start(self, X: Any, weights: Any) -> Self:
        self._as_numbers(X)
        sketch = Sketch(self.epsilon, n_threads=self.n_threads).update(X, weights)
        self._record_features(X)
        self.sketch_ = sketch
        return self

    def _needs_no_check(self, X: Any) -> bool:
        """For a few rows of floats, scikit-learn's checks would take most of the time."""
        is_plain = type(X) is np.ndarray and X.dtype.char in "fd" and X.ndim == 2 and X.size > 0
        is_unnamed = not hasattr(self, "feature_names_in_")
        return is_plain and is_unnamed and X.shape[1] == getattr(self, "n_features_in_", None)

    def _as_numbers(self, X: Any) -> Table | None:
        """Refuse what cannot be transformed. Return a dense table, or None for a sparse one."""
        if self.output_distribution not in ("uniform", "normal"):
            raise ValueError(
                "output_distribution must be 'uniform' or 'normal', "
                f"not {self.output_distribution!r}"
            )
        if is_sparse(X):
            if self.output_distribution == "normal":
                raise TypeError("the normal scores of a sparse matrix are not sparse: make X dense")
            return None
        table = as_table(X)
        for column, kind in enumerate(table.schema.kinds or ()):
            if kind is not Kind.NUMBER:
                raise TypeError(f"{table.schema.label(column)} holds {kind.phrase}, not numbers")
        return table

    def _map(self, X: Any, *, inverse: bool) -> Any:
        table, maps = self._as_numbers(X), maps_of(self.sketch_, inverse=inverse)
        dtype = np.float32 if _is_float32(X) else np.float64
        if table is None:
            return map_sparse(maps, X, dtype, n_threads=self.n_threads)
        known, names = self.sketch_._schema, table.schema.names
        if names and known.names not in (None, names) and known.fits(table.schema):
            table = as_table(X, known)
        assert isinstance(table, DenseTable)
        normal = self.output_distribution == "normal"
        return map_dense(maps, table, dtype, normal=normal, n_threads=self.n_threads)


def _is_float32(X: Any) -> bool:
    if is_frame(X):
        return all(dtype == nw.Float32 for dtype in wrap(X).schema.values())
    return bool(X.dtype == np.float32)
