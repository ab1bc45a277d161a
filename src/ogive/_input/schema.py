"""A table's columns, and how one table's are matched to another's."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ogive._limits import MAX_COLUMNS


class Schema(NamedTuple):
    n_columns: int
    names: tuple[str, ...] | None = None
    is_vector: bool = False  # the input was 1-D

    def label(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column}"

    def positions_in(self, other: "Schema", *, allow_extra: bool = False) -> list[int] | None:
        """Where `other` has each of these columns, or None if in the same places.

        Columns are matched by name where both have names, and by position otherwise.
        """
        if self.names is None or other.names is None or self.names == other.names:
            if self.n_columns != other.n_columns:
                raise ValueError(f"expected {self.n_columns} columns, but got {other.n_columns}")
            return None
        places = {name: place for place, name in enumerate(other.names)}
        if absent := [name for name in self.names if name not in places]:
            raise ValueError(f"absent columns: {listed(absent)}")
        if not allow_extra and other.n_columns > self.n_columns:
            raise ValueError(f"unexpected columns: {listed(sorted({*places} - {*self.names}))}")
        return [places[name] for name in self.names]


def make_schema(n_columns: int, names: Iterable[object] | None, is_vector: bool = False) -> Schema:
    if not 1 <= n_columns <= MAX_COLUMNS:
        raise ValueError(f"a table must have from 1 to {MAX_COLUMNS:,} columns, not {n_columns:,}")
    if names is None:
        return Schema(n_columns, None, is_vector)
    texts = tuple(map(str, names))
    if isinstance(names, str) or len(texts) != n_columns:
        raise ValueError(f"columns must be a list of {n_columns} names")
    if len(set(texts)) < n_columns:
        repeated = [name for name, count in Counter(texts).items() if count > 1]
        raise ValueError(f"repeated column names: {listed(repeated)}")
    return Schema(n_columns, texts, is_vector)


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return ", ".join(map(repr, names[:10])) + more
