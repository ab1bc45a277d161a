from libc.stdint cimport int32_t, int64_t, uint8_t

from ogive._kernels.base.common cimport Scratch
from ogive._kernels.base.search cimport STRIP, Guide
from ogive._kernels.sketch.moments cimport Moments
from ogive._kernels.sketch.plans cimport Plan
from ogive._kernels.sketch.rows cimport Rows
from ogive._kernels.sketch.summary cimport Accuracy, Pivot, Summary

cdef enum:
    TURN = 8 * STRIP


cdef class Inserter:
    cdef Accuracy accuracy
    cdef Pivot* pivots
    cdef Py_ssize_t size
    cdef int64_t count, missing
    cdef Moments moments
    cdef Plan plan
    cdef bint is_exact  # then there are no codes, and every gap is closed; and the moments wait
    cdef bint has_slots  # then they hold the pivots' latest `weight` and `between`
    cdef bint is_counting  # then the slots' weights lack the rows that `rooms` have counted
    cdef bint is_guided, is_dense
    cdef Rows rows
    cdef int32_t[TURN] places  # the slots of the rows from `first_placed` up to `end_placed`
    cdef Py_ssize_t first_placed, end_placed, n_entries
    cdef Py_ssize_t step  # the most rows of a batch between two looks at the plan
    cdef Guide guide
    cdef Summary origin
    cdef Scratch current, spare, codes, spare_codes, slots, rooms, entries, values, weights, ends

    cdef int begin(self, const Pivot* pivots, Py_ssize_t size, const uint8_t* plan) except -1 nogil
    cdef int add(self, Rows rows, const int64_t* ends, const int64_t* hidden,
                 Py_ssize_t n_batches) except -1 nogil
    cdef int add_step(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil
    cdef bint rises_from_maximum(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil
    cdef int append_rising(self, Py_ssize_t start, Py_ssize_t stop,
                           double older_weight) except -1 nogil
    cdef void list_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef bint sum_onto_pivots(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil
    cdef inline bint takes_at_once(self, Py_ssize_t row) noexcept nogil
    cdef void tally(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void count_missing(self, const int32_t* places, Py_ssize_t length) noexcept nogil
    cdef void locate(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil
    cdef int lay_out_slots(self, Py_ssize_t n_coming) except -1 nogil
    cdef int flush(self) except -1 nogil
    cdef int thin_out(self) except -1 nogil
    cdef int make_plan(self) except -1 nogil
    cdef int measure_pivots(self) except -1 nogil
    cdef Py_ssize_t plan_size(self) noexcept nogil
    cdef void write_plan(self, uint8_t* out) noexcept nogil
    cdef tuple run(self, Summary summary, bytes plan, Rows rows, const int64_t* ends,
                   const int64_t* hidden, Py_ssize_t n_batches, const Pivot* replaced)


cdef inline Py_ssize_t count_below(const Pivot* pivots, Py_ssize_t size,
                                   double value) noexcept nogil:
    cdef Py_ssize_t half, found = 0
    while size:
        half = (size + 1) // 2
        found += half & -<Py_ssize_t>(pivots[found + half - 1].value < value)
        size //= 2
    return found
