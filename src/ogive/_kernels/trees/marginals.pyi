import numpy as np
from numpy.typing import NDArray

def resample(
    old_starts: NDArray[np.int64],
    old_values: NDArray[np.float64],
    old_counts: NDArray[np.int32],
    starts: NDArray[np.int64],
    values: NDArray[np.float64],
    weights: NDArray[np.float64],
    share: float,
    n_draws: int,
    most_numbers: int,
    is_category: NDArray[np.uint8],
    key: int,
    n_threads: int,
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int32]]: ...
def transport(
    old_starts: NDArray[np.int64],
    old_values: NDArray[np.float64],
    old_counts: NDArray[np.int32],
    is_category: NDArray[np.uint8],
    starts: NDArray[np.int64],
    values: NDArray[np.float64],
    firsts: NDArray[np.int64],
    n_rows: int,
    mixing: float,
    key: int,
    moved: NDArray[np.float64],
    n_added: NDArray[np.int64],
    n_threads: int,
) -> None: ...
