"""A model in Treelite's format, through its own builder.

Its reader of XGBoost's files would round everything to float32, and refuses named categories.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from ogive._boosting.losses import Loss
from ogive._boosting.model.forest import Tree, codes_in
from ogive._boosting.model.serving import (
    category_numbers,
    check_absent_cells,
    describe,
    warn_of_times,
)
from ogive._boosting.model.state import Model
from ogive._input import Kind

_MOST_NUMBERS = 2**32  # a category is a uint32


def to_treelite(model: Model, loss: Loss, classes: Any) -> bytes:
    check_absent_cells(model, "Treelite")
    numbers = category_numbers(model, "Treelite", _MOST_NUMBERS)
    attributes = describe(model, loss, classes) | {"categories": _text_categories(model)}
    warn_of_times(model.schema, "Treelite")
    n_trees, n_outputs = len(model.trees), model.n_outputs
    task, postprocessor = _task(loss)
    builder = ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(model.schema.n_columns, task, False, 1, [n_outputs], (1, 1)),
        tree_annotation=TreeAnnotation(
            n_trees, [0] * n_trees, [i % n_outputs for i in range(n_trees)]
        ),
        postprocessor=PostProcessorFunc(postprocessor),
        base_scores=model.intercept.tolist(),
        attributes=attributes,
    )
    for tree in model.trees:
        _add_tree(builder, tree, numbers)
    return builder.commit().serialize_bytes()


def _task(loss: Loss) -> tuple[str, str]:
    """Treelite's names for the task, and for what turns scores into predictions."""
    if loss.most_classes:
        return ("kMultiClf", "softmax") if loss.output_per_class else ("kBinaryClf", "sigmoid")
    return "kRegressor", "exponential" if loss.has_log_link else "identity"


def _text_categories(model: Model) -> list[Any]:
    """For each column of text, the values in the order of their codes; and else None."""
    schema = model.schema
    lists = [
        values if schema.kind(column) is Kind.TEXT else None
        for column, values in enumerate(model.bins.categories)
    ]
    for column, values in enumerate(lists):
        try:
            json.dumps([values, schema.names and schema.names[column]], ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"the name or a category of {schema.label(column)} is not valid Unicode, which "
                "Treelite cannot store: decode it before training"
            ) from None
    return lists


def _add_tree(builder: Any, tree: Tree, numbers: dict[int, NDArray[np.int64]]) -> None:
    builder.start_tree()
    for place, node in enumerate(zip(*(field.tolist() for field in tree), strict=True)):
        left, column, missing_left, value, gain, hessian, members = node
        builder.start_node(place)
        ways = {"default_left": missing_left, "left_child_key": left, "right_child_key": left + 1}
        if not left:
            builder.leaf(value)
        elif members:
            codes = codes_in(members)
            listed = np.sort(numbers[column][codes]) if column in numbers else codes
            builder.categorical_test(
                column, category_list=listed.tolist(), category_list_right_child=True, **ways
            )
        else:
            builder.numerical_test(column, value, opname="<=", **ways)
        if left:
            builder.gain(gain)
        builder.sum_hess(hessian)
        builder.end_node()
    builder.end_tree()
