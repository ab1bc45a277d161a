"""A booster's settings. The class, the estimators and the command all take them from here."""

import copy
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from typing import Any, TypeVar

from ogive._base.caching import cached_property
from ogive._base.limits import MAX_BINS, MAX_COUNT, check_integer
from ogive._boosting.custom_loss import CustomLoss, ObjectiveFunction
from ogive._boosting.losses import LOSSES, MAX_CLASSES, Calibration, Huber, Loss, Quantile, Tweedie
from ogive._boosting.metrics import Metric, as_saved, check_metrics, is_unsaved, name_of
from ogive._input.conforming import Chosen, check_categorical

MAX_ROUNDS = 1_000_000
MAX_DEPTH = 32
MAX_LEAVES = 2**16
MAX_REPLAY = 2**24
MAX_CELLS = 2**24  # columns x bins; a node's histogram takes 16 bytes for each

Constraints = tuple[tuple[str | int, int], ...]  # columns, each with its direction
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


def _chance(name: str, value: object) -> float:
    if not 0 <= (chance := _number(name, value)) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {chance}")
    return chance


def _between(low: int, high: int) -> Callable[[str, Any], float]:
    def check(name: str, value: object) -> float:
        if not low < (number := _number(name, value)) < high:
            raise ValueError(f"{name} must be between {low} and {high}, not {number}")
        return number

    return check


# The settings that belong to one objective, each with its loss and its check.
_SHAPES: dict[str, tuple[type[Quantile | Huber | Tweedie], Callable[[str, Any], float]]] = {
    "quantile": (Quantile, _between(0, 1)),
    "delta": (Huber, _positive),
    "power": (Tweedie, _between(1, 2)),
}
OF_THE_LOSS = ("objective", *_SHAPES)  # these cannot change once a model is trained
_SAVED_IF_SET = ("delta", "power", "metrics")


def _constraints(given: Any) -> Constraints | None:
    """From a mapping, or from the pairs that this returns."""
    try:
        signs = dict(given.items() if isinstance(given, Mapping) else given or ())
    except (TypeError, ValueError):
        raise TypeError(
            f"monotone must map columns to 1 or -1, as in {{'price': -1}}, not {given!r:.40}"
        ) from None
    keys = check_categorical("monotone", list(signs))
    for key in keys:
        if not isinstance(signs[key], numbers.Real) or signs[key] not in (1, 0, -1):
            raise ValueError(f"monotone must map {key!r} to 1, -1 or 0, not {signs[key]!r:.40}")
    return tuple((key, int(signs[key])) for key in keys if signs[key]) or None


@dataclass(kw_only=True, eq=False, repr=False)
class Tuning:
    """The settings of any objective, unchecked: scikit-learn wants them stored as given."""

    n_trees: int = _setting(100, _count(MAX_ROUNDS), "Rounds of boosting.")
    learning_rate: float = _setting(0.1, _rate, "Scales each tree.")
    max_depth: int = _setting(6, _count(MAX_DEPTH), "The most splits from root to leaf.")
    max_bins: int = _setting(255, _count(MAX_BINS), "The most bins per column of numbers.")
    l1: float = _setting(0.0, _amount, "Penalty on leaf values.")
    l2: float = _setting(1.0, _amount, "Penalty on squared leaf values.")
    min_child_weight: float = _setting(1.0, _amount, "Least sum of hessians in a leaf.")
    min_child_rows: int = _setting(1, _count(MAX_COUNT), "Fewest rows in a leaf.")
    max_leaves: int | None = _setting(
        None, _optional(_count(MAX_LEAVES, 2)), "The most leaves in a tree, grown best first."
    )
    subsample: float = _setting(1.0, _rate, "The share of the rows that a round is fitted to.")
    column_sample: float = _setting(1.0, _rate, "The share of the columns that a tree may split.")
    random_cuts: float = _setting(
        0.0, _chance, "The chance that a column is cut at random, not at its best value."
    )
    smoothing: float = _setting(
        0.0, _amount, "Draws a node's value towards its parent's, as if by so many rows."
    )
    replay: int | None = _setting(
        None, _optional(_count(MAX_REPLAY, 0)), "Keep and save up to so many raw rows, for updates."
    )
    half_life: float | None = _setting(
        None, _optional(_positive), "The weight of new rows that halves the weight of older ones."
    )
    seed: int = _setting(0, _count(2**64 - 1, 0), "Decides what is sampled, and what is kept.")


