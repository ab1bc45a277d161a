from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cdef struct Entry:
    uint64_t key
    double weight

cdef Entry* sort_entries(Entry* entries, Entry* spare, Py_ssize_t count) noexcept nogil
cdef Entry* sort_interruptibly(Entry* entries, Entry* spare, Py_ssize_t count) except NULL nogil
cdef Py_ssize_t add_repeats(Entry* entries, Py_ssize_t count) noexcept nogil


cdef inline uint64_t key_of(double value) noexcept nogil:
    """An integer that sorts as the value does. -0.0 becomes 0.0."""
    cdef uint64_t bits = 0, sign = <uint64_t>1 << 63, negative
    memcpy(&bits, &value, 8)
    negative = <uint64_t>(<int64_t>bits >> 63)
    # Negating, not inverting, keeps the zero low bits of a float32, which the sort then skips.
    return sign + (((bits & ~sign) ^ negative) - negative)


cdef inline double value_of(uint64_t key) noexcept nogil:
    cdef uint64_t sign = <uint64_t>1 << 63, negative = <uint64_t>(<int64_t>~key >> 63)
    cdef uint64_t bits = (((key - sign) ^ negative) - negative) | (negative & sign)
    cdef double value = 0
    memcpy(&value, &bits, 8)
    return value
