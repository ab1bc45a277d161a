cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    TILE = 64  # rows that visit every tree before the next ones do

# A row moves to `left`, or to the step after it if its input is not <= `threshold` or is in the
# step's set. A leaf leads to itself.
cdef struct Step:
    double threshold
    int32_t input, left

# Mirrored by SET in _boosting/model/forest.py.
cdef struct Set:
    double size  # its number of bits, which a 0 follows
    int64_t start  # the first of them


@cython.final
cdef class Layout:
    cdef Step* steps
    cdef const Set[::1] sets
    cdef const uint8_t[::1] bits
    cdef readonly const int32_t[::1] roots, depths, inputs
    cdef Py_ssize_t n_nodes

    cdef int link(self, const int32_t[:] left, const int64_t[::1] sizes) except -1
    cdef int read_splits(self, const int32_t[:] columns, const uint8_t[:] missing_left,
                         const double[:] thresholds, Py_ssize_t n_columns) except -1


cdef class Tiles:
    cdef const int32_t[::1] inputs
    cdef Py_ssize_t n_rows
    cdef double* tile

    cdef void load(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil


cdef inline Py_ssize_t is_in_set(Layout layout, Py_ssize_t step, double code) noexcept nogil:
    cdef Set members = layout.sets[step]
    code = code if code < members.size else members.size  # as also for NaN
    cdef int64_t bit = <int64_t>(code if code > -1 else -1)
    bit = members.start + (bit & ~(bit >> 63)) + (<int64_t>members.size & (bit >> 63))
    return layout.bits[bit >> 3] >> (bit & 7) & 1
