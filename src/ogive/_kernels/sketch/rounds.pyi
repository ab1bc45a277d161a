from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

_Counts = NDArray[np.int64]

class Rounds:
    summaries: list[Summary]
    fit_float32: bool
    def __init__(
        self, summaries: Sequence[Summary], accuracy: tuple[float, float, bool]
    ) -> None: ...
    def sizes(self) -> _Counts: ...
    def refusals(self) -> tuple[_Counts, _Counts]: ...
    def write_trees(self, columns: slice, sizes: _Counts, trees: NDArray[Any]) -> None: ...
    def absorb(
        self, columns: slice, lengths: _Counts, starts: _Counts, tallies: NDArray[Any]
    ) -> None: ...
    def write_bounds(
        self, columns: slice, trees: NDArray[Any], wanted: NDArray[np.uint8]
    ) -> None: ...
    def insert(
        self,
        columns: slice,
        starts: _Counts,
        counts: _Counts,
        values: NDArray[Any],
        weights: NDArray[np.float64] | None,
        weight: float,
    ) -> None: ...
    def landmarks(self) -> NDArray[np.float64]: ...
    def set_moments(self, rows: NDArray[np.float64]) -> None: ...
    def finish(self, columns: slice, rows: int) -> None: ...
