import numpy as np
from numpy.typing import NDArray

def combine(
    cells: NDArray[np.float64],
    wholes: NDArray[np.int32],
    parts: NDArray[np.int32],
    sign: float,
    start: int,
    stop: int,
) -> None: ...

class Search:
    key: int
    explained: NDArray[np.float64]
    def __init__(
        self,
        rules: dict[str, float],
        n_edges: NDArray[np.int32],
        zero_codes: NDArray[np.int32],
        directions: NDArray[np.int8],
        is_category: NDArray[np.uint8],
        log_factorials: NDArray[np.float64],
    ) -> None: ...
    def search(
        self,
        columns: NDArray[np.int32],
        starts: NDArray[np.int64],
        cells: NDArray[np.float64],
        places: NDArray[np.int32],
        totals: NDArray[np.float64],
        bounds: NDArray[np.float64],
        best: NDArray[np.void],
        members: NDArray[np.uint8],
        first: int,
        last: int,
    ) -> None: ...
