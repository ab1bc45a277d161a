from typing import Any

import numpy as np
from numpy.typing import NDArray

STRIP_LENGTH: int
RECORD_LENGTH: int

def describe_strips(
    values: NDArray[Any], limits: NDArray[np.float64], records: NDArray[np.float64]
) -> None: ...
def add_in_order(
    values: NDArray[Any], totals: tuple[float, float, float, float]
) -> tuple[float, float, float, float]: ...
