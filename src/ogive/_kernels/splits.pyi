import numpy as np
from numpy.typing import NDArray

def subtract(
    parents: NDArray[np.float64], chosen: NDArray[np.int32], children: NDArray[np.float64]
) -> None: ...
def search(
    histograms: NDArray[np.float64],
    first_column: int,
    n_edges: NDArray[np.int32],
    missing: int,
    totals: NDArray[np.float64],
    rules: dict[str, float],
    best: NDArray[np.void],
) -> None: ...
