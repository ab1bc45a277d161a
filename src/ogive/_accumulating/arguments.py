"""Single arguments of the accumulators and the ops, refused as InvalidArgumentError."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT, check_integer


@contextmanager
def refusing() -> Iterator[None]:
    """Raise the engine's complaints about an argument as InvalidArgumentError."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(str(error)) from None
    except MemoryError as error:
        raise InvalidArgumentError(f"the result is too large: {error}") from None


def as_scalar(value: Any) -> Any:
    """The value in an array of no dimensions. Anything else stays as it is."""
    return value[()] if isinstance(value, np.ndarray) else value


def as_integer(value: Any, name: str, low: int, high: int) -> int:
    with refusing():
        return check_integer(name, as_scalar(value), low, high)


def as_text(text: Any, name: str) -> str:
    text = text.item() if isinstance(text, np.ndarray) and text.ndim == 0 else text
    if not isinstance(text, str | bytes):
        raise InvalidArgumentError(f"{name} must be text, not {type(text).__name__}")
    try:
        return (text.encode() if isinstance(text, str) else text).decode()
    except UnicodeError:
        raise InvalidArgumentError(f"{name} must be valid UTF-8, not {text!r}") from None


def as_stamp(value: Any, name: str = "stamp_token") -> int:
    return as_integer(value, name, -MAX_COUNT - 1, MAX_COUNT)


def rising(stamp: Any, following: Any, name: str = "stamp_token") -> tuple[int, int]:
    """Stamps that only rise never repeat, so no checkpoint has to list the used ones."""
    stamp, following = as_stamp(stamp, name), as_stamp(following, f"next_{name}")
    if following <= stamp:
        raise InvalidArgumentError(
            f"next_{name} must be above {name}, {stamp}, but is {following}: "
            "a round with a used stamp would take a late worker's rows"
        )
    return stamp, following
