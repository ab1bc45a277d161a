"""All that depends on the objective. A loss is a class here, and a formula in objectives.pyx."""

import copy
import math
import sys
from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ogive._boosting.exact_sums import Accumulators, accumulate, totals
from ogive._boosting.labels import Distances, Labels, Survey, Vector, WholeWeights, mean_label
from ogive._boosting.quantiles import label_quantile
from ogive._kernels.trees.objectives import (
    Formula,
    differentiate,
    exponential,
    exponentiate,
    logarithm,
    normalize,
)

MAX_CLASSES = 1_000
_ABSENT_CLASSES = 16  # so many may always be waiting for their first row
_MOST_DILUTION = 32  # so many labels above 0 are at least one effective row, however uneven
_FEW_LABELS = 32  # fewer may lie close together by chance, so they do not settle Huber's delta
# Huber: so many rows, at this quantile of the distances from the intercept, can make a leaf.
_FAR_ROWS, _FAR_QUANTILE = 100, 0.92
LARGEST_TERM = 1e280  # far past what training gives; no sum of such scores overflows


class Calibration(NamedTuple):
    """What a loss takes from a model's first labels, so that their units do not matter."""

    shape: float  # as in `Loss`; Huber's is infinite until the labels differ
    factor: float  # as in `Loss`
    mean_hessian: float  # at the intercept: with it, the first tree tells the weight that it saw


class Outcomes(NamedTuple):
    """How a model of one output has fared on an update's new rows, and before them."""

    scores: Vector
    labels: Vector
    usual_loss: float


class Loss(ABC):
    """Scores are [outputs, rows] or, for predictions, [rows, outputs]."""

    name: ClassVar[str]
    formula: ClassVar[Formula]  # the kernel's gradients, hessians and losses
    most_classes: ClassVar[int] = 0  # 0 if labels are amounts
    output_per_class: ClassVar[bool] = False
    largest_intercept: ClassVar[float] = sys.float_info.max
    label_limits: ClassVar[tuple[float, float]] = -math.inf, math.inf
    minds_outliers: ClassVar[bool] = False  # whether one label's gradient can be of any size
    may_be_mostly_zero: ClassVar[bool] = False  # its labels, as claims are
    has_unit_hessians: ClassVar[bool] = False  # whether every row's is 1, times its weight
    has_log_link: ClassVar[bool] = False  # whether predictions are the exponentials of scores
    level: float | None = None  # if leaves are this quantile of the residuals, not Newton steps
    largest_step = math.inf  # that a leaf may add to a score
    shape = 0.0  # the quantile, Huber's delta, Tweedie's power, or a function's `largest_step`
    factor = 1.0  # on gradients and hessians, which frees the penalties from the labels' units
    needs_calibration: ClassVar[bool] = False  # as does every loss whose hessians depend on labels
    is_measured: ClassVar[bool] = True  # or else the squared gradient stands for the loss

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

    def calibrate(self, labels: Labels, survey: Survey, intercept: float) -> Calibration:
        """Only called if it `needs_calibration`."""
        raise NotImplementedError

    def recalibrates(self, old: Calibration, seen: float, labels: Labels) -> bool:
        """Whether new labels replace the calibration of a model that has `seen` so much weight."""
        return False

    def calibrated(self, calibration: Calibration) -> Self:
        twin = copy.copy(self)
        twin.shape, twin.factor = calibration.shape, calibration.factor
        return twin

    def operands(self, scores: Vector, labels: Vector) -> tuple[Vector, Vector]:
        """What the kernel's formula takes as scores [outputs, rows] and labels."""
        return scores, labels

    def fingerprint(self, labels: Labels) -> str:
        """Tells apart losses that have the same settings."""
        return ""

    def out_of_range(self, labels: Vector, weights: Vector | None) -> tuple[int, str]:
        """The first row that `check_labels` refuses, and the range in words."""
        low, high = self.label_limits
        return int(((labels < low) | (labels > high)).argmax()), f"from {low:g} to {high:g}"

    def scale_weights(self, labels: Vector, weights: Vector | None) -> Vector | None:
        """The weights, with 0 for labels that say nothing of how large a label may be."""
        if not self.may_be_mostly_zero:
            return weights
        return np.where(labels != 0, 1.0 if weights is None else weights, 0.0)

    def novelty(self, labels: Vector, new: Vector, weights: Vector, n_outputs: int) -> Vector:
        """For each output, the share of its evidence that is `new` weight."""
        return np.full(n_outputs, new.sum() / weights.sum())

    def gradient_scale(self, labels: Vector) -> float:
        """About the largest gradient of a row of weight 1."""
        return 1.0

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        """What a row is worth keeping for besides its gradient, in the units of its square."""
        return hessians

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
        """Labels that agree with scores [outputs, rows]. `chances` are even draws from [0, 1)."""
        # By the kernel, as NumPy's exponential differs between processors.
        zeros, pairs = np.zeros(len(chances)), np.empty((len(chances), 2), np.float32)
        differentiate(self.formula, scores[0], zeros, None, None, 0, pairs)
        return pairs[:, 0].astype(np.float64)  # for a label of 0, the gradient is the prediction

    def count_classes(self, n_outputs: int | None) -> int | None:
        return n_outputs if self.output_per_class else self.most_classes or None


