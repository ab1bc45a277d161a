import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

def choose_edges(summary: Summary, max_bins: int, slack: float = ...) -> NDArray[np.float64]: ...
