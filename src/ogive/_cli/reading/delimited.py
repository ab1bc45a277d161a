"""CSV files, a block at a time. Every cell is read as text, so no type is guessed from a sample."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ogive._cli.reading.dialect import Dialect
from ogive._cli.reading.layout import MAX_LINE, find_layout, not_text
from ogive._cli.reading.paths import codec_of
from ogive._cli.reading.source import Batch, Source, naming
from ogive._cli.terminal import plural, shorten

BLOCK_BYTES = MAX_LINE
TOTALS = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)


class CsvSource(Source):
    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.dialect = dialect
        self.layout = find_layout(path, dialect)
        super().__init__(path, pa.schema([(name, pa.string()) for name in self.layout.names]))

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[Batch]:
        if self.layout.title is not None:
            title = shorten(self.layout.title)
            self.note_once("title", f"{self.path}: passed over the title {title!r}")
        n_blank = 0
        last = None
        for block, (cells, rows, share) in enumerate(self._blocks()):
            if block == 0 and self.layout.delimiter == ";" and not self.dialect.decimal:
                self._check_dots(cells)
            position = int(rows[-1])
            if position <= after:
                continue
            self._check_quotes(cells, rows)
            keep = rows > after
            if not self.dialect.keep_blank_rows:
                blank = _blank_rows(cells) & keep
                n_blank += int(blank.sum())
                keep &= ~blank
            if not keep.all():
                cells, rows = cells.filter(keep), rows[keep]
            yield Batch(self, cells.select(columns), rows, position, share)
            if len(rows):
                last = rows[-1], cells.column(0)[-1].as_py()
        if last and TOTALS.fullmatch(last[1].strip()):
            self.note_once(
                "total", f"Warning: {self.path}, row {last[0]}: {last[1]!r} is counted as data"
            )
        if n_blank:
            self.note_once(
                "blank",
                f"{self.path}: passed over {plural(n_blank, 'blank row')}; "
                "--keep-blank-rows reads them as missing values",
            )

    def _blocks(self) -> Iterator[tuple[pa.RecordBatch, NDArray[np.int64], float]]:
        """Each block's cells, its row numbers, and the share of the file read."""
        if not self.layout.has_rows:
            return
        dropped: list[int] = []
        ragged: list[csv.InvalidRow] = []

        def on_ragged_row(row: csv.InvalidRow) -> str:
            if row.text.replace(self.layout.delimiter, "").strip():
                ragged.append(row)
                return "error"
            dropped.append(row.number)
            return "skip"

        last, length = self.layout.lines_before_data, 0
        with naming(self.path):
            # Not closed here: Arrow reads ahead in the background, and closes it when done.
            file = pa.OSFile(os.fspath(self.path))
            size = file.size()
            try:
                for cells in csv.open_csv(
                    pa.input_stream(file, codec_of(self.path)),
                    csv.ReadOptions(
                        column_names=self.layout.names,
                        skip_rows=self.layout.lines_before_data,
                        block_size=BLOCK_BYTES,
                        encoding=self.dialect.encoding,
                        use_threads=False,  # or ragged rows come without their numbers
                    ),
                    csv.ParseOptions(
                        delimiter=self.layout.delimiter,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_ragged_row,
                    ),
                    csv.ConvertOptions(column_types=self.schema),
                ):
                    if cells.num_rows:
                        rows = np.arange(last + 1, last + 1 + cells.num_rows + len(dropped))
                        rows = rows[~np.isin(rows, dropped)][: cells.num_rows]
                        last = int(rows[-1])
                        dropped[:] = [number for number in dropped if number > last]
                        # Arrow reads far ahead, so prefer the cells' own length, where a
                        # 4-byte offset stands for each delimiter.
                        length += cells.nbytes - 3 * cells.num_rows * cells.num_columns
                        fetched = os.lseek(file.fileno(), 0, os.SEEK_CUR)
                        yield cells, rows, min(length, fetched) / size
            except (pa.ArrowInvalid, UnicodeError) as error:
                if ragged:
                    raise self._ragged(ragged[0]) from None
                if isinstance(error, UnicodeError) or re.search("invalid UTF8|\ufffd", str(error)):
                    raise not_text(self.path, self.dialect) from None
                if "straddl" in str(error):
                    raise ValueError(
                        f"{self.path}: a row after row {last} is longer than 4 MiB; "
                        "is a quote left open?"
                    ) from None
                raise

    def _ragged(self, row: csv.InvalidRow) -> ValueError:
        return ValueError(
            f"{self.path}, row {row.number}: {shorten(row.text)!r} has "
            f"{plural(row.actual_columns, 'cell')}, not {row.expected_columns}; correct the row, "
            f"or pass --skip N below a title, or --delimiter if it is not {self.layout.delimiter!r}"
        )

    def _check_dots(self, cells: pa.RecordBatch) -> None:
        """Where semicolons separate cells, 1.234 is as likely to be a thousand as one."""
        text = pc.utf8_trim_whitespace(pa.chunked_array(cells.columns))
        dotted = text.filter(pc.match_substring_regex(text, r"^-?[0-9]*\.[0-9]+$"))
        if pc.all(pc.match_substring_regex(dotted, r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$")).as_py():
            self.note_once(
                "dots",
                f"Warning: {self.path}: {dotted[0].as_py()!r} is read as a fraction, as with "
                "--decimal . ; if the dot groups thousands, pass --decimal , --thousands .",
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


def _blank_rows(cells: pa.RecordBatch) -> NDArray[np.bool_]:
    blank = np.ones(cells.num_rows, bool)
    for column in cells.columns:
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.any():
            break
    return blank
