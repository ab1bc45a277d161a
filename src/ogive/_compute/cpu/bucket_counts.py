"""Counts values between fixed edges."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.cpu.moments import contiguous_floats
from ogive._compute.edges import Edges
from ogive._compute.moments import Distribution
from ogive._kernels.tensorflow.bucket_counts import count_buckets
from ogive._kernels.tensorflow.moments import add_in_order

_TASK_VALUES = 2**19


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
