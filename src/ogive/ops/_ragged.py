"""The op that counts values in each row of a ragged array."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT
from ogive._compute import dispatch
from ogive._input import using_gpu_of
from ogive._tensorflow.operands import as_integer, as_integers, as_reals, together


class RaggedCountSparseOutput(NamedTuple):
    output_indices: NDArray[np.int64]
    output_values: NDArray[Any]
    output_dense_shape: NDArray[np.int64]


def ragged_count_sparse_output(
    splits: Any,
    values: Any,
    weights: Any,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
    name: str | None = None,
) -> RaggedCountSparseOutput:
    """For each row values[splits[r]:splits[r + 1]], list each distinct value in rising order.

    Beside it goes its count, its summed weight, or 1 if `binary_output`, in the dtype of `weights`.
    Empty or None weights mean unweighted. Values at or above a `maxlength` >= 0 are dropped.
    """
    splits = as_integers(splits, "splits", gpu=True)
    values = as_integers(values, "values", gpu=True)
    if splits.ndim != 1 or values.ndim != 1:
        raise InvalidArgumentError(
            f"splits and values must be 1-D, but have shapes {splits.shape} and {values.shape}"
        )
    with using_gpu_of(splits):
        _check_splits(splits, len(values))
    with using_gpu_of(weights):
        weights, dtype = _as_weights(weights, len(values))
    splits, values, weights = together(splits, values, None if binary_output else weights)
    with using_gpu_of(values):
        width = _width(values, minlength, maxlength)
        try:
            indices, sums = dispatch.count_ragged(
                splits.astype(np.int64, copy=False), values, weights, width
            )
        except OverflowError:
            raise InvalidArgumentError("a sum of weights overflows int64") from None
        output = np.ones_like(sums, dtype) if binary_output else _narrow(sums, dtype)
    return RaggedCountSparseOutput(indices, output, np.array([len(splits) - 1, width], np.int64))


def _check_splits(splits: NDArray[Any], n_values: int) -> None:
    if len(splits) < 2:
        raise InvalidArgumentError(f"splits must have at least 2 entries, not {len(splits)}")
    if splits[0] != 0 or int(splits[-1]) != n_values:
        raise InvalidArgumentError(
            f"splits must run from 0 to the {n_values} values, not from {splits[0]} to {splits[-1]}"
        )
    for row in np.flatnonzero(splits[1:] < splits[:-1])[:1]:
        raise InvalidArgumentError(f"splits must not fall, but do after splits[{row}]")


def _as_weights(weights: Any, n_values: int) -> tuple[NDArray[Any] | None, np.dtype[Any]]:
    """Return the weights in a dtype that the kernel sums, and the dtype of the output."""
    if weights is None or (isinstance(weights, list | tuple) and not weights):
        return None, np.dtype(np.int64)
    weights = as_reals(weights, "weights", gpu=True)
    dtype = weights.dtype.newbyteorder("=")
    if not weights.size:
        return None, dtype
    if weights.shape != (n_values,):
        raise InvalidArgumentError(f"weights must be empty or [{n_values}], not {weights.shape}")
    if dtype.kind == "f":
        return weights.astype(np.float32 if dtype.itemsize <= 4 else np.float64, copy=False), dtype
    return as_integers(weights, "weights", gpu=True).astype(np.int64, copy=False), dtype


def _width(values: NDArray[Any], minlength: int, maxlength: int) -> int:
    minlength = as_integer(minlength, "minlength", -1, MAX_COUNT)
    maxlength = as_integer(maxlength, "maxlength", -1, MAX_COUNT)
    if values.size and values.min() < 0:
        index = int(values.argmin())
        raise InvalidArgumentError(f"values[{index}] is negative: {values[index]}")
    if maxlength >= 0:
        return maxlength
    width = max(int(values.max()) + 1 if values.size else 1, minlength)
    if width > MAX_COUNT:
        raise InvalidArgumentError("values holds 2**63 - 1, so the width overflows int64")
    return width


def _narrow(sums: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore", under="ignore"):
        output = sums.astype(dtype, copy=False)
    if output is not sums and dtype.kind != "f" and (output != sums).any():
        raise InvalidArgumentError(f"a sum of weights overflows {dtype}")
    return output
