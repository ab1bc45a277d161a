"""The file of limits: its rules, checked, and which of them hold for a key and a column."""

import difflib
import itertools
import math
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ogive._base.notes import shorten
from ogive._input import Kind
from ogive._input.cells import kind_of_cell
from ogive._input.times import cell_microseconds

_COUNT, _SHARE, _RATIO = "a whole number, 0 or more", "a share from 0 to 1", "a number, 0 or more"
_VALUE = "a number, or a date or time without quotes"
# Each rule, with what its limit is. A table of the file takes those of its level and all below.
_OF_COLUMNS = {"max_distance": _SHARE, "max_missing": _SHARE, "max_new_categories": _SHARE}
_OF_COLUMNS |= {"min_count": _COUNT, "min_value": _VALUE, "max_value": _VALUE}
_OF_ROWS = {"min_rows": _COUNT, "max_rows": _COUNT}
_OF_ROWS |= {"min_row_ratio": _RATIO, "max_row_ratio": _RATIO}
_OF_KEYS = {"max_new_keys": _COUNT, "max_gone_keys": _COUNT}
_OF_WINDOWS = {"max_age": "a number of seconds, 0 or more"}
_OF_ALL = _OF_COLUMNS | _OF_ROWS | _OF_KEYS | _OF_WINDOWS
_PERCENTILE = re.compile(r"m(?:in|ax)_p([0-9]+(?:\.[0-9]+)?)")
_SECTIONS = ["columns", "keys", "ignore_columns", "ignore_keys", "ignore_keys_under"]


class Rule(NamedTuple):
    name: str
    limit: float  # a time is in microseconds
    kind: Kind = Kind.NUMBER  # of the limit
    share: float | None = None  # of the weight, if it limits a quantile or an extreme

    @property
    def is_max(self) -> bool:
        return self.name.startswith("max_")

    @property
    def measure(self) -> str:
        return self.name[4:] if self.share is None else "quantile"

    def suits(self, kind: Kind) -> bool:
        """Whether a column of this kind has what it limits."""
        if self.share is not None:
            return kind is self.kind
        return kind.is_category or self.measure != "new_categories"


Rules = dict[str, Rule | None]  # None is a rule that `false` has switched off


