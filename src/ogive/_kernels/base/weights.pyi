import numpy as np
from numpy.typing import NDArray

def scan_weights(weights: NDArray[np.float64]) -> tuple[float, int, bool]: ...
