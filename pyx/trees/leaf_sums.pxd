from libc.stdint cimport int8_t, int32_t, int64_t


cdef class LeafSums:
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] left
    cdef const int8_t[::1] directions
    cdef double[::1] gradients, hessians, corrections
    cdef double rate, l1, l2, largest_step
    cdef Py_ssize_t n_trees, most_nodes
    cdef double* room  # for three numbers a node of any one tree

    cdef void newton_steps(self, const double* gradients, const double* hessians, Py_ssize_t size,
                           double* steps) noexcept nogil
    cdef void fit(self, Py_ssize_t tree, double* values) noexcept nogil
    cdef void order(self, Py_ssize_t tree, double* values) noexcept nogil
    cdef void take_steps(self, Py_ssize_t tree, double* steps) noexcept nogil
