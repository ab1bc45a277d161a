from libc.stdint cimport int32_t

from ogive._kernels.base.sorting cimport Entry

cdef extern from "sketch/grid.h" nogil:
    enum:
        DEPTHS "OGIVE_DEPTHS"
        TOP_SEGMENT "OGIVE_TOP_SEGMENT"
        NAN_SEGMENT "OGIVE_NAN_SEGMENT"
    ctypedef struct Map "ogive_grid":
        double center
        double lowest
        double highest
        float width
        float slope
        int32_t low
        int32_t high
        int32_t top
        int32_t lip
        float* stretches
        int32_t* bases
    int32_t position "ogive_grid_position"(const Map* map, double value)

cdef bint choose_map(const Entry* sample, Py_ssize_t count, double share, Map* out) noexcept nogil
cdef int32_t choose_lip(double n_values) noexcept nogil
cdef bint choose_wholes(const Entry* sample, Py_ssize_t count, Map* out) noexcept nogil
