"""Counts, extremes, mean and variance of a long array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.moments import Moments, combine
from ogive._input import Floats, as_floats
from ogive._kernels.tensorflow.moments import RECORD_LENGTH, STRIP_LENGTH, describe_strips

_TASK_STRIPS = 128


def contiguous_floats(values: NDArray[Any]) -> Floats:
    return np.ascontiguousarray(as_floats(values)[0])


def measure_moments(values: NDArray[Any], limits: NDArray[np.float64]) -> Moments:
    """Describe 1-D `values` of any real dtype, each taken as the nearest float64."""
    records = np.empty((-(-len(values) // STRIP_LENGTH), RECORD_LENGTH + len(limits)))
    parts = threads.spans(len(records), _TASK_STRIPS)

    def describe(index: int) -> None:
        strips = parts[index]
        part = values[strips.start * STRIP_LENGTH : strips.stop * STRIP_LENGTH]
        describe_strips(contiguous_floats(part), limits, records[strips])

    threads.run(describe, len(parts), threads.thread_count(None, len(values) // 4))
    return combine(records)
