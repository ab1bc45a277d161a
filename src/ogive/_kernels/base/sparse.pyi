from typing import Any

import numpy as np
from numpy.typing import NDArray

def group_by_column(
    row_starts: NDArray[np.int64], columns: NDArray[np.int32], values: NDArray[Any], n_columns: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[Any]]: ...
def weigh_entries(
    starts: NDArray[np.int64], rows: NDArray[np.int64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
