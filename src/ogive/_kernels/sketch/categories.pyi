import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.cells import Cells

class CategorySummary:
    @staticmethod
    def of_cells(
        parts: list[Cells], weights: NDArray[np.float64] | None, most: int
    ) -> CategorySummary: ...
    @staticmethod
    def from_arrays(
        values: Cells,
        weights: NDArray[np.float64],
        count: int,
        total_weight: float,
        shortfall: float,
    ) -> CategorySummary: ...
    def to_arrays(self) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.float64]]: ...
    def merged(self, other: CategorySummary, most: int) -> CategorySummary: ...
    @property
    def size(self) -> int: ...
    @property
    def count(self) -> int: ...
    @property
    def total_weight(self) -> float: ...
    @property
    def shortfall(self) -> float: ...
