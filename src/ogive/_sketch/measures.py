"""The settings and the per-column results that a sketch has, grouped or not."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive._input import Kind, Schema, as_doubles, as_numbers
from ogive._input.times import as_times


class Measures:
    """In a `GroupedSketch`, each per-column result has a first axis of keys."""

    @property
    def _state(self) -> Any:
        raise NotImplementedError

    @property
    def _schema(self) -> Schema:
        """For other modules."""
        schema: Schema = self._state.schema
        return schema

    def _per_column(self, name: str) -> Any:
        raise NotImplementedError

    @property
    def epsilon(self) -> float:
        """The most that `error_bound` can be, in a column of numbers or times."""
        return float(self._state.settings.accuracy.epsilon)

    @property
    def tails(self) -> float | None:
        """Unless it is None, the error at a share q is also at most `tails` * min(q, 1 - q)."""
        return float(self._state.settings.accuracy.tails) or None

    @property
    def max_categories(self) -> int:
        """In a column of categories, `error_bound` is at most 1 / (max_categories + 1)."""
        return int(self._state.settings.max_categories)

    @property
    def kinds(self) -> list[str]:
        """Each column's kind: "number", "category", "datetime" or "duration"."""
        return self._schema.public_kinds

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns, which the first frame with rows gives, or None."""
        names = self._schema.names
        return None if names is None else list(names)

    @property
    def error_bound(self) -> Any:
        """Each column's certified error, in rank or in a category's share; 0 while it is exact."""
        return self._per_column("error_bound")

    @property
    def count(self) -> Any:
        """Each column's number of rows of positive weight that are not missing."""
        return self._per_column("count")

    @property
    def missing(self) -> Any:
        """Each column's number of rows of positive weight that are missing."""
        return self._per_column("missing")

    @property
    def total_weight(self) -> Any:
        """Each column's weight of the rows that are not missing."""
        return self._per_column("total_weight")

    @property
    def min(self) -> Any:
        """Each column's exact minimum, or NaN if it has no data."""
        return self._per_column("min")

    @property
    def max(self) -> Any:
        """Each column's exact maximum, or NaN if it has no data."""
        return self._per_column("max")

    @property
    def mean(self) -> Any:
        """Each column's weighted mean. NaN with no data, or with rows from a format 1 file."""
        return self._per_column("mean")

    @property
    def std(self) -> Any:
        """Each column's weighted standard deviation, over the whole weight as in `np.std`."""
        return self._per_column("std")


def as_shares(q: ArrayLike) -> NDArray[np.float64]:
    if type(q) is float and 0 <= q <= 1:  # the commonest case, spared the checks of an array
        return np.array(q)
    shares = as_doubles(given := as_numbers(q, "q"))
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("q must be from 0 to 1")
    return as_decimals(shares) if given.dtype.type is np.float32 else shares


def as_decimals(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace each share that is the float32 of a number of five decimals by that number.

    The float32 of 0.1 is above a tenth, and would give the value after the one that was meant.
    """
    decimals = shares.round(5)
    return np.where(decimals.astype(np.float32) == shares, decimals, shares)


def as_values(found: NDArray[Any], schema: Schema, name: str = "min") -> NDArray[Any]:
    """After 1-D input of times, the results that are values become times again."""
    is_time = schema.is_vector and schema.kind(0).is_time
    if not is_time or name not in ("min", "max", "mean", "std"):
        return found
    return as_times(np.rint(found), Kind.DURATION if name == "std" else schema.kind(0))


def shaped(answers: NDArray[Any], shape: tuple[int, ...] | list[int], schema: Schema) -> Any:
    """Give the answers this shape, and then an axis of columns unless the input was 1-D."""
    return answers.reshape(shape if schema.is_vector else (*shape, schema.n_columns))[()]
