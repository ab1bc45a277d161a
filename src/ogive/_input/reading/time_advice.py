"""Why a cell is not a time, and the formats under which its column would be read."""

import re

import numpy as np
import pyarrow as pa

from ogive._base.notes import printable, shorten
from ogive._input.kinds import Kind
from ogive._input.reading.advice import MOST_WORDS, option
from ogive._input.reading.time_notation import ISO, KINDS, MONTH, WEEKDAY, ZONE, read_times

_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_DATES = (
    r"\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",
    r"[-+]?\d{4,6}[-/]\d\d?[-/]\d\d?|\d{4}\.\d\d\.\d\d|\d\d?/(19|20)\d\d",
    rf"\d\d?(st|nd|rd|th|\.)?[-/ ]?({MONTH})[-/.,]? ?\d\d(\d\d)?",
    r"\d\d?\.? \pL{3,10}\.? (19|20)\d\d",
    rf"({MONTH})[-/.]? ?(\d\d?(st|nd|rd|th)?[-/, ] ?)?\d\d(\d\d)?|\d{{4}}[-/ ]({MONTH})[-/ ]\d\d?",
    rf"({MONTH}) +\d\d? {_CLOCK}( \S+)? \d{{4}}",
)
# Whatever a person would take for a date or a time of day, in lower case.
LIKE_A_TIME = rf"^(({WEEKDAY},? )?({'|'.join(_DATES)})([t ,:_-]+{_CLOCK}.*)?|{_CLOCK} ?[ap]m)$"
TIME_OF_DAY = re.compile(
    rf"(?<!\d)\d\d?:\d\d(?P<S>:\d\d(?P<f>[.,]\d+)?)?(?P<p> ?[ap]m)?(?P<z> ?(?:{ZONE})\b)?", re.I
)
TOKEN = re.compile(rf"(?P<b>{MONTH})(?![a-z])|(?P<a>{WEEKDAY})(?![a-z])|(?P<n>\d+)", re.I)
ORDERS = "dmy", "mdy", "ymd"
SAMPLE_CELLS = 1000


def about_time(cell: str, text: pa.Array, name: str, kind: Kind) -> str | None:
    """For a cell that was not read, among its column's tidied cells."""
    distinct = text.drop_null().unique()
    readings: dict[tuple[str, ...], str] = {}
    for order in ORDERS:
        if forms := _formats(distinct, cell, order):
            micros, kinds = read_times(pa.array([cell]), forms[0])
            is_duration = KINDS[kinds[0]] is Kind.DURATION
            if is_duration == (kind is Kind.DURATION):
                value = str(np.datetime64(int(micros[0]), "us").astype("M8[s]"))
                readings[forms] = value[11:] if is_duration else value.removesuffix("T00:00:00")
    return (
        "; ".join(
            f"{option('--date-format', *(f'{name}={form}' for form in forms))} reads it as {value}"
            for forms, value in readings.items()
        )
        or None
    )


def as_missing(unread: pa.Array) -> str | None:
    """Unlike among numbers, a word for missing may hold digits, as 0000-00-00 does."""
    words = unread.unique()[: MOST_WORDS + 1].to_pylist()
    if len(words) > MOST_WORDS or any(printable(shorten(word)) != word for word in words):
        return None
    return f"{option('--na', *words)} reads it as missing"


def _formats(distinct: pa.Array, cell: str, order: str) -> tuple[str, ...]:
    """Formats with the fields in this order that read the cell, and all others with digits."""
    forms: list[str] = []
    unread = distinct
    while len(forms) < 8:
        for form in (ISO, _format_of(cell, order)):
            try:
                if read_times(pa.array([cell]), form).kinds[0]:
                    break
            except ValueError:  # such as a format without a year
                return ()
        else:
            return ()
        forms.append(form)
        unread = unread.filter(pa.array(read_times(unread, form).kinds == 0))
        cells = unread[:SAMPLE_CELLS].to_pylist()
        if not (cell := next((each for each in cells if re.search("[1-9]", each)), "")):
            return tuple(forms) if forms != [ISO] else ()
    return ()


def _format_of(cell: str, order: str) -> str:
    clock = ""
    if found := TIME_OF_DAY.search(cell):
        clock = ("%I" if found["p"] else "%H") + ":%M" + (":%S" if found["S"] else "")
        clock += f"{found['f'][0]}%f" if found["f"] else ""
        clock += "".join(" " * (" " in found[each]) + f"%{each}" for each in "pz" if found[each])
        cell = cell.replace(found[0], "\0")
    tokens = list(TOKEN.finditer(cell))
    has_name = any(token["b"] for token in tokens)
    n_fields = sum(not token["a"] for token in tokens)
    fields = iter(order.replace("d", "" if n_fields < 3 else "d"))

    def directive(token: re.Match[str]) -> str:
        field = "a" if token["a"] else next(fields, "?")
        if field == "m" and has_name:
            return "%b"
        return "%Y" if field == "y" and len(token[0]) == 4 else f"%{field}"

    return TOKEN.sub(directive, cell.replace("%", "%%")).replace("\0", clock)
