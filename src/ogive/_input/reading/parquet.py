"""Parquet files, a batch at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ogive._input.reading.paths import PARQUET
from ogive._input.reading.source import FileRows, Source, naming

BATCH_CELLS = 1 << 22
READ_BYTES = 1 << 16  # per column; without a buffer, a whole row group is read at once


def is_parquet(path: Path) -> bool:
    """By the name, or by the mark at both ends. A CSV header may begin with the same letters."""
    with path.open("rb") as file:
        start = file.read(256)
        file.seek(max(path.stat().st_size - 4, 0))
        end = file.read()
    if start.startswith(b"PARE") and end == b"PARE":
        raise ValueError(f"{path}: it is encrypted Parquet; decrypt it first")
    is_marked = start.startswith(b"PAR1") and (end == b"PAR1" or b"\0" in start)
    return is_marked or path.suffix.lower() in PARQUET


class ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        with naming(path), pa.OSFile(os.fspath(path)) as file:
            super().__init__(path, pq.ParquetFile(file).schema_arrow)

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        batch_rows = max(BATCH_CELLS // max(len(columns), 4), 1)
        with naming(self.path), pa.OSFile(os.fspath(self.path)) as file:
            reader = pq.ParquetFile(
                file, pre_buffer=False, buffer_size=READ_BYTES, page_checksum_verification=True
            )
            runs = list(_runs(reader.metadata, batch_rows))
            n_rows = runs[-1][2] if runs else 0  # some writers leave the footer's own count at 0
            for groups, start, stop in runs:
                if stop <= after:
                    continue
                for cells in reader.iter_batches(batch_rows, groups, columns, use_threads=False):
                    rows = range(start + 1, start + cells.num_rows + 1)
                    start += cells.num_rows
                    if start > after:
                        yield FileRows(self, cells, rows, start, start / n_rows)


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
