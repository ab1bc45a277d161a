from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.row import RowReader

def add_trees(
    steps: NDArray[np.void],
    values: NDArray[np.float64],
    roots: NDArray[np.int32],
    depths: NDArray[np.int32],
    inputs: NDArray[np.int32],
    table: NDArray[np.floating[Any]],
    scores: NDArray[np.float64],
) -> None: ...
def find_leaves(
    steps: NDArray[np.void],
    roots: NDArray[np.int32],
    depths: NDArray[np.int32],
    inputs: NDArray[np.int32],
    table: NDArray[np.floating[Any]],
    leaves: NDArray[Any],
) -> None: ...

class RowScorer:
    def __init__(
        self,
        steps: NDArray[np.void],
        values: NDArray[np.float64],
        roots: NDArray[np.int32],
        depths: NDArray[np.int32],
        inputs: NDArray[np.int32],
        intercept: NDArray[np.float64],
        reader: RowReader,
    ) -> None: ...
    def scores(self, row: object) -> list[float]: ...
