"""Counts, extremes and moments of a long array, reading it once."""
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, isfinite

from ogive._kernels.base.common cimport real

cdef extern from "tensorflow/moments.h" nogil:
    void ogive_extent(const double*, Py_ssize_t, double*)
    void ogive_deviations(const double*, Py_ssize_t, double, double*)
    Py_ssize_t ogive_count_at_most(const double*, Py_ssize_t, double)

cdef enum:
    STRIP = 2048  # as float64, half of the first-level cache

# A strip's record. From FINITE on, only its finite values count. `_cpu/moments.py` reads it.
cdef enum:
    MINUS_INFINITE, PLUS_INFINITE, FINITE, LEAST, GREATEST, SUM, CENTER, DISTANCES, SQUARES, AT_MOST

STRIP_LENGTH = STRIP
RECORD_LENGTH = AT_MOST


def describe_strips(const real[::1] values, const double[::1] limits, double[:, ::1] records):
    """Write one record per strip, ending with how many finite values are <= each limit.

    Distances are taken from the strip's own mean, so a large offset costs no precision.
    """
    cdef Py_ssize_t strip, i, count
    cdef double[STRIP] copy
    cdef const real* source
    if (records.shape[0] != (values.shape[0] + STRIP - 1) // STRIP
            or records.shape[1] != AT_MOST + limits.shape[0] or not limits.shape[0]):
        raise ValueError("the values, the limits and the records differ in shape")
    with nogil:
        for strip in range(records.shape[0]):
            source = &values[strip * STRIP]
            count = min(values.shape[0] - strip * STRIP, <Py_ssize_t>STRIP)
            for i in range(count):
                copy[i] = source[i]
            describe(copy, count, &limits[0], limits.shape[0], &records[strip, 0])


cdef void describe(double* values, Py_ssize_t count, const double* limits, Py_ssize_t n_limits,
                   double* record) noexcept nogil:
    cdef Py_ssize_t k
    record[MINUS_INFINITE] = record[PLUS_INFINITE] = 0
    ogive_extent(values, count, record + LEAST)
    if not isfinite(record[SUM]):
        record[MINUS_INFINITE] = ogive_count_at_most(values, count, -INFINITY)
        record[PLUS_INFINITE] = ogive_count_at_most(values, count, INFINITY)
        count = keep_finite(values, count)
        record[PLUS_INFINITE] -= record[MINUS_INFINITE] + count
        record[LEAST], record[GREATEST], record[SUM] = INFINITY, -INFINITY, 0
        if count:
            ogive_extent(values, count, record + LEAST)
    record[FINITE] = count

    # The mean of equal values may round away from them, and a sum may overflow.
    cdef double center = record[SUM] / max(count, 1)
    if count and not record[LEAST] <= center <= record[GREATEST]:
        center = record[LEAST]
    record[CENTER] = center
    ogive_deviations(values, count, center, record + DISTANCES)
    for k in range(n_limits):
        if limits[k] < record[LEAST]:
            record[AT_MOST + k] = 0
        elif limits[k] >= record[GREATEST]:
            record[AT_MOST + k] = count
        else:
            record[AT_MOST + k] = ogive_count_at_most(values, count, limits[k])


cdef Py_ssize_t keep_finite(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    cdef double value
    for i in range(count):
        value = values[i]
        values[kept] = value
        kept += fabs(value) <= DBL_MAX
    return kept


def add_in_order(const real[::1] values, tuple totals):
    """Return (least, greatest, sum, sum of squares), continued from `totals` one value at a time.

    TensorFlow adds in this order, so the results round as its own do.
    """
    cdef Py_ssize_t i
    cdef double value, least, greatest, total, squares
    least, greatest, total, squares = totals
    with nogil:
        for i in range(values.shape[0]):
            value = values[i]
            least = value if value < least else least
            greatest = value if value > greatest else greatest
            total += value
            squares += value * value
    return least, greatest, total, squares
