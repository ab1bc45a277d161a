from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Formula(IntEnum):
    SQUARED_ERROR = 0
    LOGISTIC = 1
    SOFTMAX = 2

def differentiate(
    formula: Formula,
    scores: NDArray[np.float64],
    labels: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    normalizers: NDArray[np.float64] | None,
    output: int,
    pairs: NDArray[np.float32],
    measures: bool = True,
) -> tuple[float, float, float]: ...
def normalize(scores: NDArray[np.float64], normalizers: NDArray[np.float64]) -> None: ...
def logarithm(value: float) -> float: ...
def exponential(value: float) -> float: ...
