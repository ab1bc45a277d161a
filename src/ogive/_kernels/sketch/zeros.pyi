import numpy as np
from numpy.typing import NDArray

class Zeros:
    def __init__(self, weights: NDArray[np.float64], ends: NDArray[np.int64]) -> None: ...
