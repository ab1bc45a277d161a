cdef class RowReader:
    cdef tuple names, plans
    cdef object arrange, convert

    cdef int read(self, row, double* out) except -1
    cdef bint read_named(self, dict row, double* out) except -1
    cdef double number(self, Py_ssize_t column, cell) except? -1
