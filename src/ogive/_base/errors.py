"""ogive's exceptions, and its way of warning."""

import inspect
import warnings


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


def warn(message: str) -> None:
    """Warn at the nearest line outside ogive."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ogive."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
