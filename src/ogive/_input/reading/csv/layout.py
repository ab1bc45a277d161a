"""The delimiter and the header of a CSV file, from its first lines.

Unasked, only titles without numbers and `#` lines are passed over, only above a row of names, and
with a note. Any other doubt is settled by an option, which `Layout.other_start` spells out.
"""

import io
import re
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from ogive._base.errors import ReadError
from ogive._base.wording import Clause, option, sentence
from ogive._input.reading.csv.parser import split
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.notation import looks_numeric
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.text import MAX_LINE, not_text, open_utf8

DELIMITERS = "\t;,|\x01"  # a tie goes to the earlier, as commas also occur in names and numbers
RARE_DELIMITERS = " :^~"  # suggested, but never assumed
SAMPLE_LINES, MOST_COMMENTS = 50, 1000


class SampleRow(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def has_number(self) -> bool:
        return any(map(looks_numeric, self.cells))

    def could_be_names(self, dialect: Dialect) -> bool:
        missing = dialect.missing_words
        return not self.has_number and not any(cell.lower() in missing for cell in self.filled)


class Layout:
    def __init__(self, path: Location, dialect: Dialect, is_hive: bool) -> None:
        self.path, self.dialect, self.is_hive = path, dialect, is_hive
        lines, skip = _first_lines(path, dialect), dialect.skip or 0
        self._piped = lines if isinstance(path, Pipe) else []  # reading them again might wait
        if is_hive:  # whose quotes enclose nothing
            lines = [line.replace('"', "'") for line in lines]
        may_skip = dialect.skip is None and dialect.header is not False
        n_comments = _count_comments(lines, dialect) if may_skip else 0
        self.delimiter, rows = _best_split(lines, skip or n_comments, dialect)
        if not rows:
            below = " after " + option(skip=skip) if skip else ""
            raise ReadError("the file is empty" + below, file=path)
        n_titles = _count_titles(rows, dialect) if may_skip else 0
        titles = [*map(str.strip, lines[:n_comments]), *(row.filled[0] for row in rows[:n_titles])]
        self.title = next(filter(None, titles), None)  # the first text passed over unasked
        if dialect.header is False:
            self._header = SampleRow([""] * len(rows[0].cells), skip, skip)
        else:
            self._header, *rows = rows[n_titles:]
        start = self.lines_before_data = self._header.last_line
        self.bytes_before_data = len("".join(lines[:start]).encode())
        if dialect.header is None and self._header.has_number:
            number = next(filter(looks_numeric, self._header.cells))
            as_name = "pass " + option(header=True) + " if it is a name, or "
            remedy = self.other_start(start) or as_name + option(header=False) + " if it is data"
            raise ReadError(f"the header holds the number {number!r}", remedy, file=path, row=start)
        self.header_width, labels = len(self._header.cells), _as_wide_as(rows, self._header.cells)
        self.names = [label or f"column{number}" for number, label in enumerate(labels, 1)]
        n_indexes = len(list(takewhile(lambda label: not label, labels)))
        self.indexes = [] if dialect.header is False else self.names[:n_indexes]
        # The unnamed columns that begin empty, as after a separator that ends each line.
        table = [each.cells for each in rows if len(each.cells) == len(labels)]
        self.spare = [
            self.names[place]
            for place in range(len(labels) - 1 if dialect.header is False else 0, len(labels))
            if not labels[place] and not any(cells[place] for cells in table)
        ]

    def other_start(self, row: int | None) -> Clause:
        """How to read from the longest run of like rows with numbers, if that explains `row`."""
        lines = self._piped or _first_lines(self.path, self.dialect)
        start, tables = self.lines_before_data, []
        for mark in dict.fromkeys(self.delimiter + DELIMITERS + RARE_DELIMITERS):
            rows, index = _sample_rows(lines, 0, mark), 0
            for (width, has_number), group in groupby(rows, lambda r: (len(r.cells), r.has_number)):
                run, above = list(group), rows[:index]
                index += len(run)
                header = above[-1] if above and len(above[-1].cells) == width else None
                splits = width > 1 if header else width > 2 and mark in DELIMITERS
                if has_number and (mark == self.delimiter or splits):
                    tables.append((len(run), width > 1, mark, header, run[0], above))
        if not tables:
            return None
        *_, mark, header, first, above = max(tables, key=lambda table: table[:2])
        top, given = (header or first).first_line, dict[str, Any]()
        if mark != self.delimiter:
            given["delimiter"] = mark
        elif top <= start or (row or 0) > first.last_line or self._heads(first, above):
            return None
        if top > 1 or self.dialect.skip:
            given["skip"] = top - 1
        if not header:
            remedy = option(**given, header=False) + ", or " + option(**given, header=True)
            return f"if the table begins at row {top}, pass " + remedy + " if that row is names"
        if self.dialect.header is False:
            given["header"] = True
        is_distinct = len({*header.filled}) == len(header.filled)
        return sentence(
            f"if row {top} names the columns, pass " + option(**given) if is_distinct else None,
            "if it is a row of units, delete it" if top == start + 1 == row else None,
        )

    def _heads(self, first: SampleRow, above: list[SampleRow]) -> bool:
        """Whether the header suits the rows from `first` on, so that a row above is just bad."""
        numbers, labels = [*map(looks_numeric, first.cells)], self._header.cells
        if len(labels) != len(numbers) or self._header.has_number or labels[0].startswith("#"):
            return False
        has_begun = any([*map(looks_numeric, each.cells)] == numbers for each in above)
        is_named = all(
            label for label, cell in zip(labels[1:], first.cells[1:], strict=True) if cell
        )
        return has_begun or (is_named and sum(numbers) < 2)


def _first_lines(path: Location, dialect: Dialect) -> list[str]:
    """Those that are skipped, any comments, and a sample."""
    lines: list[str] = []
    n_above = dialect.skip or 0
    with open_utf8(path, dialect.encoding) as stream:
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        while len(lines) < n_above + SAMPLE_LINES and (line := text.readline(MAX_LINE)):
            if not lines and "\0" in line:
                raise not_text(path, dialect.encoding)
            if len(line) == MAX_LINE:
                raise ReadError("the row is longer than 4 MiB", file=path, row=len(lines) + 1)
            n_above += len(lines) == n_above < MOST_COMMENTS and _is_comment(line)
            lines.append(line)
    return lines


def _is_comment(line: str) -> bool:
    return line.startswith(("#", "\ufeff#")) or not line.strip("\ufeff \t\r\n")


def _best_split(lines: list[str], skip: int, dialect: Dialect) -> tuple[str, list[SampleRow]]:
    sample = lines[: skip + SAMPLE_LINES]
    marks = dialect.delimiter or [each for each in DELIMITERS if each in "".join(sample)]
    fit, mark, rows = (0, 0), dialect.delimiter or DELIMITERS[0], None
    for each in marks:
        if (other := _fit(each, found := _sample_rows(sample, skip, each))) > fit:
            fit, mark, rows = other, each, found
    return mark, rows or _sample_rows(sample, skip, mark)


def _sample_rows(lines: list[str], skip: int, delimiter: str) -> list[SampleRow]:
    """The rows that are not blank."""
    rows, line = [], skip
    for cells in split("".join(lines[skip:]), delimiter):
        first, line = line + 1, line + 1 + len(re.findall("\r\n?|\n", " ".join(cells)))
        rows.append(SampleRow([cell.strip() for cell in cells], first, line))
    return [each for each in rows if any(each.cells)]


def _fit(delimiter: str, rows: list[SampleRow]) -> tuple[int, int]:
    """Rank a delimiter by the rows it splits, then by how many are as wide as the first."""
    wide = [each for each in rows if len(each.cells) > 1]
    if wide and wide[0] is not rows[0] and looks_numeric(delimiter.join(wide[0].cells)):
        return 0, 0  # it splits no header: these are the decimal commas of a single column
    return len(wide), sum(len(each.cells) == len(wide[0].cells) for each in wide)


def _count_comments(lines: list[str], dialect: Dialect) -> int:
    """How many lines of `#` comments stand above a row of names."""
    comments = list(takewhile(_is_comment, lines))
    if not (filled := [line for line in comments if "#" in line]):
        return 0
    delimiter, rows = _best_split(lines, len(comments), dialect)
    if not rows or not rows[0].could_be_names(dialect):
        return 0
    # The last may be the header, as in "#id,size". So may any, above a row with gaps.
    rivals = _sample_rows(filled[-1:] if all(rows[0].cells[1:]) else filled, 0, delimiter)
    return 0 if any(len(each.cells) == len(rows[0].cells) for each in rivals) else len(comments)


def _count_titles(rows: list[SampleRow], dialect: Dialect) -> int:
    """How many lone cells of text stand above a row of names."""
    for index, each in enumerate(rows):
        if each.has_number or each.cells == ["", each.filled[0]]:  # an index, and one column
            break
        if len(each.filled) > 1:
            return index if each.could_be_names(dialect) else 0
    return 0


def _as_wide_as(rows: list[SampleRow], labels: list[str]) -> list[str]:
    """The header's cells, when a separator ends it but none of the rows, or the reverse."""
    table = [each.cells for each in rows if len(each.filled) > 1 or each.has_number]
    widths = set(map(len, table))
    if widths == {len(labels) + 1} and not any(cells[-1] for cells in table):
        return [*labels, ""]
    return labels[:-1] if widths == {len(labels) - 1} and not labels[-1] else labels
