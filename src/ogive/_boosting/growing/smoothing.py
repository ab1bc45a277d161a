"""The setting `smoothing`: a leaf of few rows says little, so it leans on the nodes above it."""

import math

from ogive._boosting.labels import Vector
from ogive._boosting.model.forest import Tree
from ogive._boosting.settings import Settings
from ogive._kernels.trees.smoothing import smooth_leaves


def smoothed(tree: Tree, values: Vector, total_weight: float, settings: Settings) -> Vector:
    """The nodes' values, with the leaves smoothed. The tree stands for rows of `total_weight`."""
    if not settings.smoothing:
        return values
    # To 20 bits, so that weights which differ only by their rounding give the same leaves.
    fraction, exponent = math.frexp(total_weight)
    per_weight = float(tree.hessian[0]) / math.ldexp(round(fraction * 2**20), exponent - 20)
    smooth_leaves(tree.left, tree.hessian, settings.smoothing * per_weight, values := values.copy())
    return values
