from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.growing.cpu_backend import CpuBackend
from ogive._kernels.growing.histogram_pool import HistogramPool
from ogive._kernels.growing.splits import SplitRules

class DenseBackend(CpuBackend):
    @property
    def pool(self) -> HistogramPool: ...
    def __init__(
        self,
        codes: tuple[NDArray[np.uint8], int, int, int],
        scored_rows: Any,
        rules: SplitRules,
        n_threads: int,
        is_alone: bool,
        n_columns: int,
        n_sampled: int,
        max_depth: int,
        pool_bytes: int,
    ) -> None: ...
