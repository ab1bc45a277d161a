import numpy as np
from numpy.typing import NDArray

MOST_GROUPED: int

class Objective:
    def __init__(
        self,
        is_information: bool,
        least: float,
        first_total: float,
        second_total: float,
        n_rows: float,
    ) -> None: ...

def best_runs(
    objective: Objective,
    first: NDArray[np.float64],
    second: NDArray[np.float64],
    most: int,
    direction: int,
) -> tuple[NDArray[np.int64], float]: ...
def best_groups(
    objective: Objective, first: NDArray[np.float64], second: NDArray[np.float64], most: int
) -> NDArray[np.int64]: ...
