"""Which format a file has: by `--format`, or else by its name, or else by its first bytes."""

import re

from ogive._input.reading import arrow_ipc
from ogive._input.reading.delimited import CsvSource
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.json_lines import JsonSource
from ogive._input.reading.locations import (
    ARROW,
    CSV,
    JSON_LINES,
    Location,
    format_suffix,
    suffix_of,
    unpacked,
)
from ogive._input.reading.parquet import ParquetSource, is_parquet
from ogive._input.reading.source import Source, naming

ARCHIVES = {".zip", ".xz", ".7z", ".tar", ".tgz"}
JSON_START = re.compile(r'\ufeff?\s*(\[\s*)?\{\s*["}]')


def open_source(path: Location, dialect: Dialect) -> Source:
    if suffix_of(path) in ARCHIVES:
        raise ValueError(f"{path}: unpack it first; only .gz, .bz2, .zst and .lz4 are read packed")
    with naming(path):
        name = dialect.format or _find_format(path, dialect.encoding)
    if name == "parquet":
        return ParquetSource(path)
    if name == "arrow":
        return arrow_ipc.ArrowSource(path)
    return JsonSource(path, dialect) if name == "jsonl" else CsvSource(path, dialect)


def _find_format(path: Location, encoding: str) -> str:
    suffix = format_suffix(path)
    if suffix in JSON_LINES:
        return "jsonl"
    if is_parquet(path):
        return "parquet"
    if suffix in CSV:
        return "csv"
    with unpacked(path) as stream:
        start = stream.read(256)
    if suffix in ARROW or start.startswith(arrow_ipc.MARKS):
        return "arrow"
    return "jsonl" if JSON_START.match(start.decode(encoding, "ignore")) else "csv"
