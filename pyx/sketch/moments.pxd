from libc.math cimport NAN, isinf

# Means, not sums, so that neither huge weights nor decay touch them. NaN if they are not known.
cdef struct Moments:
    double mean
    double residue  # what float64 leaves out of the mean, without which values near 1e9 would blur
    double std

cdef struct Weighed:
    Moments moments
    double weight

cdef Weighed measure_rows(const void* values, bint wide, const double* weights,
                          Py_ssize_t count) noexcept nogil
cdef bint add_few_rows(Moments* moments, double* weight, const void* values, bint wide,
                       const double* weights, Py_ssize_t count) noexcept nogil
cdef Weighed combined(Weighed first, Weighed second) noexcept nogil


cdef inline Weighed no_rows() noexcept nogil:
    return Weighed(Moments(0, 0, 0), 0)


cdef inline bint is_forgotten(double weight, double total) noexcept nogil:
    """Whether decay has taken a weight as low as it goes, and the total dwarfs it.

    Such a weight is too large for the truth, which a huge value would show.
    """
    return weight <= 2.0 ** -630 and weight < 2.0 ** -64 * total


cdef inline (double, double) mean_and_std(Moments moments, double low, double high) noexcept nogil:
    """Of a column with these extremes, as `remembered` gives them, or NaN if it is empty."""
    if moments.std != moments.std or low != low:
        return NAN, NAN
    if isinf(low) or isinf(high):
        return low + high, NAN
    return min(max(moments.mean, low), high), moments.std
