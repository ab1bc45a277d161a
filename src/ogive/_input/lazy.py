"""Lazy frames, datasets and readers, in batches whose size follows from their columns alone."""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import narwhals as nw

from ogive._base.threads import importing
from ogive._input.frames import wrap

BATCH_CELLS = 2**22
_PIECE_ROWS = 2**16  # asked of the other library, which holds several at once


def is_dask(source: Any) -> bool:
    return hasattr(type(source), "__dask_graph__")


def is_lazy(source: Any) -> bool:
    if is_dask(source):
        return True
    if isinstance(wrapped := wrap(source), nw.DataFrame | nw.Series):
        return False
    marks = "__arrow_c_stream__", "to_batches", "iter_batches"
    return isinstance(wrapped, nw.LazyFrame) or any(hasattr(type(source), each) for each in marks)


def lazy_batches(source: Any, wanted: Collection[str] | None) -> Iterator[Any]:
    """At least one table, with the `wanted` columns that it has."""
    if is_dask(source):
        raise TypeError("the source is a Dask collection: use ogive.dask, or pass its partitions")
    if isinstance(frame := wrap(source), nw.LazyFrame) and wanted is not None:
        places = {name: place for place, name in enumerate(frame.collect_schema().names())}
        source = frame.select(nw.nth([places[n] for n in _holding([*places], wanted)])).to_native()
    polars = sys.modules.get("polars")
    if polars and isinstance(source, polars.LazyFrame):
        if not hasattr(source, "collect_batches"):
            raise TypeError("this Polars cannot yield a lazy frame's batches: upgrade to 1.34")
        empty = polars.DataFrame(schema=source.collect_schema())
        pieces = source.collect_batches(chunk_size=min(_batch_rows(empty), _PIECE_ROWS))
        return even_batches(empty, pieces, polars.concat)
    with importing:
        import pyarrow as pa

    reader = _arrow_reader(source, wanted)
    tables = (pa.Table.from_batches([batch]) for batch in reader)
    return even_batches(reader.schema.empty_table(), tables, pa.concat_tables)


def _arrow_reader(source: Any, wanted: Collection[str] | None) -> Any:
    with importing:
        import pyarrow as pa

    if hasattr(source, "iter_batches"):  # a Parquet file
        schema = source.schema_arrow
        names = _holding(schema.names, wanted)
        batches = source.iter_batches(_PIECE_ROWS, columns=names)
        return pa.RecordBatchReader.from_batches(pa.schema(map(schema.field, names)), batches)
    if hasattr(source, "scanner"):  # a dataset, which would otherwise read far ahead
        with importing:
            import pyarrow.dataset as ds

        options = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
        is_parquet = isinstance(getattr(source, "format", None), ds.ParquetFileFormat)
        source = source.scanner(
            columns=_holding(source.schema.names, wanted),
            batch_size=_PIECE_ROWS,
            batch_readahead=0,
            fragment_readahead=1,
            fragment_scan_options=options if is_parquet else None,
            use_threads=False,
        )
    if hasattr(source, "to_reader"):
        return source.to_reader()
    for name in ("to_arrow_reader", "fetch_arrow_reader"):  # DuckDB's own are a million rows
        if hasattr(type(source), name):
            return getattr(source.project("*"), name)(_PIECE_ROWS)  # version 1.1 runs each once
    return pa.RecordBatchReader.from_stream(source)


def _holding(names: Sequence[str], wanted: Collection[str] | None) -> list[str]:
    """The columns that are wanted or may have a wanted field; all, if one is not there."""
    if wanted is None:
        return list(names)
    present, holders = {*names}, set()
    for key in wanted:
        tops = {key[: dot.start()] for dot in re.finditer(r"\.|\Z", key)} & present
        holders |= tops or present
    return [name for name in names if name in holders]


def _batch_rows(table: Any) -> int:
    return max(BATCH_CELLS // max(int(table.shape[1]), 4), 1)


def even_batches(
    empty: Any, pieces: Iterable[Any], join: Callable[[list[Any]], Any]
) -> Iterator[Any]:
    """Engines cut their results differently from run to run, and a sketch's bytes follow cuts."""
    size, held, n_held, has_given = _batch_rows(empty), [], 0, False
    for piece in pieces:
        held.append(piece)
        n_held += len(piece)
        while n_held >= size:
            whole = join(held)
            yield whole[:size]
            held, n_held, has_given = [whole[size:]], n_held - size, True
    if n_held or not has_given:
        yield join(held) if n_held else empty
