"""The ways to look at a sketch's columns beyond their quantiles and ranks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive._base.limits import MAX_EDGES, check_integer
from ogive._base.threads import importing
from ogive._input import Schema, as_doubles
from ogive._input.questions import read_questions
from ogive._sketch.curves import Curve
from ogive._sketch.display.description import USUAL_SHARES, describe
from ogive._sketch.display.shapes import SketchLike
from ogive._sketch.display.tables import Table
from ogive._sketch.measures import Measures, as_shares, as_values, shaped
from ogive._sketch.snapshot import Snapshot


class Describing(Measures):
    _n_threads: int | None

    def _current(self) -> Snapshot:
        raise NotImplementedError

    def _frozen(self) -> SketchLike:
        raise NotImplementedError

    def quantile_bounds(self, q: ArrayLike) -> tuple[Any, Any]:
        """Return values from the data between which each true quantile certainly lies.

        The true quantile is the least value with a share q of the weight at or below it.

        Parameters
        ----------
        q : float or array_like
            Shares from 0 to 1.

        Returns
        -------
        low, high : ndarray of float64, [..., columns]
            Each is shaped as `quantile` is, which lies between them too.

        Raises
        ------
        ValueError
            If a share is not from 0 to 1.

        Examples
        --------
        >>> low, high = ogive.Sketch(0.01).update(np.arange(1, 100_001)).quantile_bounds(0.5)
        >>> print(48_000 <= low <= 50_000 <= high <= 52_000)
        True
        """
        shares, snapshot = as_shares(q), self._current()
        schema = snapshot.state.schema
        found = np.empty((2, shares.size, schema.n_columns))
        for column in range(schema.n_columns):
            curve = Curve.of(snapshot.union(column, self._n_threads))
            found[:, :, column] = curve.quantile_bounds(shares.ravel())
        low, high = (shaped(as_values(each, schema), shares.shape, schema) for each in found)
        return low, high

    def histogram(
        self, bins: int | ArrayLike = 20, *, range: Any = None, density: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """Return the weight in each bin of a sketch of one column, as `np.histogram` would.

        It is exact while the column is. Otherwise each weight is within twice `error_bound` times
        `total_weight`.

        Parameters
        ----------
        bins : int or array_like
            A number of bins of equal width, or their rising edges. A bin holds its left edge, and
            the last its right one too.
        range : (low, high), optional
            What a number of bins spans: by default, the finite values.
        density : bool
            Whether to divide each weight by the bin's width, and by the weight in all bins.

        Returns
        -------
        weights : ndarray of float64, [bins]
        edges : ndarray, [bins + 1]
            After 1-D input of times, of `datetime64` or `timedelta64`.

        Raises
        ------
        ValueError
            If the sketch has several columns or one of categories, or the edges do not rise.

        Examples
        --------
        >>> weights, edges = ogive.Sketch().update([1, 2, 2, 5]).histogram(2)
        >>> weights.tolist(), edges.tolist()
        ([3.0, 1.0], [1.0, 3.0, 5.0])
        """
        snapshot = self._current()
        schema = snapshot.state.schema
        if schema.n_columns > 1:
            raise ValueError(
                f"the sketch has {schema.n_columns:,} columns: use sketch[name].histogram()"
            )
        if schema.kind(0).is_category:
            raise ValueError(f"{schema.label(0)} holds categories: use categories()")
        curve = Curve.of(snapshot.union(0, self._n_threads))
        edges = _edges(bins, range, curve.values, schema)
        weights = curve.weights_between(edges)
        if density:
            return weights / weights.sum() / np.diff(edges), as_values(edges, schema)
        return snapshot.state.totals.in_user_units(weights), as_values(edges, schema)

    def describe(self, q: ArrayLike = USUAL_SHARES) -> Table:
        """Return each column's counts, moments, quantiles and error, as a table that prints well.

        Parameters
        ----------
        q : array_like
            The shares whose quantiles it shows.

        Returns
        -------
        table
            `table["mean"]` is a list, and `table.to_dict()` has them all. Times are microseconds.

        Raises
        ------
        ValueError
            If a share is not from 0 to 1.

        Examples
        --------
        >>> ogive.Sketch().update({"fare": 9}).update({"fare": 31}).describe([0.5, 1])
        column  count  missing  mean  std  50%  max  error
        fare        2        0    20   11    9   31  exact
        """
        return describe(self._frozen(), as_shares(q).ravel().tolist())

    def plot(self, bins: int = 40) -> Any:
        """Draw each column's histogram and cumulative curve, or its heaviest categories.

        Parameters
        ----------
        bins : int
            The most bars in a histogram, which spans the middle 99% of the weight.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and `savefig` writes it.

        Raises
        ------
        ValueError
            If there are more than 64 columns: choose some, as in `sketch[["fare", "tip"]]`.
        ModuleNotFoundError
            Without Matplotlib.

        Examples
        --------
        >>> ogive.Sketch().update([1, 2, 2, 5]).plot().savefig("values.png")
        """
        with importing:  # Matplotlib is optional, and slow
            from ogive._sketch.display.plots import draw_histograms

        return draw_histograms(self._frozen(), check_integer("bins", bins, 1, 1000))


def _edges(bins: Any, span: Any, values: NDArray[np.float64], schema: Schema) -> Any:
    if isinstance(bins, str):
        raise TypeError(
            f"bins must be a number or edges: a rule such as {bins!r} needs every value"
        )
    if np.ndim(bins):
        edges = as_doubles(read_questions(bins, schema))
        if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] >= edges[:-1]).all():
            raise ValueError("bins must be two edges or more, which rise")
        return edges
    bins, finite = check_integer("bins", bins, 1, MAX_EDGES), values[np.isfinite(values)]
    span = None if span is None else tuple(as_doubles(read_questions(span, schema)))
    ends = finite[[0, -1]] if len(finite) else finite
    if not schema.kind(0).is_time:
        if np.abs(ends if span is None else span).max(initial=0) > 2.0**1022:  # widths overflow
            return 2 * np.histogram_bin_edges(ends / 2, bins, span and (span[0] / 2, span[1] / 2))
        return np.histogram_bin_edges(ends, bins, span)
    low, high = span or (ends if len(ends) else (0, 0))
    if low <= high:  # a bin is at least a microsecond wide
        high = max(high, low + bins * max(np.spacing(abs(low)), 1))
    return np.rint(np.histogram_bin_edges(ends, bins, (low, high)))
