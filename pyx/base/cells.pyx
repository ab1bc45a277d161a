"""A run of a category column's cells, read where they lie: text, numbers, or a dictionary's."""
cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ogive._kernels.base.arrow cimport (
    ArrowArray, ArrowSchema, Chunk, chunks_of, unaligned_int32, unaligned_int64,
)
from ogive._kernels.base.keys cimport INVALID, MISSING, Index, Key, bytes_of

import os

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_Check(PyObject* text)
    bint PyUnicode_IS_COMPACT_ASCII(PyObject* text)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* text)
    void* PyUnicode_DATA(PyObject* text)

cdef uint64_t[2] SEEDS = np.frombuffer(os.urandom(16), np.uint64).tolist()
cdef dict FORMS = {"i1": INT8, "i2": INT16, "i4": INT32, "i8": INT64, "u8": UINT64, "f8": FLOAT64}

MAX_CATEGORY_BYTES = LONGEST


@cython.final
cdef class Cells:
    """It keeps its buffers alive, and never changes."""

    def __len__(self):
        return self.layout.size

    @staticmethod
    def of_arrow(column):
        """The chunks of a column of strings or of a dictionary of them, in any Arrow layout."""
        cdef Chunk chunk
        return [imported(chunk, &chunk.field.schema, &chunk.array) for chunk in chunks_of(column)]

    @staticmethod
    def of_numbers(values, missing=None):
        """From int64, uint64 or float64 values. NaN is missing too."""
        cdef Cells cells = of_array(values)
        if values.itemsize != 8:
            raise ValueError("the numbers must be 8 bytes wide")
        return cells if missing is None else masked(cells, missing)

    @staticmethod
    def of_bytes(const int32_t[::1] lengths, const uint8_t[::1] data):
        """What `to_bytes` gives, checked."""
        cdef int64_t[::1] offsets = np.empty(lengths.shape[0] + 1, np.int64)
        cdef int64_t row, length, shortest = 0, longest = 0, end = 0
        offsets[0] = 0
        for row in range(lengths.shape[0]):
            length = lengths[row]
            shortest, longest = min(shortest, length), max(longest, length)
            offsets[row + 1] = end = end + max(length, 0)
        if end != data.shape[0] or shortest < MISSING or longest > LONGEST:
            raise ValueError("the lengths of the categories do not fit their bytes")
        cells = of_offsets(offsets, data)
        return masked(cells, np.asarray(lengths) == MISSING) if shortest == MISSING else cells

    @staticmethod
    def of_objects(objects, encode, bint is_text):
        """Copy a 1-D array of objects. `encode` gives a cell's bytes, or None if it is missing.

        It is spared None, and if `is_text`, ASCII.
        """
        if objects.dtype != object or objects.ndim != 1:
            raise ValueError("the cells must be a vector of objects")
        cdef Py_ssize_t row, length, size = len(objects), stride = objects.strides[0]
        cdef const char* first = <const char*><size_t>objects.__array_interface__["data"][0]
        cdef int64_t[::1] offsets = np.empty(size + 1, np.int64)
        cdef uint8_t[::1] missing = np.zeros(size, np.uint8)
        cdef uint8_t[::1] data = np.empty(16 * size + 16, np.uint8)
        cdef PyObject* cell
        cdef const char* text
        cdef int64_t used = 0
        cdef bytes encoded
        cdef object _held
        offsets[0] = 0
        for row in range(size):
            cell = (<PyObject**>(first + row * stride))[0]
            if is_text and PyUnicode_Check(cell) and PyUnicode_IS_COMPACT_ASCII(cell):
                text, length = <const char*>PyUnicode_DATA(cell), PyUnicode_GET_LENGTH(cell)
            elif <object>cell is None or (encoded := encode(<object>cell)) is None:
                text, length, missing[row] = first, 0, True
            else:
                text, length = encoded, len(encoded)
            if length > LONGEST:
                refuse(length)
            if used + length >= data.shape[0]:
                _held = <object>cell  # another thread may run meanwhile, and replace it
                data = np.resize(data, 2 * (used + length))
            memcpy(&data[used], text, length)
            used += length
            offsets[row + 1] = used
        return masked(of_offsets(offsets, data), missing)

    def taken(self, indices):
        """These cells as a dictionary, and signed indices into it, in which -1 is missing."""
        cdef Cells cells = of_array(indices)
        if indices.dtype.kind != "i" or self.dictionary is not None:
            raise ValueError("the indices must be signed integers, into plain cells")
        cells.dictionary, cells.layout.dictionary = self, &self.layout
        return cells

    def cut(self, int64_t start, int64_t stop):
        """The cells of these rows, without a copy."""
        if not 0 <= start <= stop <= self.layout.size:
            raise IndexError("the rows are out of range")
        cdef Cells part = Cells()
        part.layout, part.owner, part.dictionary = self.layout, self, self.dictionary
        part.layout.offset += start
        part.layout.size = stop - start
        return part

    def lengths(self):
        """Each cell's number of bytes, or -1 if it is missing."""
        cdef int32_t[::1] lengths = np.empty(self.layout.size, np.int32)
        cdef int64_t row, length
        cdef Key key
        with nogil:
            for row in range(self.layout.size):
                read_key(&self.layout, row, &key)
                length = key.length
                if length > LONGEST or length < MISSING:
                    refuse(length)
                lengths[row] = <int32_t>length
        return np.asarray(lengths)

    def to_bytes(self):
        """The `lengths`, and the cells' bytes end to end: the same for any layout."""
        lengths = self.lengths()
        cdef uint8_t[::1] data = np.empty(lengths.clip(0).sum(dtype=np.int64), np.uint8)
        cdef int64_t row, used = 0
        cdef Key key
        with nogil:
            for row in range(self.layout.size):
                read_key(&self.layout, row, &key)
                if 0 < key.length <= data.shape[0] - used:
                    memcpy(&data[used], bytes_of(&key), key.length)
                    used += key.length
        return lengths, np.asarray(data)


