"""From CSV to cells of text, by Arrow's parser."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ogive._kernels.base.padding import unpad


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

    @property
    def blank(self) -> NDArray[np.bool_]:
        blank = np.ones(self.cells.num_rows, bool)
        for column in self.cells.columns:
            blank &= np.asarray(pc.equal(pc.ascii_trim_whitespace(column), ""))
            if not blank.any():
                break
        return blank


def whole_rows(
    data: bytes, delimiter: str, is_aligned: bool = False
) -> tuple[pa.Buffer, bytes, bool]:
    """The rows for `parse`, the text after them, and whether that holds a stray quote."""
    out = pa.allocate_buffer(len(data))  # Arrow's threads may free it while Python exits
    arguments = memoryview(out).cast("B"), ord(delimiter), is_aligned
    n_read, size, is_loose, is_stray = unpad(data, *arguments)
    if is_loose and rb"\"" in data:  # as Spark escapes a quote
        doubled = rb"\\".join(part.replace(rb"\"", b'""') for part in data.split(rb"\\"))
        is_escaped = not unpad(doubled, *arguments)[2]
        n_read, size, _, is_stray = unpad(doubled if is_escaped else data, *arguments)
    return out[:size], data[n_read:], is_stray


def unquoted_rows(data: bytes, delimiter: str, _: bool) -> tuple[pa.Buffer, bytes, bool]:
    """As `whole_rows`, for Hive's text, in which a quote or a space is just a character."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    mark = delimiter.encode()
    lines = data[:end].replace(b'"', b'""').replace(mark, b'"' + mark + b'"').splitlines()
    quoted = b'"' + b'"\n"'.join(lines) + (b'"\n' if end else b"")
    return whole_rows(quoted, delimiter)[0], data[end:], False


def parse(text: pa.Buffer, delimiter: str, names: list[str], after: int) -> Block:
    """The rows that follow row number `after`. There must be one."""
    ragged: list[Ragged] = []

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(Ragged(after + row.number, row.text, row.actual_columns))
        return "skip"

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
    rows = np.arange(table.num_rows + len(ragged)) + after + 1
    cells = pa.record_batch([each.chunk(0) for each in table.columns], schema=table.schema)
    return Block(cells, np.delete(rows, [each.row - after - 1 for each in ragged]), ragged)


def split(text: str, delimiter: str) -> list[list[str]]:
    """The cells of each row, whatever its width. An open quote ends the rows with its line."""

    def cells_of(data: pa.Buffer, width: int) -> tuple[list[tuple[str, ...]], list[Ragged]]:
        cells, _, ragged = parse(data, delimiter, [*map(str, range(width))], after=0)
        return [*zip(*cells.to_pydict().values(), strict=True)], ragged

    text = text.replace("\ufeff", "") + "\n"  # Arrow would drop a byte-order mark only at the start
    data, rest, _ = whole_rows(text.encode(), delimiter, delimiter == " ")
    likely_width = text.splitlines()[0].count(delimiter) + 1
    rows, ragged = cells_of(data, likely_width) if data else ([], [])
    if ragged:  # which are parsed again, filled up to one width
        width = max(each.width for each in ragged)
        lines = "".join(f"{each.text}{delimiter * (width - each.width)}\n" for each in ragged)
        filled, _ = cells_of(whole_rows(lines.encode(), delimiter)[0], width)
        for each, cells in zip(ragged, filled, strict=True):
            rows.insert(each.row - 1, cells[: each.width])
    last = split(rest.splitlines()[0].decode().replace('"', ""), delimiter) if rest else []
    return [*map(list, rows), *last]
