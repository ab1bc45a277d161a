"""Which columns of a source are its features, its target or keys, and its weights."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ogive._input.schema import Schema

Batch = tuple[Any, Any, Any]  # X, its targets or keys, and weights; the last two may be None


@dataclass(frozen=True)
class Choice:
    """Which columns are read, and as what. Each is a name, or a position."""

    columns: Sequence[str | int] | None = None
    exclude: Sequence[str | int] = ()
    target: str | int | None = None
    weights: str | int | None = None
    categorical: Collection[str | int] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)  # for files
    by: Sequence[str | int] = ()  # the keys, if there is no target
    widen: Callable[[list[str]], object] | None = None  # told of columns that a pipe adds

    @property
    def mentions(self) -> list[str | int]:
        keys = *(self.columns or ()), *self.exclude, *self.by, self.target, self.weights
        return [key for key in keys if key is not None]

    @property
    def has_positions(self) -> bool:
        return not all(isinstance(key, str) for key in self.mentions)

    def with_fields(self, names: Sequence[str]) -> "Choice":
        """Among these columns, of opened structs, a struct's name stands for its fields."""

        def fields(key: str | int) -> list[str | int]:
            is_struct = isinstance(key, str) and key not in names
            return [name for name in names if is_struct and name.startswith(f"{key}.")] or [key]

        columns, exclude, by = (
            [each for key in keys for each in fields(key)]
            for keys in (self.columns or (), self.exclude, self.by)
        )
        return replace(self, columns=self.columns and columns, exclude=exclude, by=by)

    def places(self, schema: Schema) -> tuple[list[int], int | list[int] | None, int | None]:
        """Of the features, the target or the keys, and the weights."""
        try:
            target, weights = (
                None if key is None else schema.find([key])[0]
                for key in (self.target, self.weights)
            )
            left_out = {*schema.find(self.exclude)} if self.exclude else set()
            keys = schema.find(self.by) if self.by else []
            if self.columns is None:
                chosen = [i for i in range(schema.n_columns) if i not in (target, weights, *keys)]
            else:
                chosen = schema.find(self.columns)
        except LookupError as error:
            raise ValueError(error.args[0]) from None
        if target in (chosen := [place for place in chosen if place not in left_out]):
            raise ValueError(f"columns includes the target {self.target!r}")
        if not chosen:
            raise ValueError("no columns are left to read")
        return chosen, keys or target, weights


def as_keys(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | int) else list(given)
