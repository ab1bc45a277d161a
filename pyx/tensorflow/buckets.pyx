"""TensorFlow's two rules for turning a summary into buckets.

Both round where TensorFlow rounds, since a tie decides which value is chosen.
"""
from libc.float cimport FLT_MAX
from libc.stdint cimport int64_t

from ogive._kernels.sketch.summary cimport Pivot, Summary, gap_before

import numpy as np


def quantile_rule(Summary summary not None, Py_ssize_t num_quantiles):
    """Return n + 1 values at evenly spaced ranks, repeats kept; none if the summary is empty."""
    cdef Py_ssize_t n = max(num_quantiles, 2), i = 0, step
    if not summary.size:
        return np.empty(0, np.float32)
    array = np.empty(n + 1, np.float32)
    cdef float[::1] out = array
    cdef const Pivot* pivots = summary.pivots
    cdef double total = summary.total_weight, cumulative = pivots[0].weight, target
    cdef bint narrow
    with nogil:
        narrow = total * n <= FLT_MAX and is_exact_in_float32(summary)
        for step in range(n):
            target = <float>step * <float>total / <float>n if narrow else step * total / n
            while i + 1 < summary.size and cumulative + gap_before(pivots + i + 1) / 2 <= target:
                i += 1
                cumulative += pivots[i].between + pivots[i].weight
            out[step] = <float>pivots[i].value
        out[n] = <float>pivots[summary.size - 1].value
    return array


cdef bint is_exact_in_float32(Summary summary) noexcept nogil:
    cdef double cumulative = 0
    cdef Py_ssize_t i
    for i in range(summary.size):
        cumulative += summary.pivots[i].weight
        if <float>cumulative != cumulative:
            return False
    return summary.measures.widest == 0


def boundary_rule(Summary summary not None, int64_t num_quantiles):
    """Return distinct values, about n + 1 of them, with at most W/n and a gap between two."""
    cdef int64_t n = max(num_quantiles, 2), credit = 0
    cdef Py_ssize_t size = summary.size, kept = 0, probe, count = 1
    if size <= n:
        return summary.to_array()[:, 0].astype(np.float32)
    array = np.empty(size, np.float32)
    cdef float[::1] out = array
    cdef const Pivot* pivots = summary.pivots
    # TensorFlow takes this share before it raises `num_quantiles` to 2.
    cdef double share = 1.0 / max(num_quantiles, 1)
    cdef double reach = summary.total_weight * share + summary.measures.widest, passed
    with nogil:
        out[0] = <float>pivots[0].value
        while kept < size - 1:
            probe, passed = kept + 1, 0
            while probe < size and credit < size and passed + gap_before(pivots + probe) <= reach:
                passed += pivots[probe].between + pivots[probe].weight
                credit += n
                probe += 1
            kept = max(probe - 1, kept + 1)
            credit -= size
            out[count] = <float>pivots[kept].value
            count += 1
    return array[:count].copy()
