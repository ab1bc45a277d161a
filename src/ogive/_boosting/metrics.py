"""Weighted metrics. They are saved, so none depends on the rows' order or on the processor."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from ogive._boosting.exact_sums import accumulate, totals
from ogive._boosting.labels import Vector
from ogive._boosting.losses import Loss
from ogive._kernels.trees.objectives import exponentiate

MetricFunction = Callable[[Vector, Vector, Vector], Any]  # of labels, predictions and weights
Metric = str | MetricFunction
_UNSAVED = "()"  # follows the name of a function, in a checkpoint
_LARGEST_EXPONENT = 700


def weighted_mean(values: Vector, weights: Vector) -> float:
    shares = weights / weights.max()
    return float(totals(accumulate(values, shares))[0]) / float(totals(accumulate(shares))[0])


def _whole(weights: Vector) -> tuple[Vector, int]:
    """As whole numbers, which sum exactly in any order; and the power of 2 that scaled them."""
    exponent = 52 - math.frexp(float(totals(accumulate(weights))[0]))[1]
    return np.rint(np.ldexp(weights, exponent)), exponent


def _ranked(shares: Vector, chances: Vector, weights: Vector) -> list[Vector]:
    """The weights of class 1 and of class 0 at each distinct chance or above, highest first."""
    order = np.argsort(chances)[::-1]
    falling = chances[order]
    ends = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))
    weights = weights / weights.max()
    sides = _whole(weights * shares), _whole(weights * (1 - shares))
    return [np.ldexp(whole[order].cumsum()[ends], -exponent) for whole, exponent in sides]


def _auc(shares: Vector, chances: Vector, weights: Vector) -> float:
    positive, negative = _ranked(shares, chances, weights)
    if not (positive[-1] and negative[-1]):
        return math.nan
    recall = np.append(0, positive / positive[-1])
    return weighted_mean((recall[1:] + recall[:-1]) / 2, np.diff(negative, prepend=0))


def _average_precision(shares: Vector, chances: Vector, weights: Vector) -> float:
    positive, negative = _ranked(shares, chances, weights)
    if not positive[-1]:
        return math.nan
    precision = positive / np.where(positive, positive + negative, 1)
    return weighted_mean(precision, np.diff(positive, prepend=0))


def _one_against_rest(metric: MetricFunction) -> MetricFunction:
    """With a column for each class, the plain mean over the classes that have rows."""

    def measure(labels: Vector, chances: Vector, weights: Vector) -> float:
        if chances.ndim == 1:  # an objective function may have labels that are no classes
            are_shares = 0 <= labels.min() <= labels.max() <= 1
            return metric(labels, chances, weights) if are_shares else math.nan
        present = np.unique(labels).astype(np.intp)
        values = [metric(1.0 * (labels == each), chances[:, each], weights) for each in present]
        return math.fsum(values) / len(values)

    return measure


def _accuracy(labels: Vector, chances: Vector, weights: Vector) -> float:
    if chances.ndim == 1:
        return weighted_mean(np.where(chances > 0.5, labels, 1 - labels), weights)
    return weighted_mean(1.0 * (chances.argmax(axis=1) == labels), weights)


def _mae(labels: Vector, predictions: Vector, weights: Vector) -> float:
    return weighted_mean(np.abs(predictions - labels), weights)


def _rmse(labels: Vector, predictions: Vector, weights: Vector) -> float:
    return math.sqrt(weighted_mean((predictions - labels) ** 2, weights))


class _BuiltIn(NamedTuple):
    function: MetricFunction
    greater_is_better: bool
    suits: Callable[[Loss], bool]


def _ranks_classes(loss: Loss) -> bool:
    return bool(loss.most_classes) or not loss.is_measured


METRICS = {
    "auc": _BuiltIn(_one_against_rest(_auc), True, _ranks_classes),
    "average_precision": _BuiltIn(_one_against_rest(_average_precision), True, _ranks_classes),
    "accuracy": _BuiltIn(_accuracy, True, lambda loss: bool(loss.most_classes)),
    "mae": _BuiltIn(_mae, False, lambda loss: not loss.output_per_class),
    "rmse": _BuiltIn(_rmse, False, lambda loss: not loss.output_per_class),
}


def check_metrics(given: Any, loss: Loss) -> tuple[Metric, ...]:
    """One metric stands for a list of it."""
    if isinstance(given, str) or callable(given):
        given = [given]
    if isinstance(given, Mapping | Set) or not isinstance(given, Iterable | None):
        raise TypeError(f"metrics must be a list of names or functions, not {type(given).__name__}")
    metrics, names = () if given is None else tuple(given), set()
    for each in metrics:
        if not (callable(each) or is_unsaved(each)):
            if not isinstance(each, str) or each not in METRICS:
                raise ValueError(
                    f"a metric must be one of {list(METRICS)} or a function, not {each!r:.40}"
                )
            if not METRICS[each].suits(loss):
                raise ValueError(f"the metric {each!r} does not suit the objective {loss.name!r}")
        if (name := name_of(each)) in names:
            raise ValueError(f"two metrics have the name {name!r}, which is their key in history")
        names.add(name)
    return metrics


def name_of(metric: Metric) -> str:
    if isinstance(metric, str):
        return metric.removesuffix(_UNSAVED)
    name = getattr(metric, "__name__", None) or getattr(
        getattr(metric, "func", None), "__name__", ""
    )
    return name if name.isidentifier() else "custom"


def as_saved(metric: Metric) -> str:
    return metric if isinstance(metric, str) else name_of(metric) + _UNSAVED


def is_unsaved(metric: object) -> bool:
    """Whether it is what a checkpoint has in place of a function."""
    return isinstance(metric, str) and metric.endswith(_UNSAVED)


def measure(
    metrics: Iterable[Metric], loss: Loss, labels: Vector, weights: Vector | None, scores: Vector
) -> dict[str, float]:
    """Each metric of scores [outputs, rows], by name. Rows without weight are left out."""
    rows = _with_weight(labels, _predictions(loss, scores), weights)
    return {name_of(each): _evaluate(each, *rows) for each in metrics}


def greater_is_better(
    metric: Metric, loss: Loss, labels: Vector, weights: Vector | None, intercept: Vector
) -> bool:
    """A function may say so in that attribute. Else see if it rises towards the right answers."""
    if isinstance(metric, str):
        return METRICS[metric].greater_is_better
    if (stated := getattr(metric, "greater_is_better", None)) is not None:
        return bool(stated)
    constant = _predictions(loss, intercept[:, None].repeat(len(labels), axis=1))
    order = np.lexsort([labels] if weights is None else [weights, labels])  # as on any cluster
    weights = None if weights is None else weights[order]
    labels, constant, weights = _with_weight(labels[order], constant, weights)
    right = labels[:, None] == np.arange(len(intercept)) if loss.output_per_class else labels
    # A logarithm could not take the answers themselves, nor a correlation a constant.
    shuffled = np.random.default_rng(0).permutation(right)
    good, bad = (
        _evaluate(metric, labels, predictions, weights)
        for predictions in (0.9 * right + 0.1 * constant, 0.1 * shuffled + 0.9 * constant)
    )
    if not (good > bad or good < bad or math.isnan(good) or labels[0] == labels[-1]):
        raise ValueError(
            f"patience cannot tell whether the metric {name_of(metric)!r} should rise, as it gives "
            f"{good:g} for good predictions and {bad:g} for bad ones: set its attribute "
            "greater_is_better"
        )
    return good > bad


def _with_weight(labels: Vector, predictions: Vector, weights: Vector | None) -> list[Vector]:
    if weights is None:
        return [labels, predictions, np.ones(len(labels))]
    return [each[weights > 0] for each in (labels, predictions, weights)]


def _evaluate(metric: Metric, *rows: Vector) -> float:
    if isinstance(metric, str):
        with np.errstate(over="ignore"):
            return float(METRICS[metric].function(*rows))
    value = metric(*(each.copy() for each in rows))  # it may write to them
    if not isinstance(value, numbers.Real):
        raise TypeError(
            f"the metric {name_of(metric)!r} must return a number, not {type(value).__name__}"
        )
    return float(value)


def _predictions(loss: Loss, scores: Vector) -> Vector:
    """As `predict` gives them, within 1e-13, but by the kernels' exponential function."""
    if loss.output_per_class:
        odds = _exp(scores - scores.max(axis=0))
        chances: Vector = (odds / odds.sum(axis=0)).T
        return chances
    if loss.most_classes:
        return 1 / (1 + _exp(-scores[0]))
    return _exp(scores[0]) if loss.has_log_link else scores[0]


def _exp(scores: Vector) -> Vector:
    values: Vector = np.minimum(scores, _LARGEST_EXPONENT, order="C")
    exponentiate(values.reshape(-1))
    return values
