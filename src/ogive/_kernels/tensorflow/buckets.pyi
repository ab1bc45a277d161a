import numpy as np
from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

def quantile_rule(summary: Summary, num_quantiles: int) -> NDArray[np.float32]: ...
def boundary_rule(summary: Summary, num_quantiles: int) -> NDArray[np.float32]: ...
