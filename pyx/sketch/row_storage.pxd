cimport cython
from libc.stdint cimport uint8_t

from ogive._kernels.base.transpose cimport Panel


@cython.final
cdef class RowStorage:
    cdef Py_ssize_t capacity  # in rows
    cdef Py_ssize_t n_claimed  # rows before this one belong to buffers, and never change
    cdef object weights  # [capacity]
    cdef object is_last  # [capacity]: whether the row ends its batch
    cdef object values  # [capacity, columns], column-major; if sparse, [entries, 1]
    cdef object row_starts, columns  # [capacity + 1] and [entries] if sparse, and else None
    cdef Panel panel  # describes `values`
    cdef double* weights_data
    cdef uint8_t* is_last_data

    cdef int copy_from(self, RowStorage other, Py_ssize_t n_rows) except -1
    cdef void write(self, Panel source, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef bint write_row(self, const double* values, Py_ssize_t row) noexcept nogil
    cdef Py_ssize_t drop_weightless(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
