"""`ogive bucketize`, and the row-for-row copying that it shares with `ogive predict`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ogive._binning.bins import Bins
from ogive._cli.terminal import progress_bar
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader, no_rows


@dataclass(frozen=True)
class Rewrite:
    """The kept columns, with those that `compute` makes of `inputs` in their place or after."""

    title: str
    inputs: Sequence[str]
    compute: Callable[[pa.Table], dict[str, pa.Array]]
    choose_kept: Callable[[TableReader], Sequence[str]]
    basis: bytes  # all that `compute` and `choose_kept` depend on

    @cached_property
    def results(self) -> dict[str, pa.Array]:
        """The computed columns, without rows."""
        return self.compute(no_rows(self.inputs))

    def tables(
        self, reader: TableReader, *, one_schema: bool, without: Collection[str] = ()
    ) -> Iterator[pa.Table]:
        kept = [name for name in self.choose_kept(reader) if name not in without]
        batches = reader.batches([*self.inputs, *kept])
        first = reader.sources[0].schema
        blanks = {name: pa.nulls(0, first.field(name).type) for name in kept}
        empty = pa.table(blanks | self.results)
        if not (names := [name for name in empty.schema.names if name not in without]):
            raise ValueError(f"{reader.sources[0].path}: it has only its folders' columns")
        rows = 0
        with progress_bar(self.title) as show:
            for batch, share in batches:
                columns = self.compute(reader.numbers(batch, self.inputs))
                for name in set(kept).difference(columns):
                    cells, kind = batch.cells.column(name), first.field(name).type
                    fits = cells.type == kind or not one_schema
                    columns[name] = cells if fits else _recast(batch, name, kind)
                if batch.cells.num_rows:
                    yield pa.table(columns).select(names)
                rows += batch.cells.num_rows
                show(share, rows)
        if not rows:
            yield empty.select(names)


def bucketizing(bins: Bins, columns: list[str]) -> Rewrite:
    def codes(numbers: pa.Table) -> dict[str, pa.Array]:
        return dict(zip(columns, map(pa.array, bins.transform(numbers).T), strict=True))

    return Rewrite("Bucketizing", columns, codes, _every_column, bins.to_json().encode())


def _every_column(reader: TableReader) -> list[str]:
    order: list[str] = reader.sources[0].schema.names
    for source in reader.sources:
        if extra := sorted(set(source.schema.names).difference(order)):
            raise ValueError(f"{source.path}: column {extra[0]!r} is not in the first file")
    return order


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
