"""CSV files, a block at a time. Every cell is read as text, so no type is guessed from a sample."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.errors import ReadError
from ogive._base.notes import plural, shorten
from ogive._base.wording import Clause, option
from ogive._input.reading.csv.blocks import read_blocks
from ogive._input.reading.csv.footer import MOST_NOTES, footnotes, last_rows, subtotal_above
from ogive._input.reading.csv.layout import Layout
from ogive._input.reading.csv.parser import Block
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.live import tolerant
from ogive._input.reading.locations import Location
from ogive._input.reading.source import FileRows, Source, naming
from ogive._input.reading.text import MAX_LINE, text_size

BLOCK_BYTES = MAX_LINE  # a stopped `ogive train` knows its data by these cuts


class CsvSource(Source):
    has_types = has_nulls = False

    def __init__(self, path: Location, dialect: Dialect, *, is_hive: bool = False) -> None:
        if is_hive:
            header = bool(dialect.header)
            dialect = replace(dialect, delimiter="\x01", header=header, keep_footer=True)
        self.dialect, self.layout = dialect, Layout(path, dialect, is_hive)
        super().__init__(path, pa.schema([(name, pa.string()) for name in self.layout.names]))
        self.indexes = self.layout.indexes
        self._hidden = set(self.layout.spare)
        self._footer: tuple[int, int] | None = None  # where one seems to begin, and its rows
        self.reveal(())

    def reveal(self, names: Collection[str]) -> None:
        self._hidden.difference_update(names)
        shown = [name for name in self.layout.names if name not in self._hidden]
        if shown != self.schema.names:
            self.schema = pa.schema([(name, pa.string()) for name in shown])

    def about_row(self, row: int | None) -> Clause:
        if self._footer and (row is None or row >= self._footer[0]):
            start, count = self._footer
            return f"if the data end above row {start}, pass " + option(skip_footer=count)
        return self.layout.other_start(row)

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        if self.layout.title is not None:
            title = shorten(self.layout.title)
            self.note_once("title", f"{self.path}: passed over the title {title!r}")
        if len(self.layout.names) > self.layout.header_width:
            self.note_once("end", f"{self.path}: passed over the separator that ends each row")
        with naming(self.path):
            size = text_size(self.path)
        n_blank = length = 0
        for block in filter(lambda block: len(block.rows), self._body()):
            cells, rows, position = block.cells, block.rows, int(block.rows[-1])
            if not length and self.layout.delimiter == ";" and not self.dialect.decimal:
                self._check_dots(cells)
            # A cell's offset takes 4 bytes, where the file has a delimiter of 1.
            length += cells.nbytes - 3 * cells.num_rows * cells.num_columns
            if position <= after:
                continue
            keep, before = (rows > after) & ~self._with_hidden_cells(block), n_blank
            if not (self.dialect.keep_blank_rows or len(self.layout.names) == 1):
                n_blank += int((blank := block.blank & keep).sum())
                keep &= ~blank
            if not keep.all():
                cells, rows = cells.filter(pa.array(keep)), rows[keep]
            share = min(length / size, 1)
            yield FileRows(self, cells.select(columns), rows, position, share, n_blank - before)
        if n_blank:
            remedy = option(keep_blank_rows=True) + " reads them as missing values"
            passed = f"{self.path}: passed over {plural(n_blank, 'blank row')}"
            self.note_once("blank", passed, remedy)

    def _body(self) -> Iterator[Block]:
        """The blocks above the footer. Each is held until it is known to lie above it."""
        n_footer = self.dialect.skip_footer
        n_last = n_footer + MOST_NOTES + 1
        held: list[Block] = []
        for block in read_blocks(self.layout, BLOCK_BYTES):
            if block is None:  # a pause, at which no row may wait
                while held and not n_footer:
                    yield self._above(held.pop(0), np.inf)
                continue
            held.append(block)
            while len(held) > 1:
                n_below = sum((~each.blank).sum() + len(each.ragged) for each in held[1:])
                if n_below < (n_last if len(held) < 4 else n_footer):
                    break
                yield self._above(held.pop(0), np.inf)
        last = last_rows(held, self.layout.delimiter, n_last)
        footer, notes = last[:n_footer], footnotes(last[n_footer:], held, self.dialect)
        pipe = tolerant(self.path)
        if pipe and pipe.is_cut:  # these are not its last rows
            notes = []
        if notes:
            self._footer = notes[-1][0].row, n_footer + len(notes)
        end = footer[-1].row if footer else np.inf
        is_lone_column = len(self.layout.names) == 1 and not self.dialect.keep_blank_rows
        if is_lone_column and last and last[0].row + 1 in held[-1].rows[-1:]:
            end = min(end, last[0].row + 1)  # one blank line at the end is no missing cell
        held = [self._above(block, end) for block in held]
        doubts = [(ending.row, label) for ending, label in reversed(notes) if label]
        other = "if it is data, pass " + option(keep_footer=True)
        for row, label in () if self.dialect.keep_footer else doubts:
            problem = f"{shorten(label)!r} reads like a total or a note, and not like data"
            error = ReadError(problem, self.about_row(row), other, file=self.path, row=row)
            if not pipe:
                raise error
            pipe.reject(error, np.concatenate([block.rows[block.rows >= row] for block in held]))
            held = [self._above(block, row) for block in held]
        if not self.dialect.keep_footer and (subtotal := subtotal_above(footer, held)):
            problem = f"{shorten(subtotal)!r} reads like a subtotal; delete all such rows"
            raise ReadError(problem, other, file=self.path)
        if footer:
            count, first = plural(len(footer), "row"), shorten(footer[-1].text)
            self.note_once("footer", f"{self.path}: passed over {count} at the end, from {first!r}")
        yield from held

    def _above(self, block: Block, end: float) -> Block:
        """Its rows before row `end`, none of which may be ragged, except in a live pipe."""
        for row, text, width in block.ragged:
            if row < end:
                cells = f"{plural(width, 'cell')}, not {len(self.layout.names)}"
                remedy = self.about_row(row) or "correct the row"
                error = ReadError(f"{shorten(text)!r} has {cells}", remedy, file=self.path, row=row)
                if not (pipe := tolerant(self.path)):
                    raise error
                pipe.reject(error, [each.row for each in block.ragged if each.row < end])
                break
        count = int(block.rows.searchsorted(end))
        return Block(block.cells[:count], block.rows[:count], [])

    def _with_hidden_cells(self, block: Block) -> NDArray[np.bool_]:
        """The rows that fill a column which began empty. Only a live pipe goes on without them."""
        is_bad = np.zeros(len(block.rows), bool)
        for name in sorted(self._hidden):
            text = pc.utf8_trim_whitespace(block.cells.column(name))
            if not (is_filled := np.asarray(pc.not_equal(text, "")) & ~is_bad).any():
                continue
            index = int(is_filled.argmax())
            cell, row = repr(shorten(text[index].as_py())), block.rows[index]
            if self.layout.names.index(name) >= self.layout.header_width:
                problem = f"{cell} stands beyond the header's last cell; correct the row"
                error = ReadError(problem, file=self.path, row=row)
            elif self.is_read_whole:
                problem = f"{cell} stands in a column that has no name and begins empty"
                remedy = "name it in a header, or choose the columns with " + option(columns=...)
                error = ReadError(problem, remedy, file=self.path, row=row, column=name)
            else:
                continue
            if not (pipe := tolerant(self.path)):
                raise error
            pipe.reject(error, block.rows[is_filled])
            is_bad |= is_filled
        return is_bad

    def _check_dots(self, cells: pa.RecordBatch) -> None:
        """Where semicolons separate cells, 1.234 is as likely to be a thousand as one."""
        text = pc.utf8_trim_whitespace(pa.chunked_array(cells.columns))
        dotted = text.filter(pc.match_substring_regex(text, r"^-?[0-9]*\.[0-9]+$"))
        if pc.all(pc.match_substring_regex(dotted, r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$")).as_py():
            raise ReadError(
                f"the dot in {dotted[0].as_py()!r} may begin a fraction or group thousands",
                "pass " + option(decimal=".") + " or else " + option(decimal=",", thousands="."),
                file=self.path,
            )
