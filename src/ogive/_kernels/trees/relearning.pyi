from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.trees.leaf_sums import LeafSums
from ogive._kernels.trees.leaves import LeafTable

_Vector = NDArray[np.float64]

class ScoredLeaves:
    def __init__(
        self,
        table: LeafTable,
        scores: _Vector,
        labels: _Vector,
        weights: _Vector,
        normalizers: _Vector | None,
        loss: Any,
    ) -> None: ...

def add_rows(
    sums: LeafSums,
    new: ScoredLeaves,
    values: _Vector,
    first: int,
    last: int,
    old: LeafTable | None = None,
    shifts: _Vector | None = None,
    old_values: _Vector | None = None,
    most_stretch: float = 1,
) -> None: ...
def correct_leaves(
    sums: LeafSums, rows: LeafTable, pairs: _Vector, output: int, n_outputs: int, damping: float
) -> None: ...
def rake(
    rows: ScoredLeaves,
    values: _Vector,
    hessians: _Vector,
    weights: _Vector,
    old_weight: float,
    stride: int,
    stale: float,
    slack: float,
) -> None: ...
