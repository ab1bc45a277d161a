import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.pages import Page

class Regrouper:
    def __init__(self, pages: tuple[Page, ...], accuracy: tuple[float, float, bool]) -> None: ...
    def regroup(
        self, sources: NDArray[np.int32], starts: NDArray[np.int64]
    ) -> tuple[Page, ...]: ...
