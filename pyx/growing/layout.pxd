cimport cython
from libc.stdint cimport int32_t

from ogive._kernels.growing.splits cimport Rules
from ogive._kernels.growing.sweep cimport SWEEP_COLUMNS

# Columns that are summed in one pass over the rows. Their bins have the same width.
cdef struct ColumnGroup:
    int n_columns, width
    int32_t[SWEEP_COLUMNS] columns
    Py_ssize_t[SWEEP_COLUMNS] starts  # of each column's bins, among a node's sums
    Py_ssize_t size  # sums, from the first start on


@cython.final
cdef class HistogramLayout:
    cdef const Rules* rules
    cdef Py_ssize_t n_threads
    cdef bint has_gaps
    cdef Py_ssize_t most_sums  # in any tree's histogram, without the gaps
    cdef Py_ssize_t longest_column  # in sums
    # Of the present tree.
    cdef ColumnGroup* groups
    cdef Py_ssize_t n_groups, n_columns, n_bins, n_sums

    cdef Py_ssize_t slot_size(self) noexcept nogil
    cdef void arrange(self, const int32_t* columns, Py_ssize_t n_columns) noexcept nogil
