"""Thresholds for a reader that rounds its input to float32, and sends `x < limit` left."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._boosting.forest import Tree
from ogive._boosting.losses import Vector
from ogive._boosting.model import Model
from ogive._sketch.sketch import Sketch

_INFINITY = np.float32("inf")


def float32_limits(model: Model) -> NDArray[np.float32]:
    """One limit for each node of each tree, or 0 for a leaf.

    All values that round to the same float32 as a threshold must go the same way. They go left,
    as the threshold itself does, unless the model has seen more of their weight on its right.
    """
    nodes = Tree.join(model.trees)
    is_split = nodes.left != 0
    pairs = np.stack([nodes.column, nodes.value], axis=1)[is_split]
    cuts, places = np.unique(pairs, axis=0, return_inverse=True)
    columns, thresholds = cuts[:, 0].astype(np.intp), cuts[:, 1]
    with np.errstate(all="ignore"):
        nearest = thresholds.astype(np.float32)
        below, above = np.nextafter(nearest, -_INFINITY), np.nextafter(nearest, _INFINITY)
        ends = [_last_double(below, nearest), thresholds, _last_double(nearest, above)]
    left = right = np.zeros(len(cuts))
    if model.sketch is not None and len(cuts):
        left, right = np.diff(_ranks(model.sketch, model.schema.n_columns, columns, ends), axis=0)
    limits = np.where((right > left) & np.isfinite(nearest), nearest, above)

    merged = (left > 0) & (right > 0)
    merged[1:] |= (columns[1:] == columns[:-1]) & (limits[1:] == limits[:-1])
    if labels := [model.schema.label(column) for column in np.unique(columns[merged])[:10]]:
        warn(
            f"float32 cannot tell apart the values around some thresholds of {', '.join(labels)}: "
            "XGBoost rounds its input to float32, so it will predict differently for them"
        )
    found = np.zeros(len(is_split), np.float32)
    found[is_split] = limits[places.ravel()]
    return found


def _last_double(low: NDArray[np.float32], high: NDArray[np.float32]) -> Vector:
    """The largest float64 that rounds to `low`, and not to the next float32, `high`."""
    middle = np.where(low == high, low, (low.astype(np.float64) + high) / 2)
    return np.where(middle.astype(np.float32) == low, middle, np.nextafter(middle, -np.inf))


def _ranks(sketch: Sketch, n_columns: int, columns: NDArray[Any], values: list[Vector]) -> Vector:
    """The ranks of each list of values, value i in `columns[i]`, which is sorted."""
    rows = np.arange(len(columns)) - np.searchsorted(columns, columns)
    asked = np.zeros((len(values), rows.max() + 1, n_columns))
    asked[:, rows, columns] = values
    ranks: Vector = sketch.rank(asked)[:, rows, columns]
    return ranks
