import numpy as np
from numpy.typing import NDArray

def code_cells(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
    edges: NDArray[np.float64],
    first_edges: NDArray[np.int64],
    zero_codes: NDArray[np.int32],
    first_row: int,
    cells: NDArray[np.void],
) -> int: ...
def sort_cells(
    cells: NDArray[np.void],
    codes: NDArray[np.uint16],
    places: NDArray[np.int64],
    entries: NDArray[np.void],
) -> None: ...
