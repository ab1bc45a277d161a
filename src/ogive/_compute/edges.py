"""Sorted edges for each column, with the search indexes built from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.search import Guide
from ogive._kernels.binning.bucketize import make_guide


class Edges:
    """Each column's edges are contiguous, non-decreasing, and free of NaN."""

    def __init__(self, columns: Sequence[NDArray[np.float64]]) -> None:
        self.columns = tuple(columns)
        self._guides: dict[int, list[Any]] = {size: [None] * len(columns) for size in (4, 8)}

    def guides(self, first: int, count: int, itemsize: int) -> list[Guide]:
        """The indexes of these columns for float32 or float64 values, built on first use."""
        guides = self._guides[itemsize]
        if None in guides[first : first + count]:
            for column in range(first, first + count):
                guides[column] = guides[column] or make_guide(self.columns[column], itemsize == 8)
        return guides[first : first + count]
