from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.trees.forest import Layout, Tiles

class Walks:
    means: Any
    n_points: Any
    def __init__(
        self, layout: Layout, values: NDArray[np.float64], covers: NDArray[np.float64]
    ) -> None: ...

class Task:
    def __init__(
        self, walks: Walks, rules: NDArray[np.float64], rows: Tiles, found: NDArray[np.float64]
    ) -> None: ...

def explain(tasks: list[Task]) -> None: ...
