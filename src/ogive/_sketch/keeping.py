"""Edges for a column whose data has changed, which leave as many codes as they can as they were.

A code counts the edges below a value, so inserting an edge would shift every code above it. Edges
are therefore only moved, or added after the last. A bin of over twice an even share passes weight
to the next one up, and so on until a bin has room. What reaches the last bin takes spare codes, and
what is then left passes down again.
"""

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.edges import choose_edges
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.curves import Curve

_Doubles = NDArray[np.float64]

_MOST_LOAD = 2 + 1e-9  # in even bins
_RELIEVED_LOAD = 1.5  # leaves room to grow, so that the next change moves nothing
_CHOICES = 8  # places for an edge, in each even bin


def keep_edges(summary: Summary, old: _Doubles, max_bins: int) -> _Doubles:
    """Return at most max_bins - 1 strictly increasing edges."""
    old = old[: max_bins - 1]
    if not summary.size or np.array_equal(fresh := choose_edges(summary, max_bins), old):
        return old
    # Edges are now places in a fine grid, with 0 and `end` for the two ends of the line.
    grid = np.unique(np.concatenate([old, fresh, choose_edges(summary, _CHOICES * max_bins)]))
    shares = np.diff(Curve.of(summary).shares_through(grid), prepend=0, append=1).clip(0)
    # No edge can part a value, so none counts for more than an even bin.
    loads = np.append(0, np.cumsum(np.minimum(shares * max_bins, 1)))
    end, fresh_places = len(grid) + 1, np.searchsorted(grid, fresh) + 1
    most = max(_MOST_LOAD, np.diff(loads[[0, *fresh_places, end]]).max() + 1e-9)

    places = _relieved(np.searchsorted(grid, old) + 1, loads, most)
    last = places[-1] if len(places) else 0
    added = fresh_places[fresh_places > last]
    if loads[end] - loads[last] > most:
        added = added[loads[added] > loads[last]]
    else:  # its heaviest value most likely had this code before, and keeps it
        in_last = shares[last:]
        added = added[added > last + np.argmax(in_last >= in_last.max() / 2)]
    if len(added) > (n_spare := max_bins - 1 - len(places)):
        added = added[np.arange(1, n_spare + 1) * (len(added) + 1) // (n_spare + 1) - 1]
    places = _relieved(np.append(places, added), loads, most)
    mirrored = _relieved(end - places[::-1], loads[end] - loads[::-1], most)
    return grid[end - mirrored[::-1] - 1]


def _relieved(places: NDArray[np.intp], loads: _Doubles, most: float) -> NDArray[np.intp]:
    """Lower each edge whose bin is too heavy. `loads` has the load below each place."""
    if (np.diff(loads[places], prepend=0) <= most).all():
        return places
    moved = [0]
    for place in places.tolist():
        start = loads[moved[-1]]
        if loads[place] - start <= most:
            moved.append(place)
        else:
            lower = int(np.searchsorted(loads, start + _RELIEVED_LOAD))
            moved.append(lower - int(loads[lower] - start > most))
    return np.array(moved[1:], np.intp)
