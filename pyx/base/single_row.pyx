"""Reads one value, or a dict that is one row, as a sketch counts it, without making a table.

It declines whatever is rare or wrong. `_input/single.py` then makes a table, which gives the errors
and the warnings.
"""
cimport cython
from cpython.datetime cimport (
    PyDate_Check, PyDateTime_Check, PyDateTime_DATE_GET_HOUR, PyDateTime_DATE_GET_MICROSECOND,
    PyDateTime_DATE_GET_MINUTE, PyDateTime_DATE_GET_SECOND, PyDateTime_DELTA_GET_DAYS,
    PyDateTime_DELTA_GET_MICROSECONDS, PyDateTime_DELTA_GET_SECONDS, PyDateTime_GET_DAY,
    PyDateTime_GET_MONTH, PyDateTime_GET_YEAR, PyDelta_Check, date, datetime, import_datetime, time,
    timedelta,
)
from cpython.dict cimport PyDict_GetItemWithError, PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_Compare
from libc.math cimport NAN
from libc.stdint cimport int64_t

from ogive._kernels.base.cells cimport FLOAT64, INT64, LONGEST, Layout, read_key
from ogive._kernels.base.keys cimport MISSING, Key, bytes_of

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)

import_datetime()

cdef dict KINDS = {"number": NUMBER, "text": TEXT, "code": CODE, "datetime": DATETIME,
                   "zoned": ZONED, "duration": DURATION}

cdef object DOUBLE = np.float64, DATETIME64 = np.datetime64, TIMEDELTA64 = np.timedelta64
cdef frozenset NUMPY_FLOATS = frozenset([np.float16, np.float32, np.bool_])
cdef frozenset NUMPY_INTEGERS = frozenset([np.dtype(code).type for code in "bBhHiIlLqQ"])
cdef tuple NANOSECONDS = (np.dtype("M8[ns]"), np.dtype("m8[ns]"))

cdef int64_t SECOND = 1_000_000, DAY = 86_400 * SECOND
cdef int64_t MOST_DAYS = 100_000_000  # whose microseconds fit int64
cdef int64_t DAYS_TO_1970 = 719_468  # from 1 March of the year 0


@cython.final
cdef class SingleRowReader:
    """For a schema's columns. `is_missing` judges the cells that are not of their column's kind."""

    def __cinit__(self, Py_ssize_t n_columns, tuple names, tuple kinds, is_missing):
        if (names and len(names) != n_columns) or (kinds and len(kinds) != n_columns):
            raise ValueError("the names or the kinds are not one for each column")
        self.n_columns, self.names, self.is_missing = n_columns, names or None, is_missing
        if kinds:
            self.kinds = bytes([KINDS[kind] for kind in kinds])
            self.n_categories = self.kinds.count(TEXT) + self.kinds.count(CODE)

    cdef bint read(self, row, double* out, list categories) except -1:
        """Write a value for each column, and return whether it could. It may run Python.

        A column of categories gets NaN, and its cell is appended to `categories`: as ASCII text, as
        the bytes of its key, or as None if it is missing.
        """
        cdef Py_ssize_t column, cursor = 0
        cdef PyObject* name = NULL
        cdef PyObject* cell = NULL
        cdef bint is_in_order = True  # then no name need be looked up
        if type(row) is not dict:
            return self.n_columns == 1 and self.read_cell(0, row, out, categories)
        if self.names is None or len(<dict>row) != self.n_columns:
            return False
        for column in range(self.n_columns):
            is_in_order = (is_in_order and PyDict_Next(row, &cursor, &name, &cell)
                           and is_same_name(<object>name, self.names[column]))
            if not is_in_order and (
                    cell := PyDict_GetItemWithError(row, self.names[column])) == NULL:
                return False
            held = <object>cell  # Python code could drop it from the dict
            if not self.read_cell(column, held, out + column, categories):
                return False
        return True

    cdef inline bint read_cell(self, Py_ssize_t column, cell, double* out,
                               list categories) except -1:
        cdef Kind kind = NUMBER if self.kinds is None else <Kind>(<const char*>self.kinds)[column]
        if kind == NUMBER and type(cell) is float:
            out[0] = PyFloat_AS_DOUBLE(cell)
            return True
        return self.read_other(kind, cell, out, categories)

    cdef bint read_other(self, Kind kind, cell, double* out, list categories) except -1:
        if kind == TEXT or kind == CODE:
            out[0] = NAN
            categories.append(key := spell_text(cell) if kind == TEXT else spell_code(cell))
            if key is not None:
                return True
        elif read_number(cell, out) if kind == NUMBER else read_time(cell, kind, out):
            return True
        out[0] = NAN
        return cell is None or (cell != cell if type(cell) is float else self.is_missing(cell))


cdef inline bint is_same_name(key, name) except -1:
    return key is name or (type(key) is str and not PyUnicode_Compare(key, name))


