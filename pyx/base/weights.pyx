"""One pass over row weights, to check and to sum them."""
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    LANES = 8  # independent sums, which the compiler turns into vectors


def scan_weights(const double[::1] weights):
    """Return the sum, how many are positive, and whether any has its sign bit set.

    NaN and infinity show in the sum.
    """
    cdef const double* first = &weights[0] if weights.shape[0] else NULL
    cdef Scan found
    with nogil:
        found = scan(first, weights.shape[0])
    return found.total, found.n_positive, found.is_signed


cdef Scan scan(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double[LANES] sums
    cdef double total = 0
    cdef uint64_t bits = 0, signs = 0
    cdef int64_t positive = 0
    for k in range(LANES):
        sums[k] = 0
    for i in range(count // LANES):
        for k in range(LANES):
            sums[k] += weights[i * LANES + k]
    for i in range(count - count % LANES, count):
        total += weights[i]
    for k in range(LANES):
        total += sums[k]
    for i in range(count):
        memcpy(&bits, weights + i, 8)
        signs |= bits
        positive += (-bits & ~bits) >> 63
    return Scan(total, positive, signs >> 63 != 0)
