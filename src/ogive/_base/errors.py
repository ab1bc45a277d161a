"""ogive's exceptions, and its way of warning."""

import inspect
import warnings
from typing import Any

from ogive._base.wording import Clause, sentence


class CheckpointError(ValueError):
    """A checkpoint is truncated, altered, newer than this version, or not a checkpoint.

    Examples
    --------
    >>> try:
    ...     ogive.from_bytes(ogive.Sketch().to_bytes()[:-1])
    ... except ogive.CheckpointError as error:
    ...     print("truncated" in str(error))
    True
    """


class InvalidArgumentError(ValueError):
    """An op or an accumulator refused an argument, and changed nothing.

    Examples
    --------
    >>> try:
    ...     ogive.QuantileAccumulator(0, epsilon=2, num_quantiles=4)
    ... except ogive.InvalidArgumentError as error:
    ...     print(error)
    epsilon must be at least 0 and below 1, not 2
    """


class StaleStampError(InvalidArgumentError):
    """A flush carried a stamp that is not the accumulator's.

    Examples
    --------
    >>> accumulator = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4)
    >>> try:
    ...     accumulator.flush(7, 8)
    ... except ogive.StaleStampError:
    ...     print("still in round", accumulator.stamp_token)
    still in round 0
    """


class NotFoundError(LookupError):
    """A handle names an accumulator that was never created, or was destroyed.

    Examples
    --------
    >>> accumulator = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4)
    >>> accumulator.resource_handle.destroy()
    >>> try:
    ...     accumulator.get_buckets(0)
    ... except ogive.NotFoundError:
    ...     print("gone")
    gone
    """


class ReadError(ValueError):
    """A file, or a cell in it, cannot be read as it stands.

    Attributes
    ----------
    file : str or None
        The path or URL, without any password or signature.
    row : int or None
        Counted from 1, with the header and any lines above it. In JSON Lines it is the line.
    column : str or None
        The column's name.
    option : dict
        The keywords of the first remedy that the message offers, or none. They say how the file
        could be read, so check that this is what it means.

    Examples
    --------
    >>> with open("shop.csv", "w") as file:
    ...     print("price", "3", "?", "5", sep="\\n", file=file)
    >>> try:
    ...     ogive.sketch("shop.csv")
    ... except ogive.ReadError as error:
    ...     print(error.file, error.row, error.column, error.option)
    shop.csv 3 price {'na': ['?']}
    """

    def __init__(
        self,
        *clauses: Clause,
        file: object = None,
        row: int | None = None,
        column: str | None = None,
        unit: str = "row",
    ) -> None:
        self.file = None if file is None else str(file)
        self.row = None if row is None else int(row)
        self.column = column
        self._alike: Any = None  # of a cell: a mask of all in its batch that have the same fault
        place = self.file
        if row is not None:  # without a row, it is for the clauses to name the column
            place = f"{place}, {unit} {row}" + ("" if column is None else f", column {column!r}")
        self._message = (f"{place}: " if place else "") + sentence(*clauses)
        self.option: dict[str, Any] = self._message.option
        super().__init__(self._message.python)


def for_command(error: BaseException) -> str:
    """An error's text, with any option spelled as the command takes it."""
    return error._message.command if isinstance(error, ReadError) else str(error)


def warn(message: str) -> None:
    """Warn at the nearest line outside ogive."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ogive."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
