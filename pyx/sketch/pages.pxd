from cpython.ref cimport PyObject
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from ogive._kernels.base.common cimport Scratch
from ogive._kernels.sketch.moments cimport Moments
from ogive._kernels.sketch.plans cimport Plan
from ogive._kernels.sketch.summary cimport Pivot

cdef extern from "Python.h":
    PyObject* PyTuple_GET_ITEM(PyObject* items, Py_ssize_t place) nogil

cdef enum:
    KEYS = 64  # on a page

# One key's summary. Its pivots keep their first `width` fields: the others are 1, 0 and 0.
# Any plan follows them.
cdef struct Head:
    int64_t count, missing
    Moments moments
    int64_t start  # among the page's numbers
    int32_t size
    int16_t width
    int16_t has_plan


cdef class Page:
    cdef Head[KEYS] heads
    cdef double* numbers
    cdef readonly Py_ssize_t n_pivots

    cdef Pivot* unpack(self, Py_ssize_t key, Scratch* room) except NULL nogil
    cdef const Pivot* pivots(self, Py_ssize_t key, Scratch* room) except NULL nogil
    cdef const uint8_t* plan(self, Py_ssize_t key) noexcept nogil
    cdef int read_properties(self, Py_ssize_t key, Scratch* room, double* out) except -1 nogil
    cdef int read_quantiles(self, Py_ssize_t key, const double* shares, Py_ssize_t count,
                            Scratch* rooms, double* out) except -1 nogil


cdef class Writer:
    cdef PyObject* page  # which the caller holds
    cdef double* numbers
    cdef Py_ssize_t n_keys, used, room

    cdef void begin(self, Page page) noexcept nogil
    cdef double* add(self, Head head) except NULL nogil
    cdef int write(self, Head head, const Pivot* pivots, Py_ssize_t size) except -1 nogil
    cdef uint8_t* write_planned(self, Head head, const Pivot* pivots, Py_ssize_t size,
                                bint has_plan) except NULL nogil
    cdef int copy(self, Page page, Py_ssize_t key) except -1 nogil
    cdef int finish(self) except -1 nogil


cdef inline PyObject* page_at(tuple pages, Py_ssize_t place) noexcept nogil:
    return PyTuple_GET_ITEM(<PyObject*>pages, place)


cdef inline tuple new_pages(Py_ssize_t count):
    """For a `Writer` to fill, so that it need not take the GIL between one page and the next."""
    return tuple([Page.__new__(Page) for _ in range(count)])


cdef inline Py_ssize_t plan_size(Head head) noexcept nogil:
    return sizeof(Plan) + head.size if head.has_plan else 0
