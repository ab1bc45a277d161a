"""Which format a file has."""

from ogive._input.reading.delimited import CsvSource
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.parquet import ParquetSource, is_parquet
from ogive._input.reading.source import Source

ARCHIVES = {".zip", ".xz", ".7z", ".tar", ".tgz"}


def open_source(path: Location, dialect: Dialect) -> Source:
    if path.suffix.lower() in ARCHIVES:
        raise ValueError(f"{path}: unpack it first; only .gz, .bz2, .zst and .lz4 are read packed")
    return ParquetSource(path) if is_parquet(path) else CsvSource(path, dialect)
