import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

class Grid:
    def __init__(
        self,
        sample: NDArray[np.floating],
        weights: NDArray[np.float64] | None,
        accuracy: tuple[float, float, bool],
        epsilon: float,
        n_rows: int,
        n_parts: int,
    ) -> None: ...
    @property
    def is_usable(self) -> bool: ...
    def finish(self, n_counted: int) -> Summary | None: ...

def tally(
    grids: list[Grid],
    table: NDArray[np.floating],
    weights: NDArray[np.float64] | None,
    has_zeros: bool,
    part: int,
) -> None: ...
