from libc.stdint cimport int32_t, uint32_t

# A value whose code is not that of 0. Mirrored by ENTRY in _boosting/data/entries.py.
cdef struct Entry:
    uint32_t row
    int32_t code
