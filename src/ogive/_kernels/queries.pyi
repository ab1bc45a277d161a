import numpy as np
from numpy.typing import NDArray

from ogive._kernels.summary import Summary

def quantiles(summary: Summary, shares: NDArray[np.float64], out: NDArray[np.float64]) -> None: ...
def ranks(summary: Summary, values: NDArray[np.float64], out: NDArray[np.float64]) -> None: ...
