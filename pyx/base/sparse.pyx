"""Regroups a compressed-row matrix by column, at the cost of its stored entries."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from ogive._kernels.base.common cimport real
from ogive._kernels.base.floats cimport CompensatedSum, add_compensated

import numpy as np


def group_by_column(const int64_t[::1] row_starts, const int32_t[::1] columns,
                    const real[::1] values, Py_ssize_t n_columns):
    """Return (starts, rows, values), each column's entries followed by a 0 in row -1.

    That last entry stands for the column's absent cells. The input has been checked.
    """
    cdef Py_ssize_t row, entry, column, size = values.shape[0] + n_columns
    cdef int64_t place
    result = (np.zeros(n_columns + 2, np.int64), np.full(size, -1, np.int64),
              np.zeros(size, np.float32 if real is float else np.float64))
    cdef int64_t[::1] starts = result[0], rows = result[1]
    cdef real[::1] grouped = result[2]
    with nogil:
        for entry in range(columns.shape[0]):
            starts[columns[entry] + 2] += 1
        for column in range(n_columns):
            starts[column + 2] += starts[column + 1] + 1
        # starts[column + 1] now is the column's first place, and ends as the next column's.
        for row in range(row_starts.shape[0] - 1):
            for entry in range(row_starts[row], row_starts[row + 1]):
                place = starts[columns[entry] + 1]
                starts[columns[entry] + 1] = place + 1
                rows[place] = row
                grouped[place] = values[entry]
        for column in range(n_columns):
            starts[column + 1] += 1
    return result[0][:n_columns + 1], result[1], result[2]


# A sum with its rounding error, since the absent weight is a difference of two sums.
def weigh_entries(const int64_t[::1] starts, const int64_t[::1] rows, const double[::1] weights):
    """Return each grouped entry's weight, and each column's absent rows of positive weight."""
    cdef Py_ssize_t row, entry, column, n_columns = starts.shape[0] - 1
    result = np.empty(rows.shape[0]), np.empty(n_columns, np.int64)
    cdef double[::1] out = result[0]
    cdef int64_t[::1] absent = result[1]
    cdef CompensatedSum total = CompensatedSum(0, 0), left
    cdef double lightest = INFINITY
    cdef int64_t positive = 0
    with nogil:
        for row in range(weights.shape[0]):
            add_compensated(&total, weights[row])
            if weights[row] > 0:
                positive += 1
                lightest = min(lightest, weights[row])
        for column in range(n_columns):
            left = total
            absent[column] = positive
            for entry in range(starts[column], starts[column + 1] - 1):
                out[entry] = weights[rows[entry]]
                add_compensated(&left, -out[entry])
                absent[column] -= out[entry] > 0
            out[starts[column + 1] - 1] = (
                max(left.rounded + left.error, lightest) if absent[column] > 0 else 0)
    return result
