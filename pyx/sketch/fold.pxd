from libc.stdint cimport int32_t, int64_t

from ogive._kernels.base.common cimport Scratch
from ogive._kernels.base.search cimport Guide
from ogive._kernels.sketch.moments cimport Weighed
from ogive._kernels.sketch.refine cimport Refinement
from ogive._kernels.sketch.summary cimport Summary


cdef class Fold:
    cdef Refinement refinement
    cdef Guide guide
    cdef object arrays  # keeps `values` and `weights` alive
    cdef const void* values
    cdef const double* weights  # NULL if every row weighs 1
    cdef Py_ssize_t n_rows, n_parts
    cdef bint wide
    cdef Scratch slots, tallies, refused, parts, kept_values, kept_weights

    cdef int take(self, Summary summary, accuracy, values, const double[::1] weights,
                  Py_ssize_t n_parts) except -1
    cdef int64_t absorb_doubles(self, const double* values, const double* weights,
                                Py_ssize_t count) except -1 nogil
    cdef int prepare(self) except -1 nogil
    cdef int tally_part(self, Py_ssize_t part) except -1 nogil
    cdef int64_t absorb_parts(self) except -1 nogil
    cdef Py_ssize_t n_slots(self) noexcept nogil
    cdef Py_ssize_t part_size(self) noexcept nogil
    cdef int index_pivots(self, Py_ssize_t n_parts, const void* values,
                          Py_ssize_t count) except -1 nogil
    cdef int tally_rows(self, const char* values, const double* weights, Py_ssize_t count,
                        int32_t* slots, double* tallies, Weighed* moments) except -1 nogil
