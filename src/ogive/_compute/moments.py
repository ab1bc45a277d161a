"""What the summary ops measure in a long array, and how its parts' records add up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Distribution(NamedTuple):
    """With no values, `least` is the largest float64 and `greatest` its negative."""

    counts: NDArray[np.int64]  # by the number of edges below the value
    least: float
    greatest: float
    total: float  # NaN if any value is
    squares: float


class Moments(NamedTuple):
    """From `finite` on, only the finite values count."""

    minus_infinite: int
    plus_infinite: int
    finite: int
    at_most: list[int]  # for each limit, the values that are <= it
    least: float
    greatest: float
    total: float
    mean: float
    variance: float


def combine(records: NDArray[np.float64]) -> Moments:
    """Add up records laid out as in moments.pyx. The mean is not finite if a sum overflowed."""
    minus, plus, counts, least, greatest, sums, centers, distances, squares, *at_most = records.T
    total, filled = int(counts.sum()), counts > 0
    grand_sum, mean, variance = 0.0, math.nan, math.nan
    if total:
        counts, centers, distances = counts[filled], centers[filled], distances[filled]
        with np.errstate(all="ignore"):
            grand_sum = float(sums.sum())
            mean = grand_sum / total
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
        grand_sum,
        mean,
        variance,
    )
