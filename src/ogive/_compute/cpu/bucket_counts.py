"""Counts values between fixed edges, and packs and sums users' bucket numbers."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.cpu.moments import contiguous_floats
from ogive._compute.edges import Edges
from ogive._compute.moments import Distribution
from ogive._kernels.tensorflow.bucket_counts import count_buckets, narrow_buckets, sum_by_node
from ogive._kernels.tensorflow.moments import add_in_order

_TASK_VALUES = 2**19
_FEWEST_GROUPED_COLUMNS = 9
_MOST_GROUPED_NODES = 256
_MOST_GROUPED_CELLS = 2**13  # a block fetches every cell anew, which its rows must repay


def count_values(edges: Edges, values: NDArray[Any]) -> Distribution:
    """Count 1-D `values` of any real dtype, each taken as the nearest float64, in one column."""
    parts = threads.spans(len(values), _TASK_VALUES)
    counts = np.zeros((len(parts), len(edges.columns[0]) + 1), np.int64)
    totals = (sys.float_info.max, -sys.float_info.max, 0.0, 0.0)

    def count(index: int) -> None:
        nonlocal totals
        if index == 0:  # sums in order cannot be shared out, so they run beside the counting
            for rows in parts:
                totals = add_in_order(contiguous_floats(values[rows]), totals)
        else:
            part = contiguous_floats(values[parts[index - 1]])
            count_buckets(edges.guides(0, 1, part.itemsize)[0], part, counts[index - 1])

    threads.run(count, len(parts) + 1, threads.thread_count(None, len(values)))
    return Distribution(counts.sum(axis=0), *totals)


def stack_codes(features: Sequence[NDArray[Any]], n_buckets: int) -> NDArray[Any] | None:
    """Return int32 or int64 vectors as the columns of codes, or None if a bucket is out of range.

    `n_buckets` is at most 65,536, and the vectors have one length, which is not 0.
    """
    dtype = np.uint8 if n_buckets <= 256 else np.uint16
    codes = np.empty((len(features), len(features[0])), dtype)
    valid = [False] * len(features)

    def narrow(index: int) -> None:
        valid[index] = narrow_buckets(
            np.ascontiguousarray(features[index]), codes[index], n_buckets
        )

    threads.run(narrow, len(features), threads.thread_count(None, codes.size // 8))
    return codes.T if all(valid) else None


def repays_grouping(pair: Sequence[NDArray[Any]], shape: tuple[int, int, int]) -> bool:
    """Whether `sum_grouped` takes these gradients and hessians, and beats the histogram on them."""
    return (
        shape[0] >= _FEWEST_GROUPED_COLUMNS
        and shape[1] <= _MOST_GROUPED_NODES
        and shape[1] * shape[2] <= _MOST_GROUPED_CELLS
        and all(vector.dtype == np.float32 for vector in pair)
    )


def sum_grouped(
    codes: NDArray[Any],
    pair: Sequence[NDArray[Any]],
    nodes: NDArray[Any],
    shape: tuple[int, int, int],
) -> NDArray[np.float64]:
    """Sum `stack_codes`' result and checked nodes into `shape`: [columns, nodes, slots], by 2."""
    gradients, hessians = (np.require(vector, None, ["C", "A"]) for vector in pair)
    nodes, sums = np.ascontiguousarray(nodes, np.int32), np.zeros((*shape, 2))
    n_threads = threads.thread_count(None, codes.size // 4)
    groups = threads.spans(len(sums), max(-(-len(sums) // n_threads), 4))
    threads.run(
        lambda i: sum_by_node(codes.T[groups[i]], gradients, hessians, nodes, sums[groups[i]]),
        len(groups),
        n_threads,
    )
    return sums
