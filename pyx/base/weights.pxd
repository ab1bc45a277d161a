from libc.stdint cimport int64_t

cdef struct Scan:
    double total
    int64_t n_positive
    bint is_signed

cdef Scan scan(const double* weights, Py_ssize_t count) noexcept nogil
