"""From cells to categories: text as it is written, or numbers that only name something."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.notes import shorten
from ogive._input.kinds import Kind
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.cells.arrow_types import is_blank, is_number, is_text, wrong_type
from ogive._input.reading.cells.numbers import is_among, tidy, to_numbers
from ogive._input.reading.dialect import MISSING_WORDS, Dialect
from ogive._input.reading.json.shapes import spelled
from ogive._input.reading.source import FileRows
from ogive._kernels.base.cells import MAX_CATEGORY_BYTES

IDLE_ZERO = r"^0[0-9]|[.,][0-9]*[1-9]0+$"  # as a number, 02134 would be 2134, and 3.10 would be 3.1


def to_text(batch: FileRows, name: str, dialect: Dialect, role: Role) -> pa.Array:
    """Null where missing. Outside CSV a word such as NA is a value, as it is in Python."""
    cells, file = batch.cells.column(name), batch.source
    if not is_text(cells.type):
        is_loose = is_number(cells.type) and not file.is_typed(name)  # JSON may mix 7 and "A7"
        if not is_loose and not is_blank(cells):
            raise wrong_type(batch, name, Kind.TEXT, role)
        cells = spelled(cells) if is_loose else pa.nulls(len(cells), pa.string())
    text = as_text(cells, dialect, is_csv=file.spells_missing(name))
    is_coded = pa.types.is_dictionary(text.type)
    lengths = pc.binary_length((text.dictionary if is_coded else text).cast(pa.large_string()))
    if (pc.max(lengths).as_py() or 0) > MAX_CATEGORY_BYTES:
        lengths = lengths.take(text.indices) if is_coded else lengths
        is_long = pc.greater(lengths, MAX_CATEGORY_BYTES).fill_null(False)
        if (index := pc.index(is_long, True).as_py()) >= 0:
            length = lengths[index].as_py()
            problem = f"a category of {length:,} bytes is past the limit of {MAX_CATEGORY_BYTES:,}"
            remedies = Role(can_exclude=role.can_exclude).ways_out(name)
            raise batch.error(name, index, problem, *remedies, alike=is_long)
    return text


def as_text(cells: pa.Array, dialect: Dialect, *, is_csv: bool) -> pa.Array:
    words = list(dialect.na)
    if is_csv:
        kept = [word.strip().lower() for word in dialect.not_na]
        words += [word for word in MISSING_WORDS if word not in kept]
    if not words:
        return cells
    text = cells.cast(pa.string())
    bare = pc.utf8_trim_whitespace(text) if is_csv else text
    return pc.if_else(is_among(bare, words), None, text)


def to_codes(batch: FileRows, name: str, dialect: Dialect, role: Role) -> pa.Array:
    """Numbers as a dictionary, which the library takes for categories."""
    cells = batch.cells.column(name)
    if is_text(cells.type):
        text = tidy(cells, dialect)
        is_padded = pc.match_substring_regex(text, IDLE_ZERO).fill_null(False)
        index = pc.index(is_padded, True).as_py()
        if index >= 0 and role.can_categorize and not batch.source.is_typed(name):
            problem = f"{shorten(text[index].as_py())!r} would lose a zero among numbers"
            remedies = Role(can_categorize=True).ways_out(name)
            raise batch.error(name, index, problem, *remedies, alike=is_padded)
        if not pc.match_substring(text, "x", ignore_case=True).true_count:  # Arrow reads 0x10
            for whole in (pa.int64(), pa.uint64()):  # float64 would confuse long identifiers
                with suppress(pa.ArrowInvalid):
                    return text.cast(whole).dictionary_encode()
    if pa.types.is_decimal(cells.type) and not cells.type.scale and not dialect.na:
        return cells.cast(pa.decimal256(76)).dictionary_encode()
    numbers = to_numbers(batch, name, dialect, role)
    is_half = pa.types.is_float16(numbers.type)
    return (numbers.cast(pa.float32()) if is_half else numbers).dictionary_encode()
