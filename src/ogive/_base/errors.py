"""ogive's exceptions, and its way of warning."""

import inspect
import warnings


class CheckpointError(ValueError):
    """A checkpoint is truncated, altered, newer than this version, or not a checkpoint."""


class InvalidArgumentError(ValueError):
    """An op or an accumulator refused an argument."""


class StaleStampError(InvalidArgumentError):
    """A flush carried a stamp that is not the accumulator's."""


class NotFoundError(LookupError):
    """A handle names a resource that has not been created."""


def warn(message: str) -> None:
    """Warn at the nearest line outside ogive."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ogive."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
