cimport cython
from libc.stdint cimport uint8_t

from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.transpose cimport Panel


@cython.final
cdef class RowStorage:
    cdef Py_ssize_t capacity  # in rows
    cdef Py_ssize_t n_claimed  # rows before this one belong to buffers, and never change
    cdef object weights  # [capacity]
    cdef object is_last  # [capacity]: whether the row ends its batch
    cdef object values  # [capacity, columns], column-major; if sparse, [entries, 1]
    cdef object row_starts, columns  # [capacity + 1] and [entries] if sparse, and else None
    cdef Py_ssize_t n_bytes  # of the values and the weights
    cdef Panel panel  # describes `values`
    cdef double* weights_data
    cdef uint8_t* is_last_data

    cdef int copy_from(self, RowStorage other, Py_ssize_t n_rows) except -1
    cdef void write(self, Panel source, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef Py_ssize_t drop_weightless(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef inline bint write_row(const Panel* panel, Py_ssize_t row, const double* values) noexcept nogil:
    """Write a value for each column of a storage's panel. Return whether it holds them exactly."""
    cdef Py_ssize_t column, stride = panel.column_stride
    cdef double* doubles = <double*>panel.data + row
    cdef float* floats = <float*>panel.data + row
    if panel.wide:
        for column in range(panel.n_columns):
            doubles[column * stride] = values[column]
        if row % 8 == 0:  # once for each cache line: the processor cannot follow so many columns
            for column in range(panel.n_columns):
                prefetch(doubles + column * stride + 16)
        return True
    for column in range(panel.n_columns):
        floats[column * stride] = <float>values[column]
        if floats[column * stride] != values[column] and values[column] == values[column]:
            return False
    return True
