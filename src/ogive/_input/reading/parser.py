"""From CSV to cells of text, by Arrow's parser.

Arrow sees a quote only as a cell's first character, and does not say which cells were quoted. So
the spaces outside quotes are taken out of the text before it parses, and those inside stay.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ogive._input.reading.notation import SPACES

_INSIDE = '(?:[^"]|"")*'  # what stands between a cell's quotes


class Ragged(NamedTuple):
    """A row of the wrong width."""

    row: int
    text: str
    width: int


class Block(NamedTuple):
    """Consecutive rows."""

    cells: pa.RecordBatch
    rows: NDArray[np.int64]  # the numbers of those in `cells`
    ragged: list[Ragged]
    rest: bytes = b""  # the text of a last row whose quote is still open

    @property
    def blank(self) -> NDArray[np.bool_]:
        blank = np.ones(self.cells.num_rows, bool)
        for column in self.cells.columns:
            blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
            if not blank.any():
                break
        return blank


def parse(data: bytes, delimiter: str, names: list[str], after: int = 0) -> Block:
    """Whole lines that `tidied` gave, as the rows that follow row number `after`."""
    ragged: list[Ragged] = []

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(Ragged(after + row.number, row.text, row.actual_columns))
        return "skip"

    # This closes any open quote and makes its row too wide, so that Arrow hands the row back.
    end = 'x"' + delimiter * len(names)
    # Arrow's threads may free the text while Python exits, so Python must not own it.
    text = pa.allocate_buffer(len(data) + len(end))
    pa.FixedSizeBufferWriter(text).writelines([data, end.encode()])
    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=names, block_size=text.size + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    last = ragged.pop()
    rows = np.delete(np.arange(after + 1, last.row), [each.row - after - 1 for each in ragged])
    cells = pa.record_batch([each.chunk(0) for each in table.columns], schema=table.schema)
    return Block(cells, rows, ragged, last.text.removesuffix(end).encode())


def split(text: str, delimiter: str) -> list[list[str]]:
    """The cells of each row, whatever its width, without any space around them."""
    data, _ = tidied(text.rstrip("\r\n").encode() + b"\n", delimiter, is_aligned=True)
    lone = parse(data, delimiter, ["0"])
    if lone.rest:
        lone = parse(data + b'"\n', delimiter, ["0"])
    rows = {row: [cell] for row, cell in zip(lone.rows, lone.cells[0].to_pylist(), strict=True)}
    for width in {each.width for each in lone.ragged}:
        alike = [each for each in lone.ragged if each.width == width]
        data = "".join(f"{each.text}\n" for each in alike).encode()
        cells = parse(data, delimiter, [*map(str, range(width))]).cells.to_pydict().values()
        rows |= {each.row: row for each, *row in zip(alike, *cells, strict=True)}
    return [[cell.strip(f"{SPACES}\t") for cell in rows[row]] for row in sorted(rows)]


def tidied(data: bytes, delimiter: str, *, is_aligned: bool = False) -> tuple[bytes, bytes]:
    """Whole lines as Arrow takes them; and those up to the first quote that was left open.

    In text that `is_aligned`, a run of spaces is one delimiter.
    """
    spaces = f"{SPACES}\t".replace("" if is_aligned and delimiter == " " else delimiter, "")
    if data.isascii() and not any(each.encode() in data for each in f'"{spaces}' if each.isascii()):
        return data, data
    ends = rf"\r\n\x{ord(delimiter):02x}"
    cell = f'"{_INSIDE}(?:"|$)|[^"{ends}{spaces}](?:[^{ends}]*[^{ends}{spaces}])?'

    def is_tidy(text: pa.Scalar) -> bool:
        return bool(pc.match_substring_regex(text, f"^(?:[{ends}](?:{cell})?)*$").as_py())

    text = pa.scalar(b"\n" + data, pa.string())  # so that every cell follows one of the `ends`
    if delimiter not in spaces and is_tidy(text):
        return data, data
    padded = f'[{spaces}]*([{ends}])[{spaces}]*("{_INSIDE}"?)?'
    sound = plain = pc.replace_substring_regex(text, padded, r"\1\2")
    if not is_tidy(plain) and is_tidy(escaped := pc.replace_substring(text, r"\"", '""')):
        sound = plain = escaped  # as Spark writes a quote inside quotes
    elif not is_tidy(plain):
        # Text may follow a closing quote. After a line break, that quote began some later cell.
        loose = rf'"(?:[^"\r\n]|"")*"[^"{ends}][^{ends}]*'
        above = f"(?:[{ends}](?:{cell}|{loose})?)*[{ends}]"
        stray = rf'(?s)^({above}"){_INSIDE}[\r\n]{_INSIDE}"[^"{ends}].*'
        sound = pc.replace_substring_regex(plain, stray, r"\1")
    return plain.as_buffer()[1:].to_pybytes(), sound.as_buffer()[1:].to_pybytes()
