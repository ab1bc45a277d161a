import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

def to_entries(summary: Summary) -> NDArray[np.float32]: ...
def from_entries(rows: NDArray[np.float32]) -> Summary: ...
