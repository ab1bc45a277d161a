"""Options that take a value for each of some columns."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ogive._base.limits import MAX_BINS, check_integer
from ogive._input import Schema

_Value = TypeVar("_Value")


def by_column(name: str, given: Mapping[Any, _Value], schema: Schema) -> dict[int, _Value]:
    """The option's values by the columns' places. Its keys are names or positions."""
    try:
        return dict(zip(schema.find(given) if given else (), given.values(), strict=True))
    except (LookupError, ValueError) as error:
        raise ValueError(f"{name}: {error.args[0]}") from None


def column_budgets(max_bins: object, schema: Schema, defaults: list[int]) -> list[int]:
    """The most bins in each column."""
    if max_bins is None:
        return defaults
    if not isinstance(max_bins, Mapping):
        return [check_integer("max_bins", max_bins, 1, MAX_BINS)] * schema.n_columns
    budgets = list(defaults)
    for place, budget in by_column("max_bins", max_bins, schema).items():
        budgets[place] = check_integer(f"max_bins of {schema.label(place)}", budget, 1, MAX_BINS)
    return budgets
