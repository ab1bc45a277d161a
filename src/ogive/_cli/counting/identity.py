"""How a file is recognized: by its status, its bytes, its first rows and its place."""

import hashlib
import os
import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from threading import Event

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ogive._input.reading.arrow_types import is_text
from ogive._input.reading.locations import Stored, open_bytes
from ogive._input.reading.urls import Remote

END_BYTES = 1 << 16
BLOCK_BYTES = 1 << 20
OPENING_ROWS, OPENING_COLUMNS = 1024, 32
COMMON = "="  # marks rows of constants and row numbers, which any two files may well share
SHORT_STEPS = 3  # the whole checksum of 1, 2 or 4 rows could confirm a guess at their cells

PARTITION = re.compile(r".+=.*|\d[\d_.T-]*")  # day=1, 2024-01-31, 07
DATE = re.compile(r"(?<![0-9a-f])(?:19|20)\d\d[-_]?[01]\d[-_]?[0-3]\d(?![0-9a-f])")
NESTED_DATE = re.compile(r"/(?:19|20)\d\d/[01]\d/[0-3]\d$")
GENERATED = re.compile(r"^part\b|^data[-_]\d|[0-9a-f]{8}-[0-9a-f]{4}|[0-9a-f]{32}")


def stamp(path: Stored) -> str:
    """Differs after any write: a program can set the modification time, but not the change time."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def fingerprint(path: Stored) -> str:
    """Size, modification time and a checksum of both ends."""
    status = path.stat()
    with path.open("rb") as file:
        checksum = zlib.crc32(file.read(END_BYTES))
        file.seek(max(status.st_size - END_BYTES, 0))
        checksum = zlib.crc32(file.read(END_BYTES), checksum)
    return f"{status.st_size}-{status.st_mtime_ns}-{checksum:08x}"


def digest(path: Stored, columns: Collection[str], stop: Event | None = None) -> str | None:
    """A hash of every byte that bears on `columns`, or None if stopped.

    A large file at a URL has none if its server tells of changes: that would be a second download.
    """
    if isinstance(path, Remote) and path.has_version and path.stat().st_size > 2 * END_BYTES:
        return None
    hashed, block = hashlib.sha256(), memoryview(bytearray(BLOCK_BYTES))
    with path.open("rb") as file:
        # CRC-32 is several times faster, but too short by itself to tell many small files apart.
        hashed.update(head := file.read(END_BYTES))
        for start, end in _spans(path, columns, head.startswith(b"PAR1")):
            file.seek(start)
            for offset in range(start, end, BLOCK_BYTES):
                if stop is not None and stop.is_set():
                    return None
                size = file.readinto(block[: end - offset])  # type: ignore[attr-defined]
                hashed.update(zlib.crc32(block[:size]).to_bytes(4))
    return hashed.hexdigest()[:32]


def _spans(path: Stored, columns: Collection[str], is_parquet: bool) -> list[tuple[int, int]]:
    """Of a large Parquet file, only the footer and these columns: the job reads no more."""
    size = path.stat().st_size
    if is_parquet and size > BLOCK_BYTES:
        with suppress(pa.ArrowException, OSError), open_bytes(path) as file:
            metadata, wanted = pq.read_metadata(file), set(columns)
            schema = metadata.schema
            indexes = [index for index in range(len(schema)) if schema[index].path in wanted]
            spans = [(size - 8 - metadata.serialized_size, size)]
            for group in map(metadata.row_group, range(metadata.num_row_groups)):
                for chunk in map(group.column, indexes):
                    offsets = chunk.dictionary_page_offset, chunk.data_page_offset
                    start = min(filter(None, offsets), default=0)
                    spans.append((start, min(start + chunk.total_compressed_size, size)))
            return spans
    return [(0, size)]


def opening(numbers: pa.Table) -> str:
    """Checksums of the first 1, 2, 4, ... rows, which outlast growth and a change of format."""
    head = numbers.slice(0, OPENING_ROWS)
    names = sorted(head.schema.names)[:OPENING_COLUMNS]
    rows = np.empty((head.num_rows, len(names)), "<f8")
    for index, name in enumerate(names):
        rows[:, index] = _as_floats(head[name])
    rows[np.isnan(rows)] = np.nan
    is_constant = rows.view("<u8") == rows[:1].view("<u8")
    is_counter = (rows == rows[:1] + np.arange(len(rows))[:, None]) & np.isin(rows[:1], (0, 1))
    runs = [np.logical_and.accumulate(each).sum(axis=0) for each in (is_constant, is_counter)]
    n_common = int(np.maximum(*runs).min())
    return " ".join(
        f"{COMMON * (1 << step <= n_common)}{zlib.crc32(rows[: 1 << step].tobytes()):08x}"
        for step in range(len(rows).bit_length())
    )


def shortened(step: str) -> str:
    """An opening's checksum, cut to 12 bits."""
    return step[: 3 + step.startswith(COMMON)]


def opening_to_save(opening: str) -> str:
    """The last checksum stays whole: a file that short has told as much by its fingerprint."""
    steps = opening.split()
    n_short = max(min(SHORT_STEPS, len(steps) - 1), 0)
    return " ".join([*map(shortened, steps[:n_short]), *steps[n_short:]])


def _as_floats(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    """Text stands as its checksum, and a time as its count of ticks."""
    if is_text(cells.type):
        texts = cells.to_pylist()
        return np.array([np.nan if text is None else zlib.crc32(text.encode()) for text in texts])
    if pa.types.is_temporal(cells.type):
        cells = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    return np.asarray(cells.cast(pa.float64(), safe=False))


def partitions(parts: tuple[str, ...]) -> tuple[str, ...]:
    """The folders right above a file that say which rows it holds."""
    start = len(parts) - 1
    while start and PARTITION.fullmatch(parts[start - 1]):
        start -= 1
    return parts[start:-1]


def is_one_day(folder: str) -> bool:
    """Whether a folder is named for a date, as 2024-01-31 and 2024/01/31 are."""
    return bool(DATE.search(os.path.basename(folder)) or NESTED_DATE.search(folder))


def is_partition(folder: str) -> bool:
    """Whether a folder's name says that one job writes all of its files."""
    name = os.path.basename(folder)
    return "=" in name or bool(DATE.fullmatch(name) or NESTED_DATE.search(folder))
