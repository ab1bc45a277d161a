import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.pages import Page

class Segments:
    def __init__(self, accuracy: tuple[float, float, bool]) -> None: ...
    def fold(
        self,
        page: Page,
        rows: NDArray[np.uint32],
        values: NDArray[np.floating],
        weights: NDArray[np.float64] | None,
    ) -> Page: ...
    def insert(
        self,
        page: Page,
        rows: NDArray[np.uint32],
        values: NDArray[np.floating],
        weights: NDArray[np.float64] | None,
        batches: NDArray[np.int32],
    ) -> Page: ...
    def merge(self, page: Page, others: tuple[Page, ...], numbers: NDArray[np.int32]) -> Page: ...

def order_rows(
    numbers: NDArray[np.int32], n_pages: int
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]: ...
