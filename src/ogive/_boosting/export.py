"""A model in XGBoost's JSON format."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.forest import Tree
from ogive._boosting.model import Model
from ogive._errors import warn
from ogive._kernels.objectives import Loss

_LARGEST = float(np.finfo(np.float32).max)
_NO_PARENT = 2**31 - 1


def to_xgboost_json(model: Model, loss: Loss) -> str:
    schema, n_outputs, n_trees = model.bins._schema, len(model.intercept), len(model.trees)
    _warn_of_collisions(model)
    # base_score means different things in different versions, so the first leaves hold it instead.
    offsets = [*model.intercept, *[0.0] * n_trees]
    trees = [_tree(tree, i, offsets[i], schema.n_columns) for i, tree in enumerate(model.trees)]
    n_classes = str(n_outputs if loss == Loss.SOFTMAX else 0)
    regression = {"reg_loss_param": {"scale_pos_weight": "1"}}
    objective = {
        Loss.SQUARED_ERROR: {"name": "reg:squarederror", **regression},
        Loss.LOGISTIC: {"name": "binary:logistic", **regression},
        Loss.SOFTMAX: {
            "name": "multi:softprob",
            "softmax_multiclass_param": {"num_class": n_classes},
        },
    }[loss]
    forest = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(n_trees)},
        "iteration_indptr": list(range(0, n_trees + 1, n_outputs)),
        "tree_info": [i % n_outputs for i in range(n_trees)],
        "trees": trees,
    }
    learner = {
        "attributes": {},
        "feature_names": list(schema.names or ()),
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {
            "base_score": "0.5" if loss == Loss.LOGISTIC else "0",
            "boost_from_average": "0",
            "num_class": n_classes,
            "num_feature": str(schema.n_columns),
            "num_target": "1",
        },
        "objective": objective,
    }
    # XGBoost does not decode \u escapes.
    contents = {"learner": learner, "version": [2, 0, 0]}
    return json.dumps(contents, ensure_ascii=False, separators=(",", ":"))


def _tree(tree: Tree, number: int, offset: float, n_columns: int) -> dict[str, Any]:
    is_split, size = tree.left != 0, len(tree.left)
    limits = _next_float32(tree.value)
    # JSON has no infinity: where every number goes left, swap the children and send none there.
    swapped = is_split & (limits == np.inf)
    order = np.arange(size)
    order[tree.left[swapped]] += 1
    order[tree.left[swapped] + 1] -= 1
    leaves = np.where(is_split, 0, tree.value + offset)
    if np.abs(leaves).max() > _LARGEST:
        raise ValueError("a leaf is beyond float32, which XGBoost uses")
    conditions = np.where(is_split, np.where(swapped, -_LARGEST, limits), leaves)
    fields = {
        "base_weights": _float32(leaves),
        "default_left": (tree.missing_left ^ swapped).astype(int),
        "left_children": np.where(is_split, tree.left, -1),
        "right_children": np.where(is_split, tree.left + 1, -1),
        "loss_changes": _float32(tree.gain),
        "split_conditions": _float32(conditions),
        "split_indices": tree.column,
        "split_type": np.zeros(size, int),
        "sum_hessian": _float32(tree.hessian),
    }
    parents, splits = np.full(size, _NO_PARENT), np.flatnonzero(is_split)
    parents[tree.left[splits]] = parents[tree.left[splits] + 1] = order[splits]
    shape = {"num_deleted": 0, "num_feature": n_columns, "num_nodes": size, "size_leaf_vector": 1}
    return {
        "id": number,
        "parents": parents.tolist(),
        "tree_param": {name: str(value) for name, value in shape.items()},
        **{name: field[order].tolist() for name, field in fields.items()},
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
    }


def _float32(values: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(values.clip(-_LARGEST, _LARGEST), np.float32)


def _next_float32(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """The least float32 above each threshold: XGBoost sends `x < limit` left."""
    nearest = _float32(thresholds)
    with np.errstate(over="ignore"):
        return np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.float32("inf")))


def _warn_of_collisions(model: Model) -> None:
    nodes = Tree.join(model.trees)
    cuts = np.unique(np.stack([nodes.column, nodes.value], axis=1)[nodes.left != 0], axis=0)
    columns, limits = cuts[:, 0].astype(int), _next_float32(cuts[:, 1])
    collide = (columns[1:] == columns[:-1]) & (limits[1:] == limits[:-1])
    if labels := [model.bins._schema.label(i) for i in np.unique(columns[1:][collide])[:10]]:
        warn(
            f"float32 cannot tell some thresholds of {', '.join(labels)} apart: XGBoost rounds "
            "its input to float32, so it will predict differently for values between them"
        )
