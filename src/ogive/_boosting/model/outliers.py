"""Refuses a batch in which a label or a weight is so far out that it would spoil the model.

A value is wild if a wide gap parts it from all smaller ones, old and new. A heavy tail has wide
gaps of its own, so the fewer labels have come near the farthest one, the wider the gap must be.
"""

import math
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive._boosting.exact_sums import Accumulators, accumulate, totals
from ogive._boosting.labels import Labels, LocalLabels, Vector

_LABEL_GAP = 10.0  # a ratio of distances from the centre, where many labels are near the farthest
_LONELY_GAP = 900.0  # and so many times that, where it alone is
_BATCH_GAP = 30.0  # at least, if much of a batch is beyond it
_UNKNOWN_SCALE = 1e4  # after only zeros, a first claim of millions must pass
_WEIGHT_GAP = 100.0  # times the weight of all earlier rows
_LEAST_WEIGHT = 1000.0  # those count as at least so much


class OutlierError(ValueError):
    """Its `cause` leaves out the `row`, for a caller who numbers the rows another way."""

    def __init__(self, cause: str, row: int, is_weight: bool = False) -> None:
        super().__init__(cause, row, is_weight)
        self.cause, self.row, self.is_weight = cause, row, is_weight

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}; correct it, or pass force=True to learn from it"


class LabelSpread(NamedTuple):
    centre: float
    reach: float  # the distance from it of the farthest label
    n_far: float  # the sum of all squared distances, in units of the farthest's

    def including(self, labels: Labels) -> "LabelSpread":
        lows, highs = zip(*labels.map_parts(_extremes), strict=True)
        low, high = min(lows) + 0.0, max(highs)  # -0.0 becomes 0.0
        if not self.reach and low == high and math.isclose(low, self.centre, rel_tol=1e-9):
            return LabelSpread(low, 0.0, 0.0)  # their mean may be a few bits off
        reach = min(max(self.reach, self.centre - low, high - self.centre), sys.float_info.max)
        if not reach:
            return self
        n_far = totals(*labels.map_parts(partial(_sum_squares, self.centre, reach)))[0]
        shrink = self.reach / reach
        return LabelSpread(self.centre, reach, float(n_far) + self.n_far * shrink * shrink)

    def check(self, labels: Vector, weights: Vector | None, most_wild: float = math.inf) -> None:
        """Raise for the first wild label. More than `most_wild` must be equal, and farther."""
        distances = _distances(self.centre, labels, weights)
        if distances.max() <= _LABEL_GAP * self.reach:
            return
        beyond = np.sort(distances[distances > self.reach])
        rungs = np.append(self.reach, beyond[:-1])
        # Labels that were all equal give no scale but their own size.
        rungs[rungs == 0] = max(abs(self.centre), 1) * _UNKNOWN_SCALE
        for place in np.flatnonzero(beyond / _LABEL_GAP > rungs):
            is_nearer = (distances <= rungs[place]) & (distances > 0)
            n_far = self.including(LocalLabels(labels, 1.0 * is_nearer)).n_far
            n_wild = len(beyond) - place
            is_code = beyond[place] == beyond[-1] and 2 * n_wild < len(labels)  # as for "unknown"
            if n_wild > most_wild and not is_code:
                continue
            # Python's power may differ in its last bit, which decides nothing that is saved.
            gap = _LABEL_GAP * _LONELY_GAP ** (1 if n_wild > most_wild else 1 / max(n_far, 1))
            if n_wild > len(labels) / 20:  # a rule may have changed
                gap = max(gap, _BATCH_GAP)
            if beyond[place] / gap > rungs[place]:
                row = int(np.argmax(distances >= beyond[place]))
                reach = max(self.reach, distances[is_nearer].max(initial=0))
                raise OutlierError(
                    f"the label {labels[row]:g} is far outside all others, which lie within "
                    f"{reach:.4g} of {self.centre:.4g}, and would spoil the model",
                    row,
                )

    @classmethod
    def restore(cls, numbers: Vector) -> "LabelSpread":
        if not (np.isfinite(numbers).all() and numbers[1:].min() >= 0):
            raise ValueError("the spread of the labels is out of range")
        return cls(*numbers.tolist())


def check_first_labels(labels: Vector, weights: Vector | None) -> None:
    """With no earlier labels to go by, only a minority can be wild."""
    counted = labels if weights is None else labels[weights > 0]
    if not len(counted):
        return
    middle = float(np.partition(counted, len(counted) // 2)[len(counted) // 2])
    LabelSpread(middle, 0.0, 0.0).check(labels, weights, max(len(counted) / 100, len(counted) > 20))


def check_weights(weights: Vector, seen: float, scale: float) -> None:
    """The model has `seen` so much weight, in units that are `scale` times the user's."""
    reach = max(seen, _LEAST_WEIGHT) / scale
    if weights.max() / _WEIGHT_GAP > reach:
        rising = np.sort(weights)
        before = reach + np.append(0, rising[:-1].cumsum())
        for weight in rising[rising / _WEIGHT_GAP > before][:1]:
            raise OutlierError(
                f"the weight {weight:g} is over {_WEIGHT_GAP:g} times that of all earlier rows "
                "together, and would wipe out what the model has learned",
                int(np.argmax(weights >= weight)),
                is_weight=True,
            )


def _distances(centre: float, labels: Vector, weights: Vector | None) -> Vector:
    with np.errstate(over="ignore"):
        distances = np.minimum(np.abs(labels - centre), np.finfo(np.float64).max)
    return distances if weights is None else np.where(weights > 0, distances, 0)


def _extremes(labels: Vector, weights: Vector | None) -> tuple[float, float]:
    """The lowest and the highest label that has weight."""
    labels = labels if weights is None else labels[weights > 0]
    return float(labels.min(initial=np.inf)), float(labels.max(initial=-np.inf))


def _sum_squares(
    centre: float, unit: float, labels: Vector, weights: Vector | None
) -> Accumulators:
    distances = _distances(centre, labels, weights) / unit
    return accumulate(distances, distances)
