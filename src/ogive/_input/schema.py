"""A table's columns, and how one table's are matched to another's."""

import numbers
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ogive._base.limits import MAX_COLUMNS
from ogive._input.kinds import Kind


@dataclass(frozen=True, slots=True)
class Schema:
    """All that is known of each column. Compare and build it by field name, so it can grow."""

    n_columns: int
    names: tuple[str, ...] | None = None
    is_vector: bool = False  # the input was 1-D
    kinds: tuple[Kind, ...] | None = None  # None if every column holds numbers

    def kind(self, column: int) -> Kind:
        return Kind.NUMBER if self.kinds is None else self.kinds[column]

    def with_kinds(self, kinds: Iterable[Kind]) -> "Schema":
        if len(kinds := tuple(kinds)) != self.n_columns:
            raise ValueError(f"kinds must be a list of {self.n_columns} kinds")
        unless_numbers = None if {*kinds} == {Kind.NUMBER} else kinds
        return self if unless_numbers == self.kinds else replace(self, kinds=unless_numbers)

    @property
    def public_kinds(self) -> list[str]:
        return [self.kind(column).public for column in range(self.n_columns)]

    @property
    def category_columns(self) -> list[int]:
        return self.columns_of(Kind.TEXT, Kind.CODE)

    def columns_of(self, *kinds: Kind) -> list[int]:
        """For kinds other than numbers."""
        return [column for column, kind in enumerate(self.kinds or ()) if kind in kinds]

    def find(self, keys: Iterable[object], noun: str = "column") -> list[int]:
        """The places of distinct columns, each given by its name or its position."""
        keys, found = list(keys), []
        names = self.names if any(isinstance(key, str) for key in keys) else None
        places = {name: place for place, name in enumerate(names or ())}
        for key in keys:
            if isinstance(key, numbers.Integral) and not isinstance(key, bool):
                if not -self.n_columns <= (place := int(key)) < self.n_columns:
                    raise IndexError(f"there is no {noun} {place}, among {self.n_columns:,}")
                found.append(place % self.n_columns)
            elif not isinstance(key, str):
                raise TypeError(f"a {noun} is given by its name or position, not {key!r:.40}")
            elif key not in places:
                known = listed(self.names) if self.names else "not named"
                raise KeyError(f"there is no {noun} {key!r}: they are {known}")
            else:
                found.append(places[key])
        if not found:
            raise ValueError(f"choose one {noun} or more")
        if len({*found}) < len(found):
            raise ValueError(f"a {noun} is given twice: choose each only once")
        return found

    def select(self, columns: Sequence[int]) -> "Schema":
        names = self.names and tuple(self.names[column] for column in columns)
        schema = Schema(len(columns), names)
        return schema if self.kinds is None else schema.with_kinds(map(self.kind, columns))

    def label(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column}"

    def fits(self, other: "Schema") -> bool:
        """Whether the two can be the same columns, in any order."""
        if self.names and other.names:
            return {*self.names} == {*other.names}
        return self.n_columns == other.n_columns

    def widened(self, names: Sequence[str]) -> "Schema":
        """These named columns and more, which hold numbers."""
        schema = make_schema(self.n_columns + len(names), [*(self.names or ()), *names])
        kinds = [*map(self.kind, range(self.n_columns)), *[Kind.NUMBER] * len(names)]
        return schema.with_kinds(kinds)

    def named_after(self, other: "Schema") -> "Schema":
        """These columns, with the names of a schema that fits if they have none."""
        return self if self.names or not other.names else replace(self, names=other.names)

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


def in_column_order(row: Any, schema: Schema) -> Any:
    """Order a pandas Series of one value a column by its labels. Anything else is left as it is."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(row, pandas.Series) and schema.names and schema.n_columns > 1):
        return row
    names, labels = {*schema.names}, {*map(str, row.index)}
    if labels != names:
        if isinstance(row.index, pandas.RangeIndex) and (row.index.start, row.index.step) == (0, 1):
            return row
        is_text = any(isinstance(label, str) for label in row.index)
        if not is_text and not names <= labels:
            return row  # row numbers or times, left over from a selection
        if names.isdisjoint(labels):
            if len(row) == schema.n_columns:
                raise ValueError(
                    f"the labels {listed([*map(str, row.index)])} name no column: they are "
                    f"{listed(schema.names)}. To match by position, pass the series' to_numpy()"
                )
            return row
    positions = schema.positions_in(make_schema(len(row), row.index), allow_extra=True)
    return row if positions is None else row.iloc[positions]


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return ", ".join(map(repr, names[:10])) + more
