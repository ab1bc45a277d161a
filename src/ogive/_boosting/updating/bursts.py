"""Notices a burst: small batches whose rows, one after another, err together in one region.

In the quick way of small_batches.py, every tree would move that region by the same evidence. One
row cannot show this, so a few trees keep a moving mean of the latest rows' gradients in each leaf.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.labels import Vector
from ogive._boosting.model.forest import JoinedTrees
from ogive._boosting.model.state import Model
from ogive._boosting.updating.schedule import NewRows
from ogive._kernels.trees.objectives import exponential

_PROBES = 4  # so many rounds tell whether rows err together
_RECENT_ROWS = 8  # the moving means forget e-fold in so many rows
_USUAL_ROWS = 64  # and the mean squared gradient, which is their scale, in so many
_LARGEST_AGREEMENT = 0.25  # a burst passes this at about its fifth row, and chance seldom does


def probe_trees(model: Model) -> NDArray[np.intp]:
    """The numbers of the trees that are looked at: [outputs, probes]."""
    n_rounds = len(model.losses)
    rounds = np.arange(n_rounds - 1, -1, -(n_rounds // _PROBES + 1))
    return rounds * model.n_outputs + np.arange(model.n_outputs)[:, None]


def watch_for_burst(
    model: Model, recent: Vector, new: NewRows, pairs: list[Vector]
) -> tuple[Vector, bool]:
    """The next `Memory.recent_errors`, and whether these rows belong to a burst.

    `pairs` are each output's weighted gradients and hessians, [rows, 2].
    """
    trees, probes, n_rows = JoinedTrees.of(model.trees), probe_trees(model), new.rows.n_rows
    sizes = trees.sizes[probes.ravel()]
    if len(recent) != 2 + sizes.sum():  # there are none yet, or those trees have changed
        recent = np.zeros(2 + sizes.sum())
    leaves = new.leaves[probes]  # [outputs, probes, rows]
    places = leaves + (sizes.cumsum() - sizes).reshape(*probes.shape, 1)
    gradients = np.array([each[None, :, 0] for each in pairs]).repeat(probes.shape[1], axis=1)
    square = float((gradients[:, 0] * gradients[:, 0]).sum()) / n_rows

    kept = exponential(max(-n_rows / _USUAL_ROWS, -700))
    count, squares = (kept * recent[:2] + (1 - kept) * np.array([1, square])).tolist()
    kept = exponential(max(-n_rows / _RECENT_ROWS, -700))
    parts = (1 - kept) / n_rows * gradients  # what each row adds to its leaf's mean
    means = kept * recent[2:] + np.bincount(places.ravel(), parts.ravel(), len(recent) - 2)

    # What the other rows have put in a row's leaf, beyond that leaf's share of what they all have.
    roots, hessians = trees.starts[probes, None], trees.nodes.hessian
    shares = hessians[roots + leaves] / (hessians[roots] + 1e-200)
    totals = np.add.reduceat(means, sizes.cumsum() - sizes).reshape(roots.shape)
    excess = means[places] - parts - shares * (totals - parts)
    agreement = float((gradients * excess).sum()) / (n_rows * probes.shape[1])
    scale = math.sqrt(square) * math.sqrt(squares / count)
    return np.append([count, squares], means), agreement > _LARGEST_AGREEMENT * scale
