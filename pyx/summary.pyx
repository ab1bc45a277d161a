"""One column's summary, and its algebra: union and pruning."""
cimport cython
from libc.math cimport NAN, isfinite
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.common cimport allocate

import numpy as np

# Pruning spends this share of the budget that doubt has left, keeping the rest for later rows.
cdef double PRUNE_SHARE = 0.25


@cython.final
cdef class Summary:
    """Sorted pivots with bounds on their ranks. It never changes, so threads may share it."""

    def __dealloc__(self):
        free(self.pivots)

    cdef int fill(self, const Pivot* pivots, Py_ssize_t size) except -1 nogil:
        self.pivots = <Pivot*>allocate(size * sizeof(Pivot))
        if size:
            memcpy(self.pivots, pivots, size * sizeof(Pivot))
        self.size = size
        self.measures = measure(pivots, size)
        return 0

    @staticmethod
    def from_array(const double[:, ::1] rows, int64_t count, int64_t missing):
        """Check rows of (value, weight, between, doubt) from outside, and make them a summary."""
        if rows.shape[1] != 4 or count < 0 or missing < 0:
            raise ValueError("a summary needs four numbers a pivot, and counts of at least 0")
        cdef Summary summary = Summary()
        summary.fill(<const Pivot*>&rows[0, 0] if rows.shape[0] else NULL, rows.shape[0])
        summary.count, summary.missing = count, missing
        check(summary)
        return summary

    def to_array(self):
        """Return float64 rows of (value, weight, between, doubt)."""
        array = np.empty((self.size, 4))
        cdef double[:, ::1] rows = array
        if self.size:
            memcpy(&rows[0, 0], self.pivots, self.size * sizeof(Pivot))
        return array

    @property
    def total_weight(self):
        return self.measures.total

    @property
    def error_bound(self):
        return self.measures.widest / self.measures.total / 2 if self.size else 0.0

    @property
    def min(self):
        return self.pivots[0].value if self.size else NAN

    @property
    def max(self):
        return self.pivots[self.size - 1].value if self.size else NAN

    def merged(self, Summary other not None, double epsilon):
        """Return the summary of both. The caller has checked that the sums cannot overflow."""
        cdef Summary result = Summary()
        cdef Pivot* both = <Pivot*>allocate((self.size + other.size) * sizeof(Pivot))
        cdef Py_ssize_t size
        cdef Excess ours = excess_of(self.measures, epsilon)
        cdef Excess theirs = excess_of(other.measures, epsilon)
        result.count = self.count + other.count
        result.missing = self.missing + other.missing
        try:
            with nogil:
                size = unite(self.pivots, self.size, other.pivots, other.size, both)
                if self.size and other.size:
                    size = prune(both, size, epsilon, Excess(
                        ours.over_rest + theirs.over_rest, ours.over_total + theirs.over_total))
                result.fill(both, size)
        finally:
            free(both)
        return result


cdef int check(Summary summary) except -1:
    cdef const Pivot* pivots = summary.pivots
    cdef Py_ssize_t i
    cdef double total = summary.measures.total
    for i in range(summary.size):
        if pivots[i].value != pivots[i].value or (i and pivots[i].value <= pivots[i - 1].value):
            raise ValueError(f"the value of pivot {i} is NaN or out of order")
        if not (pivots[i].weight >= 0 and pivots[i].between >= 0 and pivots[i].doubt >= 0):
            raise ValueError(f"pivot {i} has a negative or NaN weight")
    if not summary.size:
        return 0
    if not (isfinite(total) and total > 0 and summary.measures.widest / 2 <= total):
        raise ValueError("the pivots' weights do not add up to a finite, positive total")
    if gap_before(pivots) or pivots[summary.size - 1].doubt:
        raise ValueError("the ranks of the first and last pivots must be exact")
    return 0


cdef Measures measure(const Pivot* pivots, Py_ssize_t size) noexcept nogil:
    cdef double rest = 0, widest = 0
    cdef Py_ssize_t i
    cdef Scale scale
    clear(&scale)
    for i in range(size):
        rest += pivots[i].between + set_apart(&scale, pivots[i].weight)
        widest = max(gap_before(pivots + i), widest)
    return read_scale(&scale, rest, widest)


cdef Py_ssize_t unite(const Pivot* left, Py_ssize_t n_left, const Pivot* right,
                      Py_ssize_t n_right, Pivot* out) noexcept nogil:
    """Write the pivots of both. One that the other side lacks takes that side's gap as doubt."""
    cdef Py_ssize_t i = 0, j = 0, size = 0
    while i < n_left and j < n_right:
        if left[i].value < right[j].value:
            out[size] = left[i]
            out[size].doubt = left[i].doubt + gap_before(right + j)
            i += 1
        elif right[j].value < left[i].value:
            out[size] = right[j]
            out[size].doubt = right[j].doubt + gap_before(left + i)
            j += 1
        else:
            out[size] = Pivot(left[i].value, left[i].weight + right[j].weight,
                              left[i].between + right[j].between, left[i].doubt + right[j].doubt)
            i += 1
            j += 1
        size += 1
    if i < n_left:
        memcpy(out + size, left + i, (n_left - i) * sizeof(Pivot))
    if j < n_right:
        memcpy(out + size, right + j, (n_right - j) * sizeof(Pivot))
    return size + n_left - i + n_right - j


cdef Py_ssize_t prune(Pivot* pivots, Py_ssize_t size, double epsilon, Excess excess) noexcept nogil:
    """Drop, in place, the pivots that the budget can spare. Return how many stay."""
    cdef Measures measures = measure(pivots, size)
    if size <= 2 or (measures.widest == 0 and size <= exact_capacity(epsilon)):
        return size
    cdef double budget = budget_for(measures, epsilon, excess)
    cdef double limit = PRUNE_SHARE * budget, between = pivots[1].between, joined
    cdef Py_ssize_t i, kept = 1
    for i in range(1, size - 1):
        joined = between + (pivots[i].weight + pivots[i + 1].between)
        if joined + pivots[i + 1].doubt <= limit:
            between = joined
        else:
            pivots[kept] = pivots[i]
            pivots[kept].between = between
            limit = pivots[i].doubt + PRUNE_SHARE * (budget - pivots[i].doubt)
            between = pivots[i + 1].between
            kept += 1
    pivots[kept] = pivots[size - 1]
    pivots[kept].between = between
    return kept + 1
