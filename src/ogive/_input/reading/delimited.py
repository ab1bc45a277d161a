"""CSV files, a block at a time. Every cell is read as text, so no type is guessed from a sample."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.notes import plural, shorten
from ogive._input.reading.blocks import Block, Parser, Ragged
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.footer import MOST_NOTES, TOTAL, Ending, footnotes, last_rows
from ogive._input.reading.layout import find_layout
from ogive._input.reading.locations import Location
from ogive._input.reading.source import FileRows, Source, naming
from ogive._input.reading.text import MAX_LINE, text_size

BLOCK_BYTES = MAX_LINE  # a stopped `ogive train` knows its data by these cuts


class CsvSource(Source):
    has_types = has_nulls = False

    def __init__(self, path: Location, dialect: Dialect) -> None:
        self.dialect = dialect
        self.layout = find_layout(path, dialect)
        super().__init__(path, pa.schema([(name, pa.string()) for name in self.layout.names]))
        self.indexes = self.layout.indexes
        self._hidden = set(self.layout.spare)
        self._footnotes: list[Ending] = []  # known once the end is near
        self.reveal(())

    def reveal(self, names: Collection[str]) -> None:
        self._hidden.difference_update(names)
        shown = [name for name in self.layout.names if name not in self._hidden]
        if shown != self.schema.names:
            self.schema = pa.schema([(name, pa.string()) for name in shown])

    def about_row(self, row: int | None) -> str | None:
        if self._footnotes and (row is None or row >= self._footnotes[-1].row):
            return (
                f"if the data end above row {self._footnotes[-1].row}, "
                f"pass --skip-footer {len(self._footnotes)}"
            )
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
        for index, block in enumerate(self._body()):
            cells, rows = block.cells, block.rows
            # Arrow reads far ahead, so go by the cells: a 4-byte offset stands for each delimiter.
            length += cells.nbytes - 3 * cells.num_rows * cells.num_columns
            if index == 0 and self.layout.delimiter == ";" and not self.dialect.decimal:
                self._check_dots(cells)
            position = int(rows[-1])
            if position <= after:
                continue
            self._check_quotes(cells, rows)
            self._check_hidden(cells, rows)
            keep, before = rows > after, n_blank
            if not (self.dialect.keep_blank_rows or len(self.layout.names) == 1):
                n_blank += int((block.blank & keep).sum())
                keep &= ~block.blank
            if not keep.all():
                cells, rows = cells.filter(pa.array(keep)), rows[keep]
            share = min(length / size, 1)
            yield FileRows(self, cells.select(columns), rows, position, share, n_blank - before)
        for ending in self._footnotes[self.dialect.skip_footer :]:
            if ending.is_labelled:
                self.note_once(
                    "total",
                    f"Warning: {self.path}, row {ending.row}: {shorten(ending.text)!r} is counted "
                    f"as data; {self.about_row(ending.row)}",
                )
        if n_blank:
            self.note_once(
                "blank",
                f"{self.path}: passed over {plural(n_blank, 'blank row')}; "
                "--keep-blank-rows reads them as missing values",
            )

    def _body(self) -> Iterator[Block]:
        """The blocks above the footer. Each is held until it is known to lie above it."""
        if not self.layout.has_rows:
            return
        n_footer = self.dialect.skip_footer
        n_last = n_footer + MOST_NOTES + 1
        parser = Parser(self.layout, BLOCK_BYTES, most_ragged=n_last)
        held: list[Block] = []
        for block in parser.blocks():
            held.append(block)
            while len(held) > 1:
                n_below = sum(len(each.rows) - int(each.blank.sum()) for each in held[1:])
                if n_below < (n_last if len(held) < 4 else n_footer):
                    break
                if parser.ragged and parser.ragged[0].row < held[0].rows[-1]:
                    raise self._ragged(parser.ragged[0])
                yield held.pop(0)
        if len(parser.ragged) >= n_last:
            raise self._ragged(parser.ragged[0])
        last = last_rows(held, parser.ragged, self.layout.delimiter, n_last)
        self._footnotes = footnotes(last, self.layout)
        footer = last[:n_footer]
        end = footer[-1].row if footer else np.inf
        if parser.ragged and parser.ragged[0].row < end:
            raise self._ragged(parser.ragged[0])
        self._check_total(held, self._footnotes[n_footer:])
        is_lone_column = len(self.layout.names) == 1 and not self.dialect.keep_blank_rows
        if is_lone_column and last and last[0].row + 1 == held[-1].rows[-1]:
            end = min(end, held[-1].rows[-1])  # one blank line at the end is no missing cell
        if footer:
            self.note_once(
                "footer",
                f"{self.path}: passed over {plural(len(footer), 'row')} at the end, "
                f"from {shorten(footer[-1].text)!r}",
            )
        for block in held:
            if count := int((block.rows < end).sum()):
                is_whole = count == len(block.rows)
                yield block if is_whole else Block(block.cells[:count], block.rows[:count])

    def _check_total(self, blocks: Sequence[Block], counted: Sequence[Ending]) -> None:
        """A total would count as one more row. A label that earlier rows have too is a category."""
        for ending in counted:
            for place, label in enumerate(() if ending.is_ragged else ending.cells):
                if not TOTAL.fullmatch(label):
                    continue
                labels = pa.chunked_array([block.cells.column(place) for block in blocks])
                if pc.sum(pc.equal(pc.utf8_trim_whitespace(labels), label)).as_py() == 1:
                    raise ValueError(
                        f"{self.path}, row {ending.row}: {label!r} reads like a total of the rows "
                        f"above; if it is data, move it up; {self.about_row(ending.row)}"
                    )

    def _ragged(self, ragged: Ragged) -> ValueError:
        return ValueError(
            f"{self.path}, row {ragged.row}: {shorten(ragged.text)!r} has "
            f"{plural(ragged.width, 'cell')}, not {len(self.layout.names)}; "
            + (self.about_row(ragged.row) or "correct the row")
        )

    def _check_hidden(self, cells: pa.RecordBatch, rows: NDArray[np.int64]) -> None:
        for name in sorted(self._hidden):
            text = pc.utf8_trim_whitespace(cells.column(name))
            index = pc.index(pc.equal(text, ""), False).as_py()
            if index < 0:
                continue
            cell = f"{self.path}, row {rows[index]}: {shorten(text[index].as_py())!r}"
            if self.layout.names.index(name) >= self.layout.header_width:
                raise ValueError(f"{cell} stands beyond the header's last cell; correct the row")
            self.note_once(
                f"hidden {name}",
                f"Warning: {cell} is left out, as {name!r} has no name and begins empty; "
                "to keep that column, name it in a header, or in --columns",
            )

    def _check_dots(self, cells: pa.RecordBatch) -> None:
        """Where semicolons separate cells, 1.234 is as likely to be a thousand as one."""
        text = pc.utf8_trim_whitespace(pa.chunked_array(cells.columns))
        dotted = text.filter(pc.match_substring_regex(text, r"^-?[0-9]*\.[0-9]+$"))
        if pc.all(pc.match_substring_regex(dotted, r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$")).as_py():
            raise ValueError(
                f"{self.path}: the dot in {dotted[0].as_py()!r} may begin a fraction or group "
                "thousands; pass --decimal . or else --decimal , --thousands ."
            )

    def _check_quotes(self, cells: pa.RecordBatch, rows: NDArray[np.int64]) -> None:
        """A quote left open in the last column swallows rows without making any row ragged."""
        characters = np.frombuffer(cells.columns[-1].buffers()[2], np.uint8)
        if not ((characters == ord("\n")) | (characters == ord("\r"))).any():
            return
        delimiter = f"\\x{ord(self.layout.delimiter):02x}"
        row_inside = rf"[\r\n]([^\r\n{delimiter}]*{delimiter}){{{min(cells.num_columns - 1, 99)}}}"
        index = pc.index(pc.match_substring_regex(cells.columns[-1], row_inside), True).as_py()
        if index >= 0:
            self.note_once(
                "quote",
                f"Warning: {self.path}, row {rows[index]}: the last cell holds lines that look "
                "like rows; if a quote was left open there, they were not counted",
            )
