from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_UNSETTLED: float
LEAST_UNIT: float

class Tray:
    state: Any
    latest: Any
    values: NDArray[np.floating]
    weights: NDArray[np.float64]
    is_last: NDArray[np.bool_]
    is_used: bool
    def __init__(self, state: Any) -> None: ...
    def open(
        self,
        room: int,
        longest: int,
        n_columns: int,
        names: tuple[str, ...] | None,
        wide: bool,
        weight: float,
        unit: float,
    ) -> None: ...
    def close(self) -> None: ...
    def progress(self) -> tuple[int, int, float, float]: ...
    def add(self, row: object, weight: object) -> bool: ...
    def decay(self, factor: object) -> bool: ...
