import numpy as np
from numpy.typing import NDArray

_Vector = NDArray[np.float64]

class LeafSums:
    def __init__(
        self,
        starts: NDArray[np.int64],
        left: NDArray[np.int32],
        directions: NDArray[np.int8] | None,
        gradients: _Vector,
        hessians: _Vector,
        corrections: _Vector,
        rate: float,
        l1: float,
        l2: float,
        largest_step: float,
    ) -> None: ...
    def fitted(self, with_corrections: bool = False) -> _Vector: ...
    def means(self, values: _Vector) -> _Vector: ...
    def finish(
        self, old_values: _Vector, old_gains: _Vector, old_hessians: _Vector, largest_leaf: float
    ) -> tuple[_Vector, _Vector]: ...
