"""Bins chosen for their information value, and what each says of an event."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.threads import importing
from ogive._binning.bins import Bins, schema_of
from ogive._binning.coarsening import Limits, Monotone, coarsen
from ogive._binning.histogram import Histogram
from ogive._scorecards.table import Figures, as_table, rows_of
from ogive._scorecards.tallies import Tally, tally_histogram, tally_rows, tally_sketches
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

_USUAL_SHARE = 0.05


class Evidence:
    """What `weight_of_evidence` found. It prints as a table, with a row for each bin.

    Attributes
    ----------
    bins : Bins
    woe : ndarray of float64, [columns, max_bins + 1]
        By code: the log of the bin's share of non-events over its share of events.
    information_value : ndarray of float64, [columns]
    error_bound : float
        The most by which a bin's share of the events, or of the non-events, can be wrong. It is 0
        unless they came from a sketch.
    """

    def __init__(self, tally: Tally) -> None:
        self._figures = Figures.of(tally)
        self.bins, self.error_bound, self.woe = tally.bins, tally.error_bound, self._figures.woe
        self.information_value = self._figures.information.sum(axis=1)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Replace each value by its bin's weight of evidence. X is read as by `Bins.transform`."""
        codes = self.bins.transform(X)
        return self.woe[np.arange(len(self.woe)), codes]  # type: ignore[no-any-return]

    def plot(self, columns: str | int | Iterable[str | int] | None = None) -> Any:
        """Return a Matplotlib figure of the bins of these columns, or of all."""
        with importing:  # Matplotlib is optional, and slow
            from ogive._scorecards.plots import draw_evidence

        schema = schema_of(self.bins)
        keys = [columns] if isinstance(columns, str | int) else columns
        places = range(schema.n_columns) if keys is None else schema.find(keys)
        return draw_evidence(rows_of(self._figures), places, schema.category_columns)

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the printed table's columns, by their headings."""
        return as_table(self._figures).to_dict()

    def __repr__(self) -> str:
        return repr(as_table(self._figures))

    def _repr_html_(self) -> str:
        return as_table(self._figures)._repr_html_()


def weight_of_evidence(
    X: Any,
    y: Any = None,
    weights: Any = None,
    *,
    max_bins: int | Mapping[Any, int] = 8,
    monotone: Monotone = None,
    min_share: float | None = None,
    categorical: Iterable[str | int] | None = None,
    bins: Bins | None = None,
    n_threads: int | None = None,
) -> Evidence:
    """Cut each column into a few bins of high information value, and weigh the evidence of each.

    It joins fine bins as `Histogram.best_bins` does. Among over 512 of them, from rows or a sketch,
    it tries only the likeliest edges, so the result may fall a little short of the best.

    Parameters
    ----------
    X : array_like, frame, series or sparse matrix; or GroupedSketch; or Histogram
        Rows are counted exactly. For one pass over any source, give a sketch whose keys are the
        labels, such as ``ogive.sketch(source, by="default")``. A histogram must have gradients of
        weights * y, and hessians of weights.
    y : array_like of [rows]
        1 or True for an event, and else 0. Only for rows.
    weights : array_like of [rows], optional
        Finite and at least 0; by default 1. Only for rows.
    max_bins : int or dict
        The most bins in a column, besides that of missing values. A dict says so for some
        columns, by name or position, and the others get 8.
    monotone : {1, -1, "auto"} or dict, optional
        Whether the event rate must rise with the value, or fall, or do whichever tells more. A
        dict says so for some columns, by name or position.
    min_share : float, optional
        The least share of all weight in a bin, other than that of missing values. By default it is
        0.05, but less in a column where that would hide most of the information value.
    categorical : list of str or int, optional
        The columns whose numbers are categories. Only for rows.
    bins : Bins, optional
        Bins to weigh as they are, such as on new rows. The four options before are then not used.
    n_threads : int, optional
        The most threads to use. None or -1 is every core allowed, and -2 all but one.

    Returns
    -------
    evidence
        It prints as a table of each bin's count, event rate, weight of evidence and information
        value. It has `bins`, `woe` by column and code, `information_value` by column,
        `error_bound`, `transform(X)`, `plot(columns)` and `to_dict()`.

    Raises
    ------
    TypeError
        If rows come without `y`, or a sketch or a histogram with it.
    ValueError
        If a label is not 0 or 1, one of the two has no weight, or a setting is out of range.

    Warns
    -----
    UserWarning
        If a `min_share` that was given hides most of a column's information value.

    Examples
    --------
    >>> ogive.weight_of_evidence([1, 1, 1, 1, 2, 2, 2, 2], [0, 0, 0, 1, 0, 1, 1, 1])
    column  code  bin     count   share  events  event rate      woe      iv
    0          0  <= 1.5      4  50.00%       1      25.00%   1.0986  0.5493
    0          1  > 1.5       4  50.00%       3      75.00%  -1.0986  0.5493
    Information value: 0 1.0986
    """
    if not isinstance(bins, Bins | None):
        hint = "pass its .bins" if isinstance(bins, Evidence) else "see max_bins"
        raise TypeError(f"bins must be a Bins, not {type(bins).__name__}: {hint}")
    if isinstance(X, GroupedSketch | Histogram):
        if not (y is None and weights is None and categorical is None):
            raise TypeError(
                f"a {type(X).__name__} has its labels, weights and kinds already: pass it alone"
            )
        tally = tally_histogram(X, bins) if isinstance(X, Histogram) else tally_sketches(X, bins)
    elif y is None or isinstance(y, str) or isinstance(X, Sketch | str | os.PathLike):
        raise TypeError(
            "X must have rows, and y each row's label; for a source with a column of labels, "
            "pass ogive.sketch(source, by=that column) alone"
        )
    else:
        tally = tally_rows(X, y, weights, bins, categorical, n_threads)
    if not (tally.events.any() and tally.non_events.any()):
        raise ValueError("evidence needs both events and non-events, with weight above 0")
    if bins is not None:
        return Evidence(tally)
    share = _USUAL_SHARE if min_share is None else min_share
    limits = Limits.checked(schema_of(tally.bins), max_bins, monotone, share)
    limits = limits._replace(is_share_firm=min_share is not None)
    return Evidence(_coarsened(tally, limits, zoom=not isinstance(X, Histogram)))


def _coarsened(tally: Tally, limits: Limits, *, zoom: bool) -> Tally:
    fine = tally.events, tally.non_events
    bins, joined = coarsen(tally.bins, fine, tally.n_rows, limits, is_information=True, zoom=zoom)
    coarse = np.zeros((2, len(joined), bins.max_bins + 1))
    for sums, parts in zip(coarse, fine, strict=True):
        sums[:, -1] = parts[:, -1]
        for column, codes in enumerate(joined):
            sums[column, :-1] = np.bincount(codes, parts[column, : len(codes)], bins.max_bins)
    return tally._replace(bins=bins, events=coarse[0], non_events=coarse[1])
