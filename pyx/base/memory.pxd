# Prefetching, and growing an allocation.
from libc.stdlib cimport realloc

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline void* reallocate(void* data, size_t size) except NULL nogil:
    """As `realloc`, but it raises when memory runs out. `data` is then still the caller's."""
    cdef void* grown = realloc(data, size if size else 1)
    if grown == NULL:
        with gil:
            raise MemoryError(f"cannot allocate {size} bytes")
    return grown
