from typing import Any

import numpy as np
from numpy.typing import NDArray

def accumulate(
    codes: NDArray[Any],
    gradients: NDArray[Any],
    hessians: NDArray[Any],
    nodes: NDArray[np.int32] | None,
    gradient: NDArray[np.float64],
    hessian: NDArray[np.float64],
    count: NDArray[np.int64],
) -> None: ...
