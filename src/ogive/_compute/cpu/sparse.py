"""Splits a sparse table into runs of rows that are small enough to regroup by column."""

from collections.abc import Iterator

import numpy as np

from ogive._input import SparseTable

_FEWEST_ENTRIES = 2**20
_ENTRIES_PER_COLUMN = 1024  # each range visits every column, which its entries must repay
_MOST_ENTRIES = 2**24


def sparse_row_ranges(table: SparseTable) -> Iterator[slice]:
    size = min(max(_FEWEST_ENTRIES, _ENTRIES_PER_COLUMN * table.schema.n_columns), _MOST_ENTRIES)
    start = 0
    while start < table.n_rows:
        stop = int(np.searchsorted(table.row_starts, table.row_starts[start] + size))
        stop = min(stop, start + size, table.n_rows)
        yield slice(start, stop)
        start = stop
