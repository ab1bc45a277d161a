from libc.float cimport DBL_MAX
from libc.math cimport copysign, isinf
from libc.stdint cimport int64_t
from libc.string cimport memset

from ogive._kernels.sketch.moments cimport Moments, Weighed, is_forgotten

# Ranks are kept as differences, so a huge weight never swallows its small neighbours.
# With S the sum of `between` and `weight` over all earlier pivots, the true weight below a pivot
# is from S + between to S + between + doubt. At or below it there is at least `weight` more than
# the first; and, unless a grid made it, at most `weight` more than the second.
cdef struct Pivot:
    double value
    double weight  # known to sit on the value
    double between  # known to lie below the value, and not counted by earlier pivots
    double doubt

cdef struct Accuracy:
    double epsilon
    double tails  # 0 for none

cdef enum:
    HEAVY = 16  # values left out of the budget, so that a few dominant ones do not blur the rest

# The largest weights, set apart while summing: subtracting them afterwards could cancel.
cdef struct Scale:
    double[HEAVY] heaviest  # rising

cdef struct Measures:
    double total
    double rest  # all but the weight on the heaviest pivots
    double widest  # the widest gap

# How far a summary made elsewhere is over the budget, and over epsilon itself. It keeps that.
cdef struct Excess:
    double over_rest
    double over_total


cdef class Summary:
    cdef Pivot* pivots
    cdef Measures measures
    cdef Moments moments  # of the finite values
    cdef readonly Py_ssize_t size
    cdef readonly int64_t count, missing
    # Found by the first query. middles[i] is the weight halfway through the gap after i pivots.
    cdef double* middles
    cdef bint whole  # whether its weights are whole numbers, small enough to add exactly

    cdef int find_middles(self) except -1
    cdef int fill(self, const Pivot* pivots, Py_ssize_t size) except -1 nogil


cdef inline double gap_before(const Pivot* pivot) noexcept nogil:
    """The most weight that can lie strictly between this pivot and the one before."""
    return pivot.between + pivot.doubt


cdef inline void clear(Scale* scale) noexcept nogil:
    memset(scale, 0, sizeof(Scale))


cdef inline double set_apart(Scale* scale, double weight) noexcept nogil:
    """Keep the weight if it is among the heaviest. Return what that leaves for the rest."""
    cdef double lightest = scale.heaviest[0]
    cdef int place = 0
    if weight <= lightest:
        return weight
    while place + 1 < HEAVY and scale.heaviest[place + 1] < weight:
        scale.heaviest[place] = scale.heaviest[place + 1]
        place += 1
    scale.heaviest[place] = weight
    return lightest


cdef inline Measures read_scale(const Scale* scale, double rest, double widest) noexcept nogil:
    cdef double total = rest
    cdef int place
    for place in range(HEAVY):
        total += scale.heaviest[place]
    return Measures(total, rest, widest)


cdef inline double gap_share(double epsilon) noexcept nogil:
    """The margin keeps rounding from taking the bound past epsilon."""
    return min(2 * epsilon, 1.0) * (1 - 1e-9)


cdef inline double budget_for(Measures measures, double epsilon, Excess excess) noexcept nogil:
    """The widest gap allowed. More rows never lower it, and a merge at least adds both sides'."""
    return min(gap_share(epsilon) * measures.rest + excess.over_rest,
               gap_share(epsilon) * measures.total + excess.over_total)


cdef inline double tail_budget(Accuracy accuracy, double below, double above) noexcept nogil:
    """For a gap with so much weight known on either side. Rows and merges only add to both."""
    return 2 * (1 - 1e-9) * accuracy.tails * min(below, above)


cdef inline Accuracy as_accuracy(accuracy) except *:
    """An exact summary has no gaps for `tails` to bound."""
    return Accuracy(accuracy[0], accuracy[1] if accuracy[0] else 0)


cdef inline double finite_weight(const Pivot* pivots, Py_ssize_t size, double total) noexcept nogil:
    """The part of the total that the moments cover. To subtract the rest could cancel it."""
    cdef Py_ssize_t i
    if size and (isinf(pivots[0].value) or isinf(pivots[size - 1].value)):
        total = 0
        for i in range(size):
            total += pivots[i].between + (0 if isinf(pivots[i].value) else pivots[i].weight)
    return total


cdef inline Weighed weighed(Summary summary) noexcept nogil:
    return Weighed(summary.moments,
                   finite_weight(summary.pivots, summary.size, summary.measures.total))


cdef inline double remembered(const Pivot* extreme, double total) noexcept nogil:
    """Its value, unless it is an infinity that decay has forgotten: then the nearest number."""
    if isinf(extreme.value) and is_forgotten(extreme.weight, total):
        return copysign(DBL_MAX, extreme.value)
    return extreme.value


cdef inline Excess excess_of(Measures measures, double epsilon) noexcept nogil:
    return Excess(max(measures.widest - gap_share(epsilon) * measures.rest, 0.0),
                  max(measures.widest - gap_share(epsilon) * measures.total, 0.0))


cdef inline double exact_capacity(double epsilon) noexcept nogil:
    """The most distinct values that are all kept."""
    return max(1024.0, 2 / epsilon + 1e-6)


cdef inline bint fits_float32(Summary summary) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(summary.size):
        if <float>summary.pivots[i].value != summary.pivots[i].value:
            return False
    return True


cdef Py_ssize_t unite(const Pivot* left, Py_ssize_t n_left, const Pivot* right,
                      Py_ssize_t n_right, Pivot* out) except -1 nogil
cdef Py_ssize_t prune(Pivot* pivots, Py_ssize_t size, Accuracy accuracy, Excess excess,
                      Summary origin) except -1 nogil
cdef Py_ssize_t prune_measured(Pivot* pivots, Py_ssize_t size, Measures measures, Accuracy accuracy,
                               Excess excess, Summary origin) except -1 nogil
cdef bint holds_tails(const Pivot* pivots, Py_ssize_t size, Accuracy accuracy,
                      double widest) except -1 nogil
cdef Measures measure(const Pivot* pivots, Py_ssize_t size) noexcept nogil
cdef int write_middles(const Pivot* pivots, Py_ssize_t size, double* middles) except -1 nogil
cdef int check(const Pivot* pivots, Py_ssize_t size, Measures measures, Moments moments) except -1
cdef Py_ssize_t fade(Pivot* pivots, Py_ssize_t size, double factor) noexcept nogil
cdef int copy_pivots(Pivot* out, const Pivot* pivots, Py_ssize_t size) except -1 nogil
