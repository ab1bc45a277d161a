"""Monotone constraints: each column's direction, and what keeps a tree to it."""

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.labels import Vector
from ogive._boosting.model.forest import Tree
from ogive._boosting.settings import Settings
from ogive._input import Schema
from ogive._kernels.trees.ordering import put_in_order


def directions_of(settings: Settings, schema: Schema) -> NDArray[np.int8]:
    """1, -1 or 0 for each column. Raises ValueError unless the constraints fit the columns."""
    directions = np.zeros(schema.n_columns, np.int8)
    if settings.monotone is None:
        return directions
    keys, signs = zip(*dict(settings.monotone).items(), strict=True)
    if schema.n_columns == 1 and not schema.names and isinstance(keys[0], str):
        keys = (0, *keys[1:])  # a series has no name in a schema
    try:
        directions[schema.find(keys)] = signs
    except (LookupError, ValueError) as error:
        raise ValueError(f"monotone does not fit X: {error.args[0]}") from None
    for column in schema.category_columns:
        if directions[column]:
            raise ValueError(f"monotone names {schema.label(column)}, but categories have no order")
    return directions


def in_order(tree: Tree, values: Vector, weights: Vector, directions: NDArray[np.int8]) -> Vector:
    """The nodes' values, with the leaves moved little but enough to obey the directions."""
    if not directions.any():
        return values
    # An infinite threshold parts only the missing values, which have no order.
    signs = np.where(tree.value < np.inf, directions[tree.column], 0).astype(np.int8)
    put_in_order(tree.left, signs, np.ascontiguousarray(weights), values := values.copy())
    return values
