"""A CSV file as a stream of text, and what to say when it is not one."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import pyarrow as pa

from ogive._input.reading.locations import Location, codec_of, open_bytes, size_of, unpacked
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import naming

MAX_LINE = 1 << 22
SAMPLE_BYTES = 1 << 20
SIGNATURES = {
    b"\x1f\x8b": "packed with gzip; end its name in .gz",
    b"BZh9": "packed with bzip2; end its name in .bz2",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard; end its name in .zst",
    b"\x04\x22\x4d\x18": "packed with LZ4; end its name in .lz4",
    b"PK\x03\x04": "a workbook or a zip archive; save or unpack it as CSV",
    b"PAR1": "packed Parquet; unpack it first",
}
ENCODINGS = "utf-8", "cp1252", "utf-16", "utf-32", "utf-16-le", "utf-16-be", "latin-1"


@contextmanager
def open_text(path: Location, encoding: str) -> Iterator[TextIO]:
    with naming(path), unpacked(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding, newline="")
        except UnicodeError:
            raise not_text(path, encoding) from None


def read_lines(text: TextIO, path: Location) -> Iterator[str]:
    for index, line in enumerate(iter(lambda: text.readline(MAX_LINE), "")):
        if not index and "\0" in line:
            raise UnicodeError
        if len(line) == MAX_LINE:
            raise ValueError(f"{path}: row {index + 1} is longer than 4 MiB")
        yield line if index else line.removeprefix("\ufeff")


def text_size(path: Location) -> float:
    """Roughly the bytes of text, for a progress bar. A packed file is judged by its start."""
    size = size_of(path)
    if codec_of(path) is None or size < MAX_LINE:
        return size or math.inf
    with open_bytes(path) as file, pa.input_stream(file, codec_of(path)) as stream:
        return float(size * len(stream.read(SAMPLE_BYTES)) / file.tell())


def not_text(path: Location, encoding: str) -> ValueError:
    """The error for bytes that do not decode. It suggests an encoding only if they are text."""
    with unpacked(path) as stream:
        start = stream.read(1 << 16)
    for signature, cause in SIGNATURES.items():
        if start.startswith(signature):
            if isinstance(path, Pipe) and "end its name" in cause:
                cause = cause.partition(";")[0] + "; unpack it on the way, as zcat does"
            return ValueError(f"{path}: it is {cause}")
    for other in ENCODINGS:
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder(other)().decode(start)
            is_lines = re.search("[\r\n]", text) and not re.search("[\0-\b]", text)
            is_wide = other.startswith(("utf-16", "utf-32"))
            if other != encoding and is_lines and (not is_wide or start.count(0) > len(start) / 9):
                return ValueError(
                    f"{path}: not {encoding} text; name its encoding, such as --encoding {other}"
                )
    return ValueError(f"{path}: neither Parquet nor CSV, as it is not text")
