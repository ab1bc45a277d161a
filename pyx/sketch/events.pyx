"""Single events of groups: each row goes to an open RowBuffer, and its key's bytes to a log.

The keys are not looked up until the log is read, and then all at once. So an event costs the
same whether its key is new or known, and however many keys there are.
"""
cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_Check
from libc.stdint cimport int16_t, int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.base.cells cimport LONGEST, Cells
from ogive._kernels.base.keys cimport INVALID, MISSING
from ogive._kernels.base.memory cimport reallocate

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)

cdef object INT64 = np.int64


@cython.final
cdef class EventLog:
    """`plans` has for each part of a key: str, int, or None for any other kind.

    `spell(place, part)` gives the bytes of the parts that are not of their plan's class, or None
    for a missing one. It raises TypeError or ValueError if the part is not of its place's kind.
    The log is full when its keys take `max_bytes`.
    """

    cdef readonly object rows  # the RowBuffer; each of its new batches has one key here
    cdef object append_row, spell
    cdef tuple plans
    cdef int32_t* lengths
    cdef char* data  # the keys end to end, as `join_parts` writes those of several parts
    cdef Py_ssize_t n_events, most_events, n_bytes, most_bytes, max_bytes
    # A call may run Python, and so other threads. Those then find the log busy, and take the lock.
    cdef bint is_open, is_busy

    def __cinit__(self, rows, tuple plans not None, spell, Py_ssize_t max_bytes):
        self.rows, self.append_row, self.plans, self.spell = rows, rows.try_append, plans, spell
        self.is_open, self.max_bytes = len(plans) > 0, max_bytes

    def __dealloc__(self):
        free(self.lengths)
        free(self.data)

    def try_append(self, key, row, weight):
        """Add what `RowBuffer.try_append` takes, under one key of the known kinds.

        Return False, with nothing changed, for any other input, valid or not, or if it is full.
        """
        if not self.is_open or self.is_busy or self.n_bytes >= self.max_bytes:
            return False
        self.make_room()
        self.is_busy = True
        try:
            length = self.write_key(key, self.data + self.n_bytes)
            if length == INVALID or not self.append_row(row, weight):
                return False
            # No Python has run since the buffer took the row, so nobody has seen it without a key.
            self.lengths[self.n_events] = <int32_t>length
            self.n_events += 1
            self.n_bytes += max(length, 0)
            return True
        finally:
            self.is_busy = False

    def read(self, Py_ssize_t start):
        """As of one moment: a copy of the rows, and the keys from event `start` on, or None."""
        rows = self.rows.copy()
        cdef Py_ssize_t event, stop = self.n_events, end = self.n_bytes, first = end
        if not 0 <= start <= stop:
            raise IndexError(f"the log has no event {start}")
        if start == stop:
            return rows, None
        # From here on other threads may append, which can move the keys but never changes them.
        cdef int32_t[::1] lengths = np.empty(stop - start, np.int32)
        for event in range(start, stop):
            lengths[event - start] = self.lengths[event]
            first -= max(self.lengths[event], 0)
        cdef bytes data = self.data[first:end]
        return rows, Cells.of_bytes(lengths, data)

    def close(self):
        """Take no more events, and no more decay."""
        self.is_open = False
        self.rows.close()

    cdef int make_room(self) except -1:
        """For one more key, of any length."""
        cdef Py_ssize_t size
        if self.n_events == self.most_events:
            size = max(2 * self.most_events, 16)
            self.lengths = <int32_t*>reallocate(self.lengths, size * sizeof(int32_t))
            self.most_events = size
        if self.n_bytes + LONGEST > self.most_bytes:
            size = max(2 * self.most_bytes, 2 * LONGEST)
            self.data, self.most_bytes = <char*>reallocate(self.data, size), size
        return 0

    cdef Py_ssize_t write_key(self, key, char* out) except -3:
        """Return its length, MISSING, or INVALID."""
        cdef Py_ssize_t place, used = 0, n_parts = len(self.plans)
        cdef int16_t length
        if not isinstance(key, tuple):
            return self.write_part(0, key, out, LONGEST) if n_parts == 1 else INVALID
        cdef tuple parts = key if type(key) is tuple else tuple(key)
        if len(parts) != n_parts:
            return INVALID
        if n_parts == 1:
            return self.write_part(0, parts[0], out, LONGEST)
        for place in range(n_parts):
            if (used := used + 2) > LONGEST:
                return INVALID
            length = <int16_t>self.write_part(place, parts[place], out + used, LONGEST - used)
            if length == INVALID:
                return INVALID
            memcpy(out + used - 2, &length, 2)
            used += max(length, 0)
        return used

    cdef Py_ssize_t write_part(self, Py_ssize_t place, part, char* out, Py_ssize_t room) except -3:
        cdef Py_ssize_t length = 8
        cdef const char* text = NULL
        cdef int overflows = 0
        cdef int64_t whole
        cdef bytes spelled
        plan = self.plans[place]
        if part is None:
            return MISSING
        if plan is int and (type(part) is int or type(part) is bool or type(part) is INT64):
            whole = PyLong_AsLongLongAndOverflow(part, &overflows)
            if not overflows:
                text = <const char*>&whole
        elif plan is str and PyUnicode_Check(part):
            if PyUnicode_IS_COMPACT_ASCII(part):
                text = PyUnicode_AsUTF8AndSize(part, &length)
            else:
                try:
                    spelled = (<str>part).encode()
                    text, length = spelled, len(spelled)
                except UnicodeEncodeError:  # a surrogate, which `spell` may know
                    pass
        if text == NULL:
            try:
                spelled = self.spell(place, part)
            except (TypeError, ValueError):
                return INVALID
            if spelled is None:
                return MISSING
            text, length = spelled, len(spelled)
        if length > room:
            return INVALID
        memcpy(out, text, length)
        return length
