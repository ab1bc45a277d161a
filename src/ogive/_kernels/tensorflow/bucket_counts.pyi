from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.search import Guide

def count_buckets(guide: Guide, values: NDArray[Any], counts: NDArray[np.int64]) -> None: ...
def narrow_buckets(buckets: NDArray[Any], codes: NDArray[Any], n_buckets: int) -> bool: ...
def sum_by_node(
    codes: NDArray[Any],
    gradients: NDArray[np.float32],
    hessians: NDArray[np.float32],
    nodes: NDArray[np.int32],
    sums: NDArray[np.float64],
) -> None: ...
