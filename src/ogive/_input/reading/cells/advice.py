"""Why a cell is not a number. An option is suggested only where it would settle the matter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.notes import printable, shorten
from ogive._base.wording import Clause, Message, option, sentence
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.notation import ANY_NOTATION, NOTATIONS, value_of

MOST_WORDS = 3  # more kinds of word than this are not ways to write "missing"
DECORATIONS = {
    r"\(\W?[0-9][0-9., ]*\W?\)": "brackets are not read as a minus sign",
    r"[0-9][0-9., ]*[-+]": "a sign is read only before the digits",
    r"[-+]?[0-9][0-9., ]*%": "a percent sign is not read",
    r"[-+]?([$€£¥₹] ?-?[0-9][0-9., ]*|[0-9][0-9., ]*[$€£¥₹])": "a currency sign is not read",
}
DECORATED = f"^({'|'.join(DECORATIONS)})$"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IP_ADDRESS = rf"^({_BYTE}\.){{3}}{_BYTE}$"  # its dots may seem to group thousands


@dataclass(frozen=True)
class Role:
    """What the command can do about a column's bad cells."""

    if_missing: str | None = ""  # the options that a missing value needs; None if it is refused
    can_exclude: bool = False
    can_categorize: bool = False
    began_empty: bool = False  # and was taken for numbers

    def ways_out(self, name: str) -> Iterator[Message]:
        """For a column that may not be of the kind that it seems."""
        if self.can_exclude:
            yield option(exclude=[name]) + " leaves the column out"
        if self.began_empty:
            yield option(all_columns=True) + " takes its kind from its first filled cells"
        if self.can_categorize:
            yield option(categorical=[f"{name}=text"]) + " reads it as categories of text"


def words_in(text: pa.Array) -> pa.Array:
    """The tidied cells that are a number in no notation."""
    is_number = pc.match_substring_regex(pc.utf8_lower(text), ANY_NOTATION)
    return text.filter(pc.or_(pc.invert(is_number), pc.match_substring_regex(text, IP_ADDRESS)))


def decoration(cell: str) -> str | None:
    """What keeps a cell that means a number from being read as one."""
    return next((why for form, why in DECORATIONS.items() if re.fullmatch(form, cell)), None)


def as_missing(words: pa.Array, *, are_times: bool = False) -> Message | None:
    """The options that make all these words missing, unless they look like values.

    Among times, such a word may hold digits, as 0000-00-00 does.
    """
    distinct = words.unique()[: MOST_WORDS + 1].to_pylist()
    if len(distinct) > MOST_WORDS or any(
        (not are_times and re.match(r"(?i)(?!#).*\d|(true|false)$", word))
        or printable(shorten(word)) != word
        for word in distinct
    ):
        return None
    return option(na=distinct)


def about_word(word: str, text: pa.Array, role: Role) -> Clause:
    """For a word among a column's tidied cells."""
    if cause := decoration(word):
        return cause
    words = words_in(text)
    has_numbers = len(words) < len(text) - text.null_count
    if not has_numbers and any(map(str.isalnum, word)):
        return "the column holds text"
    if role.if_missing is not None and (options := as_missing(words)):
        return options + f"{role.if_missing} reads it as missing"
    return None


def about_notation(cell: str, text: pa.ChunkedArray, dialect: Dialect) -> Clause:
    """For a number in another notation. The options must suit all of `text`, in lower case."""
    numbers = text.filter(pc.invert(pc.is_in(text, words_in(text).combine_chunks()))).drop_null()
    readings: dict[float, Message] = {}
    clashes = []
    for (decimal, thousands), pattern in NOTATIONS.items():
        if not re.match(pattern, cell):
            continue
        index = pc.index(pc.match_substring_regex(numbers, pattern), False).as_py()
        if index >= 0:
            clashes.append(numbers[index].as_py())
            continue
        given = {"decimal": decimal, "thousands": thousands}
        if not thousands or (decimal == "." and dialect.decimal != ","):
            del given["decimal" if thousands else "thousands"]
        options = option(**given)
        if dialect.thousands and not thousands:
            options += " without " + option(thousands=...)
        readings.setdefault(value_of(cell, thousands), options)
    if not readings:
        return f"no one notation reads both it and {shorten(clashes[0])!r}"
    return sentence(*(each + f" reads it as {value:.15g}" for value, each in readings.items()))
