# Arrow's C data interface, which every library of frames exports, and which needs no PyArrow.
from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t, uint64_t

# A buffer may start at any address, as those of unpickled frames do.
cdef extern from "base/unaligned.h":
    ctypedef int16_t unaligned_int16
    ctypedef uint16_t unaligned_uint16
    ctypedef int32_t unaligned_int32
    ctypedef uint32_t unaligned_uint32
    ctypedef int64_t unaligned_int64
    ctypedef uint64_t unaligned_uint64
    ctypedef float unaligned_float
    ctypedef double unaligned_double

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data


cdef class Field:
    cdef ArrowSchema schema


cdef class Chunk:
    cdef Field field
    cdef ArrowArray array


cpdef list chunks_of(source)