class Regression(Loss):
    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        if weights is None or weights.all():
            return labels
        return np.where(weights > 0, labels, 0)  # a loss that overflows, times 0, is NaN

    def to_predictions(self, scores: Vector) -> None:
        """The scores are the predictions."""

    def gradient_scale(self, labels: Vector) -> float:
        return float(max(labels.max(), -labels.min()))


class SquaredError(Regression):
    name = "squared_error"
    formula = Formula.SQUARED_ERROR
    has_unit_hessians = True
    minds_outliers = True

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        return np.array([mean_label(labels, survey)])

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:squarederror", "0"

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
        return np.array(scores[0])

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        return mean_square(gradients, weights)  # hessians of 1 lack units


class _Robust(Regression):
    """No label pulls harder than a bound, so only the range of the numbers limits them."""

    largest_intercept = 1e38
    label_limits = -1e38, 1e38

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        labels = super().check_labels(labels, weights, n_classes)
        for row in np.flatnonzero(np.abs(labels) > self.largest_intercept)[:1]:
            raise ValueError(f"y must be within ±1e38, but row {row} has {labels[row]:g}")
        return labels


class Huber(_Robust):
    """Half the squared error up to `shape`, which is delta, and a straight line beyond."""

    name = "huber"
    formula = Formula.HUBER
    needs_calibration = True

    def __init__(self, delta: float = math.inf) -> None:
        self.shape = delta

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        """The median, which needs no delta."""
        return np.array([label_quantile(WholeWeights(labels, survey.total_weight), 0.5)])

    def calibrate(self, labels: Labels, survey: Survey, intercept: float) -> Calibration:
        """By default, delta is the median distance from the intercept of the labels that differ.

        The factor gives a row at that distance a hessian of 1. Farther rows have less, so it is
        raised if many are so far that `l2` and `min_child_weight` would keep the trees from them.
        """
        distances = Distances(WholeWeights(labels, survey.total_weight), intercept)
        median, far = (label_quantile(distances, each) for each in (0.5, _FAR_QUANTILE))
        delta = self.shape if self.shape < math.inf else median or math.inf
        unit_distance = min(max(far / _FAR_ROWS, median), 1e12 * median)
        factor = min(max(unit_distance / delta, 1), 1e30)
        hessians = labels.map_parts(partial(_sum_huber_hessians, intercept, delta))
        mean_hessian = factor * float(totals(*hessians)[0]) / survey.total_weight
        return Calibration(delta, factor, mean_hessian)

    def recalibrates(self, old: Calibration, seen: float, labels: Labels) -> bool:
        """Until labels have differed; or after a few, for a batch that is larger than they were."""
        return old.shape == math.inf or (seen < _FEW_LABELS and Survey.of(labels).n_weighted > seen)

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:squarederror", "0"  # it has no Huber loss, and predicts alike with this one

    def gradient_scale(self, labels: Vector) -> float:
        return min(super().gradient_scale(labels), self.shape) * self.factor

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        return mean_square(gradients, weights)

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
        """Scattered as true labels are: on the scores, they would hold a small delta's model still.

        Wild labels may have raised the new errors or the usual loss, so the lesser counts.
        """
        # The error that has the usual loss, on the parabola or else on the straight line.
        usual = max(math.sqrt(2 * abs(recent.usual_loss)), recent.usual_loss / self.shape)
        error = min(float(np.median(np.abs(recent.labels - recent.scores))), usual)
        labels: Vector = scores[0] + 4 * error * (chances - 0.5)  # whose median error is that
        return labels


def _sum_huber_hessians(
    score: float, delta: float, labels: Vector, weights: Vector | None
) -> Accumulators:
    distances = np.maximum(np.abs(labels - score), 1e-300)
    return accumulate(np.minimum(distances, delta) / distances, weights)


class Quantile(_Robust):
    """Its gradients choose the splits, but have no units, so leaves come from the residuals."""

    name = "quantile"
    formula = Formula.QUANTILE
    has_unit_hessians = True
    level: float

    def __init__(self, level: float = 0.5) -> None:
        self.level = self.shape = level

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        return np.array([label_quantile(WholeWeights(labels, survey.total_weight), self.level)])

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:quantileerror", "0"

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
        return np.array(scores[0])

    def gradient_scale(self, labels: Vector) -> float:
        return 1.0


