"""Reads one row of Python objects as floats. The common cells need no call into Python."""
cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from libc.math cimport NAN

from ogive._kernels.base.cells cimport LONGEST

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)

cdef object FLOAT64 = np.float64


@cython.final
cdef class RowReader:
    """`plans` has for each column: float; a dict of its categories' places, with their class; or
    None. `arrange` lists the cells of any row, and `convert` reads any cell of a column.
    """

    def __cinit__(self, tuple names, tuple plans not None, arrange, convert):
        if names is not None and len(names) != len(plans):
            raise ValueError("the names and the plans differ in length")
        self.names, self.plans, self.arrange, self.convert = names, plans, arrange, convert

    cdef int read(self, row, double* out) except -1:
        """Write a value for each column."""
        cdef Py_ssize_t column, size = len(self.plans)
        if type(row) is dict and self.names is not None and self.read_named(row, out):
            return 0
        is_plain = type(row) is list or type(row) is tuple
        cdef tuple cells = tuple(row if is_plain else self.arrange(row))
        if len(cells) != size:
            raise ValueError(f"expected {size} columns, but got {len(cells)}")
        for column in range(size):
            out[column] = self.number(column, cells[column])
        return 0

    cdef bint read_named(self, dict row, double* out) except -1:
        """Return whether it has every name."""
        cdef Py_ssize_t column
        cdef PyObject* cell
        for column in range(len(self.names)):
            if (cell := PyDict_GetItemWithError(row, self.names[column])) == NULL:
                return False
            held = <object>cell  # `convert` runs Python, which could drop it
            out[column] = self.number(column, held)
        return True

    cdef double number(self, Py_ssize_t column, cell) except? -1:
        cdef int overflows
        cdef long long whole
        cdef dict places
        plan = self.plans[column]
        if cell is None:
            return NAN
        if plan is float:
            if type(cell) is float or type(cell) is FLOAT64:
                return PyFloat_AS_DOUBLE(cell)
            if type(cell) is int or type(cell) is bool:
                whole = PyLong_AsLongLongAndOverflow(cell, &overflows)
                if not overflows:
                    return <double>whole
        elif plan is not None and type(cell) is (<tuple>plan)[1]:
            places = (<tuple>plan)[0]
            if (place := places.get(cell)) is not None:
                return place
            if type(cell) is str and PyUnicode_IS_COMPACT_ASCII(cell) and len(cell) <= LONGEST:
                return len(places)
        return self.convert(column, cell)
