"""The rows of a CSV file, in blocks of text cells."""

from collections.abc import Iterator

from ogive._base.errors import ReadError
from ogive._input.reading.csv.layout import Layout
from ogive._input.reading.csv.parser import Block, parse, unquoted_rows, whole_rows
from ogive._input.reading.text import MAX_LINE, open_utf8


def read_blocks(layout: Layout, block_bytes: int) -> Iterator[Block]:
    """Each has the rows that end in the next `block_bytes` of the file, less blank ragged ones."""
    delimiter, last_row, rest = layout.delimiter, layout.lines_before_data, b""
    cut = unquoted_rows if layout.is_hive else whole_rows
    with open_utf8(layout.path, layout.dialect.encoding) as stream:
        stream.read(layout.bytes_before_data)
        more = stream.read_buffer(block_bytes - layout.bytes_before_data % block_bytes)
        while more:
            data, more = rest + more, stream.read_buffer(block_bytes)
            if data.endswith(b"\r") and bytes(more[:1]) == b"\n":
                data, more = data + b"\n", more[1:] or stream.read_buffer(block_bytes)
            if not more and not data.endswith((b"\n", b"\r")):
                data += b"\n"
            for is_aligned in (False, True) if delimiter == " " else (False,):
                text, rest, is_stray = cut(data, delimiter, is_aligned)
                if not data.isascii():
                    str(text, "utf-8")  # a check, which Arrow would make cell by cell
                block = parse(text, delimiter, layout.names, last_row) if text else None
                if not (block and block.ragged):
                    break
            if block:
                last_row += len(block.rows) + len(block.ragged)
                filled = [each for each in block.ragged if each.text.replace(delimiter, "").strip()]
                yield block._replace(ragged=filled)
            if is_stray or (rest and not more):
                problem = "a quote is left open, and would swallow the rows below; close it"
                raise ReadError(problem, file=layout.path, row=last_row + 1)
            if len(rest) > MAX_LINE:
                problem = "the row is longer than 4 MiB; is a quote left open?"
                raise ReadError(problem, file=layout.path, row=last_row + 1)
