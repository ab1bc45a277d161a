"""All that depends on the objective. A loss is a class here, and a formula in objectives.pyx."""

import math
import sys
from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar

import numpy as np

from ogive._boosting.exact_sums import Accumulators, accumulate, totals
from ogive._boosting.labels import Labels, Survey, Vector, WholeWeights, mean_label
from ogive._boosting.quantiles import label_quantile
from ogive._kernels.trees.objectives import Formula, differentiate, logarithm, normalize

MAX_CLASSES = 1_000
_ABSENT_CLASSES = 16  # so many may always be waiting for their first row
LARGEST_TERM = 1e280  # far past what training gives; no sum of such scores overflows


class Loss(ABC):
    """Scores are [outputs, rows] or, for predictions, [rows, outputs]."""

    name: ClassVar[str]
    formula: ClassVar[Formula]  # the kernel's gradients, hessians and losses
    most_classes: ClassVar[int] = 0  # 0 if labels are amounts
    output_per_class: ClassVar[bool] = False
    largest_intercept: ClassVar[float] = sys.float_info.max
    label_limits: ClassVar[tuple[float, float]] = -math.inf, math.inf
    minds_outliers: ClassVar[bool] = False  # whether one label's gradient can be of any size
    has_unit_hessians: ClassVar[bool] = False  # whether every row's is 1, times its weight
    level: float | None = None  # if leaves are this quantile of the residuals, not Newton steps
    largest_step: ClassVar[float] = math.inf  # that a leaf may add to a score

    @abstractmethod
    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        """Return finite labels ready for training, or raise for one that makes no sense."""

    @abstractmethod
    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        """The constant scores of least loss, one for each output."""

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

    def typical_labels(self, scores: Vector, chances: Vector) -> Vector:
        """Labels that agree with scores [outputs, rows]. `chances` are even draws from [0, 1)."""
        # By the kernel, as NumPy's exponential differs between processors.
        zeros, pairs = np.zeros(len(chances)), np.empty((len(chances), 2), np.float32)
        differentiate(self.formula, scores[0], zeros, None, None, 0, pairs)
        return pairs[:, 0].astype(np.float64)  # for a label of 0, the gradient is the prediction

    def count_classes(self, n_outputs: int | None) -> int | None:
        return n_outputs if self.output_per_class else self.most_classes or None


class _Regression(Loss):
    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        if weights is None or weights.all():
            return labels
        return np.where(weights > 0, labels, 0)  # a loss that overflows, times 0, is NaN

    def to_predictions(self, scores: Vector) -> None:
        """The scores are the predictions."""

    def gradient_scale(self, labels: Vector) -> float:
        return float(max(labels.max(), -labels.min()))


class SquaredError(_Regression):
    name = "squared_error"
    formula = Formula.SQUARED_ERROR
    has_unit_hessians = True
    minds_outliers = True

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        return np.array([mean_label(labels, survey)])

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:squarederror", "0"

    def typical_labels(self, scores: Vector, chances: Vector) -> Vector:
        return np.array(scores[0])

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        return float((gradients**2 * (weights / weights.sum())).sum())  # hessians of 1 lack units


class Quantile(_Regression):
    """Its gradients choose the splits, but have no units, so leaves come from the residuals."""

    name = "quantile"
    formula = Formula.QUANTILE
    has_unit_hessians = True
    largest_intercept = 1e38
    label_limits = -1e38, 1e38
    level: float

    def __init__(self, level: float = 0.5) -> None:
        self.level = level

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        labels = super().check_labels(labels, weights, n_classes)
        for row in np.flatnonzero(np.abs(labels) > self.largest_intercept)[:1]:
            raise ValueError(f"y must be within ±1e38, but row {row} has {labels[row]:g}")
        return labels

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        return np.array([label_quantile(WholeWeights(labels, survey.total_weight), self.level)])

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:quantileerror", "0"

    def typical_labels(self, scores: Vector, chances: Vector) -> Vector:
        return np.array(scores[0])

    def gradient_scale(self, labels: Vector) -> float:
        return 1.0


class AbsoluteError(Quantile):
    name = "absolute_error"
    formula = Formula.ABSOLUTE_ERROR

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:absoluteerror", "0"


