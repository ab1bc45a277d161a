cimport cython
from libc.stdint cimport int32_t

from ogive._kernels.growing.backend cimport Node

cdef struct Slot:
    void* memory
    double* sums  # the same, from the start of a cache line
    int32_t owner  # the node that waits with it to be split; NONE while it is free or in use
    int32_t next_free


@cython.final
cdef class HistogramPool:
    cdef Slot* slots
    cdef readonly Py_ssize_t n_slots
    cdef Py_ssize_t size, capacity, n_taken
    cdef int32_t first_free

    cdef void clear(self) noexcept nogil
    cdef int32_t take(self) except -1 nogil
    cdef void give_back(self, int32_t slot) noexcept nogil
    cdef void release(self, Node* node) noexcept nogil
    cdef void make_room(self, Py_ssize_t count, Node* nodes) noexcept nogil
