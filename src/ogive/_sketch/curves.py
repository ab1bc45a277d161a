"""What a summary certifies of the weight at or below any value, and what follows from that."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

_Doubles = NDArray[np.float64]


def rounding_in(n_terms: int) -> float:
    """More than float64 can lose of a share, in sums of so many weights."""
    return (n_terms + 8) * 2.0**-52


def shares_of(weights: _Doubles, total: float | _Doubles) -> _Doubles:
    # NumPy 1 also divides the ones that pad its vectors, which overflow under a subnormal total.
    with np.errstate(under="ignore", over="ignore"):
        return weights / total


class Curve(NamedTuple):
    """For a value with i pivots at or below it, that weight is from low[i] to high[i]."""

    values: _Doubles
    low: _Doubles
    high: _Doubles
    masses: _Doubles  # each pivot's weight, with half of the gap on either side
    is_whole: bool  # so that its sums are exact
    rounding: float

    @classmethod
    def of(cls, summary: Summary) -> "Curve":
        pivots = summary.to_array()
        values, weights, between, doubt = pivots.T
        low = np.append(0, np.cumsum(between + weights))
        high = np.minimum(low + np.append(between + doubt, 0), low[-1])
        high = np.minimum.accumulate(high[::-1])[::-1]
        masses = np.diff(low / 2 + high / 2) if summary.error_bound else weights
        is_whole = low[-1] < 2**53 and bool((pivots[:, 1:] == np.floor(pivots[:, 1:])).all())
        return cls(
            values,
            low,
            high,
            masses,
            is_whole,
            rounding_in(0 if is_whole else summary.count + len(values)),
        )

    @property
    def total(self) -> float:
        return float(self.low[-1])

    def quantile_bounds(self, shares: _Doubles) -> tuple[_Doubles, _Doubles]:
        """The least value with q at or below it is no less than the first pivot that may have q
        below the next one, and no more than the first that surely has it."""
        if not len(self.values):
            return np.full((2, len(shares)), np.nan)  # type: ignore[return-value]
        margin, last = 0 if self.is_whole else self.rounding, len(self.values) - 1
        with np.errstate(under="ignore"):
            low = np.searchsorted(shares_of(self.high[1:], self.total), shares * (1 - margin))
            high = np.searchsorted(shares_of(self.low[1:], self.total), shares * (1 + margin))
        low[shares == 1] = high[shares == 1] = last  # rounding can hide a light maximum
        return self.values[np.minimum(low, last)], self.values[np.minimum(high, last)]

    def shares_through(self, points: _Doubles) -> _Doubles:
        places = np.searchsorted(self.values, points, "right")
        with np.errstate(under="ignore"):  # shares are halved, as the least weights have no half
            low, high = (shares_of(each[places], self.total) for each in (self.low, self.high))
            return (low + high) / 2

    def weights_between(self, edges: _Doubles) -> _Doubles:
        """As in `np.histogram`, each bin holds its left edge, and the last its right one too."""
        places = np.searchsorted(edges, self.values, "right") - (self.values == edges[-1])
        return np.bincount(places, self.masses, len(edges) + 1)[1:-1].astype(np.float64)
