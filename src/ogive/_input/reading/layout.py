"""The delimiter and the header of a CSV file, from its first lines.

Unasked, only titles without numbers and `#` lines are passed over, only above a row of names, and
with a note. Any other doubt is settled by an option, which `Layout.other_start` spells out.
"""

import csv
import re
from dataclasses import dataclass
from itertools import groupby, islice, takewhile

from ogive._base.caching import cached_property
from ogive._input.reading.advice import decoration, option
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.notation import looks_numeric
from ogive._input.reading.text import MAX_LINE, open_text, read_lines

DELIMITERS = "\t;,|"  # a tie goes to the earlier, as commas also occur inside names and numbers
RARE_DELIMITERS = " :^~"  # suggested, but never assumed
SAMPLE_LINES = 50
MOST_COMMENTS = 1000


@dataclass(frozen=True)
class SampleRow:
    cells: list[str]
    first_line: int
    last_line: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def has_number(self) -> bool:
        return any(map(looks_numeric, self.cells))

    def could_be_names(self, dialect: Dialect) -> bool:
        missing = dialect.missing_words
        return not self.has_number and not any(cell.lower() in missing for cell in self.filled)


@dataclass(frozen=True)
class Layout:
    path: Location
    dialect: Dialect
    delimiter: str
    names: list[str]  # one for each cell of a row
    lines_before_data: int
    title: str | None  # the first text passed over unasked
    has_rows: bool
    header_width: int
    is_spaced: bool  # whether quotes after a space guard cells, as in `1, "a, b"`
    indexes: list[str]  # the unnamed columns that come first
    spare: list[str]  # the unnamed columns that begin empty, as after a separator that ends a line

    def other_start(self, row: int | None) -> str | None:
        """The options for a table that seems to begin elsewhere, if that would explain `row`."""
        return _other_start(self.path, self.dialect, self.delimiter, self.lines_before_data, row)


def find_layout(path: Location, dialect: Dialect) -> Layout:
    lines = _first_lines(path, dialect)
    skip = dialect.skip or 0
    n_comments = _count_comments(lines, dialect)
    delimiter, rows = _split(lines, skip or n_comments, dialect)
    if not rows:
        raise ValueError(f"{path}: the file is empty" + (f" after --skip {skip}" if skip else ""))
    title = next(filter(None, map(str.strip, lines[:n_comments])), None)
    if dialect.header is False:
        labels, start = [""] * len(rows[0].cells), skip
    else:
        n_titles = _count_titles(rows, dialect) if dialect.skip is None else 0
        title = title or (rows[0].filled[0] if n_titles else None)
        header, *rows = rows[n_titles:]
        labels, start = header.cells, header.last_line
        if header.has_number and dialect.header is None:
            number = next(filter(looks_numeric, labels))
            remedy = _other_start(path, dialect, delimiter, start, start) or (
                "pass --header if it is a name, or --no-header if this row is data"
            )
            raise ValueError(
                f"{path}, row {start}: the header holds the number {number!r}; {remedy}"
            )
    header_width, labels = len(labels), _as_wide_as(rows, labels)
    names = [label or f"column{number}" for number, label in enumerate(labels, 1)]
    unnamed = [index for index, label in enumerate(labels) if not label]
    table = [each.cells for each in rows if len(each.cells) == len(labels)]
    empty = [index for index in unnamed if not any(cells[index] for cells in table)]
    if dialect.header is False:  # then only the last can be put down to a separator
        indexes, spare = [], [names[index] for index in empty if index == len(names) - 1]
    else:
        indexes = [names[index] for place, index in enumerate(unnamed) if index == place]
        spare = [names[index] for index in empty]
    has_rows = len(lines) > start
    mark = re.escape(delimiter)
    is_spaced = any(re.search(f'(^|{mark}) +"[^"]*({mark}|"")', line) for line in lines[start:])
    return Layout(
        path,
        dialect,
        delimiter,
        names,
        start,
        title,
        has_rows,
        header_width,
        is_spaced,
        indexes,
        spare,
    )


def _first_lines(path: Location, dialect: Dialect) -> list[str]:
    with open_text(path, dialect.encoding) as text:
        lines = read_lines(text, path)
        first = list(islice(lines, (dialect.skip or 0) + SAMPLE_LINES))
        n_comments = len(list(takewhile(_is_comment, first)))
        if n_comments == len(first):
            for line in islice(lines, MOST_COMMENTS):
                first.append(line)
                if not _is_comment(line):
                    break
        return [*first, *islice(lines, min(n_comments, SAMPLE_LINES))]


def _is_comment(line: str) -> bool:
    return line.startswith("#") or line.isspace()


