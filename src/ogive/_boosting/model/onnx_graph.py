"""A model as an ONNX graph: categories to codes, the trees in float64, and the link function.

The converter in onnxmltools, from an export to XGBoost, works in float32 and takes no text.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ogive._base.errors import warn
from ogive._boosting.losses import Loss
from ogive._boosting.model.forest import JoinedTrees, Tree, codes_in
from ogive._boosting.model.serving import describe, warn_of_times
from ogive._boosting.model.state import Model
from ogive._input import Kind, Schema

_ML = "ai.onnx.ml"
_AT_MOST, _IS_MEMBER = 0, 6  # TreeEnsemble's BRANCH_LEQ and BRANCH_MEMBER
# ONNX has no missing text. From Python, ONNX Runtime reads pandas' NA, NaN and None as these.
_MISSING_WORDS = "<NA>", "nan", "None"
_FIRST_CODE = 1  # ONNX Runtime tests a set of small codes with a mask, whose first bit is for 1
_EXACT_INTEGERS = 2**53


class _Graph:
    """Collects nodes, and keeps the names of their outputs apart from those of the inputs."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self._taken = set(inputs)

    def add(self, operator: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        while output in self._taken:
            output += "_"
        self._taken.add(output)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, name: str, values: Sequence[int]) -> str:
        return self.add("Constant", [], name, value_ints=values)


def unusable_name(names: Sequence[str]) -> str | None:
    """Say why these columns could not name a graph's inputs, if they could not."""
    for name in names:
        if not name or re.search("[\0\ud800-\udfff]", name):
            return f"ONNX cannot take the name of column {name!r}"
    return None


def to_onnx(
    model: Model, loss: Loss, classes: Any, *, with_names: bool, missing: str | None
) -> bytes:
    schema = model.schema
    inputs = _inputs(schema, with_names)
    graph = _Graph([each.name for each in inputs])
    table = _table(graph, model, inputs, missing)
    warn_of_times(schema, "ONNX")
    classes_axis = [model.n_outputs] if loss.output_per_class else []
    sums = graph.add("TreeEnsemble", [table], "sums", domain=_ML, **_ensemble(model))
    scores = graph.add("Reshape", [sums, graph.constant("shape", [-1, *classes_axis])], "score")
    predictions = graph.add(_link(loss), [scores], "prediction")
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", *classes_axis])
        for name in (predictions, scores)
    ]
    found = helper.make_model(
        helper.make_graph(graph.nodes, "booster", inputs, outputs),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)],
        ir_version=10,  # by default it is the newest, which runtimes may not read yet
        producer_name="ogive",
    )
    description = describe(model, loss, classes).items()
    helper.set_model_props(found, {key: json.dumps(value) for key, value in description})
    return bytes(found.SerializeToString())


def _link(loss: Loss) -> str:
    """An operator of its own, as ONNX Runtime may ignore TreeEnsemble's `post_transform`."""
    if loss.most_classes:
        return "Softmax" if loss.output_per_class else "Sigmoid"
    return "Exp" if loss.has_log_link else "Identity"


def _inputs(schema: Schema, with_names: bool) -> list[ValueInfoProto]:
    """A vector for each column; or one matrix, if they have no names and no text."""
    names, texts = schema.names if with_names else None, set(schema.columns_of(Kind.TEXT))
    if names is None and not texts:
        return [helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["rows", schema.n_columns])]
    if reason := unusable_name(names or ()):
        raise ValueError(
            f"{reason}: rename it before training, or pass names=False and keep their order"
        )
    return [
        helper.make_tensor_value_info(
            name, TensorProto.STRING if column in texts else TensorProto.DOUBLE, ["rows"]
        )
        for column, name in enumerate(names or [f"x{i}" for i in range(schema.n_columns)])
    ]


def _table(graph: _Graph, model: Model, inputs: list[ValueInfoProto], missing: str | None) -> str:
    """Add the nodes that make of the inputs the matrix that the trees read, and name it."""
    schema, columns = model.schema, [each.name for each in inputs]
    is_matrix = len(inputs[0].type.tensor_type.shape.dim) == 2
    if is_matrix and not schema.category_columns:
        return columns[0]
    if is_matrix:
        places = [
            graph.add("Constant", [], f"place{i}", value_int=i) for i in range(schema.n_columns)
        ]
        columns = [graph.add("Gather", [*columns, each], f"at_{each}", axis=1) for each in places]
    for column, values in enumerate(model.bins.categories):
        if values is not None:
            columns[column] = _add_coding(graph, columns[column], values, schema, column, missing)
    axis = graph.constant("axis", [1])
    columns = [graph.add("Unsqueeze", [each, axis], f"column{i}") for i, each in enumerate(columns)]
    return graph.add("Concat", columns, "table", axis=1)


