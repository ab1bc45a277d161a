"""Single rows of Python numbers, and small arrays, gathered without the cost of a table or a lock.

Nothing here calls into Python or lets go of the GIL, so each step is whole to every other thread.
"""
cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_CheckExact, PyUnicode_Compare
from libc.math cimport NAN
from libc.string cimport memcpy

from ogive._kernels.base.weights cimport Scan, scan

import numpy as np

cdef object FLOAT64 = np.float64, FLOAT32 = np.float32, INT64 = np.int64
cdef object ARRAY = np.ndarray, DOUBLES = np.dtype(np.float64), FLOATS = np.dtype(np.float32)

# Between these, a state's weight and its unit need no settling: see `State.decayed`.
cdef double LIGHTEST = 2.0 ** -600, HEAVIEST = 2.0 ** 300, FINEST = 2.0 ** -64
MOST_UNSETTLED, LEAST_UNIT = HEAVIEST, FINEST


@cython.final
cdef class Tray:
    """A state, and the rows that came after it. It takes none until it is opened."""

    cdef readonly object state, values, weights, is_last
    cdef public object latest  # for the owner: the state with the rows
    cdef readonly bint is_used
    cdef tuple names
    cdef dict places
    cdef object dtype
    cdef char* cells
    cdef double* row_weights
    cdef unsigned char* row_is_last  # of its batch
    cdef Py_ssize_t size, n_counted, room, longest, n_columns
    cdef double weight, unit

    def __cinit__(self, state):
        self.state = state

    def open(self, Py_ssize_t room, Py_ssize_t longest, Py_ssize_t n_columns, tuple names,
             bint wide, double weight, double unit):
        """Take up to `room` rows, `longest` at a time, for a state of this weight and unit.

        They are float64 if `wide`, and else float32.
        """
        if self.values is not None or min(room, n_columns) < 1 or (
                names is not None and len(names) != n_columns):
            raise ValueError("a tray opens once, with room, and with a name for each column")
        self.dtype, self.longest = DOUBLES if wide else FLOATS, longest
        self.values, self.weights = np.empty((room, n_columns), self.dtype), np.empty(room)
        cdef unsigned char[:, ::1] cells = self.values.view(np.uint8)
        cdef double[::1] row_weights = self.weights
        self.cells, self.row_weights = <char*>&cells[0, 0], &row_weights[0]
        self.is_last = np.zeros(room, np.bool_)
        cdef unsigned char[::1] is_last = self.is_last.view(np.uint8)
        self.row_is_last = &is_last[0]
        self.places = {name: place for place, name in enumerate(names or ())}
        self.names, self.n_columns, self.weight, self.unit = names, n_columns, weight, unit
        self.room = room * (FINEST <= unit and LIGHTEST <= weight <= HEAVIEST)

    def close(self):
        self.room = 0

    def progress(self):
        """The rows taken, those of positive weight, and the weight and the unit that they leave."""
        return self.size, self.n_counted, self.weight, self.unit

    def add(self, row, weight):
        """Return whether it took a number, a dict of one for each name, or an array of rows."""
        cdef double heft = 1
        if type(row) is ARRAY:
            return self.room and row.dtype is self.dtype and self.add_array(row, weight)
        if self.dtype is not DOUBLES:
            return False
        if self.size >= self.room or (weight is not None and not read_number(weight, &heft)):
            return False
        heft /= self.unit
        if not (heft > 0 and self.weight + heft <= HEAVIEST):
            return False
        cdef double* cells = <double*>self.cells + self.size * self.n_columns
        if not (self.read_named(<dict>row, cells) if type(row) is dict
                else self.n_columns == 1 and read_number(row, cells)):
            return False
        self.row_weights[self.size] = heft
        return self.keep(1, 1, heft)

    def decay(self, factor):
        """Return whether it took the factor."""
        cdef double share = 0
        if not (self.room and read_number(factor, &share) and share <= 1
                and self.unit * share >= FINEST):
            return False
        self.unit *= share
        self.is_used = True
        return True

    cdef bint keep(self, Py_ssize_t n_rows, Py_ssize_t n_counted, double weight) noexcept:
        self.size += n_rows
        self.row_is_last[self.size - 1] = True
        self.n_counted += n_counted
        self.weight += weight
        self.is_used = True
        return True

    cdef bint add_array(self, array, weights) except -1:
        cdef Py_buffer view
        cdef Py_ssize_t i, n_rows = 0
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        if 1 <= view.ndim <= 2 and width_of(&view) == self.n_columns and view.shape[0] <= min(
                self.room - self.size, self.longest):
            n_rows = view.shape[0]
            copy_rows(&view, self.cells + self.size * self.n_columns * view.itemsize)
        PyBuffer_Release(&view)
        cdef double* stored = self.row_weights + self.size
        if not (n_rows and read_weights(weights, n_rows, stored)):
            return False
        cdef Scan found = scan(stored, n_rows)
        cdef double heft = found.total / self.unit
        if found.is_signed or not (heft > 0 and self.weight + heft <= HEAVIEST):
            return False
        for i in range(n_rows if self.unit != 1 else 0):
            stored[i] /= self.unit
        return self.keep(n_rows, found.n_positive, heft)

    cdef bint read_named(self, dict row, double* cells) except -1:
        cdef Py_ssize_t position = 0, place = 0, column
        cdef PyObject* name = NULL
        cdef PyObject* cell = NULL
        if self.names is None or len(row) != self.n_columns:
            return False
        while PyDict_Next(row, &position, &name, &cell):
            if not PyUnicode_CheckExact(<object>name):
                return False
            column = place
            if name != <PyObject*>self.names[place] and PyUnicode_Compare(
                    <object>name, self.names[place]):
                if (column := self.places.get(<object>name, -1)) < 0:
                    return False
            if <object>cell is None:
                cells[column] = NAN
            elif not read_number(<object>cell, cells + column):
                return False
            place += 1
        return True


