import numpy as np
from numpy.typing import NDArray

class CodedLayout:
    def __init__(
        self,
        splits: NDArray[np.void],
        first_splits: NDArray[np.int64],
        roots: NDArray[np.int32],
        inputs: NDArray[np.int32],
        sets: NDArray[np.uint8],
    ) -> None: ...
    def add_trees(
        self, codes: NDArray[np.uint8], values: NDArray[np.float64], scores: NDArray[np.float64]
    ) -> None: ...
    def find_leaves(self, codes: NDArray[np.uint8], leaves: NDArray[np.uint8]) -> None: ...

def rank_by_column(
    columns: NDArray[np.int32], values: NDArray[np.float64], n_columns: int
) -> tuple[list[NDArray[np.float64]], NDArray[np.intp]]: ...
