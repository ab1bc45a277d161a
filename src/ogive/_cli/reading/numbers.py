"""From cells to numbers: exactly, or with an error that names the cell."""

import re
import shlex
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ogive._cli.reading.dialect import Dialect
from ogive._cli.reading.source import Batch
from ogive._cli.terminal import shorten

SPACES = " \u00a0\u202f\u2009"
THOUSANDS = {",": ",", ".": r"\.", " ": f"[{SPACES}]", "'": "['\u2019]", "_": "_"}
TRUTH_WORDS = ["false", "true"]
MINUS = "\u2212"
TITLE_ROWS = 20


def number_pattern(decimal: str, thousands: str | None) -> str:
    """A regular expression for one way of writing numbers, in lower case."""
    whole = "[0-9]+"
    if thousands:  # groups of three, or of two before the last as in India
        mark = THOUSANDS[thousands]
        whole = f"({whole}|[1-9][0-9]{{0,2}}({mark}[0-9]{{2,3}})*{mark}[0-9]{{3}})"
    digits = f"({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"^[-+{MINUS}]?({digits}(e[-+]?[0-9]+)?|inf|infinity|nan)$"


NOTATIONS = {
    (decimal, thousands): number_pattern(decimal, thousands)
    for thousands in (None, *THOUSANDS)
    for decimal in ".,"
    if decimal != thousands
}
ANY_NOTATION = "|".join(NOTATIONS.values())


def looks_numeric(cell: str) -> bool:
    """Whether the cell holds the digits of a number, in any notation."""
    return re.match(ANY_NOTATION, cell.lower()) is not None and any(map(str.isdigit, cell))


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind) in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    return any(test(value_type(kind)) for test in tests)


def tidy(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Text without the space and quotes around it, and null where it means missing."""
    text = pc.utf8_trim(cells.cast(pa.string()), f'{SPACES}\t"')
    missing = pc.is_in(pc.utf8_lower(text), pa.array(dialect.missing_words))
    return pc.if_else(missing, None, text)


def why_not_numeric(text: pa.Array) -> str | None:
    """Show a column to be text, if fewer than half of its tidied cells are numbers."""
    with suppress(pa.ArrowInvalid):
        text.cast(pa.float64())
        return None
    lower = pc.utf8_lower(text)
    words = text.filter(pc.invert(pc.match_substring_regex(lower, ANY_NOTATION)))
    if 2 * len(words) <= len(text) or _is_truth(lower):
        return None
    word = shorten(words[0].as_py())
    remedy = f"; if that means missing, pass --na {shlex.quote(word)}"
    return f"text, such as {word!r}{remedy if len(words) < len(text) else ''}"


def to_numbers(batch: Batch, name: str, dialect: Dialect) -> pa.Array:
    """One column in a type that the library reads, with nulls for missing cells."""
    numbers = _decode(batch, name, dialect)
    notation = NOTATIONS[dialect.decimal or ".", dialect.thousands]
    for word in (word.strip().lower() for word in dialect.na):
        # --na -999 also means -999.0, and the number itself in Parquet.
        if re.match(notation, word) and not pa.types.is_boolean(numbers.type):
            sentinel = pa.scalar(_value(word, dialect.thousands))
            if pa.types.is_floating(numbers.type):  # as this column's precision holds it
                sentinel = sentinel.cast(numbers.type).cast(pa.float64())
            found = pc.equal(numbers.cast(pa.float64(), safe=False), sentinel)
            numbers = pc.if_else(found, None, numbers)
    return numbers


def _value(text: str, thousands: str | None) -> float:
    plain = re.sub(THOUSANDS[thousands], "", text) if thousands else text
    return float(plain.replace(",", ".").replace(MINUS, "-"))


def _decode(batch: Batch, name: str, dialect: Dialect) -> pa.Array:
    cells = batch.cells.column(name)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_decimal(cells.type):  # by way of text, which rounds correctly
        cells, dialect = cells.cast(pa.string()), Dialect(decimal=".")
    if is_text(cells.type):
        return _parse(cells.cast(pa.string()), batch, name, dialect)
    if not is_number(cells.type):
        raise ValueError(f"{batch.source.path}: column {name!r} holds {cells.type}, not numbers")
    return cells.cast(pa.float32()) if pa.types.is_null(cells.type) else cells


def _parse(cells: pa.Array, batch: Batch, name: str, dialect: Dialect) -> pa.Array:
    numbers = None
    if dialect.decimal != "," and not dialect.na:
        with suppress(pa.ArrowInvalid):  # most columns need no tidying
            numbers = _without_gaps(cells).cast(pa.float64())
    if numbers is None:
        numbers = _plain_notation(cells, batch, name, dialect).cast(pa.float64())
    _check_rounding(cells, numbers, batch, name)
    return numbers


def _without_gaps(cells: pa.Array) -> pa.Array:
    gaps = pc.or_(pc.equal(cells, ""), pc.equal(cells, "NA"))
    return pc.if_else(gaps, None, cells) if gaps.true_count else cells


def _plain_notation(cells: pa.Array, batch: Batch, name: str, dialect: Dialect) -> pa.Array:
    text = pc.utf8_lower(tidy(cells, dialect))
    if _is_truth(text):
        return pc.equal(text, "true")
    valid = pc.match_substring_regex(text, NOTATIONS[dialect.decimal or ".", dialect.thousands])
    index = pc.index(valid, False).as_py()
    if index >= 0:
        cell = cells[index].as_py()
        remedy = _remedy(cell, text[index].as_py(), name)
        if batch.row_numbers[index] <= TITLE_ROWS and index == 0 and not looks_numeric(cell):
            remedy += f"; --skip {batch.row_numbers[0] - 1} makes this row the header"
        raise ValueError(f"{batch.place(name, index)}: {shorten(cell)!r} is not a number; {remedy}")
    if dialect.thousands:
        text = pc.replace_substring_regex(text, THOUSANDS[dialect.thousands], "")
    return pc.replace_substring(pc.replace_substring(text, ",", "."), MINUS, "-")


def _is_truth(text: pa.Array) -> bool:
    return bool(pc.all(pc.is_in(text.drop_null(), pa.array(TRUTH_WORDS))).as_py())


def _remedy(cell: str, tidied: str, name: str) -> str:
    """The options under which the cell can be read."""
    readings: dict[float, str] = {}
    for (decimal, thousands), pattern in NOTATIONS.items():
        if re.match(pattern, tidied):
            options = [f"--decimal {decimal}"] if decimal == "," or not thousands else []
            options += [f"--thousands {shlex.quote(thousands)}"] if thousands else []
            readings.setdefault(_value(tidied, thousands), " ".join(options))
    if readings:
        return "; ".join(f"{option} reads it as {value:.15g}" for value, option in readings.items())
    return (
        f"--na {shlex.quote(shorten(cell.strip()))} reads it as missing; "
        f"--exclude {shlex.quote(name)} leaves the column out"
    )


def _check_rounding(cells: pa.Array, numbers: pa.Array, batch: Batch, name: str) -> None:
    large = pc.indices_nonzero(pc.greater_equal(pc.abs(numbers), 2.0**53))
    for index in large[:1000].to_pylist():
        cell, number = cells[index].as_py().strip(), numbers[index].as_py()
        overflows = abs(number) == float("inf") and "inf" not in cell.lower()
        if overflows or (cell.lstrip("+-").isdecimal() and int(cell) != number):
            batch.source.note_once(
                f"rounding {name}",
                f"Warning: {batch.place(name, index)}: float64 rounds {shorten(cell)}",
            )
            return
