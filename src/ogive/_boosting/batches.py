"""Labelled rows: checked, read as floats, and fingerprinted."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive import _threads
from ogive._boosting.settings import MAX_CLASSES
from ogive._input import Floats, Schema, SparseTable, Table, as_floats, as_table, as_vector
from ogive._input.weights import as_weights
from ogive._kernels.objectives import Loss

Batches = Callable[[], Iterable[Any]]

_SLAB_VALUES = 2**21


class Batch(NamedTuple):
    X: Any
    table: Table
    labels: NDArray[np.float64]
    weights: NDArray[np.float64] | None

    def digest(self) -> bytes:
        digest = hashlib.sha256(repr((self.table.n_rows, self.table.schema)).encode())
        for rows in slabs(self.table):
            digest.update(np.ascontiguousarray(read_floats(self.table, rows)).data)
        digest.update(self.labels.data)
        digest.update(b"" if self.weights is None else self.weights.data)
        return digest.digest()


class Reader:
    """Checks batches against the labels that the model knows, and the columns that came first."""

    def __init__(self, loss: Loss, n_classes: int | None, schema: Schema | None) -> None:
        self.loss, self.n_classes, self.schema = loss, n_classes, schema

    def read(self, given: Any, name: str = "", *, allow_extra: bool = False) -> Batch:
        """Check (X, y) or (X, y, weights). Errors begin with `name`."""
        try:
            if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
                raise TypeError(f"expected (X, y) or (X, y, weights), not {type(given).__name__}")
            X, y, weights = (*given, None)[:3]
            table = as_table(X, self.schema, allow_extra=allow_extra)
            labels = self._labels(y, table.n_rows)
            weights = as_weights(weights, table.n_rows).read(slice(None))
        except (ValueError, TypeError) as error:
            if name:
                error.args = (f"{name}: {error}",)
            raise
        if self.loss == Loss.SQUARED_ERROR and weights is not None and not weights.all():
            labels = np.where(weights > 0, labels, 0)  # a loss that overflows, times 0, is NaN
        if table.n_rows:
            self.schema = self.schema or table.schema
        return Batch(X, table, labels, weights)

    def stream(self, batches: Batches) -> Iterator[Batch]:
        """Yield the batches that have rows."""
        for number, given in enumerate(batches()):
            if (batch := self.read(given, f"batch {number}")).table.n_rows:
                yield batch

    def _labels(self, y: Any, n_rows: int) -> NDArray[np.float64]:
        labels = np.ascontiguousarray(as_floats(as_vector(y, "y", n_rows))[0], np.float64)
        for row in np.flatnonzero(~np.isfinite(labels))[:1]:
            raise ValueError(f"y must be finite, but row {row} has {labels[row]}")
        if self.loss != Loss.SQUARED_ERROR:
            last = (2 if self.loss == Loss.LOGISTIC else self.n_classes or MAX_CLASSES) - 1
            for row in np.flatnonzero(labels != np.clip(np.floor(labels), 0, last))[:1]:
                raise ValueError(
                    f"y has an unknown class, {labels[row]:g}, in row {row}: "
                    f"the classes are the whole numbers from 0 to {last}"
                )
        return labels


def slabs(table: Table, most_rows: int = _SLAB_VALUES) -> list[slice]:
    """Runs of rows that are small enough for `read_floats` to copy."""
    return _threads.spans(table.n_rows, min(most_rows, _SLAB_VALUES // table.schema.n_columns + 1))


def read_floats(table: Table, rows: slice) -> Floats:
    """These rows as one dense array, rounded as `Bins.transform` rounds them."""
    if isinstance(table, SparseTable):
        starts, columns, values = table.entries(rows, "up")
        dense = np.zeros((len(starts) - 1, table.schema.n_columns), values.dtype)
        dense[np.repeat(np.arange(len(dense)), np.diff(starts)), columns] = values
        return dense
    panels = [panel for _, panel in table.panels(rows, slice(None), "up")]
    return panels[0] if len(panels) == 1 else np.concatenate([panel.T for panel in panels]).T
