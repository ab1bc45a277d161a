import numpy as np
from numpy.typing import NDArray

from ogive._kernels.growing.backend import Backend

class CpuBackend(Backend):
    columns: NDArray[np.int32]
    drawn: NDArray[np.uint8] | None
    scores: NDArray[np.float64]
