from libc.math cimport floor
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ogive._kernels.base.arrow cimport (
    unaligned_int16, unaligned_int32, unaligned_int64, unaligned_uint16, unaligned_uint32,
    unaligned_uint64,
)
from ogive._kernels.base.keys cimport INVALID, MISSING, Index, Key, set_key

cdef enum:
    LONGEST = 4096  # bytes in a category; MAX_CATEGORY_BYTES in Python
    CACHED = 1024  # a dictionary's first entries, which a pass over its rows looks up only once

# Arrow's letter for each type. The integers hold values, or indices into a dictionary.
cdef enum Form:
    OFFSETS = 117
    LONG_OFFSETS = 85
    VIEWS = 118
    INT8 = 99
    UINT8 = 67
    INT16 = 115
    UINT16 = 83
    INT32 = 105
    UINT32 = 73
    INT64 = 108
    UINT64 = 76
    FLOAT64 = 103

cdef packed struct View:
    int32_t length, prefix, buffer, offset  # up to 12 bytes lie in the last three instead

cdef struct Layout:
    Form form
    int64_t offset, size
    const uint8_t* validity  # a bit for each cell, or NULL
    const void* items  # offsets, views, numbers or indices
    const char** texts  # the buffers of bytes
    const char* limit  # the end of the one buffer, or of the views
    const Layout* dictionary


cdef class Cells:
    cdef Layout layout
    cdef const char* text
    cdef object owner
    cdef Cells dictionary


cdef Index new_index() noexcept nogil
cdef int refuse(int64_t length) except -1 nogil


cdef inline void read_key(const Layout* cells, int64_t row, Key* key) noexcept nogil:
    """The row's category. The caller must `refuse` a length above LONGEST, or INVALID."""
    cdef int64_t start, length
    cdef const View* view
    cdef const char* data
    cdef const char* limit
    row += cells.offset
    key.head[0], key.head[1], key.data, key.length = 0, 0, NULL, MISSING
    if is_null(cells, row):
        return
    if cells.dictionary != NULL:
        row, cells = index_at(cells, row), cells.dictionary
        if row < 0 or row >= cells.size:
            key.length = MISSING if row == -1 else INVALID  # pandas writes -1
            return
        row += cells.offset
        if is_null(cells, row):
            return
    limit = cells.limit
    if cells.form == VIEWS:
        view = <const View*>cells.items + row
        data, length = <const char*>&view.prefix, <uint32_t>view.length
        if length > 12:
            data = cells.texts[view.buffer] + view.offset
            limit = data + length
    elif cells.form == OFFSETS:
        start = (<const unaligned_int32*>cells.items)[row]
        length = (<const unaligned_int32*>cells.items)[row + 1] - start
        data = cells.texts[0] + start
    elif cells.form == LONG_OFFSETS:
        start = (<const unaligned_int64*>cells.items)[row]
        length = (<const unaligned_int64*>cells.items)[row + 1] - start
        data = cells.texts[0] + start
    else:
        read_number(cells, row, key)
        return
    set_key(key, data, length, limit)


cdef inline int64_t cache_index(const Layout* cells, int64_t row) noexcept nogil:
    """The row's index into its dictionary, if it has one below CACHED, and otherwise -1."""
    if cells.dictionary == NULL or is_null(cells, row + cells.offset):
        return -1
    cdef int64_t index = index_at(cells, row + cells.offset)
    return index if <uint64_t>index < CACHED else -1


cdef inline bint is_null(const Layout* cells, int64_t row) noexcept nogil:
    return cells.validity != NULL and not cells.validity[row >> 3] >> (row & 7) & 1


cdef inline int64_t index_at(const Layout* cells, int64_t row) noexcept nogil:
    if cells.form == INT8:
        return (<const int8_t*>cells.items)[row]
    elif cells.form == UINT8:
        return (<const uint8_t*>cells.items)[row]
    elif cells.form == INT16:
        return (<const unaligned_int16*>cells.items)[row]
    elif cells.form == UINT16:
        return (<const unaligned_uint16*>cells.items)[row]
    elif cells.form == INT32:
        return (<const unaligned_int32*>cells.items)[row]
    elif cells.form == UINT32:
        return (<const unaligned_uint32*>cells.items)[row]
    return (<const unaligned_int64*>cells.items)[row]


cdef inline void read_number(const Layout* cells, int64_t row, Key* key) noexcept nogil:
    """An int64 if that holds it, or else a uint64 and "u", or else a float64 and "f"."""
    cdef double value
    key.head[0] = (<const unaligned_uint64*>cells.items)[row]
    if cells.form == FLOAT64:
        memcpy(&value, key.head, 8)
        if value != value:
            key.head[0], key.length = 0, MISSING
            return
        if value != floor(value) or not -2.0 ** 63 <= value < 2.0 ** 64:
            key.head[1] = ord("f")
        elif value < 2.0 ** 63:
            key.head[0] = <uint64_t><int64_t>value
        else:
            key.head[0], key.head[1] = <uint64_t>value, ord("u")
    elif cells.form == UINT64 and key.head[0] >> 63:
        key.head[1] = ord("u")
    key.length = 8 + (key.head[1] != 0)
