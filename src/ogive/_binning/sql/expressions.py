"""A column's expression, and the refusal of what an engine cannot express."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ogive._binning.sql.dialects import ENGINES
from ogive._binning.sql.engine import Engine
from ogive._input.categories import Category
from ogive._input.kinds import Kind
from ogive._input.numbers import EXACT_INTEGERS

_SURROGATE = re.compile("[\ud800-\udfff]")  # stands for a byte that is not UTF-8


class SqlWriter:
    """Writes the expressions of one query."""

    def __init__(self, dialect: str, missing_code: int) -> None:
        if not isinstance(dialect, str) or dialect not in ENGINES:
            raise ValueError(f"dialect must be one of {', '.join(ENGINES)}; not {dialect!r}")
        self._engine: Engine = ENGINES[dialect](dialect)
        self._missing_code = missing_code

    def name(self, text: str) -> str:
        """A column's or a table's, quoted."""
        engine = self._engine
        if not text:
            raise self._refusal("an empty name")
        if _SURROGATE.search(text):
            raise self._refusal(f"the name {text!r}, which is not UTF-8")
        for mark in ("\0", *engine.banned_in_names):
            if mark in text:
                raise self._refusal(f"the name {text!r}, which holds {mark!r}")
        if len(text.encode()) > engine.max_name_bytes:
            raise self._refusal(f"the name {text!r}: its limit is {engine.max_name_bytes} bytes")
        return engine.name(text)

    def check_distinct(self, names: Sequence[str]) -> None:
        """Two names that an engine takes for one would read the same column."""
        seen: dict[str, str] = {}
        for name in names if self._engine.ignores_case else ():
            if (first := seen.setdefault(name.lower(), name)) != name:
                raise self._refusal(f"both {first!r} and {name!r}: it ignores the case of names")

    def expression(
        self,
        name: str,
        kind: Kind,
        edges: NDArray[np.float64],
        categories: Sequence[Category],
        codes: Sequence[int],
    ) -> str:
        """`codes` are those of the categories, if any, and then that of all other values."""
        engine, column = self._engine, self.name(name)
        if kind not in engine.values:
            raise self._refusal(f"column {name!r}, which holds {kind.phrase}")
        cuts = edges[edges < np.inf].tolist()
        is_flag = (kind is Kind.NUMBER and {*cuts} <= {0.5}) or (
            kind is Kind.CODE and {*categories} <= {0, 1}
        )
        value = ((is_flag and engine.flag) or engine.values[kind]).format(x=column)
        is_missing = f"{column} IS NULL"
        if kind in (Kind.NUMBER, Kind.CODE) and engine.is_nan:
            is_missing += f" OR {engine.is_nan.format(v=value)}"
        branches: list[tuple[str, object]] = [(is_missing, self._missing_code)]
        if is_wrong := engine.refuses(column, kind):
            branches.append((is_wrong, "NULL"))

        if not cuts:
            code = "0"
        elif not kind.is_category:
            code = (engine.count_times_below if kind.is_time else engine.count_below)(value, cuts)
        elif kind is Kind.TEXT:
            code = self._text_code(name, value, [*map(str, categories)], codes)
        else:
            code = self._number_code(column, value, categories, codes)
        sql = engine.case(branches, code)
        if len(sql) > engine.max_query_length:
            raise self._refusal(
                f"the {len(edges) + 1:,} bins of column {name!r}: they take {len(sql):,} "
                f"characters, and its limit for a query is {engine.max_query_length:,}"
            )
        return sql

    def _text_code(
        self, name: str, value: str, categories: Sequence[str], codes: Sequence[int]
    ) -> str:
        for text in categories:
            where = f"the category {text!r:.60} of column {name!r}"
            if _SURROGATE.search(text):
                raise self._refusal(f"{where}, which is not UTF-8")
            if "\0" in text and not self._engine.holds_nul:
                raise self._refusal(f"{where}, which holds a NUL character")
        pairs = sorted(zip(categories, codes[:-1], strict=True))
        return self._engine.find_text(value, dict(pairs), codes[-1])

    def _number_code(
        self, column: str, value: str, categories: Sequence[Category], codes: Sequence[int]
    ) -> str:
        """Whole numbers that doubles would confuse are matched by the digits of a BIGINT.

        Those from 2**63 up are shifted into its range, as a double casts inexactly to a decimal.
        """
        engine, other = self._engine, codes[-1]
        doubles: dict[float, int] = {}
        signed: dict[str, int] = {}
        unsigned: dict[str, int] = {}
        for number, code in zip(categories, codes[:-1], strict=True):
            if not isinstance(number, int) or abs(number) < EXACT_INTEGERS:
                doubles[float(number)] = code
            elif number < 2**63:
                signed[str(number)] = code
            else:
                unsigned[str(number - 2**64)] = code

        def by_digits(whole: str, listed: Mapping[str, int]) -> str:
            digits = engine.values[Kind.TEXT].format(x=engine.cast(whole, "bigint"))
            return engine.find_text(digits, dict(sorted(listed.items())), other)

        branches = []
        signed_end, unsigned_end = map(engine.wide_integer.format, (2**63, 2**64))
        if signed:
            is_signed = f"{column} >= {-(2**63)} AND {column} < {signed_end}"
            is_wide = f"abs({value}) >= {EXACT_INTEGERS}"
            branches.append((f"{is_wide} AND {is_signed}", by_digits(column, signed)))
        if unsigned:
            is_unsigned = f"{column} >= {signed_end} AND {column} < {unsigned_end}"
            branches.append((is_unsigned, by_digits(f"{column} - {unsigned_end}", unsigned)))
        rest = engine.find_number(value, dict(sorted(doubles.items())), other) if doubles else other
        return engine.case(branches, rest)

    def _refusal(self, what: str) -> ValueError:
        return ValueError(f"SQL for {self._engine.dialect} cannot express {what}")
