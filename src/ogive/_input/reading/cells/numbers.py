"""From cells to numbers: exactly, or with an error that names the cell."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.notes import WARNING, shorten
from ogive._base.wording import Clause
from ogive._input.kinds import Kind
from ogive._input.reading.cells import advice
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.cells.arrow_types import is_number, is_text, wrong_type
from ogive._input.reading.dialect import MISSING_WORDS, Dialect
from ogive._input.reading.notation import (
    MINUS,
    NOTATIONS,
    SPACES,
    THOUSANDS,
    TRUTH_WORDS,
    value_of,
)
from ogive._input.reading.source import FileRows


def trim(cells: pa.Array) -> pa.Array:
    """Text without the space and quotes around it."""
    return pc.utf8_trim(cells.cast(pa.string()), f'{SPACES}\t"')


def is_among(text: pa.Array, words: Sequence[str]) -> pa.Array:
    """Which cells are one of the words, in any case."""
    lower = pc.utf8_lower(pa.array([word.strip() for word in words], pa.string()))
    return pc.is_in(pc.utf8_lower(text), lower)


def tidy(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Trimmed text, and null where it means a missing number."""
    text = trim(cells)
    return pc.if_else(is_among(text, [*MISSING_WORDS, *dialect.na]), None, text)


def to_names(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Text as it is written, and null where it means missing, unless `not_na` keeps the word."""
    is_name = pc.or_(tidy(cells, dialect).is_valid(), is_among(trim(cells), dialect.not_na))
    return pc.if_else(is_name, cells.cast(pa.string()), None)


def why_not_numeric(text: pa.Array) -> Clause:
    """Show a column to be text, if fewer than half of its tidied cells are numbers."""
    with suppress(pa.ArrowInvalid):
        text.cast(pa.float64())
        return None
    words = advice.words_in(text)
    if 2 * len(words) <= len(text) or is_truth(pc.utf8_lower(text)):
        return None
    word = words[0].as_py()
    reason = f"text, such as {shorten(word)!r}"
    if cause := advice.decoration(word):
        return f"{reason}; {cause}"
    if len(words) < len(text) and (options := advice.as_missing(words)):
        return f"{reason}; if that means missing, pass " + options
    return reason


def to_numbers(batch: FileRows, name: str, dialect: Dialect, role: Role) -> pa.Array:
    """One column in a type that the library reads, with nulls for missing cells."""
    numbers = _decode(batch, name, dialect, role)
    if not dialect.na or pa.types.is_boolean(numbers.type):
        return numbers
    stored = np.asarray(numbers[:0]).dtype
    for sentinel in _sentinels(dialect, stored):
        if stored == np.float16:  # an old Arrow has no `if_else` for it
            numbers = numbers.cast(pa.float32())
        numbers = pc.if_else(pc.equal(numbers, pa.scalar(sentinel, numbers.type)), None, numbers)
    return numbers


def _sentinels(dialect: Dialect, stored: np.dtype[Any]) -> Iterator[float]:
    """--na -999 also means -999.0, and the number itself in Parquet, as its column holds it."""
    for word in (word.strip().lower() for word in dialect.na):
        if re.match(NOTATIONS[dialect.decimal or ".", dialect.thousands], word):
            value = value_of(word, dialect.thousands)
        elif re.match(NOTATIONS[".", None], word):
            value = value_of(word, None)
        else:
            continue
        if stored.kind == "f":
            with np.errstate(over="ignore"):
                nearest = float(stored.type(value))
            if np.isinf(nearest) == np.isinf(value):
                yield nearest
        elif value.is_integer():
            whole = int(word) if word.lstrip("+-").isdecimal() else int(value)
            if np.iinfo(stored).min <= whole <= np.iinfo(stored).max:
                yield whole


def _decode(batch: FileRows, name: str, dialect: Dialect, role: Role) -> pa.Array:
    cells = batch.cells.column(name)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_decimal(cells.type):  # by way of text, which rounds correctly
        cells, dialect = cells.cast(pa.string()), Dialect(decimal=".")
    if is_text(cells.type):
        return _parse(cells.cast(pa.string()), batch, name, dialect, role)
    if is_number(cells.type) and not pa.types.is_null(cells.type):
        return cells
    if cells.null_count < len(cells):
        raise wrong_type(batch, name, Kind.NUMBER, role)
    return pa.nulls(len(cells), pa.float32())


def _parse(cells: pa.Array, batch: FileRows, name: str, dialect: Dialect, role: Role) -> pa.Array:
    numbers = None
    if dialect.decimal != "," and not dialect.na:
        with suppress(pa.ArrowInvalid):  # most columns need no tidying
            numbers = without_gaps(cells).cast(pa.float64())
    if numbers is None:
        cells = _plain_notation(cells, batch, name, dialect, role)
        numbers = cells.cast(pa.float64())
    _check_rounding(cells, numbers, batch, name)
    return numbers


def without_gaps(cells: pa.Array) -> pa.Array:
    _, offsets, text = cells.buffers()
    if len(cells) and text:  # a look at the bytes is quicker than comparing
        bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
        if (bounds[1:] > bounds[:-1]).all() and b"N" not in bytes(text[bounds[0] : bounds[-1]]):
            return cells
    gaps = pc.or_(pc.equal(cells, ""), pc.equal(cells, "NA"))
    return pc.if_else(gaps, None, cells) if gaps.true_count else cells


def _plain_notation(
    cells: pa.Array, batch: FileRows, name: str, dialect: Dialect, role: Role
) -> pa.Array:
    text = pc.utf8_lower(tidy(cells, dialect))
    if is_truth(text):
        return pc.equal(text, "true")
    valid = pc.match_substring_regex(text, NOTATIONS[dialect.decimal or ".", dialect.thousands])
    index = pc.index(valid, False).as_py()
    if index >= 0:
        problem = _not_a_number(batch, name, index, dialect, role)
        raise batch.error(name, index, *problem, alike=pc.invert(valid).fill_null(False))
    if dialect.thousands:
        text = pc.replace_substring_regex(text, THOUSANDS[dialect.thousands], "")
    return pc.replace_substring(pc.replace_substring(text, ",", "."), MINUS, "-")


def is_truth(text: pa.Array) -> bool:
    return bool(pc.all(pc.is_in(text.drop_null(), pa.array(TRUTH_WORDS))).as_py())


def _not_a_number(
    batch: FileRows, name: str, index: int, dialect: Dialect, role: Role
) -> list[Clause]:
    text = tidy(batch.cells.column(name), dialect)
    cell = text[index].as_py()
    texts = [each for each in batch.cells.columns if is_text(each.type)]
    remedies: list[Clause]

    def has_words(cells: pa.Array) -> bool:
        return len(advice.words_in(tidy(cells, dialect))) > 0

    if not has_words(text[index : index + 1]):
        everything = pc.utf8_lower(pa.chunked_array([tidy(each, dialect) for each in texts]))
        remedies = [advice.about_notation(cell.lower(), everything, dialect)]
    elif cell == name:
        remedies = ["the row repeats the header, so delete it"]
    else:
        remedies = [batch.source.about_row(batch.row_numbers[index])]
        # No option for one column mends rows that put words in several.
        if not remedies[0] or sum(map(has_words, texts)) < 2:
            remedies += [advice.about_word(cell, text, role), *role.ways_out(name)]
    return [f"{shorten(cell)!r} is not a number", *remedies]


def _check_rounding(cells: pa.Array, numbers: pa.Array, batch: FileRows, name: str) -> None:
    large = np.flatnonzero(np.abs(numbers.to_numpy(zero_copy_only=False)) >= 2.0**53)
    for index in large[:1000].tolist():
        cell, number = cells[index].as_py(), numbers[index].as_py()
        overflows = abs(number) == float("inf") and "inf" not in cell.lower()
        if overflows or (cell.lstrip("+-").isdecimal() and Decimal(cell) != number):
            batch.source.note_once(
                f"rounding {name}",
                WARNING + f"{batch.place(name, index)}: float64 rounds {shorten(cell)}",
            )
            return
