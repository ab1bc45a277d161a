"""Quantiles and ranks of a summary. Both read the middle of the gap that follows a pivot."""
from libc.math cimport NAN
from libc.stdlib cimport free

from ogive._kernels.common cimport allocate
from ogive._kernels.summary cimport Pivot, Summary, gap_before


def quantiles(Summary summary not None, const double[:] shares, double[:] out):
    """For each share in [0, 1], the first pivot whose following gap has its middle that high."""
    answer(summary, shares, out, True)


def ranks(Summary summary not None, const double[:] values, double[:] out):
    """For each value, the middle of the bounds on the share of weight at or below it."""
    answer(summary, values, out, False)


cdef int answer(Summary summary, const double[:] questions, double[:] out,
                bint inverse) except -1:
    cdef Py_ssize_t i, found, size = summary.size
    cdef const Pivot* pivots = summary.pivots
    cdef double question
    if questions.shape[0] != out.shape[0]:
        raise ValueError("out differs in length")
    cdef double* middles = <double*>allocate(size * sizeof(double))
    with nogil:
        find_middles(pivots, size, middles)
        for i in range(out.shape[0]):
            question = questions[i]
            if size == 0 or question != question:
                out[i] = NAN
            elif inverse:
                # Rounding can bring an earlier pivot's share to 1.
                found = count_below(middles, 1, size - 1, question) if question < 1 else size - 1
                out[i] = pivots[found].value
            else:
                found = count_below(&pivots.value, 4, size, question)
                found += found < size and pivots[found].value == question
                out[i] = middles[found - 1] if found else 0
    free(middles)
    return 0


cdef void find_middles(const Pivot* pivots, Py_ssize_t size, double* middles) noexcept nogil:
    cdef double total = 0, middle = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += pivots[i].between + pivots[i].weight
        middle = max(middle, total + (gap_before(pivots + i + 1) / 2 if i + 1 < size else 0))
        middles[i] = middle
    for i in range(size):
        middles[i] = min(middles[i] / total, 1.0)


cdef Py_ssize_t count_below(const double* ordered, Py_ssize_t stride, Py_ssize_t size,
                            double limit) noexcept nogil:
    cdef Py_ssize_t low = 0, middle
    while low < size:
        middle = (low + size) // 2
        if ordered[middle * stride] < limit:
            low = middle + 1
        else:
            size = middle
    return low
