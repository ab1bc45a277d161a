"""Estimates each pivot's rank within its bounds, for bins more even than the bounds alone give.

The middle of a pivot's bounds misses its rank by up to half its doubt, and its neighbours' middles
miss by other amounts. But a gap's weight is also close to its width times the density around it. A
Kalman smoother weighs the one against the other. A pivot of no doubt keeps its rank.
"""
from libc.math cimport sqrt
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.sketch.summary cimport Pivot, Summary

cdef enum:
    REACH = 6  # gaps on either side, over which the density is judged
    PASSES = 2  # each judges the densities by the ranks of the one before

# A density's error, over the square of its relative change. It is large, as neighbours err alike.
cdef double BIAS = 6
cdef double CHANCE = 4  # standard deviations by which a smooth density may overfill a gap

# Ranks and weights here are shares of all the weight in gaps, so that their squares are safe.
cdef struct Estimate:
    double least, doubt  # the bounds on the rank
    double rank, variance
    double step, step_variance  # the weight that the density puts in the gap before the pivot


cdef Summary with_likeliest_ranks(Summary summary):
    """Return the same pivots with no doubt: an estimate, which is not certified."""
    cdef Py_ssize_t i, size = summary.size
    cdef double total = 0, doubt = 0
    for i in range(size):
        total, doubt = total + summary.pivots[i].between, doubt + summary.pivots[i].doubt
    if not (total and doubt):
        return summary
    cdef Summary result = Summary()
    cdef double least = 0, row = summary.measures.total / total / max(summary.count, 1)
    cdef Estimate* estimates = <Estimate*>allocate(size * sizeof(Estimate))
    try:
        with nogil:
            for i in range(size):
                least += summary.pivots[i].between / total
                doubt = summary.pivots[i].doubt / total
                estimates[i] = Estimate(least, doubt, least + doubt / 2, 0, 0, 0)
            for _ in range(PASSES):
                expect_steps(summary.pivots, size, min(row, 1.0), estimates)
                smooth(estimates, size)
            result.fill(summary.pivots, size)
            for i in range(1, size):
                result.pivots[i].between = (estimates[i].rank - estimates[i - 1].rank) * total
                result.pivots[i].doubt = 0
    finally:
        free(estimates)
    return result


cdef void expect_steps(const Pivot* pivots, Py_ssize_t size, double row,
                       Estimate* estimates) noexcept nogil:
    """Set the weight that each gap would have at the density around it, and that guess's variance.

    Rows, each of weight `row`, fall in a gap at random. The density is itself in doubt, and more so
    where it differs on the gap's two sides, as in a tail or beside a void.
    """
    cdef Py_ssize_t i, k, reach, first, last, last_void = -REACH
    cdef double part, step, most, left, right, bias, variance
    for i in range(1, size):
        if not (estimates[i - 1].doubt or estimates[i].doubt):  # the gap's weight is known
            distrust(estimates + i)
            continue
        reach = min(<Py_ssize_t>REACH, i - 1, size - 1 - i)
        first, last = i - 1 - reach, i + reach
        part = (pivots[i].value - pivots[i - 1].value) / (pivots[last].value - pivots[first].value)
        step = part * (estimates[last].rank - estimates[first].rank)
        left = (estimates[i].rank - estimates[first].rank) * (
            (pivots[last].value - pivots[i - 1].value) / (pivots[i].value - pivots[first].value))
        right = estimates[last].rank - estimates[i - 1].rank
        bias = BIAS * step * square((left - right) / (left + right))
        variance = step * row + square(bias) + square(part) * (
            noise_of(estimates + first) + noise_of(estimates + last))
        estimates[i].step, estimates[i].step_variance = step, variance
        most = estimates[i].least + estimates[i].doubt - estimates[i - 1].least
        if step - most > most / 4 + CHANCE * sqrt(step * row):  # a void, which spoils all around it
            last_void = i
            for k in range(first + 1, i):
                distrust(estimates + k)
        if i <= last_void + REACH or not 0 < variance < 1:  # it is NaN beside an infinity
            distrust(estimates + i)


cdef inline void distrust(Estimate* estimate) noexcept nogil:
    estimate.step, estimate.step_variance = 0, 1


cdef inline double square(double number) noexcept nogil:
    return number * number


cdef inline double noise_of(const Estimate* estimate) noexcept nogil:
    """The variance of a rank that may lie anywhere within its bounds."""
    return square(estimate.doubt) / 12


cdef void smooth(Estimate* estimates, Py_ssize_t size) noexcept nogil:
    """Filter upward, and then correct downward. Ranks stay in order and within their bounds."""
    cdef Py_ssize_t i
    cdef Estimate* own
    cdef double expected, variance, noise, gain
    for i in range(1, size):
        if not (own := estimates + i).doubt:
            continue
        expected, variance = own[-1].rank + own.step, own[-1].variance + own.step_variance
        noise = noise_of(own)
        gain = variance / (variance + noise)
        own.rank = expected + gain * (own.least + own.doubt / 2 - expected)
        own.variance = gain * noise
    for i in reversed(range(size - 1)):
        if (own := estimates + i).doubt:
            gain = own.variance / (own.variance + own[1].step_variance)
            own.rank += gain * (own[1].rank - own.rank - own[1].step)
        own.rank = min(max(own.rank, own.least), own.least + own.doubt, own[1].rank)
