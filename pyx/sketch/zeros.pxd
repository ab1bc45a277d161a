from libc.stdint cimport uint64_t

from ogive._kernels.base.floats cimport CompensatedSum

cdef struct Batch:
    CompensatedSum weight  # of its rows. The absent weight is a difference of two such sums.
    double lightest

# What a span of batches adds to a sum that has these bits of exponent, before and after.
cdef struct Memo:
    uint64_t exponent
    double gain


cdef class Zeros:
    cdef Batch* batches
    cdef Memo* memos
    cdef Py_ssize_t n_leaves

    cdef double after(self, double total, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef double descend(self, double total, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t node,
                        Py_ssize_t low, Py_ssize_t high) noexcept nogil


cdef inline double absent_weight(Batch left) noexcept nogil:
    """Of a batch that has some rows left, once those with an entry are subtracted."""
    return max(left.weight.rounded + left.weight.error, left.lightest)
