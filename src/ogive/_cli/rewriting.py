"""`ogive bucketize`, and the row-for-row copying that it shares with `ogive predict`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from ogive._binning.bins import Bins
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import write_tables
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader, no_rows

Compute = Callable[[pa.Table], dict[str, pa.Array]]


def bucketize_files(
    reader: TableReader, bins: Bins, columns: list[str], output: Path | None, escape: bool
) -> None:
    def codes(numbers: pa.Table) -> dict[str, pa.Array]:
        return dict(zip(columns, map(pa.array, bins.transform(numbers).T), strict=True))

    order = reader.sources[0].schema.names
    for source in reader.sources:
        if extra := sorted(set(source.schema.names).difference(order)):
            raise ValueError(f"{source.path}: column {extra[0]!r} is not in the first file")
    write_tables(rewrite(reader, columns, codes, order, "Bucketizing"), output, escape)


def rewrite(
    reader: TableReader, inputs: Sequence[str], compute: Compute, kept: Sequence[str], title: str
) -> Iterator[pa.Table]:
    """The `kept` columns, with those that `compute` makes of `inputs` in their place or after."""
    batches = reader.batches([*inputs, *kept])
    first = reader.sources[0].schema
    empty = pa.table(
        {name: pa.nulls(0, first.field(name).type) for name in kept} | compute(no_rows(inputs))
    )
    rows = 0
    with progress_bar(title) as show:
        for batch, share in batches:
            columns = compute(reader.numbers(batch, inputs))
            for name in set(kept).difference(columns):
                cells, kind = batch.cells.column(name), first.field(name).type
                columns[name] = cells if cells.type == kind else _recast(batch, name, kind)
            if batch.cells.num_rows:
                yield pa.table(columns).select(empty.schema.names)
            rows += batch.cells.num_rows
            show(share, rows)
    if not rows:
        yield empty


def _recast(batch: FileRows, name: str, kind: pa.DataType) -> pa.Array:
    """A later file's column in the first file's type, if that loses nothing."""
    cells = batch.cells.column(name)
    if pa.types.is_null(cells.type):
        return pa.nulls(len(cells), kind)
    with suppress(pa.ArrowException):
        if (recast := cells.cast(kind)).cast(cells.type).equals(cells):
            return recast
    raise ValueError(
        f"{batch.source.path}: column {name!r} holds {cells.type}, but {kind} in the first file"
    )
