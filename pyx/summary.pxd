from libc.stdint cimport int64_t

# Ranks are kept as differences, so a huge weight never swallows its small neighbours.
# With S the sum of `between` and `weight` over all earlier pivots, the true weight below a pivot
# is from S + between to S + between + doubt, and the weight at or below it is `weight` more.
cdef struct Pivot:
    double value
    double weight  # known to sit on the value
    double between  # known to lie below the value, and not counted by earlier pivots
    double doubt

cdef struct Measures:
    double heaviest  # the largest weight on one pivot
    double rest  # all other weight
    double widest  # the widest gap


cdef class Summary:
    cdef Pivot* pivots
    cdef Measures measures
    cdef readonly Py_ssize_t size
    cdef readonly int64_t count, missing

    cdef int fill(self, const Pivot* pivots, Py_ssize_t size) except -1 nogil


cdef inline double gap_before(const Pivot* pivot) noexcept nogil:
    """The most weight that can lie strictly between this pivot and the one before."""
    return pivot.between + pivot.doubt


cdef inline double budget_for(double rest, double epsilon) noexcept nogil:
    """The widest gap allowed. The margin keeps rounding from taking the bound past epsilon."""
    return min(2 * epsilon, 1.0) * rest * (1 - 1e-9)


cdef inline double excess_of(Measures measures, double epsilon) noexcept nogil:
    """How far a summary made elsewhere, at a coarser epsilon, is over budget. It keeps that."""
    return max(measures.widest - budget_for(measures.rest, epsilon), 0.0)


cdef inline double exact_capacity(double epsilon) noexcept nogil:
    """The most distinct values that are all kept."""
    return max(1024.0, 2 / epsilon + 1e-6)


cdef Py_ssize_t unite(const Pivot* left, Py_ssize_t n_left, const Pivot* right,
                      Py_ssize_t n_right, Pivot* out) noexcept nogil
cdef Py_ssize_t prune(Pivot* pivots, Py_ssize_t size, double epsilon, double excess) noexcept nogil
