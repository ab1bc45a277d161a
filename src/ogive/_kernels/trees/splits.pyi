import numpy as np
from numpy.typing import NDArray

def subtract(
    parents: NDArray[np.float64],
    n_parents: int,
    chosen: NDArray[np.int32],
    cells: NDArray[np.float64],
    starts: NDArray[np.int64],
    n_nodes: int,
    first: int,
    last: int,
) -> None: ...
def search(
    cells: NDArray[np.float64],
    starts: NDArray[np.int64],
    n_nodes: int,
    first: int,
    last: int,
    n_edges: NDArray[np.int32],
    totals: NDArray[np.float64],
    rules: dict[str, float],
    best: NDArray[np.void],
) -> None: ...
