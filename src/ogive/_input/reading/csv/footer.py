"""The last rows of a CSV file, where totals and footnotes stand. Only an option drops them."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._input.reading.cells.arrow_types import first_like
from ogive._input.reading.csv.parser import Block, split
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.notation import looks_numeric, value_of

MOST_NOTES, LEAST_ADDENDS = 20, 10
SUBTOTAL = r"(?i)^(.+ |sub-?)total$"
AMOUNT = re.compile(r"\W*\d|[-+]?inf(inity)?$", re.IGNORECASE)  # with or without a unit
TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)  # in any cell
# These count only as a row's first words, as free text may hold them too.
LABEL = re.compile(
    r"(\S+ ){0,2}(sub-?)?total[es]?\b\S*( \S+){0,5}"
    r"|(sum|summe|gesamt|gesamtergebnis|average|mean|(?-i:All)):?"
    r"|((source|note)s?:|[#*]+ |©).*",
    re.IGNORECASE,
)


class Ending(NamedTuple):
    """One of the last rows that are not blank."""

    row: int
    cells: list[str]
    is_ragged: bool

    @property
    def text(self) -> str:
        """Its first words."""
        return next((cell for cell in self.cells if cell and not AMOUNT.match(cell)), self.cells[0])

    @property
    def has_number(self) -> bool:
        return any(map(looks_numeric, self.cells))

    @property
    def is_lone(self) -> bool:
        """Whether it has text in its first cell, and nothing in the others."""
        first, *others = self.cells
        return bool(others) and not any(others) and not looks_numeric(first)


def last_rows(blocks: Sequence[Block], delimiter: str, count: int) -> list[Ending]:
    """Up to `count` rows, from the file's end upward."""
    rows = []
    for block in blocks:
        for each in block.ragged[-count:]:
            rows.append(Ending(each.row, split(each.text, delimiter)[0], True))
        filled = np.flatnonzero(~block.blank)[-count:]
        cells = zip(*(column.to_pylist() for column in block.cells.take(filled)), strict=True)
        for row, texts in zip(block.rows[filled].tolist(), cells, strict=True):
            rows.append(Ending(row, [text.strip() for text in texts], False))
    return sorted(rows, reverse=True)[:count]


def footnotes(
    rows: Sequence[Ending], blocks: Sequence[Block], dialect: Dialect
) -> list[tuple[Ending, str | None]]:
    """Those of the last rows that seem not to be data, if a row with a number stands above them.

    Each comes with the words that show it to be a total or a note, if it has any.
    """
    data = next((each for each in rows if each.has_number), None)  # the last such row
    if data is None:
        return []
    missing = dialect.missing_words
    has_lone_rows = any(each.is_lone and each.row < data.row for each in rows)

    def label(ending: Ending) -> str | None:
        for place, cell in enumerate(() if ending.is_ragged else ending.cells):
            is_label = TOTAL.fullmatch(cell) or (cell == ending.text and LABEL.fullmatch(cell))
            if is_label and pc.sum(pc.equal(_column(blocks, place), cell)).as_py() == 1:
                return cell  # one that other rows have too is a category
        if ending is data and (total := _sum_in(rows[rows.index(data) :], blocks, dialect)):
            return total
        has_gap_above = ending.row - data.row > rows.index(data) - rows.index(ending) > 0
        is_remark = re.match(r"[*†(\[]|(\S+ ){3}", ending.text) and not has_lone_rows
        return ending.text if ending.is_lone and (has_gap_above or is_remark) else None

    def is_note(ending: Ending) -> bool:
        if ending.is_ragged:
            return not looks_numeric(ending.cells[0])
        is_words = not any(AMOUNT.match(cell) or cell.lower() in missing for cell in ending.cells)
        return is_words or label(ending) is not None

    notes = list(takewhile(is_note, rows))
    has_data = any(each.has_number for each in rows[len(notes) :])
    return [(each, label(each)) for each in notes if has_data]


def subtotal_above(footer: Sequence[Ending], blocks: Sequence[Block]) -> str | None:
    """A label such as `East Total`, in a column where the footer has a total."""
    totals = {i for each in footer for i, cell in enumerate(each.cells) if TOTAL.fullmatch(cell)}
    places = (place for place in sorted(totals) if place < blocks[0].cells.num_columns)
    return next(filter(None, (first_like(_column(blocks, i), SUBTOTAL) for i in places)), None)


def _sum_in(rows: Sequence[Ending], blocks: Sequence[Block], dialect: Dialect) -> str | None:
    """A cell of the first of these rows that is the sum of its column, and dwarfs those above."""

    def value(cell: str) -> float:
        try:
            return number if math.isfinite(number := value_of(cell, dialect.thousands)) else 0
        except ValueError:
            return 0

    def is_far_above(total: float, cells: Iterable[str]) -> bool:
        return all(abs(total) > 2 * abs(value(cell)) for cell in cells)

    last, *others = rows
    for place, cell in enumerate(() if last.is_ragged else last.cells):
        if is_far_above(total := value(cell), (r.cells[place] for r in others if not r.is_ragged)):
            is_above = np.concatenate([block.rows for block in blocks]) < last.row
            cells = [*filter(value, _column(blocks, place).filter(is_above).to_pylist())]
            is_sum = math.isclose(sum(map(value, cells)), total, rel_tol=1e-4)  # within rounding
            if is_sum and len(cells) >= LEAST_ADDENDS and is_far_above(total, cells):
                return cell
    return None


def _column(blocks: Sequence[Block], place: int) -> pa.ChunkedArray:
    cells = pa.chunked_array([block.cells.column(place) for block in blocks])
    return pc.utf8_trim_whitespace(cells)
