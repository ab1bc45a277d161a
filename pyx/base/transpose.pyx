"""Copies a table of any layout into contiguous columns."""
from ogive._kernels.base.common cimport real
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.simd cimport AVX2, AVX512, current_tier

import numpy as np

cdef extern from "base/transpose.h" nogil:
    void ogive_transpose_rows(const float*, Py_ssize_t, Py_ssize_t, float*, Py_ssize_t)
    void ogive_transpose_floats_avx2(const float*, Py_ssize_t, Py_ssize_t, float*, Py_ssize_t)
    void ogive_transpose_doubles_avx2(const double*, Py_ssize_t, Py_ssize_t, double*, Py_ssize_t)
    void ogive_transpose_floats_avx512(const float*, Py_ssize_t, Py_ssize_t, float*, Py_ssize_t)
    void ogive_transpose_doubles_avx512(const double*, Py_ssize_t, Py_ssize_t, double*, Py_ssize_t)

cdef enum:
    BAND = 16  # rows copied together
    AHEAD = 32  # rows between a prefetch and its use


def empty_columns(Py_ssize_t n_columns, Py_ssize_t n_rows, dtype):
    """For `transpose`: each starts on a cache line, and they fall in different cache sets."""
    cdef Py_ssize_t stride = (n_rows + 16 - n_rows % 16) | 16
    memory = np.empty(n_columns * stride + 16, dtype)
    memory = memory[-memory.ctypes.data % 64 // memory.itemsize:]
    return memory[:n_columns * stride].reshape(n_columns, stride)[:, :n_rows]


def transpose(table, out):
    """Copy `table` [rows, columns] into `out` [columns, rows], whose rows are contiguous."""
    cdef Panel source = view_panel(table), target = view_panel(out)
    if (out.shape != table.shape[::-1] or source.wide != target.wide
            or (target.column_stride != 1 and target.n_columns > 1)):
        raise ValueError("out does not fit the table")
    with nogil:
        copy_columns(source, <void*>target.data, target.row_stride)


cdef Panel view_panel(object array) except *:
    """Describe an aligned array, which the caller keeps alive."""
    cdef const float[:, :] floats
    cdef const double[:, :] doubles
    if array.itemsize == 4:
        floats = array
        return describe(floats)
    doubles = array
    return describe(doubles)


cdef Panel describe(const real[:, :] view) noexcept:
    cdef Py_ssize_t size = sizeof(real)
    cdef const real* first = NULL
    if view.shape[0] and view.shape[1]:
        first = &view[0, 0]
    return Panel(<const char*>first, view.shape[0], view.shape[1], view.strides[0] // size,
                 view.strides[1] // size, size == 8)


cdef Panel cut_panel(Panel panel, Py_ssize_t row, Py_ssize_t n_rows, Py_ssize_t column,
                     Py_ssize_t n_columns) noexcept nogil:
    """The part that starts at (row, column), clipped to the panel."""
    panel.data += (row * panel.row_stride + column * panel.column_stride) * (8 if panel.wide else 4)
    panel.n_rows = min(n_rows, panel.n_rows - row)
    panel.n_columns = min(n_columns, panel.n_columns - column)
    return panel


cdef void copy_columns(Panel panel, void* out, Py_ssize_t out_stride) noexcept nogil:
    if panel.wide:
        copy_bands(panel, <double*>out, out_stride)
    else:
        copy_bands(panel, <float*>out, out_stride)


cdef void copy_bands(Panel panel, real* out, Py_ssize_t out_stride) noexcept nogil:
    cdef int tier = current_tier()
    cdef Py_ssize_t stride = panel.row_stride
    cdef Py_ssize_t start = 0, height, done, row, column
    cdef const real* band
    while start < panel.n_rows:
        band = <const real*>panel.data + start * stride
        height = min(<Py_ssize_t>BAND, panel.n_rows - start)
        done = 0
        if height == BAND and panel.column_stride == 1 and panel.n_columns >= 4:
            if start + AHEAD + BAND <= panel.n_rows:
                prefetch_rows(&panel, start + AHEAD, BAND)
            done = panel.n_columns & ~3
            if real is float:
                if tier == AVX512:
                    ogive_transpose_floats_avx512(band, stride, done, out + start, out_stride)
                elif tier == AVX2:
                    ogive_transpose_floats_avx2(band, stride, done, out + start, out_stride)
                else:
                    ogive_transpose_rows(band, stride, done, out + start, out_stride)
            elif tier == AVX512:
                ogive_transpose_doubles_avx512(band, stride, done, out + start, out_stride)
            elif tier == AVX2:
                ogive_transpose_doubles_avx2(band, stride, done, out + start, out_stride)
            else:
                done = 0
        for column in range(done, panel.n_columns):
            for row in range(height):
                out[column * out_stride + start + row] = band[
                    row * stride + column * panel.column_stride]
        start += height


cdef inline void prefetch_rows(const Panel* panel, Py_ssize_t start,
                               Py_ssize_t count) noexcept nogil:
    """Ask for the cache lines of these rows, each of which is contiguous."""
    cdef Py_ssize_t row, line, size = 8 if panel.wide else 4
    for row in range(start, start + count):
        for line in range((panel.n_columns * size + 63) // 64):
            prefetch(panel.data + row * panel.row_stride * size + 64 * line)
