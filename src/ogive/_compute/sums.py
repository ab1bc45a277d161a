"""A histogram's three arrays, and the errors for rows that cannot go into them."""

from typing import Any, NamedTuple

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


def check_range(name: str, block: NDArray[Any], first_row: int, low: int, high: int) -> None:
    """Refuse all but integers from `low` to `high`, in rows on the host or a GPU."""
    if block.dtype.kind not in "biu" or np.ma.is_masked(block):
        raise TypeError(f"{name} must be integers with none masked, not {block.dtype}")
    # A pass over the rows is needed only where the dtype can hold a value out of range.
    too_low = block.dtype.kind == "i" and int(block.min()) < low
    if too_low or (256**block.itemsize - 1 > high and int(block.max()) > high):
        bad = (block < np.int64(low)) | (block > np.int64(high))
        place = tuple(np.argwhere(bad)[0].tolist())
        raise out_of_range(name, (first_row + place[0], *place[1:]), block[place], low, high)


def check_finite(
    sums: Sums, pair: list[NDArray[Any]], nodes: NDArray[Any] | None, first_row: int
) -> None:
    """Name the row of (gradients, hessians) that has spoiled `sums`."""
    # A row that is not finite spoils a cell in every column, so one column tells.
    if not sums.is_finite(slice(1)):
        check_rows(pair, nodes, first_row)


def check_rows(pair: list[NDArray[Any]], nodes: NDArray[Any] | None, first_row: int) -> None:
    """Raise for the first row that counts and is not finite, on the host or a GPU."""
    for name, vector in zip(("gradients", "hessians"), pair, strict=True):
        bad = ~np.isfinite(vector) & (True if nodes is None else nodes >= 0)
        for row in np.flatnonzero(bad)[:1].tolist():
            raise not_finite(name, first_row + row, float(vector[row]))


def out_of_range(
    name: str, place: tuple[int, ...], value: object, low: int, high: int
) -> ValueError:
    where = f"row {place[0]}" + (f", column {place[1]}" if len(place) > 1 else "")
    return ValueError(f"{name} must be whole numbers from {low} to {high}, but {where} has {value}")


def not_finite(name: str, row: int, value: float) -> ValueError:
    return ValueError(f"{name} must be finite, but row {row} has {value}")
