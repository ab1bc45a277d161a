"""What a model knows of its rows without keeping any: each column's distribution, on its own.

A column is a few thousand values, each with a whole count. Rows count alike, whatever their
weights: a heavy row would have the same high count in every column, and so could be put together.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._binning.bins import Bins, schema_of
from ogive._boosting.data.batches import LabelledRows, entry_ranges, row_counts
from ogive._boosting.data.compressed import SparseRows, Values
from ogive._boosting.data.entries import EntryCoder
from ogive._boosting.data.sampling import systematic_sample
from ogive._boosting.data.sketching import category_weights
from ogive._boosting.labels import Vector, weights_or_ones
from ogive._format.narrowing import narrowed, widened
from ogive._format.record import SavedState
from ogive._input import Floats, Schema, as_doubles
from ogive._kernels.sketch.summary import Summary
from ogive._kernels.trees.marginals import resample
from ogive._sketch.sketch import Sketch

MOST_DRAWS = 2**14  # a column's counts sum to the rows seen, up to so many
_MOST_COPIES, _FEWEST_DRAWS = 3, 64  # the count of a new row; the sum that it may bring them to
_DENSE_DRAWS = 4096  # of a batch's rows, whose cells all have to be sorted
_MOST_NUMBERS = 2048  # distinct ones in a column; categories are not limited
_MOST_VALUES = 2**21  # in all columns together, unless that leaves each fewer than these:
_FEWEST_NUMBERS = 255


class WeightedColumns(NamedTuple):
    """Values in any order, column after column."""

    starts: NDArray[np.int64]
    values: Vector
    weights: Vector

    @classmethod
    def join(cls, columns: Iterable[tuple[Any, Any]]) -> "WeightedColumns":
        """From each column's values and weights."""
        values, weights = zip(*columns, strict=True)
        starts = np.cumsum([0, *map(len, values)])
        return cls(starts, *(np.concatenate(each, dtype=np.float64) for each in (values, weights)))

    @classmethod
    def of_rows(
        cls, values: Values, weights: Vector, key: int, share: float = 1
    ) -> "WeightedColumns":
        """Of rows that each stand for so many. A sparse column ends with its zeros.

        Many rows are sampled, and the more so the smaller their `share` of the marginals will be.
        """
        n_draws = MOST_DRAWS
        if isinstance(values, np.ndarray):
            n_draws = min(max(int(2 * _DENSE_DRAWS * share), _DENSE_DRAWS // 8), _DENSE_DRAWS)
        if len(weights) > n_draws:
            drawn, counts = systematic_sample(weights, n_draws, key)
            values, weights = values.take(drawn, axis=0), counts.astype(np.float64)
        if isinstance(values, np.ndarray):
            return cls(*dense_by_column(values), weights[None].repeat(values.shape[1], 0).ravel())
        starts, cells, rows = sparse_by_column(values)
        absent = weights.sum() - np.diff(np.append(0, weights[rows].cumsum())[starts])
        cells = np.insert(cells, starts[1:], 0)
        weights = np.insert(weights[rows], starts[1:], absent.clip(0))
        return cls(starts + np.arange(len(starts)), cells, weights)


class Marginals(NamedTuple):
    """A column's values are distinct and rising, with NaN last. A category is its code."""

    starts: NDArray[np.int64]  # [columns + 1]
    values: Vector
    counts: NDArray[np.int32]

    @classmethod
    def of(cls, columns: WeightedColumns, n_rows: int, schema: Schema, key: int) -> "Marginals":
        none = cls(np.zeros_like(columns.starts), np.empty(0), np.empty(0, np.int32))
        return none.blended(columns, n_rows, 1, schema, key)

    @classmethod
    def of_sketch(cls, sketch: Sketch, bins: Bins, key: int) -> "Marginals":
        state, columns = sketch._state, []
        for column, (summary, coded) in enumerate(
            zip(sketch._summaries(), bins.categories, strict=True)
        ):
            if coded is not None and column in state.tables:
                known, table = category_weights(sketch, column), state.tables[column]
                shares = [known.get(each, 0.0) for each in coded]
                weights = np.array([*shares, max(table.total_weight - math.fsum(shares), 0)])
                values, n_missing = np.arange(len(coded) + 1.0), state.n_rows - table.count
                present = table.total_weight
            else:
                pivots, n_missing = summary.to_array(), summary.missing
                values, weights = pivots[:, 0], pivots[:, 1] + pivots[:, 2]
                present = summary.total_weight
            missing = max(state.totals.weight - present, 0) if n_missing else 0
            if missing or not present:
                values, weights = np.append(values, np.nan), np.append(weights, missing or 1)
            columns.append((values, weights))
        return cls.of(WeightedColumns.join(columns), state.n_rows, schema_of(bins), key)

    @property
    def n_draws(self) -> int:
        return int(np.add.reduceat(self.counts, self.starts[:-1]).max())

    @property
    def row_cells(self) -> int:
        """The cells of a typical row that are not 0."""
        totals = np.add.reduceat(self.counts, self.starts[:-1])
        return (
            int(
                (np.add.reduceat(self.counts * (self.values != 0), self.starts[:-1]) / totals).sum()
            )
            + 1
        )

    def column(self, column: int) -> tuple[Vector, Vector]:
        """Its values and their shares."""
        span = slice(self.starts[column], self.starts[column + 1])
        return self.values[span], self.counts[span] / self.counts[span].sum()

    def summaries(self) -> list[Summary]:
        """Each column's values, apart from NaN, as the exact summary that bins are chosen from."""
        pivots = np.zeros((len(self.values), 4))
        pivots[:, 0], pivots[:, 1] = self.values, self.counts
        stops = self.starts[1:] - np.isnan(self.values[self.starts[1:] - 1])
        spans = zip(self.starts.tolist(), stops.tolist(), strict=False)
        return [Summary.from_array(pivots[start:stop], stop - start, 0) for start, stop in spans]

    def weighted(self) -> WeightedColumns:
        return WeightedColumns(self.starts, self.values, self.counts.astype(np.float64))

    def blended(
        self,
        new: WeightedColumns,
        n_rows: int,
        share: float,
        schema: Schema,
        key: int,
        n_threads: int = 1,
    ) -> "Marginals":
        """With so many new rows, which have this share of the weight."""
        n_draws = min((self.n_draws if len(self.counts) else 0) + n_rows, MOST_DRAWS)
        if _MOST_COPIES * n_rows < share * n_draws:  # the new rows' counts would stand out
            n_draws = max(int(_MOST_COPIES * n_rows / share), min(n_draws, _FEWEST_DRAWS))
        most = min(max(_MOST_VALUES // schema.n_columns, _FEWEST_NUMBERS), _MOST_NUMBERS)
        flags = category_flags(schema)
        return Marginals(*resample(*self, *new, share, n_draws, most, flags, key, n_threads))

    def coarse(self, schema: Schema, key: int, most: int = _FEWEST_NUMBERS) -> "Marginals":
        """With at most so many values in a column of numbers."""
        none = np.zeros_like(self.starts), np.empty(0), np.empty(0)
        return Marginals(
            *resample(*self, *none, 0, self.n_draws, most, category_flags(schema), key, 1)
        )

    def export(self) -> SavedState:
        arrays = {"sizes": np.diff(self.starts), "values": self.values, "counts": self.counts}
        return SavedState({}, {name: narrowed(array) for name, array in arrays.items()})

    @classmethod
    def restore(cls, record: SavedState, bins: Bins) -> "Marginals":
        sizes = widened(record, "sizes", np.int64, len(edges := bins.edges))
        size, starts = sum(sizes.tolist()), np.append(0, sizes.cumsum())
        values = widened(record, "values", np.float64, size)
        marginals = cls(starts, values, counts := widened(record, "counts", np.int32, size))
        rises = (values[:-1] < values[1:]) | (np.isnan(values[1:]) & ~np.isnan(values[:-1]))
        if not (
            sizes.min() > 0
            and counts.min() > 0
            and np.add.reduceat(counts.astype(np.int64), starts[:-1]).max() <= MOST_DRAWS
            and np.isin(np.flatnonzero(~rises) + 1, starts).all()
        ):
            raise ValueError("a column's values are out of order, or its counts out of range")
        for column in schema_of(bins).category_columns:
            codes = marginals.column(column)[0]
            if not np.isin(codes[codes == codes], range(len(edges[column]) + 1)).all():
                raise ValueError("a column has a category that the bins lack")
        return marginals


def category_flags(schema: Schema) -> NDArray[np.uint8]:
    flags = np.zeros(schema.n_columns, np.uint8)
    flags[schema.category_columns] = 1
    return flags


def dense_by_column(values: Floats) -> tuple[NDArray[np.int64], Vector]:
    """Where each column starts, and the values, column after column."""
    starts = np.arange(0, values.size + 1, len(values))
    return starts, np.ascontiguousarray(values.T, np.float64).ravel()


def sparse_by_column(values: SparseRows) -> tuple[NDArray[np.int64], Vector, NDArray[np.int64]]:
    """The same for the stored values, and the row of each."""
    n_rows, n_columns = values.shape
    order = np.argsort(values.columns, kind="stable")
    starts = np.append(0, np.bincount(values.columns, minlength=n_columns).cumsum())
    rows = np.arange(n_rows).repeat(np.diff(values.starts))
    return starts, as_doubles(values.values[order]), rows[order]


def count_bins(bins: Bins, batch: LabelledRows, codes: NDArray[Any] | None) -> Vector:
    """The rows in each column's bins and then missing, from dense `codes` or sparse rows."""
    weights = row_counts(batch.weights)
    if codes is not None:
        sizes = (len(edges) + 2 for edges in bins.edges)
        return np.concatenate(
            [np.bincount(own, weights, size) for own, size in zip(codes.T, sizes, strict=True)],
            dtype=np.float64,
        )
    coder = EntryCoder(bins)
    weights = weights_or_ones(batch.labels, weights)
    totals = np.zeros(len(coder.counts))
    for span in entry_ranges(batch.table):
        cells = coder.cells_of(SparseRows.of(batch.table, span), span.start, coder.zero_codes)
        totals += np.bincount(cells["slot"], weights[cells["row"]], len(totals))
    stored = np.add.reduceat(totals, coder.first_slots[:-1])
    totals[coder.first_slots[:-1] + coder.zero_codes] = np.maximum(weights.sum() - stored, 0)
    return totals


def bins_as_values(bins: Bins, weights: Vector) -> WeightedColumns:
    """A value inside each bin, with the rows that `count_bins` found there.

    The bin of 0 gets 0, so that sparse rows stay sparse.
    """
    edges, stops = np.concatenate(bins.edges), np.cumsum([*map(len, bins.edges)])
    firsts = np.append(0, stops[:-1])
    tops = np.where(stops > firsts, np.append(edges, 0)[stops - 1], -1.0)
    # Each column's edges are followed by a value above them all, and by NaN.
    ends = np.stack(
        [np.maximum(tops + 1, np.nextafter(tops, np.inf)), np.full(len(tops), np.nan)], axis=1
    )
    values = np.insert(edges, stops.repeat(2), ends.ravel())
    starts = np.append(0, stops) + 2 * np.arange(len(stops) + 1)
    n_negative = np.append(0, np.cumsum(edges < 0))
    values[starts[:-1] + n_negative[stops] - n_negative[firsts]] = 0
    return WeightedColumns(starts, values, weights)


def guessed(bins: Bins, new: Marginals, key: int) -> Marginals:
    """For a model that was saved without marginals. Bins that were all used had even weights.

    Of other columns nothing is known, so they are taken to have been as in the `new` rows.
    """
    schema, columns = schema_of(bins), []
    for column, edges in enumerate(bins.edges):
        values, shares = new.column(column)
        present = shares[(values != 0) & ~np.isnan(values)].sum()
        if len(edges) + 1 >= bins.max_bins > 1 and present and not schema.kind(column).is_category:
            others = (values == 0) | np.isnan(values)
            values = np.append(edges, values[others])
            shares = np.append(np.full(len(edges), present / len(edges)), shares[others])
        columns.append((values, shares))
    return Marginals.of(WeightedColumns.join(columns), MOST_DRAWS, schema, key)
