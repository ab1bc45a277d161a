from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.search import Guide

def count_buckets(guide: Guide, values: NDArray[Any], counts: NDArray[np.int64]) -> None: ...
def narrow_buckets(buckets: NDArray[Any], codes: NDArray[Any], n_buckets: int) -> bool: ...
