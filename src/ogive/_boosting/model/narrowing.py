"""Thresholds for a reader that rounds its input to float32, and sends `x < limit` left."""

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.model.forest import Tree
from ogive._boosting.model.state import Model
from ogive._boosting.model.tied_cuts import float32_ends, points, tied_cuts_of_given


def float32_limits(model: Model) -> NDArray[np.float32]:
    """One limit for each node of each tree, or 0 for a leaf, or NaN if every number goes left.

    All values that round to the same float32 as a threshold must go the same way. They go left, as
    the threshold itself does, unless the model saw them only on its right. Raises ValueError if it
    saw them on both sides.
    """
    nodes = Tree.join(model.trees)
    is_split = nodes.left != 0
    cuts, places = np.unique(points(nodes.column, nodes.value)[is_split], return_inverse=True)
    tied = model.tied_cuts
    if model.ties is not None:
        tied = tied_cuts_of_given(model.bins, model.ties)
    tied_points = points(*tied.T[:2])
    with np.errstate(all="ignore"):
        nearest = cuts.imag.astype(np.float32)
        above = np.where(nearest < np.inf, np.nextafter(nearest, np.float32("inf")), np.nan)
    limits = np.where(np.isin(cuts, tied_points), nearest, above)

    merged = np.isin(cuts, tied_points[tied[:, 2] > 0])
    # A model may lack that evidence, but values lie between two thresholds in one float32.
    is_inside = cuts.imag < float32_ends(cuts.imag)[1]
    are_twins = (np.diff(cuts.real) == 0) & (limits[1:] == limits[:-1])
    merged[1:] |= are_twins & is_inside[1:] & is_inside[:-1]
    if labels := [model.schema.label(int(column)) for column in np.unique(cuts.real[merged])[:10]]:
        raise ValueError(
            "XGBoost rounds its input to float32, which cannot tell apart values of "
            f"{', '.join(labels)} that the model separates: train on those values as float32, "
            "after subtracting an origin from large numbers or times"
        )
    found = np.zeros(len(is_split), np.float32)
    found[is_split] = limits[places]
    return found
