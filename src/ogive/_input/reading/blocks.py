"""The rows of a CSV file, in blocks of text cells."""

from collections.abc import Iterator

from ogive._base.errors import ReadError
from ogive._input.reading.layout import Layout
from ogive._input.reading.parser import Block, parse, tidied
from ogive._input.reading.text import MAX_LINE, open_utf8


def read_blocks(layout: Layout, block_bytes: int) -> Iterator[Block]:
    """Each has the rows that end in the next `block_bytes` of the file, less blank ragged ones."""
    delimiter, last_row, rest = layout.delimiter, layout.lines_before_data, b""
    with open_utf8(layout.path, layout.dialect.encoding) as stream:
        stream.read(layout.bytes_before_data)
        more = stream.read(block_bytes - layout.bytes_before_data % block_bytes)
        while more:
            data, more = rest + more, stream.read(block_bytes)
            if data.endswith(b"\r") and more.startswith(b"\n"):
                data, more = data + b"\n", more[1:] or stream.read(block_bytes)
            if not more and not data.endswith((b"\n", b"\r")):
                data += b"\n"
            cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            data, rest = data[:cut], data[cut:]
            if not data.isascii():
                data.decode()  # Arrow checks cell by cell, which takes much longer
            plain, sound = tidied(data, delimiter)
            block = parse(sound, delimiter, layout.names, last_row)
            if block.ragged and delimiter == " ":
                plain, sound = tidied(data, delimiter, is_aligned=True)
                block = parse(sound, delimiter, layout.names, last_row)
            last_row += len(block.rows) + len(block.ragged)
            rest = block.rest + rest
            if len(sound) < len(plain) or (rest and not more):
                problem = "a quote is left open, and would swallow the rows below; close it"
                raise ReadError(problem, file=layout.path, row=last_row + 1)
            if len(rest) > MAX_LINE:
                problem = "the row is longer than 4 MiB; is a quote left open?"
                raise ReadError(problem, file=layout.path, row=last_row + 1)
            yield block._replace(ragged=[r for r in block.ragged if r.text.strip(f" {delimiter}")])
