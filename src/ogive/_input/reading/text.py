"""A file as a stream of UTF-8."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from ogive._base.errors import ReadError
from ogive._base.wording import option
from ogive._input.reading.locations import Location, codec_of, open_bytes, size_of, unpacked
from ogive._input.reading.source import naming

MAX_LINE = 1 << 22
SAMPLE_BYTES = 1 << 20


@contextmanager
def open_utf8(path: Location, encoding: str) -> Iterator[pa.NativeFile]:
    with naming(path), unpacked(path) as stream:
        try:
            yield pa.transcoding_input_stream(stream, encoding, "utf-8")
        except UnicodeError:
            raise not_text(path, encoding) from None


def text_size(path: Location) -> float:
    """Roughly the bytes of text, for a progress bar. A packed file is judged by its start."""
    size = size_of(path)
    if codec_of(path) is None or size < MAX_LINE:
        return size or math.inf
    with open_bytes(path) as file, pa.input_stream(file, codec_of(path)) as stream:
        return float(size * len(stream.read(SAMPLE_BYTES)) / file.tell())


def not_text(path: Location, encoding: str) -> ReadError:
    remedy = option(encoding=...) + " takes another encoding, such as cp1252 or utf-16"
    others = "if it is packed, unpack it; if it is a workbook, save it as CSV"
    return ReadError(f"not {encoding} text", remedy, others, file=path)