class Poisson(_Regression):
    name = "poisson"
    formula = Formula.POISSON
    minds_outliers = True
    largest_intercept = 700.0
    label_limits = 0, math.inf
    # Far below a label, a Newton step is the ratio to it, where its logarithm is needed.
    largest_step = 1.0

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        for row in np.flatnonzero(labels < 0)[:1]:
            raise ValueError(f"y must be at least 0 for poisson, but row {row} has {labels[row]:g}")
        return super().check_labels(labels, weights, n_classes)

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        # Labels that are all 0 count as half an event, so that later batches can still teach it.
        mean = mean_label(labels, survey) or 0.5 / survey.n_weighted
        return np.array([logarithm(min(max(mean, 1e-300), 1e300))])

    def to_predictions(self, scores: Vector) -> None:
        np.exp(np.minimum(scores, self.largest_intercept), out=scores)

    def for_xgboost(self) -> tuple[str, str]:
        return "count:poisson", "1"


class _Classification(Loss):
    # Where a model is sure and wrong the hessian is tiny, and a Newton step would be enormous.
    largest_step = 2.0

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        """The logarithm of each class's share."""
        size = n_classes or max(int(survey.extremes[1]) + 1, 2)
        shares = totals(*labels.map_parts(partial(self.class_weights, size))) / survey.total_weight
        if n_classes is None:
            check_class_count(size, int(np.count_nonzero(shares)))
        # An absent class counts as half a row, so that later batches can still teach it.
        floor = 0.5 / survey.n_weighted
        return np.array([logarithm(share if share > 1e-300 else floor) for share in shares])

    def class_weights(self, size: int, labels: Vector, weights: Vector | None) -> Accumulators:
        return accumulate(np.ones(len(labels)), weights, labels.astype(np.int32), size)

    def novelty(self, labels: Vector, new: Vector, weights: Vector, n_outputs: int) -> Vector:
        """A class that was rare or absent has most to learn, however long the stream has been."""
        known = totals(self.class_weights(size := max(n_outputs, 2), labels, weights))
        shares = totals(self.class_weights(size, labels, new)) / np.where(known > 0, known, 1)
        shares = np.maximum(shares, super().novelty(labels, new, weights, size))
        return shares if self.output_per_class else shares.max(keepdims=True)


class Logistic(_Classification):
    name = "logistic"
    formula = Formula.LOGISTIC
    most_classes = 2
    label_limits = 0, 1

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        for row in np.flatnonzero((labels < 0) | (labels > 1))[:1]:
            raise _unknown_class(labels, row, "the classes are 0 and 1, or a chance between them")
        return labels

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        return np.diff(super().intercept(labels, survey, 2))

    def class_weights(self, size: int, labels: Vector, weights: Vector | None) -> Accumulators:
        """A label is the share of its row that class 1 has."""
        return np.concatenate([accumulate(1 - labels, weights), accumulate(labels, weights)])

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

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        last = (n_classes or self.most_classes) - 1
        for row in np.flatnonzero(labels != np.clip(np.floor(labels), 0, last))[:1]:
            raise _unknown_class(labels, row, f"the classes are the whole numbers from 0 to {last}")
        return labels

    def to_predictions(self, scores: Vector) -> None:
        np.exp(scores - scores.max(axis=1, keepdims=True), out=scores)
        scores /= scores.sum(axis=1, keepdims=True)

    def for_xgboost(self) -> tuple[str, str]:
        return "multi:softprob", "0"

    def typical_labels(self, scores: Vector, chances: Vector) -> Vector:
        """A class for each row, drawn by its probabilities."""
        normalize(scores, normalizers := np.empty(len(chances)))
        labels, left = np.zeros(len(chances)), chances.copy()
        last, pairs = np.full(len(chances), len(scores) - 1.0), np.empty((len(chances), 2), "f4")
        for output, own in enumerate(scores[:-1]):
            differentiate(self.formula, own, last, None, normalizers, output, pairs)
            left -= pairs[:, 0]
            labels += left >= 0
        return labels


LOSSES = {
    loss.name: loss
    for loss in (SquaredError(), Logistic(), Softmax(), AbsoluteError(), Quantile(), Poisson())
}


def check_class_count(n_classes: int, n_seen: int) -> None:
    """Refuse a largest label that would make outputs mostly for classes that no row has."""
    if (n_absent := n_classes - n_seen) > max(n_seen, _ABSENT_CLASSES):
        raise ValueError(
            f"y has the class {n_classes - 1}, but {n_absent:,} of the classes below it have no "
            "rows: correct that label, number the classes from 0, or give the booster n_classes"
        )


def _unknown_class(labels: Vector, row: int, rule: str) -> ValueError:
    return ValueError(f"y has an unknown class, {labels[row]:g}, in row {row}: {rule}")
