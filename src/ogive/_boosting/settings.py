"""A booster's settings, checked once."""

import math
import numbers
from dataclasses import dataclass

from ogive._kernels.objectives import Loss
from ogive._limits import MAX_BINS, check_integer

MAX_ROUNDS = 1_000_000
MAX_DEPTH = 32
MAX_CLASSES = 1_000
MAX_CELLS = 2**24  # columns x bins; a node's histogram takes 16 bytes for each

_LOSSES = {loss.name.lower(): loss for loss in Loss}


@dataclass
class Settings:
    objective: str
    n_trees: int
    learning_rate: float
    max_depth: int
    max_bins: int
    l1: float
    l2: float
    min_child_weight: float
    n_classes: int | None

    def __post_init__(self) -> None:
        if not isinstance(self.objective, str) or self.objective not in _LOSSES:
            raise ValueError(f"objective must be one of {list(_LOSSES)}, not {self.objective!r}")
        self.n_trees = check_integer("n_trees", self.n_trees, 1, MAX_ROUNDS)
        self.max_depth = check_integer("max_depth", self.max_depth, 1, MAX_DEPTH)
        self.max_bins = check_integer("max_bins", self.max_bins, 1, MAX_BINS)
        for name in ("learning_rate", "l1", "l2", "min_child_weight"):
            setattr(self, name, _check_amount(name, getattr(self, name)))
        if not 0 < self.learning_rate <= 1:
            raise ValueError(f"learning_rate must be in (0, 1], not {self.learning_rate}")
        if self.n_classes is not None:
            self.n_classes = check_integer("n_classes", self.n_classes, 2, MAX_CLASSES)
            if self.loss != Loss.SOFTMAX and (self.loss, self.n_classes) != (Loss.LOGISTIC, 2):
                raise ValueError(f"n_classes={self.n_classes} needs objective='softmax'")

    @property
    def loss(self) -> Loss:
        return _LOSSES[self.objective]


def _check_amount(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value}")
    return float(value)