cdef bint read_number(number, double* out) except -1:
    """Return whether it is of a common class, and float64 holds it exactly. It runs no Python."""
    cdef int64_t whole = 0
    if type(number) is float or type(number) is DOUBLE:
        out[0] = PyFloat_AS_DOUBLE(number)
    elif read_integer(number, &whole):
        return store_exactly(whole, out)
    elif type(number) in NUMPY_FLOATS:
        out[0] = number
    else:
        return False
    return True


cdef inline bint read_integer(number, int64_t* out) except -1:
    cdef int overflows = 0
    if not (type(number) is int or type(number) is bool or type(number) in NUMPY_INTEGERS):
        return False
    out[0] = PyLong_AsLongLongAndOverflow(number, &overflows)
    return not overflows


cdef inline bint store_exactly(int64_t whole, double* out) noexcept:
    out[0] = whole
    return out[0] < 2.0 ** 63 and <int64_t>out[0] == whole


cdef object spell_text(cell):
    """None unless it is text that a category may be."""
    if type(cell) is str and PyUnicode_IS_COMPACT_ASCII(cell):
        return cell if len(<str>cell) <= LONGEST else None
    if not isinstance(cell, str):
        return None
    try:
        key = PyUnicode_AsEncodedString(cell, "utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return None
    return key if len(key) <= LONGEST else None


cdef object spell_code(cell):
    """None unless it is a number of a common class, and not NaN."""
    cdef int64_t whole = 0
    cdef double value = 0
    cdef Layout alone = Layout(INT64, 0, 1, NULL, &whole, NULL, NULL, NULL)
    cdef Key key
    if not read_integer(cell, &whole):
        if not read_number(cell, &value):
            return None
        alone.form, alone.items = FLOAT64, &value
    read_key(&alone, 0, &key)
    return None if key.length == MISSING else bytes_of(&key)[:key.length]


cdef bint read_time(cell, Kind kind, double* out) except -1:
    """As `cell_microseconds`. Return whether it is of this kind, and float64 holds it exactly."""
    if PyDelta_Check(cell) and type(cell) is not timedelta:
        cell = getattr(cell, "asm8", None)  # pandas may leave the fields of its timedelta at 0
    if kind != ZONED and type(cell) is (TIMEDELTA64 if kind == DURATION else DATETIME64):
        if type(plain := cell.item()) is int:
            return cell.dtype in NANOSECONDS and store_exactly(plain // 1000, out)
        cell = plain
    if kind != DURATION:
        return PyDate_Check(cell) and read_instant(cell, kind, out)
    if type(cell) is time and cell.tzinfo is None:
        return store_exactly(clock_microseconds((<time>cell).hour, (<time>cell).minute,
                                                (<time>cell).second, (<time>cell).microsecond), out)
    return (type(cell) is timedelta and abs(PyDateTime_DELTA_GET_DAYS(cell)) <= MOST_DAYS
            and store_exactly(span_microseconds(cell), out))


cdef bint read_instant(cell, Kind kind, double* out) except -1:
    """For a date, which may be a datetime."""
    cdef int year = PyDateTime_GET_YEAR(cell)
    # In pandas' NaT, and in its times beyond Python's years, the fields hold another date.
    if type(cell) is not datetime and type(cell) is not date and cell.year != year:
        return False
    cdef int64_t count = DAY * days_of(year, PyDateTime_GET_MONTH(cell), PyDateTime_GET_DAY(cell))
    offset = None
    if PyDateTime_Check(cell):
        count += clock_microseconds(
            PyDateTime_DATE_GET_HOUR(cell), PyDateTime_DATE_GET_MINUTE(cell),
            PyDateTime_DATE_GET_SECOND(cell), PyDateTime_DATE_GET_MICROSECOND(cell))
        if (<datetime>cell).tzinfo is not None:
            offset = cell.utcoffset()
    if offset is None:
        return kind == DATETIME and store_exactly(count, out)
    return (kind == ZONED and type(offset) is timedelta
            and store_exactly(count - span_microseconds(offset), out))


cdef inline int64_t days_of(int year, int month, int day) noexcept:
    """Since 1970. Years are counted from March, so that a leap day comes last."""
    cdef int years = year - (month < 3), months = (month + 9) % 12
    cdef int leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * months + 2) // 5 + day - 1 - DAYS_TO_1970


cdef inline int64_t clock_microseconds(int hour, int minute, int second, int microsecond) noexcept:
    return (3600 * hour + 60 * minute + second) * SECOND + microsecond


cdef inline int64_t span_microseconds(span) noexcept:
    return (PyDateTime_DELTA_GET_DAYS(span) * DAY + PyDateTime_DELTA_GET_SECONDS(span) * SECOND
            + PyDateTime_DELTA_GET_MICROSECONDS(span))
