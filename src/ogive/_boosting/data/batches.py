"""Labelled rows: checked, matched to the model's columns once, and read as floats."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from ogive._base import threads
from ogive._boosting.labels import Vector
from ogive._boosting.losses import Loss
from ogive._boosting.settings import MAX_CELLS
from ogive._input import (
    Floats,
    Rounding,
    Schema,
    SparseTable,
    Table,
    as_doubles,
    as_table,
    as_vector,
    as_weights,
    widen_alike,
)
from ogive._input.choice import Choice
from ogive._input.streams import open_stream

Batches = Callable[[], Iterable[Any]]

_RANGE_VALUES = 2**21


class LabelledRows(NamedTuple):
    table: Table
    labels: Vector
    weights: Vector | None


def row_counts(weights: Vector | None) -> Vector | None:
    """Weights that count rows: 1 for a row with any weight, and else 0. None stands for all 1."""
    return None if weights is None or weights.all() else np.sign(weights)


@contextmanager
def named(name: str) -> Iterator[None]:
    """Begin the message of any refusal with the name, if there is one."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


class BatchReader:
    """Checks batches against the labels that the model knows, and the columns that came first."""

    def __init__(self, loss: Loss, n_classes: int | None, schema: Schema | None) -> None:
        self.loss, self.n_classes, self.schema = loss, n_classes, schema

    def read(self, given: Any, name: str = "") -> LabelledRows:
        """Check (X, y) or (X, y, weights) for training. The first frame with rows gives names."""
        rows = self._check(given, name, allow_extra=False)
        if rows.table.n_rows and (self.schema is None or self.schema.names is None):
            self.schema = rows.table.schema
        return rows

    def read_validation(self, given: Any) -> LabelledRows | None:
        return None if given is None else self._check(given, "validation", allow_extra=True)

    def stream(self, batches: Batches) -> Iterator[LabelledRows]:
        """Yield the batches that have rows."""
        for number, given in enumerate(batches()):
            if (batch := self.read(given, f"batch {number}")).table.n_rows:
                yield batch

    def _check(self, given: Any, name: str, *, allow_extra: bool) -> LabelledRows:
        """Errors begin with `name`."""
        with named(name):
            if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
                raise TypeError(f"expected (X, y) or (X, y, weights), not {type(given).__name__}")
            X, y, weights = (*given, None)[:3]
            table = as_table(X, self.schema, allow_extra=allow_extra)
            labels = self._labels(y, table.n_rows)
            for row in np.flatnonzero(~np.isfinite(labels))[:1]:
                raise ValueError(f"y must be finite, but row {row} has {labels[row]}")
            weights = as_weights(weights, table.n_rows).read(slice(None))
            labels = self.loss.check_labels(labels, weights, self.n_classes)
        return LabelledRows(table, labels, weights)

    def _labels(self, y: Any, n_rows: int) -> Vector:
        try:
            return as_doubles(as_vector(y, "y", n_rows))
        except TypeError as error:
            if self.loss.most_classes:
                advice = "number the classes from 0, or use ogive.sklearn.BoostedClassifier"
                error.args = (f"{error}; for classes with names, {advice}",)
            raise


def check_size(table: Table, n_bins: int) -> None:
    """Only a dense table has histograms."""
    n_columns = table.schema.n_columns
    if n_columns * n_bins > MAX_CELLS and not isinstance(table, SparseTable):
        raise ValueError(
            f"{n_columns:,} columns of {n_bins:,} bins are past the limit of {MAX_CELLS:,} "
            "bins in all: lower max_bins"
        )


def labelled_batches(given: Any, choice: Choice, stack: ExitStack) -> Batches:
    """What `fit_stream` takes, as a function that yields (X, y, weights)."""
    if choice.target is not None:
        return open_stream(given, choice, stack, twice=True)
    if choice.reading:
        raise TypeError(f"unexpected keyword argument {min(choice.reading)!r}, without a target")
    if not callable(given) or choice.exclude or (choice.columns, choice.weights) != (None, None):
        raise TypeError(
            "batches must be a function that returns the batches on each call, "
            "unless target names a source's column of labels"
        )
    batches: Batches = given
    return batches


def row_ranges(table: Table, most_rows: int = _RANGE_VALUES) -> list[slice]:
    """Runs of rows that are small enough for `read_floats` to copy."""
    return threads.spans(table.n_rows, min(most_rows, _RANGE_VALUES // table.schema.n_columns + 1))


def entry_ranges(table: Table, most_rows: int = _RANGE_VALUES) -> list[slice]:
    """The same for a reader that takes a sparse table by its entries."""
    if not isinstance(table, SparseTable):
        return row_ranges(table, most_rows)
    height = _RANGE_VALUES * table.n_rows // (len(table.values) + 1) + 1
    return threads.spans(table.n_rows, min(most_rows, height))


def read_floats(table: Table, rows: slice, rounding: Rounding = "nearest") -> Floats:
    """These rows as one dense array."""
    if isinstance(table, SparseTable):
        starts, columns, values = table.entries(rows, rounding)
        dense = np.zeros((len(starts) - 1, table.schema.n_columns), values.dtype)
        dense[np.repeat(np.arange(len(dense)), np.diff(starts)), columns] = values
        return dense
    panels = [panel for _, panel in table.panels(rows, slice(None), rounding)]
    return panels[0] if len(panels) == 1 else np.concatenate(widen_alike([p.T for p in panels])).T
