"""Weighted quantiles of labels, and of each leaf's residuals, from sums alone.

The quantile at a level is the least value that has that share of the weight at or below it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.labels import Allreduce, Labels, Vector, on_one_machine, weights_or_ones
from ogive._kernels.trees.selection import choose_digits, read_keys, tally_digits

_LEAF_PRECISION = 33  # a sign, an exponent, and as many digits as a gradient has
_TALLY_BITS = 17  # for all leaves together, which keeps the tallies in the cache
_FEWEST_TALLY_BITS = 13
_TASK_ROWS = 2**22  # bounds the wait for Ctrl-C

# From the bits found so far, their number, and the number wanted next.
_Tally = Callable[[NDArray[np.uint64], int, int], Vector]


def label_quantile(labels: Labels, level: float) -> float:
    def tally(found: NDArray[np.uint64], n_found: int, n_bits: int) -> Vector:
        parts = labels.map_parts(partial(_tally_labels, found, n_found, n_bits))
        return sum(parts[1:], parts[0])

    return float(_select(tally, 1, level, 64, 8)[0])


def leaf_quantiles(
    left: NDArray[np.int32],
    leaves: NDArray[Any],
    residuals: Vector,
    weights: NDArray[np.floating[Any]],
    level: float,
    n_threads: int | None,
    allreduce: Allreduce = on_one_machine,
) -> Vector:
    """For each node of a tree; 0 for a split, and for a leaf that no weight reaches.

    The weights' sums must be exact, or the result may depend on how the rows are shared.
    """
    is_leaf = left == 0
    slots, n_slots = np.cumsum(is_leaf, dtype=np.int32) - 1, int(is_leaf.sum())
    n_threads = threads.thread_count(n_threads, len(leaves))
    parts = threads.spans(len(leaves), min(len(leaves) // n_threads + 1, _TASK_ROWS))

    def tally(found: NDArray[np.uint64], n_found: int, n_bits: int) -> Vector:
        tallies = np.zeros((n_threads, n_slots, 2**n_bits))

        def fill(turn: int, index: int) -> None:
            rows = parts[turn + index]
            data = leaves[rows], slots, residuals[rows], weights[rows]
            tally_digits(*data, found, n_found, n_bits, _LEAF_PRECISION, tallies[index])

        for turn in range(0, len(parts), n_threads):
            threads.run(partial(fill, turn), min(len(parts) - turn, n_threads), n_threads)
        total: Vector = tallies[0] if n_threads == 1 else tallies.sum(axis=0)
        allreduce(total)
        return total

    values = np.zeros(len(left))
    n_bits = _TALLY_BITS
    if allreduce is on_one_machine:  # few rows do not repay clearing and reading long tallies
        n_bits = min(max(len(leaves).bit_length(), _FEWEST_TALLY_BITS), _TALLY_BITS)
    most_bits = min(max(n_bits - (n_slots - 1).bit_length(), 4), 11)
    values[is_leaf] = _select(tally, n_slots, level, _LEAF_PRECISION, most_bits)
    return values


def _select(tally: _Tally, n_slots: int, level: float, precision: int, most_bits: int) -> Vector:
    found, values = np.zeros(n_slots, np.uint64), np.empty(n_slots)
    for n_found in range(0, precision, most_bits):
        tallies = tally(found, n_found, min(most_bits, precision - n_found))
        if not n_found:
            totals = tallies.sum(axis=1)
            wanted = level * totals
        choose_digits(tallies, wanted, found)
    read_keys(found, precision, values)
    return np.where(totals > 0, values, 0)


def _tally_labels(
    found: NDArray[np.uint64], n_found: int, n_bits: int, labels: Vector, weights: Vector | None
) -> Vector:
    tallies, leaves = np.zeros((1, 2**n_bits)), np.zeros(len(labels), np.uint8)
    weights = weights_or_ones(labels, weights)
    slots, found = np.zeros(1, np.int32), found.copy()  # Dask may deliver it unaligned
    tally_digits(leaves, slots, labels, weights, found, n_found, n_bits, 64, tallies)
    return tallies
