"""Where results go, and in which format. A file appears whole or not at all."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from ogive._cli.cells import TextGuard
from ogive._cli.json_lines import json_lines
from ogive._input.reading.locations import ARROW, CODECS, CSV, JSON_LINES, PARQUET

DASH = Path("-")  # stdin or stdout
TEXT_FORMATS = {suffix: suffix[1:] for suffix in CSV} | dict.fromkeys(JSON_LINES, "jsonl")
FORMATS = (
    TEXT_FORMATS
    | dict.fromkeys(PARQUET, "parquet")
    | dict.fromkeys(ARROW, "arrow")
    | {".arrows": "arrows"}  # a stream, where the others are files
)


@dataclass(frozen=True)
class Format:
    name: str
    codec: str | None = None

    @classmethod
    def of(cls, file_name: str) -> Self | None:
        """The format that a name ends in. Only text is packed."""
        path = Path(file_name.lower())
        codec = CODECS.get(path.suffix)
        name = TEXT_FORMATS.get(Path(path.stem).suffix) if codec else FORMATS.get(path.suffix)
        return None if name is None else cls(name, codec)

    @property
    def is_text(self) -> bool:
        return self.name in TEXT_FORMATS.values()


def partial_path(output: Path, resume: bool) -> Path:
    """Where a long run keeps its progress until `output` is complete."""
    partial = output.with_name(output.name + ".partial")
    if partial.exists() and not resume:
        raise ValueError(f"{partial} holds an unfinished run; pass --resume, or delete it")
    return partial


def refuse_terminal() -> None:
    if sys.stdout.isatty():
        raise ValueError("the result is binary, and stdout is a terminal; pipe it, or name a file")


@contextmanager
def piped() -> Iterator[Path]:
    """Yield a path to write. On success its bytes go to stdout."""
    refuse_terminal()
    with tempfile.TemporaryDirectory(prefix="ogive-") as folder:
        yield (path := Path(folder, "stdout"))
        sys.stdout.buffer.write(path.read_bytes())
        sys.stdout.buffer.flush()


def write_tables(tables: Iterable[pa.Table], file: BinaryIO, form: Format, guard: TextGuard) -> int:
    """Write one or more tables, and count their rows. Only in text may their schemas differ."""
    sizes = []

    def counted(table: pa.Table) -> pa.Table:
        sizes.append(table.num_rows)
        return _decoded(table) if form.name == "arrow" else table

    if form.is_text:
        _write_text(map(counted, tables), file, form, guard)
    else:
        _write_binary(map(counted, tables), file, form)
    return sum(sizes)


def _write_text(tables: Iterator[pa.Table], file: BinaryIO, form: Format, guard: TextGuard) -> None:
    texts: Iterator[pa.Buffer]
    if form.name == "jsonl":
        texts = chain([b""], chain.from_iterable(map(json_lines, tables)))  # a frame, if no rows
    else:
        texts = _csv(map(guard, tables), "\t" if form.name == "tsv" else ",")
    for text in texts:
        # Every one of these codecs reads consecutive frames as one stream.
        file.write(text if form.codec is None else _compress(text, form.codec))
        file.flush()


def _write_binary(tables: Iterator[pa.Table], file: BinaryIO, form: Format) -> None:
    first = next(tables)
    writers = {"parquet": pq.ParquetWriter, "arrow": pa.ipc.new_file, "arrows": pa.ipc.new_stream}
    with writers[form.name](file, first.schema) as writer:
        for table in chain([first], tables):
            if table.num_rows:
                writer.write_table(table)
                file.flush()
    file.flush()


def _decoded(table: pa.Table) -> pa.Table:
    """An Arrow file allows a column one dictionary, and each batch brings its own."""
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(index, field.name, table[index].cast(field.type.value_type))
    return table


def _csv(tables: Iterable[pa.Table], delimiter: str) -> Iterator[pa.Buffer]:
    for index, table in enumerate(tables):
        # Arrow quotes all text or none. Cells kept from a CSV file are text, numbers included.
        try:
            text = _csv_text(table, index == 0, delimiter, "none")
        except pa.ArrowInvalid:
            text = _csv_text(table, index == 0, delimiter, "needed")
        yield text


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
