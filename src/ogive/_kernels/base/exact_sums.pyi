import numpy as np
from numpy.typing import NDArray

ACCUMULATOR_SIZE: int

def accumulate(
    values: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    groups: NDArray[np.int32] | None,
    accumulators: NDArray[np.int64],
) -> None: ...
def rounded(accumulator: NDArray[np.int64]) -> float: ...
