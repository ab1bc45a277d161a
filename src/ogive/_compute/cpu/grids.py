"""Summarizes long runs of dense rows in one pass, in the columns whose sample allows: see grid.pyx.

Runs, their parts and their samples follow from the table's shape, never from threads or layout.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._input import DenseTable
from ogive._kernels.sketch.grid import Grid, tally
from ogive._kernels.sketch.summary import Summary

_FINEST, _COARSEST = 1e-4, 1e-3  # epsilons; a coarser one takes these cells, and prunes them
_LEAST_TAILS = 5  # in epsilons; with less, too many rows lie in the ends, which get no cells
_ROWS_PER_SAMPLE = 16  # fewer would not repay sorting the sample, nor fill the cells evenly
_LATER_FACTOR = 8
_RUN_ROWS, _NARROW_COLUMNS = 2**20, 8  # a narrow table's runs are four times as long
_PART_ROWS = 2**17  # at least; each part has cells of its own
_GROUP_COLUMNS = 32


def runs_of(table: DenseTable, accuracy: Accuracy, n_seen: int) -> list[slice] | None:
    """None if grids cannot serve, or would not pay."""
    if accuracy.doubts_ties or accuracy.epsilon < _FINEST:
        return None
    if 0 < accuracy.tails < _LEAST_TAILS * min(accuracy.epsilon, _COARSEST):
        return None
    least = _ROWS_PER_SAMPLE * _n_sampled(accuracy.epsilon)
    # A merge leaves a summary larger than a fold does, which only a long run's speed repays.
    if table.n_rows < least * (_LATER_FACTOR if n_seen else 1):
        return None
    most = _RUN_ROWS * (4 if table.schema.n_columns <= _NARROW_COLUMNS else 1)
    return threads.spans(table.n_rows, max(most, 2 * _LATER_FACTOR * least))


class Run:
    def __init__(
        self, table: DenseTable, rows: slice, weights: NDArray[np.float64] | None, n_counted: int
    ) -> None:
        self.table, self.rows, self.weights, self.n_counted = table, rows, weights, n_counted
        self.n_rows = rows.stop - rows.start
        n_parts = min(max(128 // table.schema.n_columns, 2), self.n_rows // _PART_ROWS) or 1
        self.parts = threads.spans(self.n_rows, -(-self.n_rows // n_parts))

    def merge_into(self, summaries: list[Summary], accuracy: Accuracy, n_threads: int) -> list[int]:
        """Return the columns that are left as they were."""
        width = max(_GROUP_COLUMNS, 2 * n_threads)
        if not isinstance(self.table.source, np.ndarray):
            width = 2 * n_threads  # each may be converted whole
        return [
            column
            for columns in threads.spans(len(summaries), width)
            for column in self._merge_group(summaries, columns, accuracy, n_threads)
        ]

    def _merge_group(
        self, summaries: list[Summary], columns: slice, accuracy: Accuracy, n_threads: int
    ) -> list[int]:
        table, left, weights, epsilon = self.table, [], self.weights, accuracy.epsilon
        picks = _picks(self.n_rows, _n_sampled(epsilon))
        sampled_weights = None if weights is None else weights[picks]
        n_slices = max(-(-n_threads // len(self.parts)), 1)
        width = min(-(-(columns.stop - columns.start) // n_slices), _GROUP_COLUMNS)
        panels = table.unconverted(self.rows, columns, width, n_threads)
        samples = [each for first, panel in panels for each in table.floats(panel[picks], first).T]
        grids: dict[int, Grid] = {}

        def lay_out(index: int) -> None:
            grids[columns.start + index] = Grid(
                samples[index],
                sampled_weights,
                accuracy,
                min(epsilon, _COARSEST),
                self.n_rows,
                len(self.parts),
            )

        def take(index: int) -> None:
            place, part = divmod(index, len(self.parts))
            (first, panel), rows = panels[place], self.parts[part]
            own = [grids[first + column] for column in range(panel.shape[1])]
            if any(grid.is_usable for grid in own):
                read = None if weights is None else weights[rows]
                has_zeros = self.n_counted < self.n_rows
                tally(own, table.floats(panel[rows], first), read, has_zeros, part)

        def finish(index: int) -> None:
            column = columns.start + index
            if (found := grids.pop(column).finish(self.n_counted)) is None:
                left.append(column)
            else:
                summaries[column] = summaries[column].merged(found, epsilon, accuracy.tails)

        threads.run(lay_out, len(samples), n_threads)
        threads.run(take, len(panels) * len(self.parts), n_threads)
        threads.run(finish, len(samples), n_threads)
        return sorted(left)


def _n_sampled(epsilon: float) -> int:
    return int(4 / min(epsilon, _COARSEST))


@lru_cache(maxsize=4)
def _picks(n_rows: int, count: int) -> NDArray[np.int64]:
    """One row from each stretch, placed so as to miss any period."""
    steps = np.arange(count, dtype=np.uint64)
    noise = (steps + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    noise = (noise ^ noise >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
    offsets = noise.astype(np.int64) * n_rows >> 32
    return np.asarray((np.arange(count) * n_rows + offsets) // count, np.int64)
