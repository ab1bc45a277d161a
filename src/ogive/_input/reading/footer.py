"""The last rows of a CSV file, where totals and footnotes stand. Only an option drops them."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ogive._input.reading.blocks import Block, Ragged
from ogive._input.reading.layout import Layout
from ogive._input.reading.notation import looks_numeric

MOST_NOTES = 20
AMOUNT = re.compile(r"\W*\d|[-+]?inf(inity)?$", re.IGNORECASE)  # with or without a unit
TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
# As in `Total net sales`, but also `Total Recall`, so it only gets a warning.
LONG_TOTAL = re.compile(r"(grand |sub-?)?totals?( \S+){0,3}:?", re.IGNORECASE)
LABEL = re.compile(
    r"(grand |sub)?(totals?|sum|average|mean):?|((source|note)s?:|[#*]+ |©).*", re.IGNORECASE
)


class Ending(NamedTuple):
    """One of the last rows that are not blank."""

    row: int
    cells: list[str]
    is_ragged: bool

    @property
    def text(self) -> str:
        return next(filter(None, self.cells), "")

    @property
    def is_labelled(self) -> bool:
        """Whether it reads like a total or a note: by a label, or as a lone sentence."""
        is_sentence = len(self.cells) > 1 and not any(self.cells[1:]) and self.text.count(" ") > 2
        is_total = any(map(LONG_TOTAL.fullmatch, self.cells))
        return is_sentence or is_total or LABEL.fullmatch(self.cells[0]) is not None


def last_rows(
    blocks: Sequence[Block], ragged: Sequence[Ragged], delimiter: str, count: int
) -> list[Ending]:
    """Up to `count` rows, from the file's end upward."""
    rows = [
        Ending(each.row, [cell.strip(' "') for cell in each.text.split(delimiter)], True)
        for each in ragged
    ]
    for block in blocks:
        filled = np.flatnonzero(~block.blank)[-count:]
        cells = zip(*(column.to_pylist() for column in block.cells.take(filled)), strict=True)
        for row, texts in zip(block.rows[filled].tolist(), cells, strict=True):
            rows.append(Ending(row, [text.strip() for text in texts], False))
    return sorted(rows, reverse=True)[:count]


def footnotes(rows: Sequence[Ending], layout: Layout) -> list[Ending]:
    """Those of the last rows that cannot be data, if a row with a number stands above them."""
    missing = layout.dialect.missing_words

    def is_note(ending: Ending) -> bool:
        if ending.is_ragged:
            return not looks_numeric(ending.cells[0])
        is_words = not any(AMOUNT.match(cell) or cell.lower() in missing for cell in ending.cells)
        return is_words or ending.is_labelled

    notes = list(takewhile(is_note, rows))
    has_data = any(looks_numeric(cell) for each in rows[len(notes) :] for cell in each.cells)
    return notes if has_data else []
