"""The delimiter and the header of a CSV file, from its first lines.

Only lines without numbers are ever passed over unasked, so a wrong guess cannot cost a value.
"""

import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ogive._cli.reading.dialect import Dialect
from ogive._cli.reading.numbers import looks_numeric
from ogive._cli.reading.paths import codec_of
from ogive._cli.reading.source import naming

DELIMITERS = "\t;,|"  # a tie goes to the earlier, as commas also occur inside names and numbers
SAMPLE_LINES = 50
MAX_LINE = 1 << 22


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    lines_before_data: int
    title: str | None  # the first text passed over unasked
    has_rows: bool


@dataclass(frozen=True)
class Record:
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def find_layout(path: Path, dialect: Dialect) -> Layout:
    lines = _first_lines(path, dialect)
    skip = dialect.skip or 0
    readings = {each: _records(lines, skip, each) for each in dialect.delimiter or DELIMITERS}
    delimiter = max(readings, key=lambda each: _fit(readings[each]))
    records = readings[delimiter]
    if not records:
        raise ValueError(f"{path}: the file is empty" + (f" after --skip {skip}" if skip else ""))
    if dialect.header is False:
        names = [f"column{number}" for number in range(1, len(records[0].cells) + 1)]
        return Layout(delimiter, names, skip, None, has_rows=True)

    n_titles = _count_titles(records, dialect) if dialect.skip is None else 0
    header = records[n_titles]
    number = next(filter(looks_numeric, header.cells), None)
    if number is not None and dialect.header is None:
        raise ValueError(
            f"{path}, row {header.last_line}: the header holds the number {number!r}; pass "
            "--header if it is a name, --no-header if this row is data, or --skip N below a title"
        )
    names = [name or f"column{number}" for number, name in enumerate(header.cells, 1)]
    title = records[0].filled[0] if n_titles else None
    return Layout(delimiter, names, header.last_line, title, len(lines) > header.last_line)


def _first_lines(path: Path, dialect: Dialect) -> list[str]:
    lines: list[str] = []
    with naming(path), pa.input_stream(pa.OSFile(os.fspath(path)), codec_of(path)) as stream:
        text = io.TextIOWrapper(stream, dialect.encoding, newline="")
        try:
            while len(lines) < (dialect.skip or 0) + SAMPLE_LINES:
                if not (line := text.readline(MAX_LINE)):
                    break
                if len(line) == MAX_LINE:
                    raise ValueError(f"{path}: row {len(lines) + 1} is longer than 4 MiB")
                if "\0" in line and not lines:
                    raise UnicodeError
                lines.append(line if lines else line.removeprefix("\ufeff"))
        except UnicodeError:
            raise not_text(path, dialect) from None
    return lines


def not_text(path: Path, dialect: Dialect) -> ValueError:
    return ValueError(
        f"{path}: neither Parquet nor {dialect.encoding} text; if it is CSV, name its encoding, "
        "such as --encoding cp1252 or --encoding utf-16"
    )


def _records(lines: list[str], skip: int, delimiter: str) -> list[Record]:
    """The rows that are not blank."""
    csv.field_size_limit(MAX_LINE * SAMPLE_LINES)
    reader = csv.reader(lines[skip:], delimiter=delimiter, skipinitialspace=True)
    records = [Record([cell.strip() for cell in row], skip + reader.line_num) for row in reader]
    return [record for record in records if record.filled]


def _fit(records: list[Record]) -> tuple[int, int]:
    """Rank a delimiter by the rows it splits, then by how many are as wide as the first."""
    split = [record for record in records if len(record.cells) > 1]
    if split and split[0] is not records[0] and all(map(looks_numeric, split[0].cells)):
        return 0, 0  # it splits no header: these are the decimal commas of a single column
    return len(split), sum(len(record.cells) == len(split[0].cells) for record in split)


def _count_titles(records: list[Record], dialect: Dialect) -> int:
    """How many lone cells of text stand above a row of names."""
    for index, record in enumerate(records):
        if any(map(looks_numeric, record.filled)):
            break
        if len(record.filled) > 1:
            is_data = any(cell.lower() in dialect.missing_words for cell in record.filled)
            return 0 if is_data else index
    return 0
