from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.single_row import SingleRowReader

MOST_UNSETTLED: float
LEAST_UNIT: float

def bytes_of(layout: str, n_rows: int, n_values: int, itemsize: int) -> int: ...

class RowBuffer:
    layout: str
    n_rows: int
    n_bytes: int
    state: Any
    version: int
    weight: float
    unit: float
    decays: dict[int, float] | None
    def copy(self, state: Any = None) -> RowBuffer: ...
    def emptied(self) -> RowBuffer: ...
    def read(self, start: int) -> tuple[Any, NDArray[np.float64], NDArray[np.int64]]: ...
    def with_dense(
        self,
        panels: list[tuple[int, NDArray[np.floating]]],
        weights: NDArray[np.float64] | None,
        max_bytes: int,
    ) -> RowBuffer: ...
    def with_sparse(
        self,
        row_starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        values: NDArray[np.floating],
        weights: NDArray[np.float64] | None,
        layout: str,
    ) -> RowBuffer: ...
    def scaled(self, factors: NDArray[np.float64]) -> RowBuffer: ...
    def open(
        self,
        reader: SingleRowReader,
        max_bytes: int,
        max_batch_rows: int,
        weight: float,
        unit: float,
    ) -> None: ...
    def close(self) -> None: ...
    def listed(self, start: int, stop: int) -> list[list[str | bytes | None]]: ...
    def try_append(self, batch: object, weights: object) -> bool: ...
    def try_decay(self, factor: object) -> bool: ...
