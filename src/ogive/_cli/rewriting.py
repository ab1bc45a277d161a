"""`ogive bucketize`, and the row-for-row copying that it shares with `ogive predict`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from ogive._base.caching import cached_property
from ogive._base.threads import spans
from ogive._binning.bins import Bins, schema_of
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import Format
from ogive._input import Kind, Schema
from ogive._input.reading.cells.arrow_types import no_rows
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader


@dataclass(frozen=True)
class Rewrite:
    """The kept columns, with those that `compute` makes of `inputs` in their place or after."""

    title: str
    schema: Schema  # of the inputs, which have names
    compute: Callable[[pa.Table], dict[str, pa.Array]]
    choose_kept: Callable[[TableReader], Sequence[str]]
    basis: bytes  # all that `compute` and `choose_kept` depend on
    categories: Sequence[Collection[object] | None]  # of each input
    vacant: Collection[int] = ()  # the inputs whose kind does not matter
    most_rows: int | None = None  # that `compute` is given at a time

    @property
    def inputs(self) -> Sequence[str]:
        return self.schema.names or ()

    @cached_property
    def results(self) -> dict[str, pa.Array]:
        """The computed columns, without rows."""
        return self.compute(no_rows(dict.fromkeys(self.inputs, Kind.NUMBER)))

    def tables(
        self, reader: TableReader, form: Format, without: Collection[str] = ()
    ) -> Iterator[pa.Table]:
        reader.expect(self.schema, self.vacant)
        reader.keep_categories(self.inputs, self.categories)
        kept = [name for name in self.choose_kept(reader) if name not in without]
        batches = reader.batches([*self.inputs, *kept])
        owners = reader.chooser.owners
        types = {name: owners.get(name, reader.sources[0]).type_of(name) for name in kept}
        blanks = {name: pa.nulls(0, kind) for name, kind in types.items()}
        empty = pa.table(blanks | self.results)
        if not (names := [name for name in empty.schema.names if name not in without]):
            raise ValueError(f"{reader.sources[0].path}: it has only its folders' columns")
        rows = 0
        with progress_bar(self.title) as show:
            for batch, share in batches:
                inputs, copies = reader.table(batch, self.inputs), {}
                for name in set(kept).difference(self.results):
                    cells, kind = batch.cells.column(name), types[name]
                    fits = cells.type == kind or form.is_text  # which has no one schema
                    copies[name] = cells if fits else _recast(batch, name, kind)
                for part in spans(inputs.num_rows, self.most_rows or inputs.num_rows + 1):
                    columns = {name: cells[part] for name, cells in copies.items()}
                    yield pa.table(columns | self.compute(inputs[part])).select(names)
                rows += batch.cells.num_rows
                show(share, rows)
        if not rows:
            yield empty.select(names)


def bucketizing(bins: Bins) -> Rewrite:
    columns = bins.columns or []

    def codes(table: pa.Table) -> dict[str, pa.Array]:
        return dict(zip(columns, map(pa.array, bins.transform(table).T), strict=True))

    def every_column(reader: TableReader) -> list[str]:
        """A struct with a coded field gives way to its fields."""
        order = dict.fromkeys(reader.sources[0].schema.names)
        for source in reader.sources:
            extra = [name for name in source.schema.names if name not in order]
            if extra and not reader.dialect.allow_absent:
                raise ValueError(
                    f"{source.path}: column {min(extra)!r} is not in the first file; "
                    "--allow-absent leaves its cells empty there"
                )
            order |= dict.fromkeys(extra)
        coded, leaves = {*columns}, {name: [*reader.chooser.leaves([name])] for name in order}
        return [
            each
            for name in order
            for each in ([name] if coded.isdisjoint(leaves[name]) else leaves[name])
        ]

    basis = bins.to_json().encode()
    return Rewrite("Bucketizing", schema_of(bins), codes, every_column, basis, bins.categories)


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
