"""QuantileBinner: a transformer from values to the numbers of their bins."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from ogive import Bins, Sketch
from ogive._base.limits import MAX_BINS, check_integer
from ogive._binning.bins import codes_of, schema_of
from ogive._input import as_doubles, frame_columns, is_frame
from ogive._input.frames import wrap
from ogive._input.times import as_times
from ogive._sketch.categories import DEFAULT_CATEGORIES
from ogive._sketch.cutting import DEFAULT_BINS, cut_bins
from ogive.sklearn._base import Estimator, check_weights, unchangeable


class QuantileBinner(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Replace each value by the number of its bin; a feature's bins hold about equal weight.

    Parameters
    ----------
    max_bins : int or dict
        The most bins a feature gets, or that for some features, by name or position. The others
        get 255.
    like : Bins, optional
        Earlier bins, whose codes are kept as `Sketch.bins` keeps them; `partial_fit` then keeps
        its own from batch to batch. Their budgets hold, except where `max_bins` is a dict.
    epsilon : float
        The rank error allowed in the sketch that the edges are chosen from. It is lowered if it
        cannot resolve `max_bins`.
    missing : {"nan", "code"}
        "nan" gives float32 codes and keeps NaN. "code" gives unsigned integers, with
        `bins_.missing_code` for a missing value.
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
    like: Bins | None = None
    categorical: Any = None
    max_categories = DEFAULT_CATEGORIES

    def __init__(
        self,
        max_bins: int | Mapping[Any, int] = DEFAULT_BINS,
        *,
        like: Bins | None = None,
        epsilon: float = 1e-3,
        missing: Literal["nan", "code"] = "nan",
        categorical: Any = None,
        max_categories: int = DEFAULT_CATEGORIES,
        n_threads: int | None = None,
    ) -> None:
        self.max_bins = max_bins
        self.like = like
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
        return self._start(X, check_weights(sample_weight, X))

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
        weights = check_weights(sample_weight, X, allow_all_zero=True)
        if not fitted:
            return self._start(X, weights)
        self._check_settings()
        self._check_categorical(self.sketch_._state.settings.categorical, self.bins_)
        if self.max_categories != self.sketch_.max_categories:
            raise unchangeable("max_categories")
        if self.epsilon < self.sketch_.epsilon:  # a higher one is still met
            raise unchangeable("epsilon")
        sketch = self.sketch_._frozen().update(X, weights)  # a copy, as cutting may yet refuse
        self.bins_ = self._cut(sketch, self.like and self.bins_)
        self.sketch_._assign(sketch._state)
        return self

    def _start(self, X: Any, weights: Any) -> Self:
        most_bins = self._check_settings()
        epsilon = Sketch(self.epsilon).epsilon  # checks it
        sketch = Sketch(
            epsilon if 2 * epsilon * most_bins <= 1 else 0.3 / most_bins,
            tails=None,
            categorical=self.categorical,
            max_categories=self.max_categories,
            n_threads=self.n_threads,
        ).update(X, weights)
        bins = self._cut(sketch, self.like)
        self._record_features(X)
        self.sketch_, self.bins_ = sketch, bins
        return self

    def _cut(self, sketch: Sketch, like: Bins | None) -> Bins:
        """The bins keep the order of the features, which names the columns of `transform`."""
        max_bins = self.max_bins if like is None or isinstance(self.max_bins, Mapping) else None
        return cut_bins(sketch._current().folded(self.n_threads), max_bins, like, reorder=False)

    def _check_settings(self) -> int:
        """Raise for bad settings before the sketch counts any row. Return the largest budget."""
        Bins([[]]).transform([], missing=self.missing)
        given = self.max_bins
        budgets = [DEFAULT_BINS, *given.values()] if isinstance(given, Mapping) else [given]
        most = max(check_integer("max_bins", each, 1, MAX_BINS) for each in budgets)
        return self.like.max_bins if isinstance(self.like, Bins) else most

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
            # A bin that was kept from earlier bins may hold no value, and then an edge stands in.
            beyond = np.nextafter(column_edges[-1], np.inf) if len(column_edges) else np.nan
            inside = np.append(np.nan, pivots)[last], np.append(column_edges, beyond)
            fallback = np.where(np.diff(last, prepend=0) > 0, *inside)
            typical.append(np.where(stops > starts, middles, fallback))
        categories, codes = self.bins_.categories, codes_of(self.bins_)
        for column, kind in enumerate(schema_of(self.bins_).kinds or ()):
            if kind.is_category:
                values = dict(
                    zip(codes[column] or (), [*(categories[column] or ()), None], strict=True)
                )
                typical[column] = np.array([values[code] for code in sorted(values)], object)
            elif kind.is_time:
                typical[column] = np.fromiter(as_times(typical[column], kind), object)
        return typical
