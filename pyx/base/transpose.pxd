# A strided 2-D view of float32 or float64 (`wide`) values. Strides are in elements.
cdef struct Panel:
    const char* data
    Py_ssize_t n_rows, n_columns
    Py_ssize_t row_stride, column_stride
    bint wide

cdef Panel view_panel(object array) except *
cdef Panel cut_panel(Panel panel, Py_ssize_t row, Py_ssize_t n_rows, Py_ssize_t column,
                     Py_ssize_t n_columns) noexcept nogil
cdef void copy_columns(Panel panel, void* out, Py_ssize_t out_stride) noexcept nogil


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)


cdef inline void prefetch_rows(const Panel* panel, Py_ssize_t start,
                               Py_ssize_t count) noexcept nogil:
    """Ask for the cache lines of these rows, each of which is contiguous."""
    cdef Py_ssize_t row, line, size = 8 if panel.wide else 4
    for row in range(start, start + count):
        for line in range((panel.n_columns * size + 63) // 64):
            prefetch(panel.data + row * panel.row_stride * size + 64 * line)
