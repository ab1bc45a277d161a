from libc.stdint cimport int32_t, uint8_t

from ogive._kernels.base.common cimport Scratch

cdef extern from "base/search.h" nogil:
    ctypedef struct Map "ogive_map":
        double center
        double scale
        int32_t shift
        int32_t offset
        int32_t last

cdef extern from "base/listing.h" nogil:
    Py_ssize_t list_marked "ogive_list_marked"(const int32_t* marks, Py_ssize_t count,
                                               int32_t* rows)

cdef enum:
    STRIP = 512  # the most values in one call of `locate`: its work stays in the first-level cache


cdef class Guide:
    cdef Map map
    cdef Scratch edges, cells, counts
    cdef char* first_cell
    cdef float[19 * 16] tree
    cdef Py_ssize_t n_edges
    cdef int32_t first_step
    cdef bint wide, has_tree, is_rounded

    cdef int build(self, const double* edges, Py_ssize_t stride, Py_ssize_t n_edges,
                   bint wide) except -1 nogil
    cdef int build_for(self, const double* edges, Py_ssize_t stride, Py_ssize_t n_edges, bint wide,
                       const void* values, Py_ssize_t count) except -1 nogil
    cdef void plant_wide_tree(self, const double* edges) noexcept nogil
    cdef void locate(self, const void* values, Py_ssize_t count, int32_t bonus, int32_t missing,
                     int32_t* out) noexcept nogil
    cdef Py_ssize_t locate_bytes(self, const void* values, Py_ssize_t count, uint8_t missing,
                                 uint8_t* out, const char* coming) noexcept nogil
