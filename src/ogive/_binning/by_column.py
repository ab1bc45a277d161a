"""Options that take a value for each of some columns."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ogive._input import Schema

_Value = TypeVar("_Value")


def by_column(name: str, given: Mapping[Any, _Value], schema: Schema) -> dict[int, _Value]:
    """The option's values by the columns' places. Its keys are names or positions."""
    try:
        return dict(zip(schema.find(given) if given else (), given.values(), strict=True))
    except (LookupError, ValueError) as error:
        raise ValueError(f"{name}: {error.args[0]}") from None