class AbsoluteError(Quantile):
    name = "absolute_error"
    formula = Formula.ABSOLUTE_ERROR

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:absoluteerror", "0"


class Poisson(Regression):
    name = "poisson"
    formula = Formula.POISSON
    has_log_link = True
    minds_outliers = True
    largest_intercept = 700.0
    label_limits = 0, math.inf
    # Far below a label, a Newton step is the ratio to it, where its logarithm is needed.
    largest_step = 1.0

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        for row in np.flatnonzero(labels < 0)[:1]:
            raise ValueError(
                f"y must be at least 0 for {self.name}, but row {row} has {labels[row]:g}"
            )
        return super().check_labels(labels, weights, n_classes)

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        # Labels that are all 0 count as half an event, so that later batches can still teach it.
        mean = mean_label(labels, survey) or 0.5 / survey.n_weighted
        return np.array([logarithm(min(max(mean, 1e-300), 1e300))])

    def to_predictions(self, scores: Vector) -> None:
        np.exp(np.minimum(scores, self.largest_intercept), out=scores)

    def for_xgboost(self) -> tuple[str, str]:
        return "count:poisson", "1"


class Tweedie(Poisson):
    """Amounts that are often 0, whose variance grows as the mean to the power `shape`."""

    name = "tweedie"
    formula = Formula.TWEEDIE
    may_be_mostly_zero = True
    needs_calibration = True

    def __init__(self, power: float = 1.5) -> None:
        self.shape = power

    def calibrate(self, labels: Labels, survey: Survey, intercept: float) -> Calibration:
        """The factor takes the units out of the hessians, which then sum to the effective rows.

        Those are (sum y)^2 / sum y^2, so that the penalties weigh more among zeros and heavy tails.
        """
        sums = labels.map_parts(partial(_positive_and_squares, exponential(intercept)))
        positive, squares = map(float, totals(*sums) / survey.total_weight)
        if not positive:
            raise ValueError(f"{self.name} needs a label above 0 to begin with, to learn the units")
        share = max(1 / max(1, squares), positive / _MOST_DILUTION, 1 / survey.n_weighted)
        return Calibration(self.shape, share * exponential((self.shape - 2) * intercept), share)

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:tweedie", "1"

    def gradient_scale(self, labels: Vector) -> float:
        return 1.0

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
        means: Vector = np.minimum(scores[0], self.largest_intercept)
        exponentiate(means)
        return means


def _positive_and_squares(mean: float, labels: Vector, weights: Vector | None) -> Accumulators:
    ratios = np.minimum(labels, mean * 1e100) / mean
    return np.concatenate([accumulate(each, weights) for each in (np.sign(labels), ratios**2)])


class Gamma(Tweedie):
    """Amounts above 0, whose spread is in proportion to their mean."""

    name = "gamma"
    formula = Formula.GAMMA

    def __init__(self) -> None:
        super().__init__(2.0)

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        """A row without weight may have any, as a policy without claims has no mean claim."""
        for row in _not_above_zero(labels, weights)[:1]:
            advice = "; 'tweedie' takes zeros" if labels[row] == 0 else ""
            raise ValueError(
                f"y must be above 0 for gamma, but row {row} has {labels[row]:g}{advice}"
            )
        return Regression.check_labels(self, labels, weights, n_classes)

    def out_of_range(self, labels: Vector, weights: Vector | None) -> tuple[int, str]:
        return _not_above_zero(labels, weights)[0], "above 0"

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:gamma", "1"


def _not_above_zero(labels: Vector, weights: Vector | None) -> list[int]:
    is_wrong = labels <= 0 if weights is None else (labels <= 0) & (weights > 0)
    return [int(is_wrong.argmax())] if is_wrong.any() else []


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

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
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
    for loss in (
        SquaredError(),
        Logistic(),
        Softmax(),
        AbsoluteError(),
        Quantile(),
        Poisson(),
        Huber(),
        Gamma(),
        Tweedie(),
    )
}


def mean_square(gradients: Vector, weights: Vector) -> float:
    return float((gradients**2 * (weights / weights.sum())).sum())


def check_class_count(n_classes: int, n_seen: int) -> None:
    """Refuse a largest label that would make outputs mostly for classes that no row has."""
    if (n_absent := n_classes - n_seen) > max(n_seen, _ABSENT_CLASSES):
        raise ValueError(
            f"y has the class {n_classes - 1}, but {n_absent:,} of the classes below it have no "
            "rows: correct that label, number the classes from 0, or give the booster n_classes"
        )


def _unknown_class(labels: Vector, row: int, rule: str) -> ValueError:
    return ValueError(f"y has an unknown class, {labels[row]:g}, in row {row}: {rule}")
