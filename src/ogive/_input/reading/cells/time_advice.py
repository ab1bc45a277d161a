"""Why a cell is not a time, and the formats under which its column would be read."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ogive._base.wording import Message, option
from ogive._input.kinds import Kind
from ogive._input.reading.time_notation import ISO, KINDS, MONTH, WEEKDAY, ZONE, read_times

_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_DATES = (
    r"\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",
    r"[-+]?\d{4,6}[-/]\d\d?[-/]\d\d?|\d{4}\.\d\d\.\d\d|\d\d?/(19|20)\d\d",
    rf"\d\d?(st|nd|rd|th|\.)?[-/ ]?({MONTH})[-/.,]? ?\d\d(\d\d)?",
    r"\d\d?\.? [^\0-@]{3,10}\.? (19|20)\d\d",
    rf"({MONTH})[-/.]? ?(\d\d?(st|nd|rd|th)?[-/, ] ?)?\d\d(\d\d)?",
    rf"({MONTH}) +\d\d? {_CLOCK}( \S+)? \d{{4}}",
)
# Whatever a person would take for a date or a time of day.
LIKE_A_TIME = rf"^(({WEEKDAY},? )?({'|'.join(_DATES)})([t ,:_-]+{_CLOCK}.*)?|{_CLOCK} ?[ap]m)$"
TIME_OF_DAY = re.compile(
    rf"(?<!\d)\d\d?:\d\d(?P<S>:\d\d(?P<f>[.,]\d+)?)?(?P<p> ?[ap]m)?(?P<z> ?(?:{ZONE})\b)?", re.I
)
TOKEN = re.compile(rf"(?P<b>{MONTH})(?![a-z])|(?P<a>{WEEKDAY})(?![a-z])|(?P<n>\d+)", re.I)
SAMPLE_CELLS, MOST_FORMATS = 1000, 8


def about_time(cell: str, text: pa.Array, name: str, kind: Kind) -> Iterator[Message]:
    """For each order of the fields, the formats that read this cell and all others with digits."""
    distinct, offered = text.drop_null().unique(), [[ISO]]
    for order in ("dmy", "mdy", "ymd"):
        forms, unread, each = list[str](), distinct, cell
        with suppress(ValueError):  # such as a format without a year
            while each and len(forms) < MOST_FORMATS:
                is_iso = read_times(pa.array([each]), ISO).kinds[0]
                forms.append(ISO if is_iso else _format_of(each, order))
                unread = unread.filter(pa.array(read_times(unread, forms[-1]).kinds == 0))
                cells = unread[:SAMPLE_CELLS].to_pylist()
                each = next(filter(re.compile("[1-9]").search, cells), "")
        if each or forms in offered:
            continue
        offered.append(forms)
        (micros,), (found,) = read_times(pa.array([cell]), forms[0])
        if found and (KINDS[found] is Kind.DURATION) == (kind is Kind.DURATION):
            value = str(np.datetime64(int(micros), "us").astype("M8[s]"))
            value = value[11:] if kind is Kind.DURATION else value.removesuffix("T00:00:00")
            yield option(date_format=[f"{name}={form}" for form in forms]) + f" reads it as {value}"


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