def _add_coding(
    graph: _Graph, source: str, values: list[Any], schema: Schema, column: int, missing: str | None
) -> str:
    """A category becomes its code, a missing one NaN, and any other a code that is in no set."""
    label = schema.label(column)
    keys: dict[str, Any]
    if schema.kind(column) is Kind.TEXT:
        words = _missing_words(values, label, missing)
        keys = {"keys_strings": [key.encode(errors="surrogateescape") for key in values + words]}
    elif any(isinstance(key, int) and abs(key) >= _EXACT_INTEGERS for key in values):
        raise ValueError(
            f"{label} has categories of 2**53 or more, which ONNX would round to float64 and so "
            "confuse: make the column text"
        )
    else:
        words, keys = [np.nan], {"keys_tensor": _doubles([*values, np.nan])}
    codes = _FIRST_CODE + np.arange(len(values) + 1)
    return graph.add(
        "LabelEncoder",
        [source],
        f"codes{column}",
        domain=_ML,
        values_tensor=_doubles([*codes[:-1], *[np.nan] * len(words)]),
        default_tensor=_doubles(codes[-1:]),
        **keys,
    )


def _missing_words(values: list[str], label: str, missing: str | None) -> list[Any]:
    """The texts that stand for a missing value in a column with these categories."""
    asked = _MISSING_WORDS if missing is None else (missing,)
    words, taken = [word for word in asked if word not in values], set(asked).intersection(values)
    if not words:
        raise ValueError(
            f"ONNX has no missing text, and {min(taken)!r} cannot stand for it, as it is a "
            f"category of {label}: choose another text with missing="
        )
    if taken:
        warn(f"{min(taken)!r} is a category of {label}: give ONNX {words[0]!r} where it is missing")
    return words


def _ensemble(model: Model) -> dict[str, Any]:
    """TreeEnsemble's attributes. It numbers splits and leaves apart, through all the trees."""
    rounds = [tree if len(tree.left) > 1 else _stump(tree.value[0]) for tree in model.trees]
    trees = JoinedTrees.of([*map(_stump, model.intercept), *rounds])
    nodes, roots = trees.nodes, trees.starts[:-1]
    tree = np.arange(len(trees)).repeat(trees.sizes)
    is_leaf = nodes.left == 0
    splits = np.flatnonzero(~is_leaf)
    # ONNX Runtime 1.23 takes a root for a leaf if its children, a split and a leaf, have the same
    # number. An unused leaf 0 keeps the leaves' numbers ahead.
    leaves = np.append(1, np.flatnonzero(is_leaf))
    ids = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum() - 1)
    left = (roots[tree] + nodes.left)[splits]
    has_set = nodes.members[splits].astype(bool)  # whose members go right
    if_true, if_false = left + has_set, left + ~has_set
    lists = {
        "tree_roots": ids[roots],
        "nodes_featureids": nodes.column[splits],
        "nodes_missing_value_tracks_true": nodes.missing_left[splits] ^ has_set,
        "nodes_truenodeids": ids[if_true],
        "nodes_trueleafs": is_leaf[if_true],
        "nodes_falsenodeids": ids[if_false],
        "nodes_falseleafs": is_leaf[if_false],
        "leaf_targetids": tree[leaves] % model.n_outputs,
    }
    modes = np.where(has_set, _IS_MEMBER, _AT_MOST).astype(np.uint8)
    found = {name: values.astype(np.int64).tolist() for name, values in lists.items()} | {
        "n_targets": model.n_outputs,
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_splits": _doubles(nodes.value[splits]),
        "leaf_weights": _doubles(nodes.value[leaves]),
    }
    sets = nodes.members[splits[has_set]]
    if members := [np.append(_FIRST_CODE + codes_in(each), np.nan) for each in sets]:
        found["membership_values"] = _doubles(np.concatenate(members))  # NaN ends each set
    return found


def _stump(value: float) -> Tree:
    """A constant, as a split into two equal leaves.

    The operator has no intercept, and ONNX Runtime 1.24 misreads a tree that is only a leaf.
    """
    return Tree.zeros(3)._replace(left=np.array([1, 0, 0], np.int32), value=np.full(3, value))


def _doubles(values: Any) -> TensorProto:
    return numpy_helper.from_array(np.asarray(values, np.float64))
