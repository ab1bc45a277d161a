from libc.stdint cimport int8_t, int32_t


cdef void order_leaves(const int32_t* left, const int8_t* directions, const double* weights,
                       double* values, int32_t* room) noexcept nogil
