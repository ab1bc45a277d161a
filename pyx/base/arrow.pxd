# Arrow's C data interface, which every library of frames exports, and which needs no PyArrow.
from libc.stdint cimport int64_t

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
