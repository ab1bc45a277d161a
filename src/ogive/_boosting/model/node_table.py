"""The nodes of a model's trees, as columns for a frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.model.forest import JoinedTrees, codes_in
from ogive._boosting.model.state import Model


def node_table(model: Model) -> dict[str, Any]:
    """See `Booster.to_table`. Each column has one type, so that Arrow and Polars take it."""
    nodes, starts = (trees := JoinedTrees.of(model.trees)).nodes, trees.starts
    tree = np.arange(len(trees)).repeat(trees.sizes)
    is_split, left = nodes.left != 0, nodes.left.astype(np.int64)
    on_categories = is_split & np.isin(nodes.column, model.schema.category_columns)
    labels = np.array(model.schema.names or range(model.schema.n_columns), object)
    spelled = [[*map(str, values or ())] for values in model.bins.categories]
    categories: list[list[str] | None] = [None] * len(tree)
    for node in np.flatnonzero(on_categories):
        values = spelled[nodes.column[node]]
        categories[node] = [values[code] for code in codes_in(nodes.members[node])]
    return {
        "tree": tree,
        "round": tree // model.n_outputs,
        "output": tree % model.n_outputs,
        "node": np.arange(len(tree)) - starts[tree],
        "depth": _depths(starts[:-1], np.where(is_split, starts[tree] + left, 0)),
        "left": np.where(is_split, left, -1),
        "right": np.where(is_split, left + 1, -1),
        "column": np.where(is_split, labels[nodes.column], np.array(None)).tolist(),
        "threshold": np.where(is_split & ~on_categories, nodes.value, np.nan),
        "categories": categories,
        "missing_left": is_split & nodes.missing_left,
        "gain": np.where(is_split, nodes.gain, np.nan),
        "cover": nodes.hessian.copy(),
        "value": np.where(is_split, np.nan, nodes.value + _intercepts(model, tree)),
    }


def _intercepts(model: Model, tree: NDArray[np.int64]) -> NDArray[np.float64]:
    """The first round's leaves hold them, so that a row's leaves sum to its score."""
    return np.where(tree < model.n_outputs, model.intercept[tree % model.n_outputs], 0)


def _depths(roots: NDArray[np.int64], left: NDArray[np.int64]) -> NDArray[np.int64]:
    """Nodes are numbered through all trees, and a leaf's `left` is 0."""
    depths, level = np.zeros(len(left), np.int64), roots
    while len(level := level[left[level] > 0]):
        level, below = np.append(left[level], left[level] + 1), depths[level[0]] + 1
        depths[level] = below
    return depths
