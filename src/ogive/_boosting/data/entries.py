"""The codes of a sparse table: for each column, the cells whose code is not that of 0."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._binning.bins import Bins
from ogive._boosting.data.batches import entry_ranges
from ogive._boosting.data.compressed import SparseRows
from ogive._input import Table, as_doubles
from ogive._kernels.trees.entries import code_cells, sort_cells

CELL = np.dtype([("row", "u4"), ("slot", "u4")], align=True)
ENTRY = np.dtype([("row", "u4"), ("code", "i4")], align=True)
MAX_NUMBER = 2**32 - 1  # of rows, and of bins in all
_TASK_CELLS = 2**22  # bounds the wait for Ctrl-C


class Entries(NamedTuple):
    entries: NDArray[np.void]  # column after column, each by falling code
    starts: NDArray[np.int64]  # [columns + 1]
    zero_codes: NDArray[np.int32]


class EntryCoder:
    """Codes rows a batch at a time, and then sorts all their cells into columns.

    A cell's slot is its code, counted on through all columns' bins and missing codes.
    """

    def __init__(self, bins: Bins) -> None:
        edges = bins.edges
        self.edges, self.first_edges = np.concatenate(edges), np.cumsum([0, *map(len, edges)])
        self.first_slots = self.first_edges + 2 * np.arange(len(edges) + 1)
        negatives = np.append(0, np.cumsum(self.edges < 0))
        self.zero_codes = np.diff(negatives[self.first_edges]).astype(np.int32)
        self.counts, self.n_rows = np.zeros(self.first_slots[-1], np.int64), 0

    def code(self, table: Table) -> Iterator[NDArray[np.void]]:
        """Yield the cells of the next rows."""
        if max(self.n_rows + table.n_rows, len(self.counts)) > MAX_NUMBER:
            raise ValueError(
                f"a sparse table may have {MAX_NUMBER:,} rows, and as many bins in all"
            )
        for span in entry_ranges(table):
            cells = self.cells_of(SparseRows.of(table, span), self.n_rows, self.zero_codes)
            np.add.at(self.counts, cells["slot"], 1)
            self.n_rows += span.stop - span.start
            yield cells

    def cells_of(
        self, rows: SparseRows, first_row: int, left_out: NDArray[np.int32]
    ) -> NDArray[np.void]:
        """The stored cells, less those that have their column's code in `left_out`."""
        cells = np.empty(len(rows.values), CELL)
        given = map(np.ascontiguousarray, (rows.starts, rows.columns, as_doubles(rows.values)))
        starts, columns, values = given
        edges = self.edges, self.first_edges
        return cells[: code_cells(starts, columns, values, *edges, left_out, first_row, cells)]

    def sort(self, cells: NDArray[np.void], entries: NDArray[np.void]) -> Entries:
        """Fill `entries` from all cells."""
        before, sizes = np.append(0, self.counts.cumsum()), np.diff(self.first_slots)
        starts = before[self.first_slots]
        places = (starts[:-1] + starts[1:]).repeat(sizes) - before[1:]
        codes = (np.arange(len(self.counts)) - self.first_slots[:-1].repeat(sizes)).astype(
            np.uint16
        )
        for part in threads.spans(len(cells), _TASK_CELLS):
            sort_cells(cells[part], codes, places, entries)
        return Entries(entries, starts, self.zero_codes)