@dataclass
class Settings(Tuning):
    """Checked when made, and then replaced rather than changed."""

    objective: str | ObjectiveFunction = "squared_error"
    _: KW_ONLY
    n_classes: int | None = None
    categorical: Chosen | None = None
    monotone: Mapping[Any, int] | Constraints | None = None
    quantile: float | None = None
    delta: float | None = None
    power: float | None = None
    metrics: Sequence[Metric] = ()

    def __post_init__(self) -> None:
        name = self.objective_name
        if not isinstance(name, str) or name not in (*LOSSES, CustomLoss.name):
            raise ValueError(f"objective must be one of {list(LOSSES)} or a function, not {name!r}")
        for each in fields(Tuning):
            setattr(self, each.name, each.metadata["check"](each.name, getattr(self, each.name)))
        self.categorical = check_categorical("categorical", self.categorical) or None
        self._check_shapes()
        self.metrics = check_metrics(self.metrics, self.loss)
        self.monotone = _constraints(self.monotone)
        if self.monotone and self.loss.output_per_class:
            raise ValueError(
                "monotone cannot hold for softmax, where one class's chance rises as another's "
                "falls: for two classes, use objective='logistic'"
            )
        if self.n_classes is not None:
            self.n_classes = check_integer("n_classes", self.n_classes, 2, MAX_CLASSES)
            if self.n_classes > self.loss.most_classes:
                raise ValueError(f"n_classes={self.n_classes} needs objective='softmax'")

    def _check_shapes(self) -> None:
        objective = self.objective_name
        if objective == Quantile.name and self.quantile is None:
            raise ValueError("the objective 'quantile' needs a quantile, such as 0.9")
        for name, (owner, check) in _SHAPES.items():
            if (value := getattr(self, name)) is not None:
                setattr(self, name, check(name, value))
                if objective != owner.name:
                    raise ValueError(
                        f"{name} needs the objective {owner.name!r}, not {objective!r}"
                    )
        if objective == Tweedie.name:
            self.power = self.power or Tweedie().shape

    @property
    def objective_name(self) -> str:
        return CustomLoss.name if callable(self.objective) else self.objective

    @cached_property
    def loss(self) -> Loss:
        """To train with it, or to measure it, first have `Model.bind` calibrate the settings."""
        if self.objective_name == CustomLoss.name:
            return CustomLoss(self.objective if callable(self.objective) else None)
        for name, (owner, _) in _SHAPES.items():
            if (value := getattr(self, name)) is not None:
                return owner(value)
        return LOSSES[self.objective_name]

    def calibrated(self, calibration: Calibration) -> "Settings":
        twin = copy.copy(self)
        vars(twin)["loss"] = self.loss.calibrated(calibration)
        return twin

    def functions(self) -> dict[str, Any]:
        """The settings that hold the user's functions, which no checkpoint can."""
        found: dict[str, Any] = {"objective": self.objective} if callable(self.objective) else {}
        return found | {"metrics": self.metrics} if any(map(callable, self.metrics)) else found

    def check_functions(self) -> None:
        """Before any training, ask for those that saving dropped."""
        for each in filter(is_unsaved, self.metrics):
            raise ValueError(
                f"the model's metric {name_of(each)!r} is a function, which is not saved: to "
                "train on, assign the metrics again, as in model.metrics = [f], or pass --metrics"
            )
        if self.objective == CustomLoss.name:
            raise ValueError(
                "the model's objective is a function, which is not saved: to train on, first "
                "assign it, as in model.objective = f"
            )

    def saved(self) -> dict[str, Any]:
        """As JSON values, for a checkpoint or a fingerprint."""
        values = self.as_dict() | {"objective": self.objective_name}
        values["metrics"] = tuple(map(as_saved, self.metrics))
        return {key: each for key, each in values.items() if each or key not in _SAVED_IF_SET}

    def as_dict(self) -> dict[str, Any]:
        """In the order of a checkpoint."""
        return {"objective": self.objective} | {
            each.name: getattr(self, each.name) for each in fields(Settings)
        }
