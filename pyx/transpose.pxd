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
