"""Each column's weighted mean and standard deviation: the GPU's side of sketch/moments.pyx."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from ogive._compute.gpu.launch import Lanes, element_strides, launch
from ogive._kernels.base.exact_sums import ACCUMULATOR_SIZE, rounded

_SPAN_ROWS, _SPAN_TILES = 8192, 32  # as in the kernel
_MOST_LOSS = 2**12  # of precision, in taking the squared offset from the mean square


def measure_columns(
    values: Any, weights: Any, landmarks: NDArray[np.float64], most_weight: float
) -> NDArray[np.float64]:
    """Return what `Rounds.set_moments` takes, from what `Rounds.landmarks` gives."""
    scales = _inverse_power(landmarks[:, 1])
    unit = _inverse_power(np.full_like(scales, most_weight))
    with np.errstate(under="ignore"):
        centers = landmarks[:, 0] * scales
        for _ in range(3):
            sums = cupy.zeros((3 * len(scales), ACCUMULATOR_SIZE), np.uint64)
            frames = cupy.asarray(np.stack([scales, centers, unit], axis=1))
            launch(
                "deviations.cu",
                "sum_deviations",
                (values.dtype,),
                (-(-len(values) // _SPAN_ROWS) * _SPAN_TILES, len(scales)),
                *(values, *element_strides(values), *values.shape, weights, frames, sums),
                width=Lanes.choose(values, 1).width,
                least_rows=1,
            )
            found = [rounded(each) for each in sums.get().view(np.int64)]
            weight, distances, squares = np.reshape(found, (-1, 3)).T
            offsets, squares = np.divide([distances, squares], np.where(weight, weight, 1))
            variances = np.maximum(squares - offsets**2, 0)
            centers, before = centers + offsets, centers
            if (offsets**2 <= _MOST_LOSS * variances).all():
                break
        scaled = centers, offsets - (centers - before), np.sqrt(variances)
        return np.column_stack([*np.divide(scaled, scales), weight / unit])


def _inverse_power(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Powers of two that bring these near 1."""
    return np.asarray(np.ldexp(1.0, -np.frexp(sizes)[1].clip(-1000, 1000)))
