"""Which format a file has: by `--format`, or else by its name, or else by its first bytes."""

import re
from collections.abc import Sequence
from pathlib import Path

from ogive._base.errors import ReadError
from ogive._input.reading import arrow_ipc
from ogive._input.reading.csv.delimited import CsvSource
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.json.json_lines import JsonSource
from ogive._input.reading.lakes.live_files import LiveFile, LiveSource
from ogive._input.reading.locations import (
    ARROW,
    CSV,
    JSON_LINES,
    PARQUET,
    Location,
    Stored,
    codec_of,
    format_suffix,
    size_of,
    suffix_of,
    unpacked,
)
from ogive._input.reading.parquet import ParquetSource, is_parquet
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import Source, naming

ARCHIVES = {".zip", ".xz", ".7z", ".tar", ".tgz", ".deflate"}
JSON_START = re.compile(r'\ufeff?\s*(\[\s*)?\{\s*["}]')
_LATER_OBJECT = re.compile(rb'\n\{"[^"]')  # in a cell of CSV, the quote would be doubled
# How Spark and Hadoop, Hive, and Trino begin the names of their files.
PART = re.compile(r"part-([mr]-)?\d|\d{6}_\d|\d{8}_\d{6}_\d{5}_")
_PART_SUFFIXES = {"", ".json", ".txt", ".orc", ".avro", ".snappy", ".deflate"}
_SUFFIXES = {"csv": CSV, "parquet": PARQUET, "jsonl": {*JSON_LINES, ".json"}, "arrow": ARROW}
_EMPTY_PACKED_BYTES = 64


def tables_among(files: Sequence[Stored], form: str | None) -> list[Stored]:
    """Those of a folder's files that hold rows. Beside any of them, `a.json` describes them."""
    wanted = _SUFFIXES[form] if form else PARQUET | CSV | JSON_LINES | ARROW

    def is_table(file: Stored) -> bool:
        if (suffix := format_suffix(file)) in wanted or isinstance(file, LiveFile):
            return True
        if PART.match(file.name):
            return suffix in ({""} if form else _PART_SUFFIXES)
        return (
            not (suffix or form) and isinstance(file, Path) and file.is_file() and is_parquet(file)
        )

    documents = [file for file in files if format_suffix(file) == ".json" and not form]
    return [*filter(is_table, files)] or documents


def is_empty(file: Stored) -> bool:
    if codec_of(file) is None or not 0 < size_of(file) <= _EMPTY_PACKED_BYTES:
        return not size_of(file)
    with naming(file), unpacked(file) as stream:
        return not stream.read(1)


def open_source(path: Location, dialect: Dialect) -> Source:
    if isinstance(path, LiveFile):
        return LiveSource(path)
    if suffix_of(path) in ARCHIVES:
        raise ReadError("unpack it first; only .gz, .bz2, .zst and .lz4 are read packed", file=path)
    with naming(path):
        name = dialect.format or _find_format(path, dialect.encoding)
        is_part = name == "csv" and format_suffix(path) not in CSV and bool(PART.match(path.name))
        is_hive = is_part and dialect.delimiter in (None, "\x01") and b"\x01" in _start(path)
    if name == "parquet":
        return ParquetSource(path)
    if name == "arrow":
        return arrow_ipc.ArrowSource(path)
    if name == "jsonl":
        return JsonSource(path, dialect)
    return CsvSource(path, dialect, is_hive=is_hive)


def _find_format(path: Location, encoding: str) -> str:
    suffix = format_suffix(path)
    if suffix in JSON_LINES:
        return "jsonl"
    if is_parquet(path):
        return "parquet"
    if suffix in CSV:
        return "csv"
    start = _start(path)
    if suffix in (".orc", ".avro") or (start.startswith((b"ORC", b"Obj\x01")) and b"\0" in start):
        raise ReadError("ORC and Avro are not read; write it as Parquet", file=path)
    if suffix in ARROW or start.startswith(arrow_ipc.MARKS):
        return "arrow"
    has_banner = isinstance(path, Pipe) and _LATER_OBJECT.search(start)
    return "jsonl" if has_banner or JSON_START.match(start.decode(encoding, "ignore")) else "csv"


def _start(path: Location) -> bytes:
    with unpacked(path) as stream:
        return bytes(stream.read(256))
