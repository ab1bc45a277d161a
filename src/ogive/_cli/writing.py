"""Where results go. A file appears whole or not at all."""

import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from ogive._base.files import replacing
from ogive._cli.cells import TextGuard
from ogive._input.reading.paths import CSV, PARQUET, codec_of, format_suffix


def partial_path(output: Path, resume: bool) -> Path:
    """Where a long run keeps its progress until `output` is complete."""
    partial = output.with_name(output.name + ".partial")
    if partial.exists() and not resume:
        raise ValueError(f"{partial} holds an unfinished run; pass --resume, or delete it")
    return partial


def write_tables(tables: Iterable[pa.Table], output: Path | None, escape: bool) -> None:
    """Write one or more tables in the format that `output` names; without it, CSV to stdout."""
    if output is None:
        guard = TextGuard(escape, sys.stdout.isatty())
        _write_csv(map(guard, tables), sys.stdout.buffer, ",", None)
    elif output.suffix.lower() in PARQUET:
        with replacing(output) as draft, draft.open("wb") as file:
            _write_parquet(tables, file)
    elif format_suffix(output) in CSV:
        with replacing(output) as draft, draft.open("wb") as file:
            delimiter = "\t" if format_suffix(output) == ".tsv" else ","
            _write_csv(map(TextGuard(escape, False), tables), file, delimiter, codec_of(output))
    else:
        raise ValueError(f"{output}: end the name in .parquet, .csv or .tsv to choose a format")


def _write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    tables = iter(tables)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            if table.num_rows:
                writer.write_table(table)


def _write_csv(
    tables: Iterable[pa.Table], file: BinaryIO, delimiter: str, codec: str | None
) -> None:
    for index, table in enumerate(tables):
        # Arrow quotes all text or none. Cells kept from a CSV file are text, numbers included.
        try:
            text = _csv_text(table, index == 0, delimiter, "none")
        except pa.ArrowInvalid:
            text = _csv_text(table, index == 0, delimiter, "needed")
        # Every one of these formats reads consecutive frames as one stream.
        file.write(text if codec is None else _compress(text, codec))
        file.flush()


def _csv_text(table: pa.Table, header: bool, delimiter: str, quoting: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=header, delimiter=delimiter, quoting_style=quoting)
    csv.write_csv(table, sink, options)
    return sink.getvalue()


def _compress(text: pa.Buffer, codec: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, codec) as stream:
        stream.write(text)
    return sink.getvalue()
