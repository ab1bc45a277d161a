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


cdef inline const char* share_ahead(Panel band, Py_ssize_t column) noexcept nogil:
    """What to fetch during the work on one column of a band of rows, and as large as that column.

    If the rows adjoin, it is the column's share of the next band.
    """
    cdef Py_ssize_t size = 8 if band.wide else 4
    if band.column_stride == 1 and band.row_stride == band.n_columns > 1:
        return band.data + (band.n_columns + column) * band.n_rows * size
    return band.data + column * band.column_stride * size + 2048 if band.row_stride == 1 else NULL
