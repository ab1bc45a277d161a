"""The memory behind a RowBuffer, which the buffer's copies share.

Dense values are column-major, since a flush inserts them column by column. So each value is copied
once, as it arrives.
"""
cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from ogive._kernels.base.common cimport real
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.transpose cimport Panel, copy_columns, cut_panel, view_panel

import numpy as np

from ogive._kernels.base.transpose import empty_columns

cdef enum:
    MIN_PADDED_ROWS = 256  # aligning a column costs up to 32 rows of padding
    BAND = 16  # rows that are copied together, while their cache lines are loaded

cdef Py_ssize_t n_live_bytes = 0


def live_bytes():
    """The room for values and weights in all the storages of this process."""
    return n_live_bytes


@cython.final
cdef class RowStorage:
    """Room for dense rows, or, given `n_entries`, for compressed sparse rows."""

    def __cinit__(self, Py_ssize_t capacity, Py_ssize_t n_columns, bint wide, n_entries=None):
        global n_live_bytes
        cdef Py_ssize_t height = capacity if n_entries is None else n_entries
        if min(capacity, height, n_columns) < 1:
            raise ValueError("the storage needs room for a value")
        dtype = np.float64 if wide else np.float32
        if height >= MIN_PADDED_ROWS and n_columns > 1:
            self.values = empty_columns(n_columns, height, dtype).T
        else:
            self.values = np.empty((height, n_columns), dtype, "F")
        if n_entries is not None:
            self.row_starts = np.zeros(capacity + 1, np.int64)
            self.columns = np.empty(n_entries, np.int32)
        self.capacity, self.panel = capacity, view_panel(self.values)
        self.weights, self.is_last = np.empty(capacity), np.zeros(capacity, np.bool_)
        cdef double[::1] weights = self.weights
        cdef uint8_t[::1] is_last = self.is_last
        self.weights_data, self.is_last_data = &weights[0], &is_last[0]
        self.n_bytes = self.values.nbytes + self.weights.nbytes
        n_live_bytes += self.n_bytes

    def __dealloc__(self):
        global n_live_bytes
        n_live_bytes -= self.n_bytes

    cdef int copy_from(self, RowStorage other, Py_ssize_t n_rows) except -1:
        """Copy the first rows of a storage of the same layout, whose floats are no wider."""
        cdef Py_ssize_t height = n_rows
        if other.row_starts is not None:
            height = other.row_starts[n_rows]
            self.row_starts[:n_rows + 1] = other.row_starts[:n_rows + 1]
            self.columns[:height] = other.columns[:height]
        with nogil:
            memcpy(self.weights_data, other.weights_data, n_rows * sizeof(double))
            memcpy(self.is_last_data, other.is_last_data, n_rows)
            self.write(cut_panel(other.panel, 0, height, 0, other.panel.n_columns), 0, 0)
        return 0

    cdef void write(self, Panel source, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        """Copy `source` into `values`, from (row, column) on. It fits, and is no wider."""
        cdef Py_ssize_t i, stride = self.panel.column_stride, size = 8 if self.panel.wide else 4
        cdef char* out = <char*>self.panel.data + (column * stride + row) * size
        if source.wide != self.panel.wide:
            widen_columns(source, <double*>out, stride)
        elif source.n_rows < BAND and source.wide:
            scatter_rows(source, <double*>out, stride)
        elif source.n_rows < BAND:
            scatter_rows(source, <float*>out, stride)
        elif source.row_stride == 1:
            for i in range(source.n_columns):
                memcpy(out + i * stride * size, source.data + i * source.column_stride * size,
                       source.n_rows * size)
        else:
            copy_columns(source, out, stride)

    cdef Py_ssize_t drop_weightless(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Remove the dense rows of weight 0 from start:stop. Return how many rows stay."""
        cdef Py_ssize_t column, first, count = stop - start
        cdef double* weights = self.weights_data + start
        for column in range(self.panel.n_columns):
            first = column * self.panel.column_stride + start
            if self.panel.wide:
                keep_weighted(<double*>self.panel.data + first, weights, count)
            else:
                keep_weighted(<float*>self.panel.data + first, weights, count)
        return keep_weighted(weights, weights, count)


cdef inline void scatter_rows(Panel source, real* out, Py_ssize_t out_stride) noexcept nogil:
    """For a few rows. The processor cannot follow so many columns, so this prefetches for it."""
    cdef const real* values = <const real*>source.data
    cdef Py_ssize_t row, column
    for row in range(source.n_rows):
        for column in range(source.n_columns):
            out[column * out_stride + row] = values[
                row * source.row_stride + column * source.column_stride]
    for column in range(source.n_columns):
        prefetch(<char*>(out + column * out_stride + source.n_rows) + 64)


cdef void widen_columns(Panel source, double* out, Py_ssize_t out_stride) noexcept nogil:
    cdef const float* values = <const float*>source.data
    cdef Py_ssize_t band, row, column
    for band in range((source.n_rows + BAND - 1) // BAND):
        for column in range(source.n_columns):
            for row in range(band * BAND, min((band + 1) * BAND, source.n_rows)):
                out[column * out_stride + row] = values[
                    row * source.row_stride + column * source.column_stride]


cdef inline Py_ssize_t keep_weighted(real* values, const double* weights,
                                     Py_ssize_t count) noexcept nogil:
    """Move the values of positive weight to the front, and count them."""
    cdef Py_ssize_t row, n_kept = 0
    cdef bint is_kept
    for row in range(count):
        is_kept = weights[row] > 0
        values[n_kept] = values[row]
        n_kept += is_kept
    return n_kept
