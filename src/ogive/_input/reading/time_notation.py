"""The ways of writing a time, as regular expressions that Arrow matches against a whole column.

Arrow's own strptime reads 31 February as a day of March, lacks %f, and varies with the system.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._input.kinds import Kind

ISO = "iso"  # as a format, the spellings that need none
KINDS = None, Kind.DATETIME, Kind.ZONED, Kind.DURATION
MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?"),
    *("aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
MONTH = "|".join(MONTHS)
WEEKDAY = "(?:mon|tue|tues|wed|wednes|thu|thurs|fri|sat|satur|sun)(?:day)?"
ZONE = r"z|utc|gmt|(?:utc|gmt)?[-+](?:[01]\d|2[0-3])(?::?[0-5]\d(?::?[0-5]\d)?)?"
DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": "(?P<month>1[0-2]|0?[1-9])",
    "j": r"(?P<day_of_year>\d{1,3})",
    "H": r"(?P<hour>2[0-3]|[01]?\d)",
    "I": "(?P<hour>1[0-2]|0?[1-9])",
    "p": "(?P<half>am|pm)",
    "M": r"(?P<minute>[0-5]?\d)",
    "S": r"(?P<second>[0-5]?\d)",
    "f": r"(?P<second_part>\d{1,9})",
    "%": "%",
    **dict.fromkeys("de", r"(?P<day>3[01]|[12]\d|[0 ]?[1-9])"),
    **dict.fromkeys("bBh", f"(?P<month_name>{MONTH})"),
    **dict.fromkeys("aA", WEEKDAY),
    **dict.fromkeys("zZ", f"(?P<zone>{ZONE})"),
}
SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "weeks": 604_800}
SECONDS |= dict.fromkeys(("days", "own_days"), 86_400)


def _amount(unit: str, suffix: str) -> str:
    return rf"(?:(?P<{unit}>-?\d{{1,18}})(?:[.,](?P<{unit}_part>\d+))?{suffix})?"


_SECOND = r"(?P<second>[0-5]\d)(?:[.,](?P<second_part>\d*))?"
_MINUTE, _MONTH = r"(?P<minute>[0-5]\d)", "(?P<month>0[1-9]|1[0-2])"
ISO_MOMENTS = [
    each.format(second=_SECOND, minute=_MINUTE, month=_MONTH, **DIRECTIVES)
    for each in (
        r"{Y}[-/]{m}[-/]{d}(?:(?:t| +){H}(?::{minute}(?::{second})?)?(?: ?{z}(?:\[.*\])?)?)?",
        r"{Y}{month}(?P<day>\d\d)t(?P<hour>[01]\d|2[0-3]){minute}(?:{second})?{z}?",
        "{Y}-{month}",
    )
]
# pandas and Python write minus a second as `-1 days +23:59:59`: the days have their own sign.
CLOCK = (
    _amount("own_days", " days?,? ?")
    + rf"(?:(?P<sign>[-+])?(?P<hour>\d{{1,10}}):{_MINUTE}(?::{_SECOND})?)?"
)
ISO_DURATION = "(?P<sign>[-+])?p(?:0y)?(?:0m)?{}{}(?:t{}{}{})?".format(
    *map(_amount, ("weeks", "days", "hour", "minute", "second"), "wdhms")
)
# Dates whose month is a name and whose year has four digits, or whose year comes first.
_TIME = (
    rf"(?:(?:,? +|,? at |[t:])(?P<hour>2[0-3]|[01]?\d):{_MINUTE}(?::{_SECOND})?"
    rf"(?: ?(?P<half>[ap]m))?(?: ?{DIRECTIVES['z']})?)?"
)
SPELLED_MOMENTS = [
    rf"(?:{WEEKDAY}\.?,? +)?" + each.format(time=_TIME, th="(?:st|nd|rd|th)?", **DIRECTIVES)
    for each in (
        r"(?:{d}{th}(?:[-/ ]|\. ?| of )?)?{b}[-/.,]? ?{Y}{time}",
        r"{b}[-/.]? ?{d}{th}(?:[-/ ]|, ?){Y}{time}",
        r"{b} {d}{time} {Y}",
        r"{Y}[-/ ]{b}[-/ ]{d}{time}",
        r"{Y}[-/]{m}[-/]{d}{time}",
    )
]
UNASKED = *ISO_MOMENTS, CLOCK, ISO_DURATION, *SPELLED_MOMENTS


class Reading(NamedTuple):
    """For each cell, its microseconds and the place of its kind in KINDS: 0 if it is not read."""

    micros: NDArray[np.int64]
    kinds: NDArray[np.int8]


def patterns_of(form: str) -> tuple[str, ...]:
    """A strptime format as a pattern. One that leaves something to be guessed is refused."""
    if form == ISO:
        return UNASKED
    spelled = re.sub("%-?(.)", lambda found: SHORTHANDS.get(f"%{found[1]}", f"%{found[1]}"), form)
    parts = re.split("%(.?)", spelled)
    letters = parts[1::2]
    if unknown := [letter for letter in letters if letter not in DIRECTIVES]:
        raise ValueError(f"the date format {form!r}: %{unknown[0]} is not read")
    parts[::2] = (r"\s+".join(map(re.escape, re.split(r"\s+", text))) for text in parts[::2])
    parts[1::2] = map(DIRECTIVES.__getitem__, letters)

    def count(some: str) -> int:
        return sum(letter in some for letter in letters)

    problems = {
        "it has no field, such as %Y": not count("YyHIMS"),
        "it has no year": count("mbBhdejzZ") and not count("Yy"),
        "it has a day, but no month": count("de") and not count("mbBh"),
        "%I and %p go together": count("I") != count("p"),
        "a field occurs twice": max(map(count, ("Yy", "mbBhj", "de", "HI", "zZ", *"pMSf"))) > 1,
    }
    for problem in reversed(problems):
        if problems[problem]:
            raise ValueError(f"the date format {form!r}: {problem}")
    return ("".join(parts),)


def read_times(text: pa.Array, form: str) -> Reading:
    """Each cell by the first of the format's patterns that it fits."""
    found = Reading(np.zeros(len(text), np.int64), np.zeros(len(text), np.int8))
    # Compiling a pattern costs more than a batch does, so most text must never get that far.
    start = rf"(?i)^([-+]?pt?)?[-+]?\d|({MONTH}).*\d{{4}}" if form == ISO else r"\d"
    unread = np.flatnonzero(pc.match_substring_regex(text, start).fill_null(False))
    for pattern in patterns_of(form):
        if len(unread):
            groups = pc.extract_regex(text.take(unread), f"(?i)^(?:{pattern})$")
            fits = np.asarray(groups.is_valid())
            rows, unread = unread[fits], unread[~fits]
            found.micros[rows], found.kinds[rows] = _Groups(groups.drop_null()).reading()
    return found


