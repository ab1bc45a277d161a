"""The kind of a key in folders' names. It follows from all its values, in whatever order."""

import re
from collections.abc import Iterable

import pyarrow as pa

from ogive._input.kinds import Kind
from ogive._input.reading.cells.numbers import is_among, tidy
from ogive._input.reading.cells.times import read_any
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.time_notation import KINDS

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WHOLE, _UNPADDED = re.compile(r"-?[0-9]{1,18}"), re.compile(r"0|-?[1-9][0-9]{0,17}")


def key_kind(name: str, values: Iterable[str | None], dialect: Dialect, *, is_label: bool) -> Kind:
    """Numbers or times, only if no two values become one. `3.1` may be a version, so it is text.

    Values that only label their rows also keep their leading zeros.
    """
    given = pa.array([*{*values}], pa.string())
    text = given.filter(tidy(given, dialect).is_valid())
    words = text.to_pylist()
    if name not in dialect.dated:
        if not words and is_among(given.drop_null(), ["", *dialect.na]).false_count:
            return Kind.TEXT  # the country NA, say
        if {*map(str.lower, words)} <= {"true", "false"}:
            return Kind.CODE if is_label else Kind.NUMBER
        if is_label and all(map(_UNPADDED.fullmatch, words)):
            return Kind.CODE
        if all(map(_WHOLE.fullmatch, words)):
            return Kind.TEXT if is_label or count_twins(words) else Kind.NUMBER
    times = read_any(text, dialect.formats_of(name))[0]
    kinds = {KINDS[each] for each in times.kinds}
    if name in dialect.dated:  # a value that does not fit is then refused
        return min(filter(None, kinds), key=KINDS.index, default=Kind.DATETIME)
    are_apart = len({*times.micros.tolist()}) == len(words)
    return (len(kinds) == 1 and are_apart and kinds.pop()) or Kind.TEXT


def count_twins(values: Iterable[str | None]) -> int:
    """How many values would be lost among the others if they were read as numbers."""
    numbers = {each for each in values if each and _NUMBER.fullmatch(each)}
    return len(numbers) - len({*map(float, numbers)})