class Limits:
    """`tables` has the rules by key and column, in which None stands for all."""

    def __init__(self, path: Path, max_distance: float | None = None) -> None:
        """`max_distance` replaces the one at the top of the file."""
        self.path = path
        self.tables: dict[tuple[str | None, str | None], Rules] = {}
        try:
            top = tomllib.loads(path.read_text("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise self.error(f"not TOML in UTF-8: {error}") from None
        if max_distance is not None:
            top["max_distance"] = max_distance
        self.ignored_columns = self._names(top, "ignore_columns")
        self.ignored_keys = self._names(top, "ignore_keys")
        least = self._rule("ignore_keys_under", top.pop("ignore_keys_under", False), _COUNT, "")
        self.least_rows = least.limit if least else 0
        for key, table in self._inner(top, "keys", "").items():
            self._read(table, key, _OF_COLUMNS | _OF_ROWS)
        self._read(top, None, _OF_ALL)

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.path}: {problem}")

    def named(self, part: int) -> list[str]:
        """The keys (part 0) or the columns (part 1) that have a table."""
        return [*dict.fromkeys(name for at in self.tables if (name := at[part]) is not None)]

    def own(self, key: str | None, column: str) -> Rules:
        """The rules that were written for this very column."""
        return self.tables.get((None, column), {}) | self.tables.get((key, column), {})

    def rules(self, key: str | None, column: str | None) -> Rules:
        """Of a column, or with None of the rows. The narrowest table that has a rule decides."""
        found = self.tables[None, None] | self.tables.get((key, None), {})
        found |= {} if column is None else self.own(key, column)
        return {
            name: rule
            for name, rule in found.items()
            if name not in _OF_KEYS | _OF_WINDOWS and (name in _OF_ROWS) == (column is None)
        }

    def check_names(self, keys: Collection[str] | None, kinds: dict[str, Kind]) -> None:
        """Refuse what names nothing in the data, and what no data could satisfy."""
        if keys is None:
            used = self.named(0) or self.ignored_keys or self.least_rows
            if used or self.tables[None, None].keys() & _OF_KEYS:
                raise self.error("it has limits for keys, but the data has none; pass --by")
        for noun, named, ignored, known in (
            ("key", self.named(0), self.ignored_keys, keys or ()),
            ("column", self.named(1), self.ignored_columns, kinds),
        ):
            for name in (*named, *ignored):
                if name not in known:
                    raise self.error(f"no {noun} {name!r} is compared; {_hint(name, known)}")
            for name in sorted({*named} & {*ignored}):
                raise self.error(f"the {noun} {name!r} is ignored, but has limits too")
        judged = {name: kind for name, kind in kinds.items() if name not in self.ignored_columns}
        if not judged:
            raise self.error("ignore_columns leaves no columns")
        for (key, column), rules in self.tables.items():
            present = {*judged.values()} if column is None else {kinds[column]}
            for rule in filter(None, rules.values()):
                if not any(map(rule.suits, present)):
                    wanted = "categories" if rule.share is None else rule.kind.phrase
                    fact = f"it holds {kinds[column].phrase}" if column else "no column holds those"
                    raise self.error(f"{_at(key, column)}{rule.name} is for {wanted}, but {fact}")
        for key, column in itertools.product([None, *self.named(0)], [None, *judged]):
            self._check_order(self.rules(key, column), _at(key, column))
            if key is not None and column is not None:
                self._check_overruled(key, column, kinds[column])

    def _check_overruled(self, key: str, column: str, kind: Kind) -> None:
        """A column's rule decides before a key's, which must not loosen that in silence."""
        for name, rule in self.tables[key, None].items():
            other = self.tables.get((None, column), {}).get(name)
            if not (rule and other and rule.suits(kind)) or name in self.tables.get(
                (key, column), {}
            ):
                continue
            if rule.limit < other.limit if rule.is_max else rule.limit > other.limit:
                raise self.error(
                    f"{_at(key, None)}{name} is stricter than for column {column!r}; "
                    "say which holds in a table for both, as in [keys.KEY.columns.COLUMN]"
                )

    def _check_order(self, rules: Rules, at: str) -> None:
        for low, high in itertools.permutations(filter(None, rules.values()), 2):
            is_alike = (low.measure, low.kind) == (high.measure, high.kind)
            is_below = high.is_max and not low.is_max and (low.share or 0) <= (high.share or 0)
            if is_alike and is_below and low.limit > high.limit:
                raise self.error(f"{at}{low.name} is above {high.name}, so nothing can pass")

    def _read(self, table: dict[str, Any], key: str | None, allowed: dict[str, str]) -> None:
        for column, own in self._inner(table, "columns", _at(key, None)).items():
            self.tables[key, column] = self._rules(own, _OF_COLUMNS, _at(key, column))
        self.tables[key, None] = self._rules(table, allowed, _at(key, None))

    def _inner(self, table: dict[str, Any], name: str, at: str) -> dict[str, dict[str, Any]]:
        inner = table.pop(name, {})
        if not (isinstance(inner, dict) and all(isinstance(each, dict) for each in inner.values())):
            raise self.error(f"{at}{name} takes a table for each name, as in [{name}.NAME]")
        return inner

    def _names(self, table: dict[str, Any], name: str) -> list[str]:
        names = table.pop(name, [])
        if not (isinstance(names, list) and all(type(each) in (str, int) for each in names)):
            raise self.error(f'{name} takes a list of names, as in ["a", "b"]')
        return [*map(str, names)]

    def _rules(self, table: dict[str, Any], allowed: dict[str, str], at: str) -> Rules:
        for name in table:
            if name in allowed or _PERCENTILE.fullmatch(name):
                continue
            known = [*_OF_ALL, "min_p50", "max_p99", *_SECTIONS]
            if name in known:
                raise self.error(f"{at}{name} belongs at the top of the file, above any [table]")
            dots = "; a name with a dot needs quotes" * bool(at and isinstance(table[name], dict))
            raise self.error(f"{at}{shorten(name)!r} is not a rule; {_hint(name, known)}{dots}")
        return {
            name: self._rule(name, table[name], allowed.get(name, _VALUE), at) for name in table
        }

    def _rule(self, name: str, value: Any, wanted: str, at: str) -> Rule | None:
        if value is False:
            return None
        share = {"min_value": 0.0, "max_value": 1.0}.get(name)
        if percentile := _PERCENTILE.fullmatch(name):
            if isinstance(value, dict):
                raise self.error(f'{at}a name with a dot needs quotes, as in "{name}.9"')
            if (share := float(f"{percentile[1]}e-2")) > 1:
                raise self.error(f"{at}{name} names a percentile above 100")
        if wanted == _VALUE and (kind := kind_of_cell(value)) and kind.is_time:
            return Rule(name, float(cell_microseconds(value, kind, name) or 0), kind, share)
        types = (int,) if wanted == _COUNT else (int, float)
        least, most = -math.inf if wanted == _VALUE else 0, 1 if wanted == _SHARE else math.inf
        if not (type(value) in types and abs(value) < 1e308 and least <= value <= most):
            raise self.error(f"{at}{name} takes {wanted}, not {shorten(repr(value))}")
        return Rule(name, value, share=share)


def _at(key: str | None, column: str | None) -> str:
    named = {"key": key, "column": column}
    parts = [f"{noun} {name!r}" for noun, name in named.items() if name is not None]
    return f"for {', '.join(parts)}, " if parts else ""


def _hint(name: str, known: Iterable[str]) -> str:
    folded = {each.casefold(): each for each in known}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    return f"there are {shorten(', '.join(map(repr, folded.values())), 240)}"
