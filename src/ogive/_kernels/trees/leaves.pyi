from typing import Any

import numpy as np
from numpy.typing import NDArray

class LeafTable:
    def __init__(self, leaves: NDArray[Any], starts: NDArray[np.int64], n_threads: int) -> None: ...
    def add(
        self, values: NDArray[np.float64], scores: NDArray[np.float64], first: int, last: int
    ) -> None: ...

def add_values(
    leaves: NDArray[Any], values: NDArray[np.float64], scores: NDArray[np.float64]
) -> None: ...
def follow_steps(
    leaves: NDArray[Any], steps: NDArray[np.float64], pairs: NDArray[np.float64]
) -> None: ...
def sum_pairs(
    leaves: NDArray[Any],
    pairs: NDArray[np.floating[Any]],
    left: NDArray[np.int32],
    totals: NDArray[np.float64],
) -> None: ...
