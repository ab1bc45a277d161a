"""A histogram's three arrays, and the errors for rows that cannot go into them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Sums(NamedTuple):
    """Each is [nodes, columns, slots]."""

    gradient: NDArray[np.float64]
    hessian: NDArray[np.float64]
    counts: NDArray[np.int64]

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "Sums":
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64))

    def is_finite(self, columns: slice = slice(None)) -> bool:
        return all(np.isfinite(sums[:, columns]).all() for sums in (self.gradient, self.hessian))


def out_of_range(
    name: str, place: tuple[int, ...], value: object, low: int, high: int
) -> ValueError:
    where = f"row {place[0]}" + (f", column {place[1]}" if len(place) > 1 else "")
    return ValueError(f"{name} must be whole numbers from {low} to {high}, but {where} has {value}")


def not_finite(name: str, row: int, value: float) -> ValueError:
    return ValueError(f"{name} must be finite, but row {row} has {value}")
