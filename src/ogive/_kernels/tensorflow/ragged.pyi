from typing import Any

import numpy as np
from numpy.typing import NDArray

def count_rows(
    splits: NDArray[np.int64],
    values: NDArray[Any],
    weights: NDArray[Any] | None,
    limit: int,
    distinct: NDArray[np.int64],
    sums: NDArray[Any],
    lengths: NDArray[np.int64],
) -> int: ...
def index_rows(
    first_row: int,
    lengths: NDArray[np.int64],
    distinct: NDArray[np.int64],
    indices: NDArray[np.int64],
) -> None: ...
