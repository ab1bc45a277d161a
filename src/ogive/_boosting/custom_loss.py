"""The user's own objective: a function that gives each row's gradient and hessian."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ogive._boosting.exact_sums import Accumulators, accumulate, totals
from ogive._boosting.labels import Labels, LocalLabels, Survey, Vector
from ogive._boosting.losses import Calibration, Outcomes, Regression, mean_square
from ogive._input.tensors import from_tensor
from ogive._kernels.trees.objectives import Formula

ObjectiveFunction = Callable[[Vector, Vector], tuple[Any, Any]]

_FARTHEST_INTERCEPT = 1e38
_MOST_REFINEMENTS = 65  # odd, to end on a secant: halving cannot come near a tiny score
_BALANCED = 1e-12  # the sum of the gradients, over the sum of their sizes
_FADED = 1e-3  # the sum of their sizes, over what it is at 0
_FARTHEST_EXPONENT = 512  # the search's last step whose exponential is finite
# Hessians that change by this ratio, so near the intercept, change exponentially.
_STEEP_RATIO, _STEEP_DISTANCE = 1e6, 32


class _Sums(NamedTuple):
    """Over all rows at one score, with their weights."""

    gradient: float
    size: float  # of the gradients, without their signs
    hessian: float


class CustomLoss(Regression):
    """The function may be given any of the rows, in any order. Weights are applied afterwards."""

    name = "custom"
    formula = Formula.GIVEN
    needs_calibration = True
    is_measured = False
    minds_outliers = True
    may_be_mostly_zero = True
    shape = math.inf

    def __init__(self, function: ObjectiveFunction | None) -> None:
        """A model that was loaded has no function, and can only predict."""
        self.function = function

    def check_labels(self, labels: Vector, weights: Vector | None, n_classes: int | None) -> Vector:
        """A row without weight borrows a label, as the function may overflow on its own."""
        if weights is None or weights.all():
            return labels
        return np.where(weights > 0, labels, labels[weights.argmax()])

    def operands(self, scores: Vector, labels: Vector) -> tuple[Vector, Vector]:
        assert self.function is not None
        try:
            result = self.function(scores[0].copy(), labels.copy())  # which it may write to
        except Exception as error:
            error.add_note(f"It came from the objective function, on {len(labels):,} rows.")
            raise
        gradients, hessians = _checked(result, scores[0], labels)
        return gradients[None], hessians

    def intercept(self, labels: Labels, survey: Survey, n_classes: int | None) -> Vector:
        """The score at which the gradients sum to 0.

        Steps from 0 double until the sum changes its sign. Newton's could overflow an exponential.
        If it only tends to 0, as for labels of one class, this is where the gradients have faded.
        """
        first = self._sums(labels, 0.0)
        if abs(first.gradient) <= _BALANCED * first.size:
            return np.zeros(1)
        near, near_sum, far = 0.0, first.gradient, -math.copysign(1, first.gradient)
        faded_at = None
        while abs(far) < _FARTHEST_INTERCEPT:
            sums = self._sums(labels, far)
            if sums.gradient * math.copysign(1, far) > 0:
                return np.array([self._root(labels, near, near_sum, far, sums.gradient)])
            if faded_at is not None and abs(far) >= _FARTHEST_EXPONENT:
                return np.array([faded_at])
            faded_at = (faded_at or far) if sums.size < _FADED * first.size else None
            near, near_sum, far = far, sums.gradient, 2 * far
        raise ValueError(
            "the objective function's gradients sum to 0 at no score within ±1e38: each should be "
            "the slope of a loss that has a minimum there, as scores - y is for squared error"
        )

    def calibrate(self, labels: Labels, survey: Survey, intercept: float) -> Calibration:
        """A leaf moves a score by at most 1 if the hessians change exponentially with it.

        They do if scores are logarithms or log-odds, and a Newton step can then be enormous.
        """
        sums, largest_step = self._sums(labels, intercept), math.inf
        mean_size = sums.size * survey.weight_scale / survey.n_weighted
        if 0 < mean_size < 1e-38 and survey.extremes[0] < survey.extremes[1]:
            raise ValueError("the objective function's gradients must reach 1e-38: rescale y")
        for distance in (-_STEEP_DISTANCE, _STEEP_DISTANCE):
            with suppress(Exception):  # the function need not be defined there
                hessians = sums.hessian, self._sums(labels, intercept + distance).hessian
                if max(hessians) > _STEEP_RATIO * min(hessians):
                    largest_step = 1.0
        return Calibration(largest_step, 1.0, sums.hessian / survey.total_weight)

    def calibrated(self, calibration: Calibration) -> Self:
        twin = super().calibrated(calibration)
        twin.largest_step = calibration.shape
        return twin

    def fingerprint(self, labels: Labels) -> str:
        """To a few digits, since NumPy's last ones differ between processors."""
        return "".join(f" {each:.5g}" for score in (0, 1) for each in self._sums(labels, score))

    def for_xgboost(self) -> tuple[str, str]:
        return "reg:squarederror", "0"

    def gradient_scale(self, labels: Vector) -> float:
        return 1.0

    def curvature(self, gradients: Vector, hessians: Vector, weights: Vector) -> Vector | float:
        return mean_square(gradients, weights)

    def typical_labels(self, scores: Vector, chances: Vector, recent: Outcomes) -> Vector:
        """That of a new row with about the same score, as the function may refuse any other.

        It need not agree with the score: an update uses only how these rows' gradients change.
        """
        rising = recent.scores[order := np.argsort(recent.scores, kind="stable")]
        first, last = rising.searchsorted(scores[0]), rising.searchsorted(scores[0], "right")
        places = (first + (last - first) * chances).astype(np.intp)
        labels: Vector = recent.labels[order.take(places, mode="clip")]
        return labels

    def _root(self, labels: Labels, a: float, sum_a: float, b: float, sum_b: float) -> float:
        """Between two scores whose sums of gradients differ in sign: by secant and half in turn."""
        for step in range(_MOST_REFINEMENTS):
            score = a + (b - a) * (0.5 if step % 2 else sum_a / (sum_a - sum_b))
            total, size, _ = self._sums(labels, score)
            if abs(total) <= _BALANCED * size:
                break
            if (total > 0) == (sum_a > 0):
                a, sum_a = score, total
            else:
                b, sum_b = score, total
        return score

    def _sums(self, labels: Labels, score: float) -> _Sums:
        summing = partial(self._sum_part, float(score))
        if isinstance(labels, LocalLabels):  # in one call, as the function may not be thread-safe
            parts = [summing(labels.values, labels.weights)]
        else:
            parts = labels.map_parts(summing)
        return _Sums(*map(float, totals(*parts)))

    def _sum_part(self, score: float, labels: Vector, weights: Vector | None) -> Accumulators:
        with np.errstate(all="ignore"):  # a result that is not finite is refused anyway
            (gradients,), hessians = self.operands(np.full((1, len(labels)), score), labels)
        terms = gradients, np.abs(gradients), hessians
        return np.concatenate([accumulate(each, weights) for each in terms])


def _checked(result: Any, scores: Vector, labels: Vector) -> list[Vector]:
    """The function's gradients and hessians, as arrays that a kernel can read."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        found = (
            f"{len(result)} items" if isinstance(result, tuple | list) else type(result).__name__
        )
        raise TypeError(f"the objective function must return (gradients, hessians), not {found}")
    arrays = []
    for name, given, least, rule in [
        ("gradient", result[0], -np.inf, "finite"),
        ("hessian", result[1], 0, "finite, and at least 0, as np.maximum can make it"),
    ]:
        if (values := np.asarray(from_tensor(given))).dtype.kind not in "biuf":
            raise TypeError(f"the objective function's {name}s must be numbers, not {values.dtype}")
        if values.shape != labels.shape:
            raise ValueError(
                f"the objective function's {name}s must have the shape of its scores, "
                f"{labels.shape}, not {values.shape}"
            )
        if not (is_valid := np.isfinite(values) & (values >= least)).all():
            row = is_valid.argmin()
            raise ValueError(
                f"the objective function gave the {name} {values[row]:g} for the score "
                f"{scores[row]:g} and the label {labels[row]:g}: it must be {rule}"
            )
        arrays.append(np.require(values, np.float64, ["C", "A"]))
    return arrays
