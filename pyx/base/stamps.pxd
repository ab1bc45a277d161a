from libc.stdint cimport int64_t


cdef class Stamped:
    cdef readonly int64_t stamp, stale_updates
    cdef object guard  # its lock is renewed in a forked child
    cdef object __weakref__

    cdef bint accept(self, int64_t stamp) noexcept
    cdef int require(self, int64_t stamp) except -1
