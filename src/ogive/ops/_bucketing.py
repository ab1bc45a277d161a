"""The ops that turn values into bucket numbers."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._accumulating.arguments import refusing
from ogive._base import threads
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT
from ogive._compute import dispatch
from ogive._compute.edges import Edges
from ogive._input import as_numbers, as_table, on_gpu, using_gpu_of
from ogive._tensorflow.features import Values, as_column, as_indices, as_lists, as_sorted
from ogive._tensorflow.operands import together

_INDEX_LIMITS = MAX_COUNT, 2**31  # a dimension is returned as int32
_TASK_VALUES = 2**16  # `take` widens its indexes, and this many stay in the cache


class Quantiles(NamedTuple):
    dense_quantiles: list[NDArray[np.int32]]
    sparse_quantiles: list[NDArray[np.int32]]


class _Feature(NamedTuple):
    values: Values
    buckets: Values
    dimensions: NDArray[Any] | None = None


def quantiles(
    dense_values: Iterable[Any],
    sparse_values: Iterable[Any],
    dense_buckets: Iterable[Any],
    sparse_buckets: Iterable[Any],
    sparse_indices: Iterable[Any],
    name: str | None = None,
) -> Quantiles:
    """Find each value's bucket: the first that is >= it, the last if none is, and 0 for NaN.

    Parameters
    ----------
    dense_values, sparse_values : list of array_like, each [n] or [n, 1]
        Each feature's values, which are rounded to float32.
    dense_buckets, sparse_buckets : list of array_like, each [buckets]
        Each feature's sorted buckets, rounded likewise.
    sparse_indices : list of array_like, each [n, 2]
        The row and the dimension of each sparse value.
    name : str, optional
        Ignored.

    Returns
    -------
    dense_quantiles, sparse_quantiles : list of ndarray of int32, each [n, 2]
        A named tuple, with each value's bucket and its dimension (0 if dense).

    Raises
    ------
    InvalidArgumentError
        If there is no feature, the lists or shapes disagree, or buckets are empty or unsorted.

    Examples
    --------
    >>> from ogive import ops
    >>> [pairs], _ = ops.quantiles([[3, 7.5, 99]], [], [[3, 9, 40]], [], [])
    >>> pairs.tolist()
    [[0, 0], [1, 0], [2, 0]]
    """
    dense = as_lists(dense_values=dense_values, dense_buckets=dense_buckets)
    sparse = as_lists(
        sparse_values=sparse_values, sparse_buckets=sparse_buckets, sparse_indices=sparse_indices
    )
    features = [_read("dense", i, *parts) for i, parts in enumerate(zip(*dense, strict=True))]
    n_dense = len(features)
    for i, (values, buckets, indices) in enumerate(zip(*sparse, strict=True)):
        feature = _read("sparse", i, values, buckets)
        indices = as_indices(indices, f"sparse_indices[{i}]", len(feature.values), _INDEX_LIMITS)
        values, dimensions = together(feature.values, indices[:, 1])
        features.append(_Feature(values, feature.buckets, dimensions))
    if not features:
        raise InvalidArgumentError("there must be at least one dense or sparse feature")

    # Threads take whole features where there are enough, so that they also share the widening.
    n_threads = threads.thread_count(None, sum(len(feature.values) for feature in features))
    if any(on_gpu(feature.values) for feature in features):
        n_threads = 1  # a GPU's current stream belongs to the calling thread
    threads_each = -(-n_threads // len(features))
    results: list[Any] = [None] * len(features)

    def quantize(index: int) -> None:
        with using_gpu_of(features[index].values):
            results[index] = _quantize(features[index], threads_each)

    threads.run(quantize, len(features), n_threads)
    return Quantiles(results[:n_dense], results[n_dense:])


def _read(kind: str, index: int, values: Any, buckets: Any) -> _Feature:
    buckets = as_sorted(buckets, f"{kind}_buckets[{index}]")
    if not len(buckets):
        raise InvalidArgumentError(f"{kind}_buckets[{index}] is empty")
    return _Feature(as_column(values, f"{kind}_values[{index}]"), buckets)


def _quantize(feature: _Feature, n_threads: int) -> NDArray[np.int32]:
    edges = feature.buckets[:-1].astype(np.float64)
    # Each (code, 0) pair is written as one little-endian int64.
    wide = _count_below(edges, feature.values, "<i8", n_threads, nan_is_last=False)
    pairs: NDArray[np.int32] = wide.view("<i4").reshape(-1, 2)
    if feature.dimensions is not None:
        pairs[:, 1] = feature.dimensions
    return pairs


def bucketize_with_input_boundaries(
    input: Any, boundaries: Any, name: str | None = None
) -> NDArray[np.int32]:
    """Count the boundaries that are <= each value, so a value on one goes right.

    Parameters
    ----------
    input : array_like
        Of any shape. It keeps its dtype, and is compared exactly.
    boundaries : array_like of [boundaries]
        Sorted, and rounded to float32.
    name : str, optional
        Ignored.

    Returns
    -------
    ndarray of int32, in the input's shape
        NaN counts all the boundaries.

    Raises
    ------
    InvalidArgumentError
        If the input is not numbers, or the boundaries are not sorted.

    Examples
    --------
    >>> from ogive import ops
    >>> ops.bucketize_with_input_boundaries([[-5, 0], [10, np.nan]], [0, 10, 100]).tolist()
    [[0, 1], [2, 3]]
    """
    limits = as_sorted(boundaries, "boundaries").astype(np.float64)
    with refusing(), using_gpu_of(input):
        array = as_numbers(input, "input", gpu=True, exact=True)
        # A boundary is <= a value exactly when the double before it is below that value. -inf has
        # none before it, and is <= every value.
        above = limits[limits > -np.inf]
        with np.errstate(under="ignore"):
            edges = np.nextafter(above, -np.inf)
        codes = _count_below(edges, array.reshape(-1), np.int32, None, nan_is_last=True)
        if len(above) < len(limits):
            codes += len(limits) - len(above)
    return codes.reshape(array.shape)


def _count_below(
    edges: NDArray[np.float64],
    values: NDArray[Any],
    dtype: DTypeLike,
    n_threads: int | None,
    *,
    nan_is_last: bool,
) -> NDArray[Any]:
    """Count the non-decreasing edges below each value, rounded down. NaN gets all, or none."""
    distinct, firsts = np.unique(edges, return_index=True)
    # Many equal edges would send the CPU's search down its slow path.
    direct = on_gpu(values) or len(distinct) >= 0.9 * len(edges)
    searched = edges if direct else distinct
    is_final = direct and np.dtype(dtype) == np.int32
    code_type = np.uint8 if len(searched) < 256 and not is_final else np.int32
    table, missing = as_table(values, gpu=True), len(searched) if nan_is_last else 0
    codes = dispatch.bucketize(Edges([searched]), table, code_type, missing, n_threads, "down")
    if direct:
        return codes.reshape(-1).astype(dtype, copy=False)
    counts, out = np.append(firsts, len(edges)).astype(dtype), np.empty(len(values), dtype)
    parts = threads.spans(len(out), _TASK_VALUES)
    threads.run(
        lambda i: counts.take(codes[parts[i], 0], out=out[parts[i]], mode="clip"),
        len(parts),
        threads.thread_count(n_threads, len(out)),
    )
    return out
