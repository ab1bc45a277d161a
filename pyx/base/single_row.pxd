cimport cython

cdef enum Kind:
    NUMBER, TEXT, CODE, DATETIME, ZONED, DURATION


@cython.final
cdef class SingleRowReader:
    cdef tuple names  # or None
    cdef bytes kinds  # a Kind for each column, or None if all hold numbers
    cdef Py_ssize_t n_columns, n_categories
    cdef object is_missing

    cdef bint read(self, row, double* out, list categories) except -1
    cdef inline bint read_cell(self, Py_ssize_t column, cell, double* out,
                               list categories) except -1
    cdef bint read_other(self, Kind kind, cell, double* out, list categories) except -1


cdef bint read_number(number, double* out) except -1
