"""The op that counts values in each row of a ragged array."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._accumulating.arguments import as_integer
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT
from ogive._compute import dispatch
from ogive._input import using_gpu_of
from ogive._tensorflow.operands import as_integers, as_reals, together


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
    """Count the distinct values in each row of a ragged array, into a named tuple.

    Parameters
    ----------
    splits : array_like of int, [rows + 1]
        Row r is `values[splits[r]:splits[r + 1]]`. They run from 0 to n without falling.
    values : array_like of int, [n]
        At least 0.
    weights : array_like of [n], or None
        Summed in place of the counts, unless empty or None.
    binary_output : bool
        Whether every output value is 1.
    minlength : int
        The least width, if there is no `maxlength`.
    maxlength : int
        If 0 or more, the width. Values at or above it are dropped.
    name : str, optional
        Ignored.

    Returns
    -------
    output_indices : ndarray of int64, [k, 2]
        Each row and distinct value, in rising order.
    output_values : ndarray, [k]
        Its count or weight, in the dtype of `weights`, or int64 for None and [].
    output_dense_shape : ndarray of int64, [2]
        The rows and the width.

    Raises
    ------
    InvalidArgumentError
        For bad splits or shapes, a negative value, or an integer sum that overflows.

    Examples
    --------
    >>> from ogive import ops
    >>> counts = ops.ragged_count_sparse_output([0, 3, 4], [7, 2, 7, 5], None, False)
    >>> [each.tolist() for each in counts]
    [[[0, 2], [0, 7], [1, 5]], [1, 2, 1], [2, 8]]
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
