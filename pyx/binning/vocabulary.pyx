"""Gives each category of a list its code."""
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.cells cimport (
    CACHED, LONGEST, Cells, cache_index, new_index, read_key, refuse,
)
from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.keys cimport MISSING, Index, Key, build_index, find_slot

import numpy as np


@cython.final
cdef class Vocabulary:
    """`codes` has one for each value, and then one for all other values.

    It never changes, so threads may share it.
    """

    cdef readonly Cells values
    cdef const int32_t[::1] table
    cdef Key* keys
    cdef Index index

    def __cinit__(self, Cells values not None, codes):
        cdef int64_t place, size = values.layout.size
        self.table = np.array(codes, np.int32)
        if self.table.shape[0] != size + 1:
            raise ValueError("the categories and their codes differ in number")
        if (values.lengths() == MISSING).any():
            raise ValueError("a category is missing")
        self.values, self.index = values, new_index()
        self.keys = <Key*>allocate(size * sizeof(Key))
        for place in range(size):
            read_key(&values.layout, place, &self.keys[place])
        build_index(&self.index, self.keys, size, size)
        for place in range(size):
            if find_slot(&self.index, self.keys, self.keys + place)[0] != place:
                raise ValueError("a category is repeated")

    def __dealloc__(self):
        free(self.keys)
        free(self.index.slots)

    @property
    def codes(self):
        return np.asarray(self.table).tolist()

    def find(self, Cells cells not None, float[::1] out):
        """Write each cell's code, or NaN if it is missing."""
        if out.shape[0] != cells.layout.size:
            raise ValueError("the cells and out differ in length")
        cdef int64_t row, index
        cdef int32_t place, code, rare = <int32_t>self.values.layout.size
        cdef Key key
        cdef int32_t[CACHED] codes  # of the dictionary's entries, or -1
        memset(codes, -1, sizeof(codes))
        with nogil:
            for row in range(cells.layout.size):
                index = cache_index(&cells.layout, row)
                if index >= 0 and codes[index] >= 0:
                    out[row] = codes[index]
                    continue
                read_key(&cells.layout, row, &key)
                if key.length == MISSING:
                    out[row] = NAN
                    continue
                if <uint64_t>key.length > LONGEST:
                    refuse(key.length)
                place = find_slot(&self.index, self.keys, &key)[0]
                code = self.table[rare if place < 0 else place]
                out[row] = code
                if index >= 0:
                    codes[index] = code
