"""The codes of one row, for serving."""
cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.row cimport RowReader

import numpy as np


@cython.final
cdef class RowCoder:
    """It never changes, so threads may share it."""

    cdef const double[::1] edges
    cdef const int64_t[::1] stops
    cdef RowReader reader
    cdef object missing

    def __cinit__(self, RowReader reader not None, columns, missing):
        if len(columns) != len(reader.plans):
            raise ValueError("the reader and the edges differ in columns")
        self.reader, self.edges, self.missing = reader, np.concatenate(columns), missing
        self.stops = np.cumsum([len(each) for each in columns], dtype=np.int64)

    def codes(self, row):
        """Count the edges below each value."""
        cdef Py_ssize_t column, size = self.stops.shape[0]
        cdef list codes = [self.missing] * size
        cdef double* values = <double*>allocate(size * sizeof(double))
        try:
            self.reader.read(row, values)
            self.search(values)
            for column in range(size):
                if values[column] == values[column]:
                    codes[column] = <int64_t>values[column]
        finally:
            free(values)
        return codes

    cdef void search(self, double* values) noexcept nogil:
        """Replace each value but NaN by its code."""
        cdef int64_t column, low, half, count, start = 0
        cdef double value
        for column in range(self.stops.shape[0]):
            value, low, count = values[column], start, self.stops[column] - start
            while count > 1:
                half = count >> 1
                low += half * (self.edges[low + half - 1] < value)
                count -= half
            if count:
                low += self.edges[low] < value
            if value == value:
                values[column] = low - start
            start = self.stops[column]