def _split(lines: list[str], skip: int, dialect: Dialect) -> tuple[str, list[SampleRow]]:
    sample = lines[: skip + SAMPLE_LINES]
    readings = {each: _sample_rows(sample, skip, each) for each in dialect.delimiter or DELIMITERS}
    return max(readings.items(), key=lambda reading: _fit(*reading))


def _sample_rows(lines: list[str], skip: int, delimiter: str) -> list[SampleRow]:
    """The rows that are not blank."""
    csv.field_size_limit(MAX_LINE * SAMPLE_LINES)
    reader = csv.reader(lines[skip:], delimiter=delimiter, skipinitialspace=True)
    rows: list[SampleRow] = []
    for cells in reader:
        first_line = (rows[-1].last_line if rows else skip) + 1
        rows.append(SampleRow([cell.strip() for cell in cells], first_line, skip + reader.line_num))
    return [each for each in rows if each.filled]


def _fit(delimiter: str, rows: list[SampleRow]) -> tuple[int, int]:
    """Rank a delimiter by the rows it splits, then by how many are as wide as the first."""
    split = [each for each in rows if len(each.cells) > 1]
    if split and split[0] is not rows[0] and looks_numeric(delimiter.join(split[0].cells)):
        return 0, 0  # it splits no header: these are the decimal commas of a single column
    return len(split), sum(len(each.cells) == len(split[0].cells) for each in split)


def _count_comments(lines: list[str], dialect: Dialect) -> int:
    """How many lines of `#` comments stand above a row of names."""
    comments = list(takewhile(_is_comment, lines))
    if dialect.skip is not None or dialect.header is False or not "".join(comments).strip():
        return 0
    _, rows = _split(lines, 0, dialect)
    if len({len(each.cells) for each in rows}) == 1 and rows[-1].first_line > len(comments):
        return 0  # they split as the rows do
    delimiter, rows = _split(lines, len(comments), dialect)
    if not rows or not rows[0].could_be_names(dialect):
        return 0
    width = len(rows[0].cells)
    last = next(line for line in reversed(comments) if line.strip())
    if len(_sample_rows([last], 0, delimiter)[0].cells) == width:
        return 0  # it may be the header, as in "#id,size"
    if not all(rows[0].cells[1:]) and any(
        len(each.cells) == width for each in _sample_rows(comments, 0, delimiter)
    ):
        return 0  # so may any of them, above a row with gaps
    is_table = all(len(each.cells) == width for each in rows[1:2])
    return len(comments) if is_table else 0


def _count_titles(rows: list[SampleRow], dialect: Dialect) -> int:
    """How many lone cells of text stand above a row of names."""
    for index, each in enumerate(rows):
        if each.has_number:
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


def _other_start(
    path: Location, dialect: Dialect, delimiter: str, start: int, row: int | None
) -> str | None:
    """Find the longest run of like rows with numbers, and say how to read from there."""
    lines = _first_lines(path, dialect)
    tables = []
    for mark in dict.fromkeys(delimiter + DELIMITERS + RARE_DELIMITERS):
        rows, index = _sample_rows(lines, 0, mark), 0
        for (width, has_number), group in groupby(rows, lambda r: (len(r.cells), r.has_number)):
            run, above = list(group), rows[:index]
            index += len(run)
            header = above[-1] if above and len(above[-1].cells) == width else None
            splits = width > 1 if header else width > 2 and mark in DELIMITERS
            if has_number and (mark == delimiter or splits):
                tables.append((len(run), width > 1, mark, header, run[0], above))
    if not tables:
        return None
    *_, mark, header, first, above = max(tables, key=lambda table: table[:2])
    top = header or first
    options = [] if mark == delimiter else [option("--delimiter", mark.replace("\t", "tab"))]
    if not options and (top.first_line <= start or (row is not None and row > first.last_line)):
        return None
    if any(each.cells == top.cells for each in above if each is not top):
        return None  # a header that is repeated has data above it
    if top.first_line > 1 or dialect.skip:
        options.append(f"--skip {top.first_line - 1}")
    text = " ".join(options)
    if header:
        flag = " --header" if dialect.header is False else ""
        remedies = [f"if row {top.first_line} names the columns, pass {text}{flag}"]
        if len(set(header.filled)) < len(header.filled):
            remedies.clear()
        if top.first_line == start + 1 == row:
            if any(map(decoration, header.filled)):
                return None  # a row of data, with a number such as (3)
            remedies.append("if it is a row of units, delete it")
        return "; ".join(remedies) or None
    if not text or any(each.has_number and each.cells[0][:1] != "#" for each in above[1:]):
        return None  # more likely a table with a bad row in it
    return (
        f"if the table begins at row {top.first_line}, pass {text} --no-header, "
        f"or {text} --header if that row names the columns"
    )
