"""Edges for a system that sends a value on an edge right, where ogive sends it left."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._input.schema import Schema

_LEAST_SUBNORMAL, _LEAST_NORMAL = 2.0**-149, 2.0**-126  # of float32


def boundaries_of(
    schema: Schema, edges: Sequence[NDArray[np.float64]], dtype: DTypeLike
) -> list[NDArray[np.floating] | None]:
    """What `Bins.boundaries` returns."""
    if dtype is None or np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
    found: list[NDArray[np.floating] | None] = [None] * schema.n_columns
    for column, own in enumerate(edges):
        kind = schema.kind(column)
        if kind.is_category:
            continue
        if np.dtype(dtype) == np.float64:
            found[column] = boundaries_above(own, np.float64)
        elif not kind.is_time:
            found[column] = _float32_boundaries(own, schema.label(column))
    return found


def _float32_boundaries(edges: NDArray[np.float64], label: str) -> NDArray[np.floating]:
    """They also suit TensorFlow and JAX, which read a subnormal number as 0."""
    sizes = np.abs(edges)
    if ((sizes >= _LEAST_SUBNORMAL) & (sizes <= _LEAST_NORMAL - _LEAST_SUBNORMAL)).any():
        raise ValueError(
            f"the edges of {label} part subnormal float32 numbers, which TensorFlow reads as 0: "
            "use 'float64', or round values under 1.2e-38 in size to 0 before choosing bins"
        )
    boundaries = boundaries_above(edges, np.float32)
    # The boundary of an edge at 0 would itself be read as 0, and send every zero right.
    boundaries[boundaries == _LEAST_SUBNORMAL] = _LEAST_NORMAL
    return boundaries


def boundaries_above(edges: NDArray[np.float64], dtype: DTypeLike) -> NDArray[np.floating]:
    """The least value of `dtype` above each edge. An edge of +inf has none, and is left out.

    Zero comes as -0.0, so that both zeros pass it even where -0.0 sorts first, as in Java.
    """
    edges = edges[edges < np.inf]
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(dtype)
        above = np.nextafter(nearest, np.array(np.inf, dtype))
    return np.where(nearest > edges, nearest, above)
