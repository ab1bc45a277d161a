from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.search import Guide

def make_guide(edges: NDArray[np.float64], wide: bool) -> Guide: ...
def bucketize(
    guides: list[Guide], table: NDArray[Any], out: NDArray[Any], missing: int
) -> None: ...
