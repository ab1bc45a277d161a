"""Counts the distinct values of each row of a ragged array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._kernels.tensorflow.ragged import count_rows, index_rows

_TASK_VALUES = 2**17


def count_ragged(
    splits: NDArray[np.int64], values: NDArray[Any], weights: NDArray[Any] | None, limit: int
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return the sorted distinct (row, value) pairs with value < `limit`, and each one's sum.

    `splits` rise from 0 to len(values). Values are int32 or int64, and not negative. Sums have the
    dtype of `weights` (int64, float32 or float64) and are added in order; without weights they are
    int64 counts. An integer sum that overflows raises OverflowError.
    """
    splits, values = np.ascontiguousarray(splits), np.ascontiguousarray(values)
    weights = None if weights is None else np.ascontiguousarray(weights)
    n_rows = len(splits) - 1
    cuts = np.searchsorted(splits, range(_TASK_VALUES, len(values), _TASK_VALUES))
    cuts = np.unique([0, *cuts, n_rows])
    n_tasks, n_threads = len(cuts) - 1, threads.thread_count(None, len(values))

    # The output's size is not known yet, so each task first writes where its own values lie.
    distinct = np.empty(len(values), np.int64)
    sums = np.empty(len(values), np.int64 if weights is None else weights.dtype)
    lengths, sizes = np.empty(n_rows, np.int64), np.zeros(n_tasks + 1, np.int64)

    def count(index: int) -> None:
        first, last = cuts[index : index + 2]
        own, start = splits[first : last + 1], splits[first]
        sizes[index + 1] = count_rows(
            own, values, weights, limit, distinct[start:], sums[start:], lengths[first:last]
        )

    threads.run(count, n_tasks, n_threads)
    offsets = np.cumsum(sizes)
    indices, packed = np.empty((offsets[-1], 2), np.int64), np.empty(offsets[-1], sums.dtype)

    def pack(index: int) -> None:
        first, last = cuts[index : index + 2]
        source = slice(splits[first], splits[first] + sizes[index + 1])
        target = slice(*offsets[index : index + 2])
        index_rows(first, lengths[first:last], distinct[source], indices[target])
        packed[target] = sums[source]

    threads.run(pack, n_tasks, n_threads)
    return indices, packed
