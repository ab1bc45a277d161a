from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.growing.backend import Backend

class TreeGrower:
    def __init__(
        self,
        backend: Backend,
        settings: Any,
        thresholds: NDArray[np.float64],
        first_thresholds: NDArray[np.int64],
    ) -> None: ...
    def grow(self, applies_leaves: bool) -> tuple[NDArray[Any], ...]: ...
    def apply(self, backend: Backend, values: NDArray[np.float64]) -> None: ...
