from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.growing.cpu_backend import CpuBackend
from ogive._kernels.growing.splits import SplitRules

class SparseBackend(CpuBackend):
    def __init__(
        self,
        entries: NDArray[np.void],
        starts: NDArray[np.int64],
        scored_rows: Any,
        rules: SplitRules,
        n_threads: int,
    ) -> None: ...
