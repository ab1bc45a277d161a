# A column's rows from small batches, and what can be told of them without a search.
from ogive._kernels.base.floats cimport float_at
from ogive._kernels.sketch.summary cimport Accuracy, Pivot, tail_budget

cdef struct Rows:
    const void* values
    bint wide  # whether they are float64, and not float32
    const double* weights  # positive, or NULL if all are 1
    Py_ssize_t count


cdef inline const void* address_of(Rows rows, Py_ssize_t row) noexcept nogil:
    return <const char*>rows.values + row * (8 if rows.wide else 4)


cdef inline double value_at(Rows rows, Py_ssize_t row) noexcept nogil:
    return float_at(rows.values, rows.wide, row)


cdef inline double weight_at(Rows rows, Py_ssize_t row) noexcept nogil:
    return rows.weights[row] if rows.weights else 1


cdef inline bint are_beyond(Rows rows, Py_ssize_t start, Py_ssize_t stop, double low,
                            double high) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        if low <= value_at(rows, row) <= high:
            return False
    return True


cdef inline bint never_fall(Rows rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Nor may any be missing."""
    cdef Py_ssize_t row
    for row in range(start + 1, stop):
        if not value_at(rows, row - 1) <= value_at(rows, row):
            return False
    return True


cdef inline Pivot* thin_rising(Rows rows, Py_ssize_t start, Py_ssize_t stop, Accuracy accuracy,
                               double share, double widest, double below,
                               Pivot* end) noexcept nogil:
    """Write pivots of exact rank, back from `end`, for rows that never fall. Return the first.

    The rows lie above a weight of `below`, and their gaps take a share of the budget.
    """
    cdef Pivot* pivot = end
    cdef double value, weight, between = 0, above = 0, limit = 0
    while stop > start:
        value, weight = value_at(rows, stop - 1), 0
        while stop > start and value_at(rows, stop - 1) == value:
            weight, stop = weight + weight_at(rows, stop - 1), stop - 1
        if stop > start and between + weight <= limit:
            between += weight
            continue
        if pivot != end:
            pivot.between = between
        pivot, above, between = pivot - 1, above + between + weight, 0
        pivot.value, pivot.weight, pivot.between, pivot.doubt = value + 0.0, weight, 0, 0
        limit = share * (min(widest, tail_budget(accuracy, below, above)) if accuracy.tails
                         else widest)
    return pivot
