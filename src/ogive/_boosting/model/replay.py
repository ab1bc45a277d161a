"""Rows that a model keeps: a weighted sample that stands for all that it has seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.data.batches import LabelledRows, read_floats, row_ranges
from ogive._boosting.data.compressed import (
    SparseRows,
    Values,
    in_float32_if_exact,
    is_thin,
    joined,
    table_of,
)
from ogive._boosting.data.sampling import key_of, systematic_sample
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.labels import Vector, weights_or_ones
from ogive._boosting.losses import Loss
from ogive._boosting.settings import Settings
from ogive._input import Schema, Table, widen_alike
from ogive._kernels.trees.sampling import hash_rows, hash_sparse_rows

ENOUGH_ROWS = 16_384  # to stand for all older ones, when a tree is regrown
_LIGHTEST = 1e-150
_ODD_MULTIPLIER = 0x9E3779B97F4A7C15
_CANDIDATES = 8  # rows in a reservoir for each that will be kept


class Sample(NamedTuple):
    """Rows of positive weight. One that outlived others carries their weight as well as its own."""

    values: Values  # [rows, columns]
    labels: Vector
    weights: Vector
    own_weights: Vector

    @classmethod
    def empty(cls, n_columns: int) -> "Sample":
        return cls(np.empty((0, n_columns), np.float32), np.empty(0), np.empty(0), np.empty(0))

    @classmethod
    def of(cls, batch: LabelledRows, most: int, worth: Vector | None, key: int) -> "Sample":
        """Copy a batch's rows, or as `thinned` does a sample of them."""
        weights = weights_or_ones(batch.labels, batch.weights)
        rows, chances = _choose_rows(weights, worth, batch.labels, most, key)
        own = weights[rows]
        return cls(_take_rows(batch.table, rows), batch.labels[rows], own / chances, own)

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        values, *vectors = zip(*samples, strict=True)
        return cls(joined(values), *map(np.concatenate, vectors))

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def multiplicities(self) -> Vector:
        """How many rows like it each one stands for."""
        return self.weights / self.own_weights

    def table(self, schema: Schema) -> Table:
        return table_of(self.values, schema)

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        return Sample(self.values.take(rows, axis=0), *(field.take(rows) for field in self[1:]))

    def in_fixed_order(self) -> "Sample":
        """Sorted by a hash of each row, so that nothing depends on the order that they came in."""
        if self.n_rows == 1:
            return self
        hashes, values = np.zeros(self.n_rows, np.uint64), self.values
        hash_rows(self.labels[:, None], hashes)
        hashes *= np.uint64(_ODD_MULTIPLIER)  # or a label could trade places with a value
        if isinstance(values, SparseRows):
            hash_sparse_rows(values.starts, values.columns, values.values, hashes)
        else:
            hash_rows(values, hashes)
        order = hashes.argsort()
        # Weights only break ties, so that rounding them after a change of scale moves no row.
        if self.weights.min() < self.weights.max() and not np.diff(hashes[order]).all():
            order = np.lexsort((self.weights, hashes))
        return self.take(order)

    def scaled(self, factor: float) -> "Sample":
        """No weight reaches 0: a row that is all but forgotten is simply not drawn again."""
        weights, own = (
            np.maximum(each * factor, _LIGHTEST) for each in (self.weights, self.own_weights)
        )
        return self._replace(weights=weights, own_weights=own)

    def thinned(
        self, most: int, worth: Vector | None, key: int
    ) -> tuple["Sample", NDArray[np.intp]]:
        """At most `most` rows with the same expected sums, and where they were.

        A row's chance is in proportion to its weight, times any `worth`.
        """
        rows, chances = _choose_rows(self.weights, worth, self.labels, most, key)
        chosen = self.take(rows)
        return chosen._replace(weights=chosen.weights / chances), rows


class Reservoir:
    """A sample by weight of a stream, large enough to choose the kept rows from after training."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.parts: list[Sample] = []
        self.n_rows = self.n_batches = 0

    def add(self, batch: LabelledRows) -> None:
        if not self.settings.replay:
            return
        size = reservoir_size(self.settings.replay)
        self.n_batches += 1
        key = key_of(self.settings.seed, f"batch {self.n_batches}")
        self.parts.append(Sample.of(batch, size, None, key))
        self.n_rows += self.parts[-1].n_rows
        if self.n_rows > 2 * size:
            key = key_of(self.settings.seed, f"batches to {self.n_batches}")
            self.parts, self.n_rows = [Sample.join(self.parts).thinned(size, None, key)[0]], size

    def sample(self) -> Sample | None:
        return Sample.join(self.parts) if self.parts else None


def reservoir_size(n_kept: int) -> int:
    return _CANDIDATES * max(n_kept, 1)


def measure_worth(
    loss: Loss, labels: Vector, weights: Vector, scores: Vector, n_threads: int | None
) -> Vector:
    """How much each row, per unit of weight, adds to the sums that trees are grown from."""
    squares = np.zeros(len(labels))
    for pairs in ScoredRows(loss, labels, None, scores, n_threads, measures=False).derivatives():
        squares += pairs[:, 0] ** 2 + loss.curvature(pairs[:, 0], pairs[:, 1], weights)
    worth = np.sqrt(squares)
    return worth / (worth.max() or 1) + 1e-6  # every row has some chance


def _choose_rows(
    weights: Vector, worth: Vector | None, labels: Vector, most: int, key: int
) -> tuple[NDArray[np.intp], Vector]:
    """At most `most` different rows, rising, and the chance that each had."""
    claims = weights / (weights.max(initial=0) or 1) * (1 if worth is None else worth)
    if np.count_nonzero(claims) <= most or not most:
        rows = np.flatnonzero(claims)[:most]
        return rows, np.ones(len(rows))
    # The largest claims are certain, and the others share the places that are left.
    rising = np.sort(claims)
    levels = np.cumsum(rising)[-most:] / np.arange(1, most + 1)
    level = levels[np.flatnonzero(rising[-most:] <= levels)[-1]]
    chances = np.minimum(claims, level) / level
    # Even steps through rows in this order give each label and score its due share.
    order = _rough_order(labels, claims if worth is None else worth)
    rows = np.sort(order[systematic_sample(chances[order], most, key)[0]])
    return rows, chances[rows]


def _rough_order(first: Vector, second: Vector) -> NDArray[np.intp]:
    """The rows by one key and then another, each cut into steps: that sorts ten times as fast."""
    keys = np.arange(len(first))
    spare = 62 - len(first).bit_length()
    for values, stop in ((first, 62), (second, 62 - spare // 2)):
        heights = values / 2 - values.min() / 2
        steps = heights / (heights.max() or 1) * (2 ** (spare // 2) - 1)
        keys |= steps.astype(np.intp) << (stop - spare // 2)
    order: NDArray[np.intp] = np.sort(keys) & (2 ** (62 - spare) - 1)
    return order


def _take_rows(table: Table, rows: NDArray[np.intp]) -> Values:
    """A copy of these rising rows."""
    if is_thin(table):
        chosen = SparseRows.of(table, slice(0, table.n_rows)).take(rows)
        chosen.values = in_float32_if_exact(chosen.values)
        return chosen
    if len(spans := row_ranges(table)) == 1:
        return in_float32_if_exact(read_floats(table, spans[0])[rows])
    parts = [np.empty((0, table.schema.n_columns), np.float32)]
    for span in spans:
        first, last = np.searchsorted(rows, [span.start, span.stop])
        if first < last:
            parts.append(
                in_float32_if_exact(read_floats(table, span)[rows[first:last] - span.start])
            )
    return np.concatenate(widen_alike(parts))
