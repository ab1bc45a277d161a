"""The codes of one row, for serving."""
cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.row cimport RowReader

import numpy as np


@cython.final
cdef class RowCoder:
    """`category_codes` has for each column None, or the code of each place that the reader gives.

    It never changes, so threads may share it.
    """

    cdef const double[::1] edges
    cdef const int64_t[::1] stops
    cdef RowReader reader
    cdef object missing
    cdef list category_codes

    def __cinit__(self, RowReader reader not None, columns, list category_codes not None, missing):
        if not len(columns) == len(category_codes) == len(reader.plans):
            raise ValueError("the reader and the edges differ in columns")
        self.category_codes = category_codes
        self.reader, self.edges, self.missing = reader, np.concatenate(columns), missing
        self.stops = np.cumsum([len(each) for each in columns], dtype=np.int64)

    def codes(self, row):
        """Count the edges below each number, and look up each category."""
        cdef Py_ssize_t column, size = self.stops.shape[0]
        cdef list codes = [self.missing] * size
        cdef double* values = <double*>allocate(size * sizeof(double))
        try:
            self.reader.read(row, values)
            self.search(values)
            for column in range(size):
                if values[column] == values[column]:
                    codes[column] = found = <int64_t>values[column]
                    if (own := self.category_codes[column]) is not None:
                        codes[column] = own[found]
        finally:
            free(values)
        return codes

    cdef void search(self, double* values) noexcept nogil:
        """Replace each value but NaN by the number of edges below it."""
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
