from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Formula(IntEnum):
    SQUARED_ERROR = 0
    LOGISTIC = 1
    SOFTMAX = 2
    ABSOLUTE_ERROR = 3
    QUANTILE = 4
    POISSON = 5
    HUBER = 6
    GAMMA = 7
    TWEEDIE = 8
    GIVEN = 9

def begin_round(
    formula: Formula,
    scores: NDArray[np.float64],
    labels: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    normalizers: NDArray[np.float64] | None,
    pairs: NDArray[np.float32],
    loss: NDArray[np.int64] | None,
    shape: float,
    factor: float,
    n_threads: int,
    row_losses: NDArray[np.float64] | None = None,
) -> None: ...
def differentiate(
    formula: Formula,
    scores: NDArray[np.float64],
    labels: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    normalizers: NDArray[np.float64] | None,
    output: int,
    pairs: NDArray[np.float32],
    shape: float = 0.5,
    factor: float = 1,
    n_threads: int = 1,
) -> None: ...
def normalize(scores: NDArray[np.float64], normalizers: NDArray[np.float64]) -> None: ...
def logarithm(value: float) -> float: ...
def exponential(value: float) -> float: ...
def exponentiate(values: NDArray[np.float64]) -> None: ...
