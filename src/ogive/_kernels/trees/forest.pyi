from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.row import RowReader

class Layout:
    roots: Any
    depths: Any
    inputs: Any
    def __init__(
        self,
        nodes: Any,
        sizes: NDArray[np.int64],
        n_columns: int,
        sets: NDArray[np.void],
        bits: NDArray[np.uint8],
    ) -> None: ...

def check_numbers(
    left: NDArray[np.int32],
    values: NDArray[np.float64],
    gains: NDArray[np.float64],
    hessians: NDArray[np.float64],
    largest_leaf: float,
) -> None: ...

class Tiles: ...

class DenseTiles(Tiles):
    def __init__(self, layout: Layout, table: NDArray[np.floating[Any]], /) -> None: ...

class SparseTiles(Tiles):
    def __init__(
        self,
        layout: Layout,
        places: NDArray[np.int32],
        starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        values: NDArray[np.float64],
        /,
    ) -> None: ...

def add_trees(
    layout: Layout, values: NDArray[np.float64], rows: Tiles, scores: NDArray[np.float64]
) -> None: ...
def find_leaves(layout: Layout, rows: Tiles, leaves: NDArray[Any]) -> None: ...

class RowScorer:
    def __init__(
        self,
        layout: Layout,
        values: NDArray[np.float64],
        intercept: NDArray[np.float64],
        reader: RowReader,
    ) -> None: ...
    def scores(self, row: object) -> list[float]: ...
