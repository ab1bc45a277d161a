import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary
from ogive._kernels.sketch.zeros import Zeros

_Doubles = NDArray[np.float64]

MOST_PREVIEWED: int

def check(summary: Summary, plan: bytes) -> None: ...
def of_distinct(values: _Doubles) -> Summary: ...

class Inserter:
    def __init__(self, accuracy: tuple[float, float, bool]) -> None: ...
    def dense(
        self,
        summary: Summary,
        plan: bytes,
        values: NDArray[np.floating],
        weights: _Doubles | None,
        ends: NDArray[np.int64],
    ) -> tuple[Summary, bytes]: ...
    def sparse(
        self,
        summary: Summary,
        plan: bytes,
        values: NDArray[np.floating],
        rows: NDArray[np.int64],
        weights: _Doubles,
        ends: NDArray[np.int64],
        zeros: Zeros | None,
    ) -> tuple[Summary, bytes]: ...
