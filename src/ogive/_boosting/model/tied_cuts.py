"""Cuts that float32 cannot tell from a value above them, of which an export must know.

Chosen edges are tied only where they part values that float32 merges, so most models have none.
A table of tied cuts has a row for each: its column, its value, and 1 if a value at or below it ties
as well, or else 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._binning.bins import Bins, schema_of
from ogive._boosting.labels import Vector
from ogive._boosting.model.forest import Tree
from ogive._kernels.sketch.summary import Summary

Points = NDArray[np.complex128]  # a column and a value, which NumPy sorts and searches as a pair
_INFINITY = np.float32("inf")


def points(columns: Any, values: Vector) -> Points:
    return np.stack([columns, values], axis=1, dtype=np.float64).view(np.complex128)[:, 0]


def edge_points(bins: Bins) -> Points:
    edges = bins.edges
    return points(np.arange(len(edges)).repeat([*map(len, edges)]), np.concatenate(edges))


def split_points(trees: Sequence[Tree]) -> Points:
    nodes = Tree.join(trees)
    is_split = nodes.left != 0
    return points(nodes.column[is_split], nodes.value[is_split])


def float32_ends(values: Vector) -> tuple[Vector, Vector]:
    """(low, high): a float64 rounds to the same float32 as the value if low < it <= high."""
    with np.errstate(all="ignore"):
        nearest = values.astype(np.float32)
        below, above = np.nextafter(nearest, -_INFINITY), np.nextafter(nearest, _INFINITY)
        return _last_double(below, nearest), _last_double(nearest, above)


def ties_from_above(values: Vector) -> NDArray[np.bool_]:
    """Whether some greater float64 rounds to the same float32 as each value."""
    with np.errstate(all="ignore"):
        above = np.nextafter(values, np.inf)
        ties: NDArray[np.bool_] = above.astype(np.float32) == values.astype(np.float32)
    return ties & (values < np.inf)


def find_tied_cuts(
    summaries: Sequence[Summary],
    bins: Bins,
    trees: Sequence[Tree] = (),
    earlier: Vector | None = None,
) -> Vector:
    """The table for bins that were chosen from these summaries, and for trees grown before them.

    Those keep their rows of the `earlier` table. Without one, the summaries speak for them too.
    """
    cuts, kept = edge_points(bins), np.empty((0, 3))
    if earlier is None:
        cuts = np.union1d(cuts, split_points(trees))
    elif len(earlier):
        kept = earlier[np.isin(points(*earlier.T[:2]), split_points(trees))]
    cuts = cuts[ties_from_above(cuts.imag)]
    if not len(cuts := cuts[~np.isin(cuts.real, schema_of(bins).category_columns)]):
        return kept
    columns = np.unique(cuts.real).astype(int)
    values = [summaries[column].to_array()[:, 0] for column in columns]
    seen = points(columns.repeat([*map(len, values)]), np.concatenate([np.empty(0), *values]))
    return np.unique(np.concatenate([kept, _tied(cuts, seen, seen)]), axis=0)


def tied_cuts_of_given(bins: Bins, ties: Vector) -> Vector:
    """The table from the weights that `tally_ties` found beside each edge."""
    edges = edge_points(bins)
    with np.errstate(all="ignore"):
        just_above = points(edges.real, np.nextafter(edges.imag, np.inf))
    return _tied(edges, edges[ties[0] > 0], just_above[ties[1] > 0])


def _tied(cuts: Points, below: Points, above: Points) -> Vector:
    """The table for these cuts, given the sorted values to look for on either side of them."""
    low, high = (points(cuts.real, end) for end in float32_ends(cuts.imag))
    low[low.imag == -np.inf] -= 0.5  # before the column's start, so that -inf itself counts
    has_below = below.searchsorted(low, "right") < below.searchsorted(cuts, "right")
    has_above = above.searchsorted(cuts, "right") < above.searchsorted(high, "right")
    table: Vector = np.stack([cuts.real, cuts.imag, has_below], axis=1)[has_above]
    return table


def _last_double(low: NDArray[np.float32], high: NDArray[np.float32]) -> Vector:
    """The largest float64 that rounds to `low`, and not to the next float32, `high`."""
    ends = np.array([low, high], np.float64).clip(-(2.0**128), 2.0**128)  # where infinity would be
    middle = np.where(low == high, low, ends.sum(axis=0) / 2)
    return np.where(middle.astype(np.float32) == low, middle, np.nextafter(middle, -np.inf))
