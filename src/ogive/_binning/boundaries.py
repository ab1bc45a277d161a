"""Edges for a system that sends a value on an edge right, where ogive sends it left."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._base.errors import warn
from ogive._input.schema import Schema, listed


def boundaries_of(
    schema: Schema, edges: Sequence[NDArray[np.float64]], dtype: DTypeLike, subnormals: bool | None
) -> list[NDArray[np.floating] | None]:
    """What `Bins.boundaries` returns."""
    if dtype is None or np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
    is_narrow = np.dtype(dtype) == np.float32
    least_normal = np.finfo(np.float32 if is_narrow else np.float64).smallest_normal
    found: list[NDArray[np.floating] | None] = [None] * schema.n_columns
    at_zero = []
    for column, own in enumerate(edges):
        kind = schema.kind(column)
        if kind.is_category or (kind.is_time and is_narrow):
            continue
        found[column] = boundaries = boundaries_above(own, dtype)
        # Read as 0, such a boundary would send every zero right.
        is_subnormal = (boundaries > 0) & (boundaries < least_normal)
        if subnormals is None and is_narrow and is_subnormal.any():
            at_zero.append(schema.names[column] if schema.names else column)
        elif subnormals is not None and not subnormals:
            boundaries[is_subnormal] = least_normal
    if at_zero:
        warn(
            f"TensorFlow would give the zeros of some columns ({listed(at_zero)}) another code, as "
            "it reads a subnormal boundary as 0: pass subnormals=False for it, and True elsewhere"
        )
    return found


def boundaries_above(edges: NDArray[np.float64], dtype: DTypeLike) -> NDArray[np.floating]:
    """The least value of `dtype` above each edge. An edge of +inf has none, and is left out.

    Zero comes as -0.0, so that both zeros pass it even where -0.0 sorts first, as in Java.
    """
    edges = edges[edges < np.inf]
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(dtype)
        above = np.nextafter(nearest, np.array(np.inf, dtype))
    return np.where(nearest > edges, nearest, above)
