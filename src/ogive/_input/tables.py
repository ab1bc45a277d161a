"""The two shapes of input that the drivers read: dense panels, and compressed rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.errors import warn
from ogive._input.decimals import Decimals
from ogive._input.numbers import Floats, Rounding, as_floats
from ogive._input.schema import Schema


class Column(Protocol):
    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...


@dataclass
class _Table:
    schema: Schema
    n_rows: int
    rounded: set[int] = field(default_factory=set, kw_only=True)  # columns seen to round so far

    def warn_if_rounded(self) -> None:
        if self.rounded:
            labels = [self.schema.label(column) for column in sorted(self.rounded)[:10]]
            warn(f"float64 cannot hold every value of {', '.join(labels)}: some were rounded")


@dataclass
class DenseTable(_Table):
    """A 2-D array or a list of columns, read a part at a time so that it is never copied whole."""

    source: NDArray[Any] | Sequence[Column]

    def panels(
        self, rows: slice, columns: slice, rounding: Rounding = "nearest"
    ) -> list[tuple[int, Floats]]:
        """Return these cells as (first column, 2-D floats of any strides), left to right."""
        first = columns.start or 0
        if isinstance(self.source, np.ndarray):
            return [(first, self.floats(self.source[rows, columns], first, rounding))]
        panels: list[tuple[int, Floats]] = []
        for start, column in enumerate(self.source[columns], first):
            if isinstance(column, Decimals):
                floats, rounded = column.floats(rows, rounding)
                if rounded:
                    self.rounded.add(start)
                panels.append((start, floats[:, None]))
            else:
                panels.append((start, self.floats(column[rows][:, None], start, rounding)))
        return panels

    def column(self, rows: slice, column: int) -> Floats:
        """These rows of one column, as a vector of floats with any stride."""
        return self.panels(rows, slice(column, column + 1))[0][1][:, 0]

    def split_columns(self) -> list[Any]:
        """Each column as its source has it, unconverted."""
        return list(self.source.T if isinstance(self.source, np.ndarray) else self.source)

    def unconverted(
        self, rows: slice, columns: slice, width: int, n_threads: int
    ) -> list[tuple[int, NDArray[Any]]]:
        """As `panels`, at most so wide. Any cells of these, in any order, can go to `floats`."""
        if isinstance(self.source, np.ndarray):
            firsts = range(columns.start, columns.stop, width)
            return [(i, self.source[rows, i : min(i + width, columns.stop)]) for i in firsts]
        found: list[tuple[int, NDArray[Any]]] = []

        def read(index: int) -> None:
            found.extend(self.panels(rows, slice(columns.start + index, columns.start + index + 1)))

        threads.run(read, columns.stop - columns.start, n_threads)
        return sorted(found, key=lambda panel: panel[0])

    def floats(self, part: NDArray[Any], first: int, rounding: Rounding = "nearest") -> Floats:
        floats, rounded = as_floats(part, rounding)
        if rounded is not None:
            self.rounded.update((first + np.flatnonzero(rounded.any(axis=0))).tolist())
        return floats


@dataclass
class DeviceTable(DenseTable):
    """A 2-D CuPy array, which only the GPU's drivers read."""

    source: Any


@dataclass
class SparseTable(_Table):
    """Checked compressed rows, with no cell stored twice."""

    row_starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[Any]
    absent_is_missing: bool

    def __post_init__(self) -> None:
        starts, columns = self.row_starts, self.columns
        if not (
            starts.shape == (self.n_rows + 1,)
            and starts[0] == 0
            and (starts[-1],) == columns.shape == self.values.shape
            and (starts[1:] >= starts[:-1]).all()
            and (not columns.size or 0 <= columns.min() <= columns.max() < self.schema.n_columns)
        ):
            raise ValueError("the sparse matrix has indices out of range")

    def entries(
        self, rows: slice, rounding: Rounding = "nearest"
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], Floats]:
        """Return these rows as (row starts from 0, columns, floats)."""
        starts = self.row_starts[rows.start : rows.stop + 1]
        stored = slice(starts[0], starts[-1])
        floats, rounded = as_floats(self.values[stored], rounding)
        if rounded is not None:
            self.rounded.update(np.unique(self.columns[stored][rounded]).tolist())
        return starts - starts[0], self.columns[stored], floats


Table = DenseTable | SparseTable
