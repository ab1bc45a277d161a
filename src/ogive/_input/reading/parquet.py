"""Parquet files, a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from ogive._base.errors import ReadError
from ogive._input.reading.calendars import LegacyCalendar
from ogive._input.reading.locations import (
    PARQUET,
    Location,
    open_bytes,
    open_stream,
    size_of,
    suffix_of,
)
from ogive._input.reading.remote.urls import Remote
from ogive._input.reading.source import FileRows, Source, naming

BATCH_CELLS = 1 << 22
READ_BYTES = 1 << 16  # per column; without a buffer, a whole row group is read at once


def is_parquet(path: Location) -> bool:
    """By the name, or by the mark at both ends. A CSV header may begin with the same letters."""
    with open_stream(path) as file:
        start, end = file.read(256), b""
        if (size := size_of(path)) >= 4:
            file.seek(size - 4)
            end = file.read(4)
    if start.startswith(b"PARE") and end == b"PARE":
        raise ReadError("it is encrypted Parquet; decrypt it first", file=path)
    is_marked = start.startswith(b"PAR1") and (end == b"PAR1" or b"\0" in start)
    return is_marked or suffix_of(path) in PARQUET


class ParquetSource(Source):
    def __init__(self, path: Location) -> None:
        with naming(path), open_bytes(path) as file:
            super().__init__(path, _open(file).schema_arrow)

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        batch_rows = max(BATCH_CELLS // max(len(columns), 4), 1)
        with naming(self.path), open_bytes(self.path) as file:
            size = READ_BYTES * (16 if isinstance(self.path, Remote) else 1)  # each is a request
            reader = _open(file, buffer_size=size, page_checksum_verification=True)
            calendar = LegacyCalendar(reader.metadata, self.path)
            runs = list(_runs(reader.metadata, batch_rows))
            n_rows = runs[-1][2] if runs else 0  # some writers leave the footer's own count at 0
            for groups, start, stop in runs:
                if stop <= after:
                    continue
                for cells in reader.iter_batches(batch_rows, groups, columns, use_threads=False):
                    rows = range(start + 1, start + cells.num_rows + 1)
                    start += cells.num_rows
                    if start > after:
                        yield FileRows(self, calendar.rebased(cells), rows, start, start / n_rows)


def _open(file: pa.NativeFile, **options: int) -> pq.ParquetFile:
    """Arrow would read Spark's INT96 times as nanoseconds, which wrap outside 1677 to 2262."""
    return pq.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us", **options)


def _runs(metadata: pq.FileMetaData, batch_rows: int) -> Iterator[tuple[list[int], int, int]]:
    """Row groups joined until they fill a batch, with the span of their rows."""
    groups: list[int] = []
    start = stop = 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        stop += metadata.row_group(group).num_rows
        if stop - start >= batch_rows or group == metadata.num_row_groups - 1:
            yield groups, start, stop
            groups, start = [], stop
