import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

class Preview:
    layer: tuple[Summary, ...]
    is_whole: bool
    @staticmethod
    def of(
        summaries: tuple[Summary, ...], plans: tuple[bytes, ...], epsilon: float
    ) -> Preview | None: ...
    def extended(
        self, values: NDArray[np.float64], weights: NDArray[np.float64]
    ) -> Preview | None: ...
