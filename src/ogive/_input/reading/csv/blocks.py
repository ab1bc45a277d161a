"""The rows of a CSV file, in blocks of text cells."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.errors import ReadError
from ogive._input.reading.csv.layout import Layout
from ogive._input.reading.csv.parser import Block, parse, unquoted_rows, whole_rows
from ogive._input.reading.live import pauses_of, tolerant
from ogive._input.reading.text import MAX_LINE, open_utf8


def read_blocks(layout: Layout, block_bytes: int) -> Iterator[Block | None]:
    """Each has the rows that end in the next `block_bytes` of the file, less blank ragged ones.

    None is a pause in a live pipe.
    """
    last_row, rest, open_row, is_skipping = layout.lines_before_data, b"", 0, False
    with open_utf8(layout.path, layout.dialect.encoding) as stream:
        for piece, is_paused, is_last in _pieces(stream, layout, block_bytes):
            rest += piece
            if is_skipping:
                _, end, rest = rest.partition(b"\n")
                is_skipping = not end
            if is_last and rest and not rest.endswith((b"\n", b"\r")):
                rest += b"\n"
            while rest:
                block, rest, is_stray, n_rows = _parse(rest, layout, last_row)
                last_row += n_rows
                if block:
                    yield block
                # A cell of several lines may straddle one pause, but hardly two.
                if is_stray or (rest and (is_last or (is_paused and open_row == last_row + 1))):
                    problem = "a quote is left open, and would swallow the rows below; close it"
                elif len(rest) > MAX_LINE:
                    problem = "the row is longer than 4 MiB; is a quote left open?"
                else:
                    break
                error = ReadError(problem, file=layout.path, row=(last_row := last_row + 1))
                if not (pipe := tolerant(layout.path)):
                    raise error
                pipe.reject(error, last_row)
                _, end, rest = rest.partition(b"\n")
                is_skipping = not end
            if is_paused:
                open_row = last_row + 1 if rest else 0
                yield None


def _pieces(
    stream: pa.NativeFile, layout: Layout, block_bytes: int
) -> Iterator[tuple[pa.Buffer, bool, bool]]:
    """The bytes of each block, with whether a pause follows them, and whether the end does."""
    go_on, is_last = pauses_of(layout.path), False

    def read(size: int = block_bytes) -> tuple[pa.Buffer, bool]:
        data = stream.read_buffer(size)
        return data, len(data) < size and go_on()

    stream.read(layout.bytes_before_data)
    more, is_paused = read(block_bytes - layout.bytes_before_data % block_bytes)
    while not is_last:
        if is_paused:
            yield more, True, False
            more, is_paused = read()
            continue
        data, (more, is_paused) = more, read()
        if bytes(memoryview(data)[-1:]) == b"\r" and bytes(more[:1]) == b"\n":
            data = bytes(data) + b"\n"
            more, is_paused = (more[1:], is_paused) if is_paused or len(more) > 1 else read()
        yield data, False, (is_last := not (more or is_paused))


def _parse(data: bytes, layout: Layout, after: int) -> tuple[Block | None, bytes, bool, int]:
    """The whole rows, the text after them, whether that holds a stray quote, and the rows read."""
    delimiter, pipe, is_mended = layout.delimiter, tolerant(layout.path), False
    cut = unquoted_rows if layout.is_hive else whole_rows
    for is_aligned in (False, True) if delimiter == " " else (False,):
        text, rest, is_stray = cut(data, delimiter, is_aligned)
        try:
            if not data.isascii():
                str(text, "utf-8")  # a check, which Arrow would make cell by cell
        except UnicodeError:
            if not pipe:
                raise
            text, is_mended = pa.py_buffer(str(text, "utf-8", "replace").encode()), True
        if not text:
            return None, rest, is_stray, 0
        if not (block := parse(text, delimiter, layout.names, after)).ragged:
            break
    cells, rows, ragged = block
    n_rows = len(rows) + len(ragged)
    if pipe and is_mended:
        is_bad = np.any([pc.match_substring(each, "\ufffd") for each in cells.columns], axis=0)
        for row in rows[is_bad][:1]:
            problem = f"not {layout.dialect.encoding} text"
            pipe.reject(ReadError(problem, file=layout.path, row=row), rows[is_bad])
            cells, rows = cells.filter(pa.array(~is_bad)), rows[~is_bad]
    filled = [each for each in ragged if each.text.replace(delimiter, "").strip()]
    return Block(cells, rows, filled), rest, is_stray, n_rows
