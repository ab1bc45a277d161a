"""What a sketch, grouped or not, was asked to promise."""

import numbers
from typing import Any, NamedTuple

from ogive._base.limits import MAX_CATEGORIES, check_integer
from ogive._compute.accuracy import DEFAULT_TAILS, Accuracy
from ogive._input.conforming import Chosen, check_categorical
from ogive._sketch.categories import DEFAULT_CATEGORIES

# What a checkpoint means by leaving a setting out. A new sketch has tails, and says so.
_UNSAID = {
    "epsilon": 1e-3,
    "tails": None,
    "categorical": (),
    "max_categories": DEFAULT_CATEGORIES,
}


def as_real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def check_epsilon(epsilon: Any) -> float:
    if not 0 <= as_real("epsilon", epsilon) < 1:
        raise ValueError(f"epsilon must be at least 0 and below 1, not {epsilon}")
    return abs(float(epsilon))


def check_factor(factor: Any) -> float:
    if not 0 <= as_real("factor", factor) <= 1:
        raise ValueError(f"factor must be from 0 to 1, not {factor}")
    return float(factor)


class Settings(NamedTuple):
    accuracy: Accuracy = Accuracy(1e-3, DEFAULT_TAILS)
    categorical: Chosen = ()
    max_categories: int = DEFAULT_CATEGORIES

    @classmethod
    def checked(cls, epsilon: Any, tails: Any, categorical: Any, max_categories: Any) -> "Settings":
        if tails is not None and not 0 < as_real("tails", tails) < 1:
            raise ValueError(f"tails must be above 0 and below 1, or None, not {tails}")
        return cls(
            Accuracy(check_epsilon(epsilon), float(tails or 0)),
            check_categorical("categorical", categorical),
            check_integer("max_categories", max_categories, 1, MAX_CATEGORIES),
        )

    def weaker(self, other: "Settings") -> "Settings":
        most = min(self.max_categories, other.max_categories)
        return Settings(self.accuracy.weaker(other.accuracy), self.categorical, most)

    def export(self) -> dict[str, Any]:
        """Those that a checkpoint has to say."""
        values = self.accuracy.epsilon, self.accuracy.tails or None, *self[1:]
        pairs = zip(_UNSAID.items(), values, strict=True)
        return {name: value for (name, usual), value in pairs if value != usual}

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> "Settings":
        if fields.keys() & _UNSAID == {"tails"} and fields["tails"] == DEFAULT_TAILS:
            return DEFAULT
        return cls.checked(*[fields.get(name, usual) for name, usual in _UNSAID.items()])


DEFAULT = Settings()
