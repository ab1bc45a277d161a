"""Counts, extremes, mean and variance of a long array."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive import _threads
from ogive._input import Floats, as_floats
from ogive._kernels.moments import RECORD_LENGTH, STRIP_LENGTH, describe_strips

_TASK_STRIPS = 128
_SHRINK = 2.0**-64  # no sum of values scaled by this overflows


class Moments(NamedTuple):
    """From `finite` on, only the finite values count."""

    minus_infinite: int
    plus_infinite: int
    finite: int
    at_most: list[int]  # for each limit, the values that are <= it
    least: float
    greatest: float
    mean: float
    variance: float


def contiguous_floats(values: NDArray[Any]) -> Floats:
    return np.ascontiguousarray(as_floats(values)[0])


def measure_moments(values: NDArray[Any], limits: NDArray[np.float64]) -> Moments:
    """Describe 1-D `values` of any real dtype, each taken as the nearest float64."""
    records = np.empty((-(-len(values) // STRIP_LENGTH), RECORD_LENGTH + len(limits)))
    parts = _threads.spans(len(records), _TASK_STRIPS)

    def describe(index: int) -> None:
        strips = parts[index]
        part = values[strips.start * STRIP_LENGTH : strips.stop * STRIP_LENGTH]
        describe_strips(contiguous_floats(part), limits, records[strips])

    _threads.run(describe, len(parts), _threads.thread_count(None, len(values) // 4))
    moments = _combine(records)
    if moments.finite and not math.isfinite(moments.mean):
        return moments._replace(mean=measure_moments(values * _SHRINK, limits).mean / _SHRINK)
    return moments


def _combine(records: NDArray[np.float64]) -> Moments:
    minus, plus, counts, least, greatest, sums, centers, distances, squares, *at_most = records.T
    total, filled = int(counts.sum()), counts > 0
    mean = variance = math.nan
    if total:
        counts, centers, distances = counts[filled], centers[filled], distances[filled]
        with np.errstate(over="ignore", invalid="ignore"):
            mean = sums.sum() / total
            # Each strip's mean, measured from the first center so that no digit is lost.
            shifts = distances / counts
            means = (centers - centers[0]) + shifts
            means -= (counts * means).sum() / total
            variance = (squares[filled] - distances * shifts + counts * means**2).sum() / total
        variance = math.inf if math.isnan(variance) else max(variance, 0.0)
    return Moments(
        int(minus.sum()),
        int(plus.sum()),
        total,
        [int(column.sum()) for column in at_most],
        least.min(initial=math.inf),
        greatest.max(initial=-math.inf),
        mean,
        variance,
    )
