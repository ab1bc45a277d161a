"""Lets a method that takes **settings show the parameters that a dataclass declares."""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

_Parameters = ParamSpec("_Parameters")


def taking(
    source: Callable[_Parameters, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, _Parameters], None]]:
    """Give a method the parameters of `source`, for `help` and for type checkers."""

    def decorate(method: Any) -> Any:
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = inspect.signature(source).parameters.values()
        method.__signature__ = inspect.Signature([own, *parameters])
        return method

    return decorate
