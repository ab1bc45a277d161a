"""A bin's weight of evidence and information value, from its events and non-events."""

import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]


def split_events(gradient: _Doubles, hessian: _Doubles) -> tuple[_Doubles, _Doubles]:
    """The weights of events and of non-events, from the sums of weight * label and of weight."""
    parts = np.stack([gradient, hessian - gradient])
    parts[np.abs(parts) <= 1e-12 * hessian] = 0  # what rounding leaves of a class that is absent
    if parts.min() < 0:
        raise ValueError(
            "for the information value, the gradients must be weights * y, with y 0 or 1, "
            "and the hessians the weights"
        )
    return parts[0], parts[1]


def weigh(sums: _Doubles, totals: _Doubles, n_rows: int) -> tuple[_Doubles, _Doubles]:
    """Each bin's weight of evidence and information value. The first axis is [events, non-events].

    A bin that lacks a label would have infinite evidence. So both its shares gain what half a row
    of mean weight is of that label, which keeps the sign and leaves an empty bin at 0.
    """
    shares = sums / totals
    half_rows = 0.5 / n_rows * (totals.sum(axis=0) / totals)
    logs = np.log(shares + np.where(shares == 0, half_rows, 0).sum(axis=0))
    woe = logs[1] - logs[0]
    return woe, (shares[1] - shares[0]) * woe
