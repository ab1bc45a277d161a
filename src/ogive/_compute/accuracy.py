"""What a summary of numbers promises."""

from typing import NamedTuple

DEFAULT_TAILS = 0.1


class Accuracy(NamedTuple):
    """The error at q is at most epsilon and, unless `tails` is 0, tails * min(q, 1 - q)."""

    epsilon: float
    tails: float = 0.0
    # TensorFlow's entries need `doubt` to cover the weight on a pivot too, which a grid's does not.
    doubts_ties: bool = False

    def __str__(self) -> str:
        tails = f"{self.tails:g}" if self.tails else None
        return f"epsilon={self.epsilon:g}" + f" tails={tails}" * (self.tails != DEFAULT_TAILS)

    def weaker(self, other: "Accuracy") -> "Accuracy":
        """What holds of the rows of both. An exact summary keeps any promise."""
        both = [each for each in (self, other) if each.epsilon] or [self, other]
        tails = [each.tails for each in both]
        return Accuracy(max(self.epsilon, other.epsilon), max(tails) if all(tails) else 0.0)
