"""Chooses a booster's bins from a sketch of its rows, and the categories that get a code."""

import copy
import math
import statistics

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive._base.limits import MAX_BINS
from ogive._binning.bins import Bins, make_bins
from ogive._boosting.data.batches import row_counts
from ogive._boosting.labels import Vector
from ogive._boosting.settings import MAX_CELLS, Settings
from ogive._input import Table
from ogive._input.categories import Category
from ogive._kernels.sketch.edges import choose_edges
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.categories import NO_CATEGORIES, heaviest_first
from ogive._sketch.sketch import Sketch

ROWS_TO_JUDGE = 7.0  # a category among many needs so many rows to be told from noise
_COUNTED_CATEGORIES = 2**17  # counts are exact up to here, and beyond it never too high
_SLACK = 0.5  # of a bin may pass an edge to suit float32: trees need that more than even bins
_SHORT_LIST = 255  # a longer column of values that never repeat is taken for identifiers


def new_sketch(settings: Settings, n_threads: int | None) -> Sketch:
    return Sketch(
        min(1e-3, 0.3 / settings.max_bins),
        tails=None,
        categorical=settings.categorical,
        max_categories=_COUNTED_CATEGORIES,
        n_threads=n_threads,
    )


class Census:
    """Sketches batches. Once one has weights, a second sketch counts each row as one."""

    def __init__(self, sketch: Sketch, rows: Sketch | None = None) -> None:
        self.sketch, self.rows = sketch, rows

    def add(self, table: Table, weights: Vector | None) -> None:
        if weights is not None and self.rows is None:
            self.rows = copy.deepcopy(self.sketch)
        self.sketch.update(table, weights)
        if self.rows is not None:
            self.rows.update(table, row_counts(weights))


def category_weights(sketch: Sketch, column: int) -> dict[Category, float]:
    """As `sketch[column].categories()`, heaviest first, without making a sketch of the column."""
    state = sketch._state
    summary = state.tables.get(column, NO_CATEGORIES)
    values, weights = heaviest_first(summary, state.schema.kind(column))
    return dict(zip(values, weights.tolist(), strict=True))


def most_categories(settings: Settings, n_columns: int) -> int:
    """The most codes for one column. A lowered `max_bins` asks for small histograms, and holds."""
    if settings.max_bins < Settings.max_bins:
        return settings.max_bins - 1
    return max(settings.max_bins, min(MAX_BINS, MAX_CELLS // n_columns)) - 1


def has_enough_rows(rows: ArrayLike, weights: ArrayLike, n_categories: float) -> NDArray[np.bool_]:
    """Whether categories can be split on, in a column that has `n_categories` in all.

    Weight counts as rows, but no weight makes up for being seen only once.
    """
    fewest = min(n_categories / 4, ROWS_TO_JUDGE)
    enough: NDArray[np.bool_] = np.greater(rows, 1) & (np.maximum(rows, weights) >= fewest)
    return enough


def cut_numbers(summary: Summary, settings: Settings) -> Vector:
    """The edges of one column's bins."""
    return choose_edges(summary, settings.max_bins, _SLACK)


def choose_bins(sketch: Sketch, settings: Settings, rows: Sketch | None = None) -> Bins:
    """A first training's bins. If `sketch` had weights, `rows` is the same with weights of 1."""
    cuts = [cut_numbers(each, settings) for each in sketch._summaries()]
    if not (columns := (schema := sketch._state.schema).category_columns):
        return make_bins(schema, cuts, {}, settings.max_bins)
    tallies = {column: _Tally(sketch, rows, column) for column in columns}
    sizes = (
        tallies[column].n_categories if column in tallies else len(edges) + 1
        for column, edges in enumerate(cuts)
    )
    log_cells = math.fsum(math.log2(max(size, 1)) for size in sizes)
    most = most_categories(settings, schema.n_columns)
    lists = {column: sorted(tally.kept(log_cells)[:most]) for column, tally in tallies.items()}
    max_bins = max(settings.max_bins, *(len(each) + 1 for each in lists.values()))
    return make_bins(schema, cuts, lists, max_bins)


class _Tally:
    """One column's categories, heaviest first, with their weights and their rows."""

    def __init__(self, sketch: Sketch, rows: Sketch | None, column: int) -> None:
        weights = category_weights(sketch, column)
        self.values, self.weights = list(weights), np.fromiter(weights.values(), np.float64)
        has_all = not sketch._state.tables[column].shortfall
        self.n_categories = len(self.values) if has_all else _COUNTED_CATEGORIES
        self.rows = self.weights
        if rows is not None:
            counts = category_weights(rows, column)
            self.rows = np.array([counts.get(value, 0) for value in self.values], np.float64)

    def kept(self, log_cells: float) -> list[Category]:
        """`log_cells` is log2 of the number of different rows that the columns could make."""
        enough = has_enough_rows(self.rows, self.weights, self.n_categories)
        if 1 < self.n_categories <= _SHORT_LIST:
            # In a table of groups, a category has a row for most combinations of the other columns.
            # An identifier beside any feature that varies has one for half of them at the most.
            n_combinations = 2 ** min(log_cells - math.log2(self.n_categories), 64)
            if (usual := statistics.median(self.rows.tolist())) > 0.501 * n_combinations:
                if 2 <= usual < ROWS_TO_JUDGE:
                    enough |= self.rows > 1
                is_aggregated = self.rows.max() < 2.001 * n_combinations  # the label may be a key
                if is_aggregated and np.median(self.weights) >= ROWS_TO_JUDGE:
                    enough |= self.weights >= ROWS_TO_JUDGE
        return [self.values[place] for place in enough.nonzero()[0].tolist()]
