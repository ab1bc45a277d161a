"""Notes on cells that are read by a rule, but may have meant something else."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.notes import note, shorten
from ogive._base.wording import option
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.cells.arrow_types import first_like, is_text
from ogive._input.reading.cells.numbers import is_among
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.source import Source

_FIRST_CELLS = 2000


class Remarks:
    """Each is made once for a column."""

    def __init__(self) -> None:
        self._settled: set[tuple[str, object]] = set()  # columns, with what was looked for or at
        self._spellings: dict[str, dict[str, str]] = {}  # the first for each folded category

    def on_numbers(
        self, name: str, cells: pa.Array, numbers: pa.Array, file: Source, role: Role
    ) -> None:
        """Digits stored as text, or with leading zeros, may be postcodes and not amounts."""
        if is_text(cells.type) and numbers.null_count < len(cells) and self._is_new(name, "digits"):
            filled = cells.cast(pa.string()).filter(numbers.is_valid())[:_FIRST_CELLS]
            if cell := first_like(filled, "" if file.is_typed(name) else "^ *0[0-9]{2,} *$"):
                remark = f"Column {name!r} holds text such as {shorten(cell)!r}, read as numbers"
                note(remark, *role.ways_out(name))

    def on_text(
        self, name: str, cells: pa.Array, text: pa.Array, file: Source, dialect: Dialect
    ) -> None:
        if text.null_count and file.spells_missing(name) and (name, "words") not in self._settled:
            words = pc.utf8_trim_whitespace(cells.filter(text.is_null()).unique()).unique()
            lost = words.filter(pc.invert(is_among(words, ["", *dialect.na]))).to_pylist()
            if lost and self._is_new(name, "words"):
                remark = f"Column {name!r}: {' or '.join(map(repr, lost))} is read as missing"
                note(remark, option(not_na=lost) + " keeps it as a category")
        if (name, "spellings") not in self._settled and self._is_new(name, file):
            self._compare_spellings(name, text[:_FIRST_CELLS].cast(pa.string()))

    def _compare_spellings(self, name: str, text: pa.Array) -> None:
        known = self._spellings.setdefault(name, {})
        for value in text.unique().drop_null().to_pylist():
            folded = unicodedata.normalize("NFKC", value).casefold()
            other = (known.setdefault if len(known) < _FIRST_CELLS else known.get)(folded, value)
            if other != value and self._is_new(name, "spellings"):
                spell = repr if other.lower() == value.lower() else ascii
                both = f"{spell(shorten(other))} and {spell(shorten(value))}"
                note(f"Column {name!r} has both {both}, which count as two categories")

    def _is_new(self, name: str, topic: object) -> bool:
        is_new = (name, topic) not in self._settled
        self._settled.add((name, topic))
        return is_new
