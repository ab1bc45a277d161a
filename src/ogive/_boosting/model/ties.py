"""Values that float32 cannot tell from a given edge: an export must send them all one way."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._binning.bins import Bins
from ogive._boosting.data.batches import LabelledRows, entry_ranges, read_floats, row_ranges
from ogive._boosting.data.coded import encode
from ogive._boosting.data.compressed import SparseRows
from ogive._boosting.data.entries import EntryCoder
from ogive._boosting.labels import Vector
from ogive._boosting.model.tied_cuts import ties_from_above
from ogive._input import DenseTable, Floats, SparseTable, Table, as_doubles
from ogive._kernels.trees.ties import tally_entries, tally_table


def count_ties(
    bins: Bins,
    batch: LabelledRows,
    earlier: Vector | None,
    n_threads: int | None,
    codes: NDArray[Any] | None = None,
) -> Vector | None:
    return worth_keeping(tally_ties(bins, batch, earlier, n_threads, codes))


def worth_keeping(ties: Vector | None) -> Vector | None:
    """None stands for zeros, and stays until some value ties from above."""
    return ties if ties is not None and ties[1].any() else None


def tally_ties(
    bins: Bins,
    batch: LabelledRows,
    earlier: Vector | None,
    n_threads: int | None,
    codes: NDArray[Any] | None = None,
) -> Vector:
    """Mark with 1, in [2, all edges], where a value ties with an edge: at or below it; above it.

    Rows without weight do not count. The rows' `codes`, if they are at hand, spare a search.
    """
    edges = np.concatenate(bins.edges)
    with np.errstate(all="ignore"):
        nearest = np.pad(edges.astype(np.float32), (1, 2), constant_values=np.nan)
    ties = np.zeros((2, len(edges))) if earlier is None else earlier.copy()
    weights = np.ones(len(batch.labels)) if batch.weights is None else np.sign(batch.weights)
    if not ties_from_above(edges).any():  # as with edges that a sketch chose
        return ties
    if isinstance(batch.table, SparseTable):
        _tally_sparse(bins, batch.table, weights, nearest, ties)
    else:
        _tally_dense(bins, batch.table, codes, weights, nearest, ties, n_threads)
    return np.sign(ties)


def _tally_dense(
    bins: Bins,
    table: Table,
    codes: NDArray[Any] | None,
    weights: Vector,
    nearest: NDArray[np.float32],
    ties: Vector,
    n_threads: int | None,
) -> None:
    edges, first_edges = np.concatenate(bins.edges), np.cumsum([0, *map(len, bins.edges)])
    suit_float32 = (nearest[1:-2] <= edges).all()  # no float32 ties from above
    n_columns = table.schema.n_columns
    n_threads = threads.thread_count(n_threads, table.n_rows * n_columns)
    groups = threads.spans(n_columns, -(-n_columns // n_threads))

    def tally(values: Floats, found: NDArray[Any], rows: slice, index: int) -> None:
        some = groups[index]
        own = values[:, some], found[:, some], weights[rows], first_edges[some.start :]
        tally_table(*own, nearest, ties)

    for rows in row_ranges(table):
        values = read_floats(table, rows)
        if not (suit_float32 and values.itemsize == 4):
            part = DenseTable(table.schema, len(values), values)
            found = encode(bins, part, n_threads) if codes is None else codes[rows]
            if found.strides[0] != found.itemsize:
                found = np.asfortranarray(found)
            threads.run(partial(tally, values, found, rows), len(groups), n_threads)


def _tally_sparse(
    bins: Bins, table: Table, weights: Vector, nearest: NDArray[np.float32], ties: Vector
) -> None:
    """A column's absent cells count as one 0, with all their weight."""
    coder, n_columns = EntryCoder(bins), table.schema.n_columns
    none, absent = np.full(n_columns, -1, np.int32), np.zeros(n_columns)
    for span in entry_ranges(table):
        rows, shares = SparseRows.of(table, span), weights[span]
        cells, columns = coder.cells_of(rows, 0, none), np.ascontiguousarray(rows.columns)
        codes, own = cells["slot"] - coder.first_slots[columns], shares[cells["row"]]
        values = np.ascontiguousarray(as_doubles(rows.values))
        tally_entries(values, codes, own, columns, coder.first_edges, nearest, ties)
        has_gaps = np.bincount(columns, own > 0, n_columns) < np.count_nonzero(shares)
        absent += has_gaps * np.maximum(shares.sum() - np.bincount(columns, own, n_columns), 0)
    zeros = np.zeros(n_columns), coder.zero_codes.astype(np.int64), absent
    tally_entries(*zeros, np.arange(n_columns, dtype=np.int32), coder.first_edges, nearest, ties)
