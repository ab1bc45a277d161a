import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.pages import Page
from ogive._kernels.sketch.summary import Summary

class Segments:
    def __init__(self, accuracy: tuple[float, float, bool]) -> None: ...
    def fold(
        self,
        pages: tuple[Page, ...],
        places: NDArray[np.int64],
        page_starts: NDArray[np.int64],
        rows: NDArray[np.uint32],
        values: NDArray[np.floating],
        weights: NDArray[np.float64] | None,
        batches: NDArray[np.int32] | None = None,
    ) -> tuple[Page, ...]: ...
    def summary_with(
        self,
        page: Page,
        key: int,
        values: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        batches: NDArray[np.int32],
    ) -> Summary: ...
    def merge(
        self,
        pages: tuple[Page, ...],
        places: NDArray[np.int64],
        others: tuple[Page, ...],
        numbers: NDArray[np.int32],
    ) -> tuple[Page, ...]: ...

def count_rows(numbers: NDArray[np.int32], counts: NDArray[np.int64]) -> None: ...
def place_rows(
    numbers: NDArray[np.int32], first: int, ends: NDArray[np.int64], out: NDArray[np.uint32]
) -> None: ...
