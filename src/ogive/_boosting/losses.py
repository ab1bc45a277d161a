"""All that depends on the objective. A loss is a class here, and a formula in objectives.pyx."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._kernels.trees.objectives import Formula, logarithm

Vector = NDArray[np.float64]

MAX_CLASSES = 1_000
LARGEST_TERM = 1e280  # far past what training gives; no sum of such scores overflows
PART_ROWS = 2**16  # fixed, so that sums do not depend on the thread count


class Loss(ABC):
    """Scores are [outputs, rows] or, for predictions, [rows, outputs]."""

    name: ClassVar[str]
    formula: ClassVar[Formula]  # the kernel's gradients, hessians and losses
    most_classes: ClassVar[int] = 0  # 0 if labels are amounts
    output_per_class: ClassVar[bool] = False
    largest_intercept: ClassVar[float] = sys.float_info.max

    @abstractmethod
    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        """Return finite labels ready for training, or raise for one that makes no sense."""

    @abstractmethod
    def intercept(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        """The constant scores of least loss, one for each output."""

    @abstractmethod
    def limit_leaves(self, steps: Vector, hessians: Vector) -> Vector:
        """Make Newton steps safe to take."""

    @abstractmethod
    def to_predictions(self, scores: Vector) -> None:
        """Turn scores into values or probabilities, in place."""

    def predict_row(self, scores: list[float]) -> float | Vector:
        """The same bits for one row's scores. A loss may have a quicker way."""
        self.to_predictions(row := np.array([scores]))
        return row[0] if self.output_per_class else float(row.item())

    @abstractmethod
    def for_xgboost(self) -> tuple[str, str]:
        """XGBoost's name for the objective, and the `base_score` that adds nothing."""

    def novelty(self, labels: Vector, new: Vector, weights: Vector, n_outputs: int) -> Vector:
        """For each output, the share of its evidence that is `new` weight."""
        return np.full(n_outputs, new.sum() / weights.sum())

    def gradient_scale(self, labels: Vector) -> float:
        """About the largest gradient of a row of weight 1."""
        return 1.0

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        """What a row is worth keeping for besides its gradient, in the units of its square."""
        return hessians

    def count_classes(self, n_outputs: int | None) -> int | None:
        return n_outputs if self.output_per_class else self.most_classes or None


class SquaredError(Loss):
    name = "squared_error"
    formula = Formula.SQUARED_ERROR

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        if weights is None or weights.all():
            return labels
        return np.where(weights > 0, labels, 0)  # a loss that overflows, times 0, is NaN

    def intercept(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        with np.errstate(over="ignore", invalid="ignore"):
            total = sum((y if w is None else y * w).sum() for y, w in _parts(labels, weights))
            return np.array([total / total_weight(labels, weights)])

    def limit_leaves(self, steps: Vector, hessians: Vector) -> Vector:
        return np.where(hessians > 0, steps, 0)

    def to_predictions(self, scores: Vector) -> None:
        """The scores are the predictions."""

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:squarederror", "0"

    def gradient_scale(self, labels: Vector) -> float:
        return float(max(labels.max(), -labels.min()))

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        return float((gradients**2 * (weights / weights.sum())).sum())  # hessians of 1 lack units


class _Classification(Loss):
    # Where a model is sure and wrong the hessian is tiny, and a Newton step would be enormous.
    largest_step = 2.0

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        last = (n_classes or self.most_classes) - 1
        for row in np.flatnonzero(labels != np.clip(np.floor(labels), 0, last))[:1]:
            raise ValueError(
                f"y has an unknown class, {labels[row]:g}, in row {row}: "
                f"the classes are the whole numbers from 0 to {last}"
            )
        return labels

    def intercept(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        """The logarithm of each class's share."""
        size = n_classes or max(int(labels.max()) + 1, 2)
        sums = [np.bincount(y.astype(np.intp), w, size) for y, w in _parts(labels, weights)]
        shares = np.sum(sums, axis=0) / total_weight(labels, weights)
        # An absent class counts as half a row, so that later batches can still teach it.
        floor = 0.5 / (len(labels) if weights is None else np.count_nonzero(weights))
        return np.array([logarithm(share if share > 1e-300 else floor) for share in shares])

    def limit_leaves(self, steps: Vector, hessians: Vector) -> Vector:
        return steps.clip(-self.largest_step, self.largest_step)

    def novelty(self, labels: Vector, new: Vector, weights: Vector, n_outputs: int) -> Vector:
        """A class that was rare or absent has most to learn, however long the stream has been."""
        classes, size = labels.astype(np.intp), max(n_outputs, 2)
        known = np.bincount(classes, weights, size)
        shares = np.bincount(classes, new, size) / np.where(known > 0, known, 1)
        shares = np.maximum(shares, super().novelty(labels, new, weights, size))
        return shares if self.output_per_class else shares.max(keepdims=True)


class Logistic(_Classification):
    name = "logistic"
    formula = Formula.LOGISTIC
    most_classes = 2

    def intercept(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        return np.diff(super().intercept(labels, weights, 2))

    def to_predictions(self, scores: Vector) -> None:
        with np.errstate(over="ignore"):
            np.divide(1, 1 + np.exp(-scores), out=scores)

    def predict_row(self, scores: list[float]) -> float | Vector:
        if abs(scores[0]) > 700:
            return super().predict_row(scores)
        return 1 / (1 + float(np.exp(-scores[0])))

    def for_xgboost(self) -> tuple[str, str]:
        return "binary:logistic", "0.5"


class Softmax(_Classification):
    name = "softmax"
    formula = Formula.SOFTMAX
    most_classes = MAX_CLASSES
    output_per_class = True
    largest_intercept = LARGEST_TERM

    def to_predictions(self, scores: Vector) -> None:
        np.exp(scores - scores.max(axis=1, keepdims=True), out=scores)
        scores /= scores.sum(axis=1, keepdims=True)

    def for_xgboost(self) -> tuple[str, str]:
        return "multi:softprob", "0"


LOSSES = {loss.name: loss for loss in (SquaredError(), Logistic(), Softmax())}


def total_weight(labels: Vector, weights: Vector | None) -> float:
    with np.errstate(over="ignore"):
        total = float(len(labels) if weights is None else weights.sum())
    if not total:
        raise ValueError("there are no rows, or every weight is zero")
    if total == math.inf:
        raise too_large()
    return total


def too_large() -> ValueError:
    return ValueError("y or weights are too large: gradients must sum to under 1e38; rescale them")


def _parts(labels: Vector, weights: Vector | None) -> Iterator[tuple[Vector, Any]]:
    for rows in threads.spans(len(labels), PART_ROWS):
        yield labels[rows], None if weights is None else weights[rows]