class _Groups:
    """What a pattern's named groups caught in each cell."""

    def __init__(self, groups: pa.StructArray) -> None:
        names = [field.name for field in groups.type]
        self.texts = dict(zip(names, groups.flatten(), strict=True))
        self.n_cells = len(groups)

    def reading(self) -> Reading:
        micros, is_valid = self._span()
        kinds = np.full(self.n_cells, KINDS.index(Kind.DURATION), np.int8)
        if {"year", "short_year"} & self.texts.keys():
            days, is_day = self._days()
            is_valid &= is_day
            micros += days * 86_400 * 10**6 - self._offset() * 10**6
            is_zoned = self._matches("zone", ".")
            kinds[:] = np.where(is_zoned, KINDS.index(Kind.ZONED), KINDS.index(Kind.DATETIME))
        return Reading(micros, kinds * is_valid)

    def _number(self, name: str, default: int = 0) -> NDArray[np.int64]:
        if name not in self.texts:
            return np.full(self.n_cells, default)
        return _whole(pc.utf8_ltrim(self.texts[name], " -"), default)

    def _matches(self, name: str, pattern: str) -> NDArray[np.bool_]:
        if name not in self.texts:
            return np.zeros(self.n_cells, bool)
        return np.asarray(pc.match_substring_regex(self.texts[name], pattern, ignore_case=True))

    def _span(self) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """All but the date, rounded down as typed columns are; and whether it is in range."""
        micros, nanos = np.zeros((2, self.n_cells), np.int64)
        size, is_negative = np.zeros(self.n_cells), self._matches("sign", "-")
        for unit in filter(self.texts.__contains__, SECONDS):
            amount, length = self._number(unit), SECONDS[unit]
            if unit == "hour" and "half" in self.texts:
                is_am, is_pm = self._matches("half", "a"), self._matches("half", "p")
                size[is_am & (amount > 12)] = np.inf
                amount = np.where(is_am | is_pm, amount % 12, amount) + 12 * is_pm
            is_minus = np.asarray(pc.starts_with(self.texts[unit], "-"))
            sign = np.where(is_minus ^ (is_negative & (unit != "own_days")), -1, 1)
            size += amount * float(length)
            micros += sign * amount * length * 10**6
            if (part := self.texts.get(f"{unit}_part")) is not None:
                digits = pc.utf8_slice_codeunits(pc.utf8_rpad(part, 9, "0"), 0, 9)
                nanos += sign * _whole(digits) * length
        return micros + nanos // 1000, size < 9.2e12

    def _days(self) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """From 1970, and whether the calendar has that day."""
        year, month = self._number("year"), self._number("month", 1)
        if "short_year" in self.texts:
            year = (self._number("short_year") + 31) % 100 + 1969  # as POSIX and Python have it
        if "month_name" in self.texts:
            starts = pc.utf8_lower(pc.utf8_slice_codeunits(self.texts["month_name"], 0, 3))
            month = np.asarray(pc.index_in(starts, pa.array([each[:3] for each in MONTHS]))) + 1
        field, n_months = ("day_of_year", 12) if "day_of_year" in self.texts else ("day", 1)
        day, months = self._number(field, 1), ((year - 1970) * 12 + month - 1).astype("M8[M]")
        later = months + np.timedelta64(n_months, "M")
        first, end = (each.astype("M8[D]").astype(np.int64) for each in (months, later))
        return first + day - 1, (day >= 1) & (first + day <= end)

    def _offset(self) -> NDArray[np.int64]:
        """In seconds east of UTC."""
        if "zone" not in self.texts:
            return np.zeros(self.n_cells, np.int64)
        zones = self.texts["zone"].dictionary_encode()
        unsigned = pc.replace_substring_regex(zones.dictionary, r"\D", "")
        digits = _whole(pc.utf8_rpad(unsigned, 6, "0"))
        seconds = digits // 10_000 * 3600 + digits // 100 % 100 * 60 + digits % 100
        is_west = np.asarray(pc.match_substring(zones.dictionary, "-"))
        return np.where(is_west, -seconds, seconds).take(np.asarray(zones.indices))


def _whole(digits: pa.Array, default: int = 0) -> NDArray[np.int64]:
    return np.asarray(pc.utf8_lpad(digits, 1, str(default)).cast(pa.int64()))
