"""Copies the plain numbers of a small frame into one array, through Arrow's C interface."""
cimport cython
from libc.math cimport NAN, fabs
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy, strchr, strlen

from ogive._kernels.base.arrow cimport (
    ArrowArray, ArrowSchema, Chunk, chunks_of, unaligned_double, unaligned_float, unaligned_int16,
    unaligned_int32, unaligned_int64, unaligned_uint16, unaligned_uint32, unaligned_uint64,
)

import numpy as np

cdef const char* NUMBERS = b"bcCsSiIlLfg"  # Arrow's letters for the types
cdef const char* NARROW = b"bcCsSf"  # those that float32 holds
cdef const char* EXTENSION = b"ARROW:extension:name"


@cython.final
cdef class ArrowFrame:
    """A frame with rows, of any library that has `__arrow_c_stream__`."""

    cdef list chunks
    cdef const ArrowSchema* schema

    def __cinit__(self, frame):
        self.chunks = chunks_of(frame)
        if not self.chunks or (<Chunk>self.chunks[0]).field.schema.format != b"+s":
            raise ValueError("expected a frame with rows")
        self.schema = &(<Chunk>self.chunks[0]).field.schema

    def names(self):
        return [self.schema.children[i].name.decode() for i in range(self.schema.n_children)]

    def numbers(self, positions):
        """Return these columns as floats [columns, rows], and which of them were left unread.

        Those are the columns of other types, and of integers that float64 may round.
        """
        cdef Chunk chunk
        cdef Py_ssize_t place, position, start, n_rows = 0
        cdef bint is_narrow = True, is_read
        cdef char form
        for chunk in self.chunks:
            n_rows += chunk.array.length
        block, unread = np.zeros((len(positions), n_rows)), []
        cdef double[:, ::1] out = block
        for place, position in enumerate(positions):
            if not 0 <= position < self.schema.n_children:
                raise IndexError("a column is out of range")
            form, start = plain_form(self.schema.children[position]), 0
            is_read = form != 0
            for chunk in self.chunks:
                is_read = is_read and widen(form, chunk.array.children[position],
                                            chunk.array.offset, chunk.array.length,
                                            &out[place, start])
                start += chunk.array.length
            if is_read:
                is_narrow = is_narrow and strchr(NARROW, form) != NULL
            else:
                unread.append(place)
        return block.astype(np.float32) if is_narrow else block, unread


cdef char plain_form(const ArrowSchema* field) noexcept nogil:
    """The type's letter, or 0 unless it is a number that stands for itself."""
    if field.dictionary != NULL or strlen(field.format) != 1:
        return 0
    cdef const char* entry = field.metadata
    cdef int32_t index, length, count = 0
    if entry != NULL:  # a count of pairs, and then each key and value after its length
        memcpy(&count, entry, 4)
        entry += 4
    for index in range(2 * count):
        memcpy(&length, entry, 4)
        if index % 2 == 0 and <size_t>length == strlen(EXTENSION):
            if not memcmp(entry + 4, EXTENSION, length):
                return 0
        entry += 4 + length
    return field.format[0] if strchr(NUMBERS, field.format[0]) != NULL else 0


cdef bint widen(char form, const ArrowArray* cells, int64_t first, int64_t count,
                double* out) noexcept nogil:
    """Return whether every value is certainly exact."""
    cdef const uint8_t* validity = <const uint8_t*>cells.buffers[0] if cells.null_count else NULL
    cdef int64_t i, row
    for i in range(count):
        row = cells.offset + first + i
        if validity != NULL and not validity[row >> 3] >> (row & 7) & 1:
            out[i] = NAN
        else:
            out[i] = value_at(form, cells.buffers[1], row)
            if (form == b"l" or form == b"L") and fabs(out[i]) >= 2.0 ** 53:
                return False
    return True


cdef inline double value_at(char form, const void* items, int64_t row) noexcept nogil:
    if form == b"g":
        return (<const unaligned_double*>items)[row]
    elif form == b"f":
        return (<const unaligned_float*>items)[row]
    elif form == b"l":
        return <double>(<const unaligned_int64*>items)[row]
    elif form == b"L":
        return <double>(<const unaligned_uint64*>items)[row]
    elif form == b"i":
        return (<const unaligned_int32*>items)[row]
    elif form == b"I":
        return (<const unaligned_uint32*>items)[row]
    elif form == b"s":
        return (<const unaligned_int16*>items)[row]
    elif form == b"S":
        return (<const unaligned_uint16*>items)[row]
    elif form == b"c":
        return (<const int8_t*>items)[row]
    elif form == b"C":
        return (<const uint8_t*>items)[row]
    return (<const uint8_t*>items)[row >> 3] >> (row & 7) & 1
