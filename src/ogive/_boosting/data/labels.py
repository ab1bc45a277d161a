"""Sums over all labels. They go a fixed span at a time, so that the bits depend on nothing else."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads

Vector = NDArray[np.float64]
# Replaces sums over one machine's rows, in place, by the sums over all machines' rows.
AddUp = Callable[[NDArray[Any]], None]
_Result = TypeVar("_Result")

PART_ROWS = 2**16


def on_one_machine(sums: NDArray[Any]) -> None:
    """The sums are complete already."""


class Labels(Protocol):
    """The labels and weights of all rows, wherever they are."""

    @property
    def n_rows(self) -> int: ...

    def over(
        self, spans: Sequence[slice], function: Callable[[Vector, Vector | None], _Result]
    ) -> list[_Result]:
        """Call the function with the labels and weights of each span. The spans cover all rows."""


@dataclass
class LocalLabels:
    values: Vector
    weights: Vector | None

    @property
    def n_rows(self) -> int:
        return len(self.values)

    def over(
        self, spans: Sequence[slice], function: Callable[[Vector, Vector | None], _Result]
    ) -> list[_Result]:
        values, weights = self.values, self.weights
        with np.errstate(over="ignore", invalid="ignore"):
            return [function(values[i], None if weights is None else weights[i]) for i in spans]


def by_parts(labels: Labels, function: Callable[[Vector, Vector | None], _Result]) -> list[_Result]:
    return labels.over(threads.spans(labels.n_rows, PART_ROWS), function)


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
        if not labels.n_rows:
            check_weight(0)
        parts = np.array(labels.over([*_halved(0, labels.n_rows)], _survey_part))
        total = check_weight(_add_halves(labels.n_rows, iter(parts[:, 0].tolist())))
        extremes = np.array([parts[:, 3].min(), parts[:, 4].max()])
        return cls(total, int(parts[:, 1].sum()), float(parts[:, 2].max()), extremes)

    @property
    def weight_scale(self) -> float:
        return weight_scale(self.total_weight, self.n_weighted)


def weight_scale(total: float, n_rows: int) -> float:
    """What brings light weights up to a mean of 1, as the penalties count in rows."""
    return min(max(n_rows / total, 1.0), 1e300)


def total_weight(labels: Vector, weights: Vector | None, add_up: AddUp = on_one_machine) -> float:
    with np.errstate(over="ignore"):
        total = np.array([len(labels) if weights is None else weights.sum()], np.float64)
    add_up(total)
    return check_weight(float(total[0]))


def check_weight(total: float) -> float:
    if not total:
        raise ValueError("there are no rows, or every weight is zero")
    if total == math.inf:
        raise too_large()
    return total


def too_large() -> ValueError:
    return ValueError("y or weights are too large: gradients must sum to under 1e38; rescale them")


def _survey_part(labels: Vector, weights: Vector | None) -> list[Any]:
    if weights is None:
        return [len(labels), len(labels), 1, labels.min(), labels.max()]
    return [weights.sum(), np.count_nonzero(weights), weights.max(), labels.min(), labels.max()]


def _halved(start: int, size: int) -> Iterator[slice]:
    """The spans into which NumPy 2.3 halves a sum, so that theirs add up to the whole's bits."""
    if size <= PART_ROWS:
        yield slice(start, start + size)
    else:
        yield from _halved(start, half := size // 16 * 8)
        yield from _halved(start + half, size - half)


def _add_halves(size: int, sums: Iterator[float]) -> float:
    if size <= PART_ROWS:
        return next(sums)
    return _add_halves(half := size // 16 * 8, sums) + _add_halves(size - half, sums)
