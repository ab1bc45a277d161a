"""A search of many fine bins that tries only the likeliest edges, and then those near its cuts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]
_Places = NDArray[np.int64]

_BLOCKS = 128
_REACH = 8  # edges tried on either side of a cut
_MOST_ROUNDS = 6


def zoom_in(
    search: Callable[[_Places], tuple[_Places, float]],
    sums: _Doubles,
    weights: _Doubles,
    least: float,
    most: int,
    direction: int,
) -> tuple[_Places, float]:
    """Return good cuts and their score. A cut or an edge is the number of bins below it.

    `search` gives the best cuts among some edges, for at most `most` runs that each weigh `least`.
    """
    size, n_blocks = len(weights), max(_BLOCKS, 2 * most)
    below = np.append(0, np.cumsum(weights))

    def partners(edges: _Places) -> _Places:
        """The edges that end the lightest runs allowed beside these, as best runs often are."""
        before = np.searchsorted(below, below[edges] - least, "right") - 1
        return np.append(before, np.searchsorted(below, below[edges] + least)).clip(0, size)

    step = -(-size // n_blocks)
    blocks = np.arange(n_blocks * step).reshape(n_blocks, step).clip(0, size)
    heavy = np.flatnonzero(weights > below[-1] / n_blocks)
    ends = partners(np.array([0, size]))
    turns = _turning_points(blocks, np.append(0, np.cumsum(sums)), below, direction)
    cuts, score = search(np.concatenate([*turns, heavy, heavy + 1, ends, partners(ends)]))
    stride = -(-step // _REACH)
    for _ in range(_MOST_ROUNDS):
        reach = min(_REACH, 2 * _BLOCKS // max(len(cuts), 1))
        near = np.add.outer(cuts, stride * np.arange(-reach, reach + 1))
        before, (cuts, score) = cuts, search(np.append(near, partners(cuts)))
        if stride == 1 and np.array_equal(before, cuts):
            break
        stride = -(-stride // 4)
    return cuts, score


def _turning_points(
    blocks: _Places, sums: _Doubles, weights: _Doubles, direction: int
) -> list[_Places]:
    """In each block of edges, the one that best parts low means from high, and high from low.

    There the running sum is furthest from its trend over the tenth of the column around it.
    """
    margin = len(sums) // 20
    low, high = (blocks[:, 0] - margin).clip(0), (blocks[:, -1] + margin).clip(0, len(sums) - 1)
    with np.errstate(all="ignore"):  # light bins may be lost in the running sums
        trend = (sums[high] - sums[low]) / (weights[high] - weights[low])
        excess = sums[blocks] - trend[:, None] * weights[blocks]
    signs = [direction] if direction else [1, -1]
    return [blocks[np.arange(len(blocks)), (sign * excess).argmin(axis=1)] for sign in signs]
