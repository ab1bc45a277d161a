import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.cells import Cells

class Vocabulary:
    def __init__(self, values: Cells) -> None: ...
    @property
    def values(self) -> Cells: ...
    def find(self, cells: Cells, out: NDArray[np.float32]) -> None: ...