cdef Index new_index() noexcept nogil:
    cdef Index index
    index.slots, index.mask, index.seeds[0], index.seeds[1] = NULL, 0, SEEDS[0], SEEDS[1]
    return index


cdef int refuse(int64_t length) except -1 nogil:
    with gil:
        if length <= INVALID:
            raise ValueError("an index is not in its dictionary")
        raise ValueError(f"a category of {length:,} bytes is past the limit of {LONGEST:,}")


cdef Cells imported(Chunk owner, const ArrowSchema* schema, const ArrowArray* array):
    cdef Cells cells = Cells()
    cdef Layout* layout = &cells.layout
    cdef bytes name = schema.format
    cells.owner = owner
    layout.form, layout.offset, layout.size = <Form>schema.format[0], array.offset, array.length
    if schema.dictionary != NULL and len(name) == 1 and name in b"cCsSiIlL":
        cells.dictionary = imported(owner, schema.dictionary, array.dictionary)
        layout.dictionary = &cells.dictionary.layout
    if name not in (b"u", b"U", b"vu") and (
            cells.dictionary is None or cells.dictionary.dictionary is not None):
        raise TypeError(f"Arrow's type {name.decode()!r} is not text")
    layout.validity = <const uint8_t*>array.buffers[0] if array.null_count else NULL
    layout.items, layout.texts = array.buffers[1], <const char**>array.buffers + 2
    cdef int64_t end = array.offset + array.length
    if layout.form == VIEWS:
        layout.limit = <const char*>(<const View*>layout.items + end)
    elif layout.form == OFFSETS and array.length:
        layout.limit = layout.texts[0] + (<const unaligned_int32*>layout.items)[end]
    elif layout.form == LONG_OFFSETS and array.length:
        layout.limit = layout.texts[0] + (<const unaligned_int64*>layout.items)[end]
    return cells


cdef Cells of_array(values):
    cdef Cells cells = Cells()
    if not (values.dtype.isnative and values.flags.c_contiguous and values.flags.aligned):
        values = values.astype(values.dtype.newbyteorder("="), "C")
    values = cells.owner = values.reshape(-1)
    cdef const uint8_t[::1] memory = values.view(np.uint8)
    cells.layout.form, cells.layout.size = FORMS[values.dtype.str[1:]], len(values)
    cells.layout.items = &memory[0] if len(values) else NULL
    return cells


cdef Cells of_offsets(const int64_t[::1] offsets, const uint8_t[::1] data):
    cdef Cells cells = Cells()
    cells.owner = offsets, data
    cells.text = <const char*>&data[0] if data.shape[0] else <const char*>&offsets[0]
    cells.layout.form, cells.layout.size = LONG_OFFSETS, offsets.shape[0] - 1
    cells.layout.items, cells.layout.texts = &offsets[0], &cells.text
    cells.layout.limit = cells.text + data.shape[0]
    return cells


cdef Cells masked(Cells cells, missing):
    """Finish new cells."""
    if len(missing) != cells.layout.size:
        raise ValueError("the mask and the cells differ in length")
    cdef const uint8_t[::1] bits = ~np.packbits(missing, bitorder="little")
    if cells.layout.size:
        cells.owner, cells.layout.validity = (cells.owner, bits), &bits[0]
    return cells
