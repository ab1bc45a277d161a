"""Row weights, checked before any state changes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._input.arguments import as_vector
from ogive._input.numbers import as_doubles
from ogive._kernels.base.weights import scan_weights

_SCAN_ROWS = 2**18


class Weights(NamedTuple):
    """Finite weights of at least 0. They keep the user's dtype until a block is read."""

    array: NDArray[Any] | None  # None if every row weighs 1
    total: float
    n_positive: int

    def read(self, rows: slice) -> NDArray[np.float64] | None:
        return None if self.array is None else as_doubles(self.array[rows])


def as_weights(weights: Any, n_rows: int, n_threads: int | None = None) -> Weights:
    if weights is None:
        return Weights(None, float(n_rows), n_rows)
    array = as_vector(weights, "weights", n_rows)
    parts = threads.spans(n_rows, _SCAN_ROWS)
    totals, counts = [0.0] * len(parts), [0] * len(parts)

    def scan(index: int) -> None:
        part = as_doubles(array[parts[index]])
        totals[index], counts[index], signed = scan_weights(part)
        if signed or not math.isfinite(totals[index]):
            check_rows(part, parts[index].start)

    threads.run(scan, len(parts), threads.thread_count(n_threads, n_rows // 8))
    return Weights(array, sum(totals), sum(counts))


def check_rows(weights: NDArray[np.float64], first_row: int) -> None:
    """Raise for the first bad weight, on the host or a GPU."""
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1].tolist():
        raise bad_weight(first_row + row, float(weights[row]))


def bad_weight(row: int, weight: float) -> ValueError:
    return ValueError(f"weights must be finite and at least 0, but row {row} has {weight}")
