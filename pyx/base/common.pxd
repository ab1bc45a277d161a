# Types by role, and memory that raises when it runs out.
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, malloc

ctypedef fused real:
    float
    double

ctypedef fused code:
    uint8_t
    uint16_t

# A node's number within its tree.
ctypedef fused place:
    uint8_t
    uint16_t
    uint32_t

# Memory that its owner reuses between calls, since fresh pages cost more than the kernels do.
cdef struct Scratch:
    void* data
    size_t size


cdef inline void* allocate(size_t size) except NULL nogil:
    cdef void* data = malloc(size if size else 1)
    if data == NULL:
        with gil:
            raise MemoryError(f"cannot allocate {size} bytes")
    return data


cdef inline void* reserve(Scratch* scratch, size_t size) except NULL nogil:
    """Return at least `size` bytes. Growing discards the contents."""
    if scratch.data == NULL or size > scratch.size:
        free(scratch.data)
        scratch.data = NULL
        scratch.size = size + size // 4
        scratch.data = allocate(scratch.size)
    return scratch.data
