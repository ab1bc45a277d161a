"""Sums that are rounded only once, so that neither the order nor the split of rows shows in them.

Partial sums are kept as accumulators: integer arrays [groups, digits], which add up exactly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._kernels.base import exact_sums as kernel

Accumulators = NDArray[np.int64]
# Replaces sums over one machine's rows, in place, by the sums over all machines' rows.
Allreduce = Callable[[NDArray[Any]], None]

_CALL_ROWS = 2**24  # bounds the wait for Ctrl-C


def on_one_machine(sums: NDArray[Any]) -> None:
    """The sums are complete already."""


def accumulate(
    values: NDArray[np.float64],
    weights: NDArray[np.float64] | None = None,
    groups: NDArray[np.int32] | None = None,
    n_groups: int = 1,
) -> Accumulators:
    """Each group's sum of the values, times any weights."""
    if groups is not None and len(groups) and not 0 <= groups.min() <= groups.max() < n_groups:
        raise ValueError("a group is out of range")
    accumulators = np.zeros((n_groups, kernel.ACCUMULATOR_SIZE), np.int64)
    for rows in threads.spans(len(values), _CALL_ROWS):
        kernel.accumulate(
            values[rows],
            None if weights is None else weights[rows],
            None if groups is None else groups[rows],
            accumulators,
        )
    return accumulators


def totals(*parts: Accumulators) -> NDArray[np.float64]:
    """Each group's sum over all the parts. It is NaN if a term was not finite."""
    return np.array([kernel.rounded(each) for each in sum(parts[1:], parts[0])])


def exact_sum(values: NDArray[np.float64], allreduce: Allreduce = on_one_machine) -> float:
    allreduce(accumulators := accumulate(values))
    return kernel.rounded(accumulators[0])
