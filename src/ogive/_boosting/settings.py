"""A booster's settings. The class, the estimators and the command all take them from here."""

import math
import numbers
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from typing import Any, TypeVar

from ogive._base.limits import MAX_BINS, check_integer
from ogive._boosting.losses import LOSSES, MAX_CLASSES, Loss
from ogive._input.conforming import Chosen, check_categorical

MAX_ROUNDS = 1_000_000
MAX_DEPTH = 32
MAX_REPLAY = 2**24
MAX_CELLS = 2**24  # columns x bins; a node's histogram takes 16 bytes for each

_Value = TypeVar("_Value")


def _setting(default: _Value, check: Callable[[str, Any], _Value], text: str) -> _Value:
    """`text` is the command's help."""
    return field(default=default, metadata={"check": check, "help": text})


def _count(most: int, fewest: int = 1) -> Callable[[str, Any], int]:
    return partial(check_integer, low=fewest, high=most)


def _optional(check: Callable[[str, Any], _Value]) -> Callable[[str, Any], _Value | None]:
    return lambda name, value: None if value is None else check(name, value)


def _number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def _amount(name: str, value: object) -> float:
    if not 0 <= (amount := _number(name, value)) < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value}")
    return amount


def _positive(name: str, value: object) -> float:
    if not 0 < (amount := _number(name, value)) < math.inf:
        raise ValueError(f"{name} must be finite and above 0, not {value}")
    return amount


def _rate(name: str, value: object) -> float:
    if not 0 < (rate := _number(name, value)) <= 1:
        raise ValueError(f"{name} must be in (0, 1], not {rate}")
    return rate


@dataclass(kw_only=True, eq=False, repr=False)
class Tuning:
    """The settings of any objective, unchecked: scikit-learn wants them stored as given."""

    n_trees: int = _setting(100, _count(MAX_ROUNDS), "Rounds of boosting.")
    learning_rate: float = _setting(0.1, _rate, "Scales each tree.")
    max_depth: int = _setting(6, _count(MAX_DEPTH), "The most levels in a tree.")
    max_bins: int = _setting(255, _count(MAX_BINS), "The most bins per column.")
    l1: float = _setting(0.0, _amount, "Penalty on leaf values.")
    l2: float = _setting(1.0, _amount, "Penalty on their squares.")
    min_child_weight: float = _setting(1.0, _amount, "Least hessian in a leaf.")
    replay: int | None = _setting(
        None, _optional(_count(MAX_REPLAY, 0)), "The most rows that the model keeps, for updates."
    )
    half_life: float | None = _setting(
        None, _optional(_positive), "The weight of new rows that halves the weight of older ones."
    )
    seed: int = _setting(0, _count(2**64 - 1, 0), "Decides which rows are kept.")


@dataclass
class Settings(Tuning):
    """Checked when made, and then replaced rather than changed."""

    objective: str = "squared_error"
    _: KW_ONLY
    n_classes: int | None = None
    categorical: Chosen | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.objective, str) or self.objective not in LOSSES:
            raise ValueError(f"objective must be one of {list(LOSSES)}, not {self.objective!r}")
        for each in fields(Tuning):
            setattr(self, each.name, each.metadata["check"](each.name, getattr(self, each.name)))
        self.categorical = check_categorical("categorical", self.categorical) or None
        if self.n_classes is not None:
            self.n_classes = check_integer("n_classes", self.n_classes, 2, MAX_CLASSES)
            if self.n_classes > self.loss.most_classes:
                raise ValueError(f"n_classes={self.n_classes} needs objective='softmax'")

    @property
    def loss(self) -> Loss:
        return LOSSES[self.objective]

    def as_dict(self) -> dict[str, Any]:
        """In the order of a checkpoint."""
        return {"objective": self.objective} | {
            each.name: getattr(self, each.name) for each in fields(Settings)
        }
