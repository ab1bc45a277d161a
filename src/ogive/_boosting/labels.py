"""Facts about all labels and weights, which depend on neither their order nor where they are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.exact_sums import Accumulators, accumulate, exact_sum, totals
from ogive._boosting.exact_sums import Allreduce as Allreduce
from ogive._boosting.exact_sums import on_one_machine as on_one_machine

Vector = NDArray[np.float64]
_Result = TypeVar("_Result")

PART_ROWS = 2**16  # bounds the memory of NumPy's temporary arrays


class Labels(Protocol):
    """The labels and weights of all rows: in memory, in a cache on disk, or on a cluster."""

    def map_parts(self, function: Callable[[Vector, Vector | None], _Result]) -> list[_Result]:
        """Call function(labels, weights) for each part. No part is empty.

        The caller must combine the results in a way that does not show how the rows were parted.
        """


@dataclass
class LocalLabels:
    values: Vector
    weights: Vector | None
    n_threads: int | None = 1

    def map_parts(self, function: Callable[[Vector, Vector | None], _Result]) -> list[_Result]:
        parts = threads.spans(len(self.values), PART_ROWS)
        results: list[Any] = [None] * len(parts)

        def call(index: int) -> None:
            weights = None if self.weights is None else self.weights[parts[index]]
            results[index] = function(self.values[parts[index]], weights)

        threads.run(call, len(parts), threads.thread_count(self.n_threads, len(self.values)))
        return results


@dataclass
class WholeWeights:
    """The same labels, with weights scaled and rounded to whole numbers that sum exactly."""

    labels: Labels
    total_weight: float

    def map_parts(self, function: Callable[[Vector, Vector | None], _Result]) -> list[_Result]:
        exponent = 52 - math.frexp(self.total_weight)[1]

        def call(labels: Vector, weights: Vector | None) -> _Result:
            weights = weights_or_ones(labels, weights)
            return function(labels, np.rint(np.ldexp(weights, exponent)))

        return self.labels.map_parts(call)


@dataclass
class Distances:
    """The labels' distances from a centre. Those that lie on it lose their weight."""

    labels: Labels
    centre: float

    def map_parts(self, function: Callable[[Vector, Vector | None], _Result]) -> list[_Result]:
        centre = self.centre  # `call` may be sent to a cluster, which must not be sent `self`

        def call(labels: Vector, weights: Vector | None) -> _Result:
            weights = (labels != centre) * (1.0 if weights is None else weights)
            return function(np.abs(labels - centre), weights)

        return self.labels.map_parts(call)


@dataclass
class Survey:
    """What training needs to know of the labels and weights as a whole."""

    total_weight: float
    n_weighted: int  # rows whose weight is not 0
    heaviest: float
    extremes: Vector  # the lowest and the highest label

    @classmethod
    def of(cls, labels: Labels) -> "Survey":
        """Raises unless there is some weight, and not too much."""
        if not (parts := labels.map_parts(_survey_part)):
            check_weight(0)
        return cls(
            check_weight(float(totals(*(part.total_weight for part in parts))[0])),
            sum(part.n_weighted for part in parts),
            max(part.heaviest for part in parts),
            np.array([min(part.lowest for part in parts), max(part.highest for part in parts)]),
        )

    @property
    def weight_scale(self) -> float:
        return weight_scale(self.total_weight, self.n_weighted)


def weight_scale(total: float, n_rows: int) -> float:
    """What brings light weights up to a mean of 1, as the penalties count in rows."""
    return min(max(n_rows / total, 1.0), 1e300)


def weights_or_ones(labels: Vector, weights: Vector | None) -> Vector:
    return np.ones(len(labels)) if weights is None else weights


def total_weight(
    labels: Vector, weights: Vector | None, allreduce: Allreduce = on_one_machine
) -> float:
    """Raises unless there is some weight, and not too much."""
    terms = np.array([float(len(labels))]) if weights is None else weights
    return check_weight(exact_sum(terms, allreduce))


def mean_label(labels: Labels, survey: Survey) -> float:
    """Weighted. It is not finite if a label times its weight overflows."""
    return float(totals(*labels.map_parts(accumulate))[0]) / survey.total_weight


def check_weight(total: float) -> float:
    if not total:
        raise ValueError("there are no rows, or every weight is zero")
    if not math.isfinite(total):
        raise too_large()
    return total


def too_large() -> ValueError:
    return ValueError("y or weights are too large: gradients must sum to under 1e38; rescale them")


class _PartSurvey(NamedTuple):
    total_weight: Accumulators
    n_weighted: int
    heaviest: float
    lowest: float
    highest: float


def _survey_part(labels: Vector, weights: Vector | None) -> _PartSurvey:
    extremes = float(labels.min()), float(labels.max())
    if weights is None:
        return _PartSurvey(accumulate(np.array([float(len(labels))])), len(labels), 1.0, *extremes)
    n_weighted = int(np.count_nonzero(weights))
    return _PartSurvey(accumulate(weights), n_weighted, float(weights.max()), *extremes)
