"""Edges for a column whose data has changed, which leave as many codes as they can as they were.

A code counts the edges below a value, so inserting an edge would shift every code above it. Edges
are therefore only moved, or added after the last. A bin of over twice an even share passes weight
to the next one up, and so on until a bin has room. What reaches the last bin takes spare codes, and
what is then left passes down again. Where that would change the codes of most weight, a fresh cut
serves better: its bins are even, so they have room for the next change.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.edges import choose_edges
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.curves import Curve

_Doubles = NDArray[np.float64]

_MOST_LOAD = 2 + 1e-9  # in even bins
_RELIEVED_LOAD = 1.5  # leaves room to grow, so that the next change moves nothing
_CHOICES = 8  # places for an edge, in each even bin


def keep_edges(summary: Summary, old: _Doubles, max_bins: int) -> _Doubles | None:
    """Return at most max_bins - 1 strictly increasing edges, or None if most codes would change."""
    old = old[: max_bins - 1]
    if not summary.size or np.array_equal(fresh := choose_edges(summary, max_bins), old):
        return old
    if not len(old):  # nothing can have been learnt from a single code
        return fresh
    # Edges are now places in a fine grid, with 0 and `end` for the two ends of the line.
    grid = np.unique(np.concatenate([old, fresh, choose_edges(summary, _CHOICES * max_bins)]))
    curve = Curve.of(summary)
    shares = np.diff(curve.shares_through(grid), prepend=0, append=1).clip(0)
    # No edge can part a value, so none counts for more than an even bin.
    loads = np.append(0, np.cumsum(np.minimum(shares * max_bins, 1)))
    end, fresh_places = len(grid) + 1, np.searchsorted(grid, fresh) + 1
    most = max(_MOST_LOAD, np.diff(loads[[0, *fresh_places, end]]).max() + 1e-9)

    old_places = np.searchsorted(grid, old) + 1
    places = _relieved(old_places, loads, most)
    last = places[-1]
    added = fresh_places[fresh_places > last]
    if loads[end] - loads[last] > most:
        added = added[loads[added] > loads[last]]
    elif (value := _value_beyond(old[-1], curve.values)) is not None:
        added = added[grid[added - 1] >= value]
    else:  # its heaviest value most likely had this code before, and keeps it
        in_last = shares[last:]
        added = added[added > last + np.argmax(in_last >= in_last.max() / 2)]
    if len(added) > (n_spare := max_bins - 1 - len(places)):
        added = added[np.arange(1, n_spare + 1) * (len(added) + 1) // (n_spare + 1) - 1]
    places = _relieved(np.append(places, added), loads, most)
    mirrored = _relieved(end - places[::-1], loads[end] - loads[::-1], most)
    places = end - mirrored[::-1]
    return None if shares[_is_recoded(old_places, places, end)].sum() > 0.5 else grid[places - 1]


def _is_recoded(old: NDArray[np.intp], new: NDArray[np.intp], end: int) -> NDArray[np.bool_]:
    """For each cell of the grid, whether its code changes, other than by taking a spare one."""
    before, after = (np.searchsorted(places, np.arange(end), "right") for places in (old, new))
    is_same: NDArray[np.bool_] = before == after
    if is_same[old[-1] :].any():  # the last code stays, and spare ones follow it
        is_same[old[-1] :] |= after[old[-1] :] > len(old)
    return ~is_same


def _value_beyond(edge: float, values: _Doubles) -> float | None:
    """The next value, if the edge lies halfway to it: so that value was there when it was cut."""
    place = int(np.searchsorted(values, edge, "right"))
    if not 0 < place < len(values):
        return None
    below, above = values[place - 1 : place + 1].tolist()
    return above if math.isclose(float(edge) - below, above - float(edge), rel_tol=1e-4) else None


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
