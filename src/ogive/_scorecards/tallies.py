"""The weight of events and of non-events in each bin: from rows, sketches or a histogram."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._binning.bins import Bins, codes_of, schema_of
from ogive._binning.histogram import Histogram, sums_of_all_nodes
from ogive._binning.information import split_events
from ogive._input import as_doubles, as_table, as_vector, as_weights
from ogive._input.conforming import changed_kind
from ogive._input.schema import listed
from ogive._sketch.curves import Curve
from ogive._sketch.cutting import finest_bins
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

_FINE_BINS = 2**14 - 1
_FINE_BINS_IN_ALL = 2**22  # bounds the memory for a wide table


class Tally(NamedTuple):
    """Its arrays are [columns, max_bins + 1], with missing values last."""

    bins: Bins
    events: NDArray[np.float64]
    non_events: NDArray[np.float64]
    n_rows: int
    error_bound: float = 0.0  # of a bin's share of either label


def tally_rows(
    X: Any, y: Any, weights: Any, bins: Bins | None, categorical: Any, n_threads: int | None
) -> Tally:
    """One pass to choose fine bins, unless `bins` are given, and one to count exactly."""
    table = as_table(X, None if bins is None else schema_of(bins), allow_extra=True)
    labels = _as_labels(y, table.n_rows)
    checked = as_weights(weights, table.n_rows, n_threads)
    if bins is None:
        most = _most_fine_bins(table.schema.n_columns)
        sketch = Sketch(0.499 / most, tails=None, categorical=categorical, n_threads=n_threads)
        bins = sketch.update(table, checked.array).bins(min(most, table.n_rows + 1))
    terms = np.ones(table.n_rows, np.float32) if checked.array is None else checked.array
    histogram = Histogram(bins, 2, n_threads=n_threads)
    histogram.update(bins.transform(table, n_threads=n_threads), terms, terms, labels)
    non_events, events = histogram.hessian
    return Tally(bins, events, non_events, checked.n_positive)


def _most_fine_bins(n_columns: int) -> int:
    return min(_FINE_BINS, max(_FINE_BINS_IN_ALL // n_columns, 255))


def _as_labels(y: Any, n_rows: int) -> NDArray[np.int32]:
    try:
        labels = as_doubles(as_vector(y, "y", n_rows))
    except TypeError as error:
        raise TypeError(f"{error}; say which label is the event, as in y == 'bad'") from None
    is_event: NDArray[np.bool_] = labels == 1
    for row in np.flatnonzero(~is_event & (labels != 0))[:1].tolist():
        raise ValueError(f"y must be 1 for an event and else 0, but row {row} has {labels[row]:g}")
    return is_event.astype(np.int32)


def tally_histogram(histogram: Histogram, bins: Bins | None) -> Tally:
    if bins not in (None, histogram.bins):
        raise ValueError("a histogram has the counts of its own bins only: count these bins afresh")
    gradient, hessian, n_rows = sums_of_all_nodes(histogram)
    return Tally(histogram.bins, *split_events(gradient, hessian), n_rows)


def tally_sketches(groups: GroupedSketch, bins: Bins | None) -> Tally:
    """The sketches of both labels together give fine bins, and each its own weight in them."""
    groups = GroupedSketch._of(groups._state, groups.n_threads)  # which no other thread updates
    if {*groups.keys} != {0, 1}:
        raise ValueError(
            f"the sketch's keys must be 1 for events and 0 for the rest, not {listed(groups.keys)}"
        )
    sketches = [groups[key] for key in sorted(groups.keys, reverse=True)]
    whole = sketches[0] + sketches[1]
    if bins is None:
        most = _most_fine_bins(whole._schema.n_columns)
        bins = finest_bins(whole._current().folded(groups.n_threads), most)
    schema, found = schema_of(bins), whole._schema
    places = schema.positions_in(found, allow_extra=True) or range(schema.n_columns)
    for column, place in enumerate(places):
        if found.kind(place) is not schema.kind(column) and not whole._state.is_vacant(place):
            raise changed_kind(schema.label(column), schema.kind(column), found.kind(place))
    (events, first), (non_events, second) = (_weigh(each, places, bins) for each in sketches)
    return Tally(bins, events, non_events, whole._state.n_rows, max(first, second))


def _weigh(sketch: Sketch, places: Sequence[int], bins: Bins) -> tuple[NDArray[np.float64], float]:
    """The weight in each bin, and the most share by which that of any bins joined can be wrong."""
    state, present, n_missing = (
        sketch._state,
        np.ravel(sketch.total_weight),
        np.ravel(sketch.missing),
    )
    total = state.totals.weight * state.totals.unit
    weights, error = np.zeros((len(places), bins.max_bins + 1)), 0.0
    columns = zip(weights, places, bins.edges, bins.categories, codes_of(bins), strict=True)
    for own, place, edges, categories, codes in columns:
        own[-1] = max(total - present[place], 0) if n_missing[place] else 0
        if not present[place]:
            continue
        if codes is None:
            curve = Curve.of(summary := sketch._summaries()[place])
            found = np.bincount(np.searchsorted(edges, curve.values), curve.masses).astype(float)
            own[: len(found)] = state.totals.in_user_units(found)
            error = max(error, 2 * summary.error_bound)
            continue
        code_of = dict(zip(categories or (), codes, strict=False))
        values, found = sketch[place].categories()
        np.add.at(own, np.array([code_of.get(each, codes[-1]) for each in values], np.intp), found)
        if state.tables[place].shortfall:  # the weight that no category kept goes to the others
            own[codes[-1]] += (lost := max(present[place] - found.sum(), 0))
            error = max(error, float(lost / present[place]))
    return weights, error
