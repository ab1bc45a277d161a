"""The rows of a CSV file, in blocks of text cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._input.reading.csv_reader import read_csv
from ogive._input.reading.layout import Layout
from ogive._input.reading.pipes import KEPT_BYTES, Pipe
from ogive._input.reading.source import naming
from ogive._input.reading.text import MAX_LINE, open_text, read_lines


@dataclass(frozen=True)
class Block:
    cells: pa.RecordBatch
    rows: NDArray[np.int64]

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        blank = np.ones(self.cells.num_rows, bool)
        for column in self.cells.columns:
            blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
            if not blank.any():
                break
        return blank


class Ragged(NamedTuple):
    """A row of the wrong width."""

    row: int
    text: str
    width: int


@dataclass
class Parser:
    """One pass over a file. It sets ragged rows aside, and ends early at `most_ragged` of them."""

    layout: Layout
    block_bytes: int
    most_ragged: int
    ragged: list[Ragged] = field(default_factory=list)
    last: int = 0  # the number of the last row given out
    is_spaced: bool = False

    def blocks(self) -> Iterator[Block]:
        self.last = self.layout.lines_before_data
        self.is_spaced = self.layout.is_spaced
        if not self.is_spaced:
            with naming(self.layout.path):
                yield from self._plain_blocks()
        if self.is_spaced:
            yield from self._spaced_blocks()

    @property
    def _schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.layout.names])

    def _set_aside(self, row: Ragged) -> bool:
        """Whether to go on."""
        if row.text.replace(self.layout.delimiter, "").strip():
            self.ragged.append(row)
        return len(self.ragged) < self.most_ragged

    def _plain_blocks(self) -> Iterator[Block]:
        layout, n_blocks = self.layout, 0
        dropped: list[int] = []
        spaced_quote = re.compile(f'(^|{re.escape(layout.delimiter)}) +"')

        def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
            if spaced_quote.search(row.text) or (layout.delimiter == " " and row.text.strip()):
                self.is_spaced = True
                return "error"
            dropped.append(row.number)
            goes_on = self._set_aside(Ragged(row.number, row.text, row.actual_columns))
            return "skip" if goes_on else "error"

        try:
            for cells in read_csv(
                layout.path,
                arrow_csv.ReadOptions(
                    column_names=layout.names,
                    skip_rows=layout.lines_before_data,
                    block_size=self.block_bytes,
                    encoding=layout.dialect.encoding,
                    use_threads=False,  # or ragged rows come without their numbers
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged_row,
                ),
                arrow_csv.ConvertOptions(column_types=self._schema, check_utf8=False),
            ):
                _check_text(cells)
                n_blocks += 1
                if cells.num_rows:
                    rows = np.arange(self.last + 1, self.last + 1 + cells.num_rows + len(dropped))
                    if dropped:
                        rows = rows[~np.isin(rows, dropped)][: cells.num_rows]
                    self.last = int(rows[-1])
                    dropped[:] = [number for number in dropped if number > self.last]
                    yield Block(cells, rows)
        except (pa.ArrowInvalid, UnicodeError):
            if not self.is_spaced and len(self.ragged) < self.most_ragged:
                self._explain(n_blocks)
                raise

    def _explain(self, n_blocks: int) -> None:
        """Arrow has one error for bytes that are not text and for a row that outgrows a block."""
        if isinstance(self.layout.path, Pipe) and (n_blocks + 4) * self.block_bytes > KEPT_BYTES:
            raise ValueError(
                f"{self.layout.path}: after row {self.last}, bytes are not "
                f"{self.layout.dialect.encoding} text, or a row is longer than 4 MiB"
            )
        with open_text(self.layout.path, self.layout.dialect.encoding) as text:
            length = sum(len(text.read(self.block_bytes)) for _ in range(n_blocks + 3))
        if length > self.block_bytes:
            raise self._too_long() from None

    def _too_long(self) -> ValueError:
        return ValueError(
            f"{self.layout.path}: a row after row {self.last} is longer than 4 MiB; "
            "is a quote left open?"
        )

    def _spaced_blocks(self) -> Iterator[Block]:
        """The rest of a file with rows like `1, "a, b"`: Arrow sees no quote after a space."""
        layout = self.layout
        self.ragged[:] = [each for each in self.ragged if each.row < self.last]
        rows: dict[int, list[str]] = {}
        length = 0
        csv.field_size_limit(MAX_LINE)
        with open_text(layout.path, layout.dialect.encoding) as text:
            lines = islice(read_lines(text, layout.path), layout.lines_before_data, None)
            try:
                # The rows already given out are passed over by the rules that counted them.
                plain = csv.reader(lines, delimiter=layout.delimiter)
                for _ in islice(plain, self.last - layout.lines_before_data):
                    pass
                spaced = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
                for number, cells in enumerate(spaced, self.last + 1):
                    if layout.delimiter == " " and cells[len(layout.names) :] == [""]:
                        cells.pop()  # spaces end the line
                    if len(cells) == len(layout.names) or not cells:
                        rows[number] = cells or [""] * len(layout.names)
                    elif not self._set_aside(
                        Ragged(number, layout.delimiter.join(cells), len(cells))
                    ):
                        return
                    length += sum(map(len, cells)) + 4 * len(layout.names)
                    if length >= self.block_bytes and rows:
                        yield self._block_of(rows)
                        rows, length = {}, 0
            except csv.Error:
                raise self._too_long() from None
        if rows:
            yield self._block_of(rows)

    def _block_of(self, rows: dict[int, list[str]]) -> Block:
        self.last = max(rows)
        columns = [pa.array(column, pa.string()) for column in zip(*rows.values(), strict=True)]
        return Block(pa.record_batch(columns, schema=self._schema), np.array(list(rows)))


def _check_text(cells: pa.RecordBatch) -> None:
    """Arrow checks cell by cell, at a tenth of a numeric file's time. ASCII needs none of that."""
    for column in cells.columns:
        if np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
            column.validate(full=True)
