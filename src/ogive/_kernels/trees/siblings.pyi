import numpy as np
from numpy.typing import NDArray

def count_rows(spans: NDArray[np.int32]) -> int: ...
def count_sides(
    spans: NDArray[np.int32], middles: NDArray[np.int32], n_lanes: int
) -> NDArray[np.int64]: ...
def list_children(
    spans: NDArray[np.int32],
    middles: NDArray[np.int32],
    splits: NDArray[np.void],
    totals: NDArray[np.float64],
    counts: NDArray[np.int64] | None,
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int64]]: ...
def keep_best(splits: NDArray[np.void], members: NDArray[np.uint8]) -> None: ...
