"""A summary as TensorFlow serializes it: float32 rows of (value, weight, min_rank, max_rank)."""
from libc.math cimport fabs, isfinite, log2

from ogive._kernels.sketch.summary cimport Excess, Pivot, Summary, budget_for

import numpy as np

cdef struct Entry:
    float value
    float weight
    float min_rank  # a lower bound on the weight below the value
    float max_rank  # an upper bound on the weight at or below it

# Sums in float32 drift on a long stream. Ranks that disagree by more of the total are corrupt.
cdef double DRIFT = 1e-2
# A gap this small beside its rank is rounding, unless such gaps add up to this share of the total.
cdef double ROUNDING = 2.0 ** -20
cdef double ROUNDING_IN_ALL = 1e-4
# A thinned summary's gaps take this share of the budget, as TensorFlow's about do.
cdef double GAP_SHARE = 0.5


def thinned(Summary summary not None, double epsilon):
    """Drop the values of an exact summary that TensorFlow's `epsilon` lets a message spare.

    The engine keeps up to 1,024 values whatever the epsilon, and prunes longer summaries itself.
    A summary stays whole if TensorFlow's would, whose blocks hold at most
    log2(epsilon * rows) / epsilon values.
    """
    cdef double n_levels = log2(max(epsilon * summary.count, 2.0))
    if summary.measures.widest or (summary.size - 3) * epsilon <= n_levels or summary.size <= 3:
        return summary
    array = summary.to_array()
    cdef double[:, ::1] rows = array
    cdef Pivot* pivots = <Pivot*>&rows[0, 0]
    cdef double widest = GAP_SHARE * budget_for(summary.measures, epsilon / 2, Excess(0, 0))
    cdef double dropped = 0
    cdef Py_ssize_t i, kept = 1
    for i in range(1, summary.size):
        if i < summary.size - 1 and dropped + pivots[i].weight <= widest:
            dropped += pivots[i].weight
        else:
            pivots[kept] = Pivot(pivots[i].value, pivots[i].weight, dropped, 0)
            dropped = 0
            kept += 1
    return Summary.from_array(array[:kept], summary.count, summary.missing, summary.to_moments())


def to_entries(Summary summary not None):
    array = np.empty((summary.size, 4), np.float32)
    cdef float[:, ::1] rows = array
    cdef Pivot pivot
    cdef double below = 0
    cdef Py_ssize_t i
    for i in range(summary.size):
        pivot = summary.pivots[i]
        below += pivot.between
        (<Entry*>&rows[i, 0])[0] = Entry(<float>pivot.value, <float>pivot.weight, <float>below,
                                         <float>(below + pivot.weight + pivot.doubt))
        below += pivot.weight
    return array


def from_entries(const float[:, ::1] rows):
    """Check the rows, and make a summary whose ranks agree with each other exactly."""
    cdef Py_ssize_t i, size = rows.shape[0]
    if rows.shape[1] != 4:
        raise ValueError("an entry has four numbers")
    if not size:
        return Summary()
    cdef const Entry* entries = <const Entry*>&rows[0, 0]
    check_numbers(entries, size)
    check_ranks(entries, size)

    array = np.zeros((size, 4))
    cdef double[:, ::1] out = array
    cdef Pivot* pivots = <Pivot*>&out[0, 0]
    cdef bint gapless = is_gapless(entries, size)
    cdef double below = 0, most_below
    for i in range(size):
        pivots[i].value = entries[i].value + 0.0  # -0.0 is 0.0
        pivots[i].weight = entries[i].weight
        if i and not gapless:
            most_below = <double>entries[i].max_rank - entries[i].weight
            if i == size - 1:
                pivots[i].between = max(most_below - below, 0.0)
            else:
                pivots[i].between = max(entries[i].min_rank - below, 0.0)
                pivots[i].doubt = max(most_below - below - pivots[i].between, 0.0)
        below += pivots[i].between + pivots[i].weight
    return Summary.from_array(array, 0, 0)


cdef int check_numbers(const Entry* entries, Py_ssize_t size) except -1:
    cdef Entry entry
    cdef Py_ssize_t i
    for i in range(size):
        entry = entries[i]
        if entry.value != entry.value:
            raise ValueError(f"the value of entry {i} is NaN")
        if i and entry.value <= entries[i - 1].value:
            raise ValueError(f"entry {i} is not sorted: its value must be above the one before")
        if not isfinite(<double>entry.weight + entry.min_rank + entry.max_rank):
            raise ValueError(f"entry {i} has a weight or rank that is not finite")
        if min(entry.weight, entry.min_rank, entry.max_rank) < 0:
            raise ValueError(f"entry {i} has a negative weight or rank")
    return 0


cdef int check_ranks(const Entry* entries, Py_ssize_t size) except -1:
    cdef double total = entries[size - 1].max_rank, slack = DRIFT * total, below = 0
    cdef Entry entry
    cdef Py_ssize_t i
    if entries[0].min_rank > slack:
        raise ValueError("the min_rank of the first entry must be 0")
    for i in range(size):
        entry = entries[i]
        below = max(below, <double>entry.min_rank)
        if (entry.min_rank < below - slack or below + entry.weight > entry.max_rank + slack
                or entry.max_rank > total + slack):
            raise ValueError(f"the ranks of entry {i} contradict its weight or the other entries")
        below += entry.weight
    return 0


cdef bint is_gapless(const Entry* entries, Py_ssize_t size) noexcept:
    """Whether no value was dropped. Taking rounding for gaps would let pruning drop some."""
    cdef double at_or_below = 0, total = 0
    cdef Entry entry
    cdef Py_ssize_t i
    for i in range(size):
        entry = entries[i]
        if <double>entry.max_rank - entry.weight - at_or_below > ROUNDING * entry.max_rank:
            return False
        at_or_below = <double>entry.min_rank + entry.weight
        total += entry.weight
    return fabs(entries[size - 1].max_rank - total) <= ROUNDING_IN_ALL * total
