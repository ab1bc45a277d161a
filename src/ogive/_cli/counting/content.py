"""What a file holds, by checks that cost ever more: its status, its two ends, and all its bytes."""

from __future__ import annotations

import hashlib
import tempfile
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq

from ogive._input.reading.locations import Location, Stored, codec_of, open_bytes, unpacked
from ogive._kernels.base.checksum import crc32_in_place

END_BYTES = 1 << 16
BLOCK_BYTES = 1 << 20
TICK_SECONDS, COARSE_TICK_SECONDS = 0.012, 2  # of a file system's clock


def stamp(path: Stored) -> str:
    """Differs after any later write, so that a file whose stamp is known need not be opened.

    A program can set the modification time, but not the change time. A second write within one
    tick of the clock would leave even that, so the tick is waited out.
    """
    status = path.stat()
    tick = TICK_SECONDS if status.st_ctime_ns % 10**9 else COARSE_TICK_SECONDS
    if 0 <= (age := time.time() - status.st_ctime_ns / 1e9) < tick:
        time.sleep(tick - age)
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def checksums(path: Location, size: int) -> tuple[str, str]:
    """Of the start of the first `size` bytes, and of both their ends."""
    length = min(size, END_BYTES)
    with open_bytes(path) as file:
        checksum = zlib.crc32(file.read(length))
        file.seek(size - length)
        return f"{checksum:08x}", f"{zlib.crc32(file.read(length), checksum):08x}"


def ends(path: Location, size: int) -> str:
    return checksums(path, size)[1]


def heads(path: Location, lengths: list[int]) -> Iterator[tuple[int, str]]:
    """The checksum of its start, once unpacked, for each of these rising lengths that it has."""
    with unpacked(path) as stream:
        text, checksum, start = stream.read(END_BYTES), 0, 0
    for length in lengths:
        if length > len(text):
            return
        checksum, start = zlib.crc32(text[start:length], checksum), length
        yield length, f"{checksum:08x}"


@contextmanager
def plain(path: Location, size: int) -> Iterator[Location]:
    """The file itself, or a temporary one with more than `size` of its unpacked bytes, or all."""
    if codec_of(path) is None:
        yield path
        return
    with unpacked(path) as stream, tempfile.NamedTemporaryFile() as copy:
        while copy.tell() <= size and copy.write(stream.read(BLOCK_BYTES)):
            copy.flush()
        yield Path(copy.name)


def digest(
    path: Location, size: int, columns: Collection[str] | None, stop: Event | None = None
) -> str | None:
    """A hash of those of the first `size` bytes that bear on `columns`, or None if stopped."""
    block = memoryview(bytearray(min(size, BLOCK_BYTES)))
    with open_bytes(path) as file:
        # CRC-32 is several times faster, but too short by itself to tell many small files apart.
        hashed, spans = hashlib.sha256(head := file.read(min(size, END_BYTES))), [(0, size)]
        if head.startswith(b"PAR1") and size > BLOCK_BYTES and columns is not None:
            with suppress(pa.ArrowInvalid, OSError):  # text may begin with those letters
                spans = _column_spans(pq.read_metadata(file), size, {*columns})
        for start, end in spans:
            file.seek(start)
            for offset in range(start, end, BLOCK_BYTES):
                if stop is not None and stop.is_set():
                    return None
                length = file.readinto(block[: end - offset])
                hashed.update(crc32_in_place(block[:length]).to_bytes(4))
    return hashed.hexdigest()[:32]


def _column_spans(metadata: pq.FileMetaData, size: int, columns: set[str]) -> list[tuple[int, int]]:
    """Of a Parquet file, the footer and these columns: the job reads no more."""
    schema = metadata.schema
    indexes = [index for index in range(len(schema)) if schema[index].path in columns]
    spans = [(size - 8 - metadata.serialized_size, size)]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, indexes):
            offsets = chunk.dictionary_page_offset, chunk.data_page_offset
            start = min(filter(None, offsets), default=0)
            spans.append((start, min(start + chunk.total_compressed_size, size)))
    return spans


def pipe_checksum(path: Location) -> str:
    """What a pipe would have summed, had the file come through it."""
    checksum = 0
    with open_bytes(path) as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def ends_line_at(path: Location, size: int) -> bool:
    """Whether a line break stands just before or after the first `size` bytes, once unpacked."""
    codec, last = codec_of(path), b""
    start = 0 if codec else max(size - 4, 0)
    with open_bytes(path) as file:
        old = pa.input_stream(file.get_stream(start, size - start), codec)
        while block := old.read(BLOCK_BYTES):
            last = (last + block)[-4:]
        first = pa.input_stream(file.get_stream(size, file.size() - size), codec).read(4)
    around = last.rstrip(b"\0")[-1:] + first.lstrip(b"\0")[:1]  # UTF-16 and UTF-32 pad with zeros
    return b"\n" in around or b"\r" in around
