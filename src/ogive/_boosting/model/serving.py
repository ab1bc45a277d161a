"""What the exports to other systems share: their checks, and what they say of their input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._boosting.losses import Loss
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.state import Model
from ogive._input import Kind, Schema


def describe(model: Model, loss: Loss, classes: Any) -> dict[str, Any]:
    """What a server needs to know, for JSON. `classes` may list what each class stands for."""
    schema = model.schema
    found = {"objective": loss.name, "columns": schema.names, "kinds": schema.public_kinds}
    if loss.most_classes and isinstance(classes, list):
        found["classes"] = classes[: loss.count_classes(model.n_outputs)]
    return found


def check_absent_cells(model: Model, system: str) -> None:
    """The system reads a sparse matrix's absent cells as missing, so both must go the way of 0."""
    if not model.had_sparse_nan:
        return
    nodes = Tree.join(model.trees)
    apart = nodes.column[(nodes.left != 0) & (nodes.missing_left != (nodes.value >= 0))]
    if labels := [model.schema.label(column) for column in np.unique(apart)[:10]]:
        raise ValueError(
            f"the model of a sparse matrix tells NaN from 0 in {', '.join(labels)}, but {system} "
            "reads absent cells as NaN: fill NaN before training, or train and serve dense rows"
        )


def warn_of_times(schema: Schema, system: str) -> None:
    if times := [schema.label(i) for i, kind in enumerate(schema.kinds or ()) if kind.is_time]:
        warn(f"{system} takes no times: give it {', '.join(times[:10])} as microseconds, in UTC")


def category_numbers(model: Model, system: str, limit: int) -> dict[int, NDArray[np.int64]]:
    """For each column whose categories are numbers, the number that each code stands for.

    The system takes a plain number for a code, so in the export each such category is its own code.
    """
    found, categories = {}, model.bins.categories
    for column in model.schema.columns_of(Kind.CODE):
        keys = categories[column] or []
        if not all(isinstance(key, int) and 0 <= key < limit for key in keys):
            raise ValueError(
                f"the categories of {model.schema.label(column)} are not all whole numbers from 0 "
                f"to {limit - 1:,}, so {system} would misread them: make the column text"
            )
        found[column] = np.array(keys, np.int64)
    return found
