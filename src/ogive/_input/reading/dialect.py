"""What a user can say about how files are written, and what their columns are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ogive._base.errors import ReadError
from ogive._base.limits import MAX_COUNT, check_integer
from ogive._base.wording import option
from ogive._input.reading.notation import THOUSANDS
from ogive._input.reading.time_notation import ISO, patterns_of

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")
FORMATS = "csv", "jsonl", "arrow", "parquet"


def is_delimiter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n\0'


def is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except LookupError:
        return False
    return True


@dataclass(frozen=True)
class Dialect:
    """The reading options. None leaves the matter to the file."""

    delimiter: str | None = None
    skip: int | None = None
    header: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    na: Sequence[str] = ()
    encoding: str = "utf-8"
    keep_blank_rows: bool = False
    skip_footer: int = 0
    keep_footer: bool = False
    not_na: Sequence[str] = ()
    format: str | None = None
    date_format: Sequence[str] = ()  # FORMAT, or NAME=FORMAT
    allow_absent: bool = False
    all_columns: bool = False
    categorical: Sequence[str] = ()  # NAME, or NAME=text

    def __post_init__(self) -> None:
        choices = {"decimal": ".,", "thousands": THOUSANDS, "format": FORMATS}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}")
        if self.delimiter is not None and not is_delimiter(self.delimiter):
            raise ValueError("delimiter must be one ASCII character other than a quote")
        if not is_encoding(self.encoding):
            raise ValueError(f"{self.encoding!r} is not a text encoding")
        check_integer("skip", self.skip or 0, 0, MAX_COUNT)
        check_integer("skip_footer", self.skip_footer, 0, MAX_COUNT)
        if self.thousands == (self.decimal or "."):
            other = "," if self.thousands == "." else "."
            raise ReadError(
                f"{self.thousands!r} as the thousands mark needs " + option(decimal=other)
            )
        for _, has_name, form in (each.rpartition("=") for each in self.date_format):
            patterns_of(form)
            if not has_name and re.fullmatch("(%[YymdjHMS])+", form):
                problem = f"the date format {form} would fit any column of numbers"
                raise ReadError(problem, f"give it as NAME={form}")

    @property
    def dated(self) -> list[str]:
        """The columns that have a format of their own."""
        return [each.rpartition("=")[0] for each in self.date_format if "=" in each]

    def formats_of(self, name: str) -> list[str]:
        """A column's own formats, or else those of all columns."""
        given = [each.rpartition("=") for each in self.date_format]
        own = [form for column, has_name, form in given if has_name and column == name]
        return own or [*(form for _, has_name, form in given if not has_name), ISO]

    @property
    def missing_words(self) -> list[str]:
        """The cells that mean missing, in lower case."""
        return [*MISSING_WORDS, *(word.strip().lower() for word in self.na)]
