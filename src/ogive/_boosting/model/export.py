"""A model in XGBoost's format, as JSON or as its binary twin, UBJSON."""

import json
import math
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.losses import Loss
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.narrowing import float32_limits
from ogive._boosting.model.serving import category_numbers, check_absent_cells, warn_of_times
from ogive._boosting.model.state import Model
from ogive._boosting.model.xgboost_categories import describe_categories, describe_sets

_LARGEST = float(np.finfo(np.float32).max)
_OVERFLOW = 3.5e38  # JSON has no infinity, but this becomes one in float32
_NO_PARENT = 2**31 - 1
_MOST_NUMBERS = 2**17  # XGBoost keeps a bit for each number up to a set's largest, in every node
# XGBoost refuses the first three in a frame. Its JSON reader has no escape for the others.
_UNUSABLE = re.compile(r"[\[\]<\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_TUPLE = re.compile(r"\(.*,.*\)", re.DOTALL)


def unusable_name(names: Sequence[str]) -> str | None:
    """Say why XGBoost could not serve a frame with these columns, if it could not."""
    for name in names:
        if found := _UNUSABLE.search(name):
            return f"XGBoost cannot take {found[0]!r} in the name of column {name!r}"
    return None


def to_xgboost(model: Model, loss: Loss, *, with_names: bool, binary: bool) -> bytes:
    check_absent_cells(model, "XGBoost")
    warn_of_times(model.schema, "XGBoost")
    contents = _describe(model, loss, _feature_names(model) if with_names else [])
    if binary:
        return _ubjson(contents)
    return json.dumps(
        contents, ensure_ascii=False, separators=(",", ":"), default=np.ndarray.tolist
    ).encode()


def _feature_names(model: Model) -> list[str]:
    names = list(model.schema.names or ())
    if reason := unusable_name(names):
        raise ValueError(
            f"{reason}: rename it before training, or pass names=False and give XGBoost arrays"
        )
    if names and all(map(_TUPLE.fullmatch, names)):
        # XGBoost spells a MultiIndex its own way, which the text of a tuple does not determine.
        raise ValueError(
            "XGBoost cannot match columns that are labelled by tuples: flatten the labels before "
            "training, or pass names=False and keep the columns in order"
        )
    return names


def _describe(model: Model, loss: Loss, names: list[str]) -> dict[str, Any]:
    n_columns, n_outputs, n_trees = model.schema.n_columns, model.n_outputs, len(model.trees)
    # base_score means different things in different versions, so the first leaves hold it instead.
    offsets = [*model.intercept, *[0.0] * n_trees]
    limits = np.split(float32_limits(model), np.cumsum([len(tree.left) for tree in model.trees]))
    numbers = category_numbers(model, "XGBoost", _MOST_NUMBERS)
    trees = [
        _tree(tree, i, offsets[i], limits[i], n_columns, numbers)
        for i, tree in enumerate(model.trees)
    ]
    objective_name, base_score = loss.for_xgboost()
    n_classes = str(n_outputs if loss.output_per_class else 0)
    objective = {  # each objective reads its own parameters, and ignores the others
        "name": objective_name,
        "reg_loss_param": {"scale_pos_weight": "1"},
        "softmax_multiclass_param": {"num_class": n_classes},
    }
    if not loss.most_classes and objective_name != "reg:squarederror":
        objective["quantile_loss_param"] = {"quantile_alpha": f"[{loss.level or 0.5}]"}
        objective["poisson_regression_param"] = {"max_delta_step": "0.7"}
    if objective_name == "reg:tweedie":
        objective["tweedie_regression_param"] = {"tweedie_variance_power": str(loss.shape)}
    forest = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(n_trees)},
        "iteration_indptr": list(range(0, n_trees + 1, n_outputs)),
        "tree_info": [i % n_outputs for i in range(n_trees)],
        "trees": trees,
    }
    types = []
    if model.schema.category_columns:
        forest["cats"] = describe_categories(model, numbers)
        types = ["c" if kind.is_category else "float" for kind in model.schema.kinds or ()]
    learner = {
        "attributes": {},
        "feature_names": names,
        "feature_types": types,
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {
            "base_score": base_score,
            "boost_from_average": "0",
            "num_class": n_classes,
            "num_feature": str(n_columns),
            "num_target": "1",
        },
        "objective": objective,
    }
    return {"learner": learner, "version": [3, 1, 0] if types else [2, 0, 0]}


def _tree(
    tree: Tree,
    number: int,
    offset: float,
    limits: NDArray[np.float32],
    n_columns: int,
    numbers: dict[int, NDArray[np.int64]],
) -> dict[str, Any]:
    is_split, size = tree.left != 0, len(tree.left)
    # No limit is above infinity: if all numbers go left, swap the children and send none there.
    has_set = tree.members.astype(bool)
    swapped = np.isnan(limits) & ~has_set
    order = np.arange(size)
    order[tree.left[swapped]] += 1
    order[tree.left[swapped] + 1] -= 1
    leaves = np.where(is_split, 0, tree.value + offset)
    if np.abs(leaves).max() > _LARGEST:
        raise ValueError("a leaf is beyond float32, which XGBoost uses")
    limits = np.where(has_set, 0, np.where(swapped, -np.inf, limits))
    conditions = np.where(is_split, limits, _float32(leaves)).astype(np.float64)
    fields = {
        "base_weights": _float32(leaves),
        "default_left": (tree.missing_left ^ swapped).astype(int),
        "left_children": np.where(is_split, tree.left, -1),
        "right_children": np.where(is_split, tree.left + 1, -1),
        "loss_changes": _float32(tree.gain),
        "split_conditions": conditions.clip(-_OVERFLOW, _OVERFLOW),
        "split_indices": tree.column,
        "split_type": has_set.astype(int),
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
        **describe_sets(tree.members[order], tree.column[order], numbers),
    }


def _float32(values: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(values.clip(-_LARGEST, _LARGEST), np.float32)


def _ubjson(value: Any) -> bytes:
    """XGBoost's dialect: every integer and length is an int64, and every other number a float32."""
    if isinstance(value, dict):
        pairs = (_ubjson(key)[1:] + _ubjson(each) for key, each in value.items())
        return b"{" + b"".join(pairs) + b"}"
    if isinstance(value, list):
        return b"[#" + _ubjson(len(value)) + b"".join(map(_ubjson, value))
    if isinstance(value, np.ndarray):  # of integers, whose type it keeps
        data = value.astype(value.dtype.newbyteorder(">")).tobytes()
        return (
            b"[$" + {1: b"i", 4: b"l", 8: b"L"}[value.itemsize] + b"#" + _ubjson(len(value)) + data
        )
    if isinstance(value, str):
        return b"S" + _ubjson(len(text := value.encode())) + text
    if isinstance(value, int):
        return struct.pack(">cq", b"L", value)
    return struct.pack(">cf", b"d", value if abs(value) <= _LARGEST else value * math.inf)