cdef inline Py_ssize_t width_of(const Py_buffer* view) noexcept:
    return view.shape[1] if view.ndim == 2 else 1


cdef void copy_rows(const Py_buffer* view, char* out) noexcept:
    """Of float32 or float64, in one or two dimensions and any layout."""
    cdef Py_ssize_t row, column, width = width_of(view), size = view.itemsize
    cdef Py_ssize_t down = view.strides[0], across = view.strides[1] if width > 1 else size
    cdef const char* first = <const char*>view.buf
    if across == size and down == width * size:
        memcpy(out, first, view.len)
        return
    for row in range(view.shape[0]):
        for column in range(width):
            if size == 4:
                memcpy(out, first + row * down + column * across, 4)
            else:
                memcpy(out, first + row * down + column * across, 8)
            out += size


cdef bint read_weights(weights, Py_ssize_t count, double* out) except -1:
    """Return whether they are None, or so many floats in a vector."""
    cdef Py_buffer view
    cdef Py_ssize_t i
    cdef float narrow = 0
    if weights is None:
        for i in range(count):
            out[i] = 1
        return True
    if type(weights) is not ARRAY or not (weights.dtype is DOUBLES or weights.dtype is FLOATS):
        return False
    PyObject_GetBuffer(weights, &view, PyBUF_STRIDES)
    cdef bint fits = view.ndim == 1 and view.shape[0] == count
    if fits and view.itemsize == 8:
        copy_rows(&view, <char*>out)
    elif fits:
        for i in range(count):
            memcpy(&narrow, <const char*>view.buf + i * view.strides[0], 4)
            out[i] = narrow
    PyBuffer_Release(&view)
    return fits


cdef inline bint read_number(number, double* out) except -1:
    """Return whether it is of a common class, and float64 holds it exactly."""
    cdef int overflows = 0
    cdef long long whole
    if type(number) is float or type(number) is FLOAT64:
        out[0] = PyFloat_AS_DOUBLE(number)
    elif type(number) is int or type(number) is INT64:
        whole = PyLong_AsLongLongAndOverflow(number, &overflows)
        out[0] = whole
        return not overflows and -(1LL << 53) <= whole <= 1LL << 53
    elif type(number) is FLOAT32:
        out[0] = number
    else:
        return False
    return True
