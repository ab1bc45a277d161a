cimport cython
from libc.stdint cimport int32_t

from ogive._kernels.growing.splits cimport Rules
from ogive._kernels.growing.sweep cimport SWEEP_COLUMNS

cdef extern from "growing/joint_codes.h":
    ctypedef struct Joint "ogive_joint":
        int n_first, n_second, n_copies

# Columns that are summed in one pass over the rows. Their bins have the same width. The leading
# ones come first, and then, in the same order, the partners that share joint codes with some.
cdef struct ColumnGroup:
    int n_columns, n_leading, width
    int32_t[2 * SWEEP_COLUMNS] columns
    Py_ssize_t[2 * SWEEP_COLUMNS] starts  # of each column's bins, among a node's sums
    Py_ssize_t size  # sums, from the first start on
    # Of each leading column. See joint_codes.h.
    Joint[SWEEP_COLUMNS] joints
    Py_ssize_t[SWEEP_COLUMNS] joint_starts
    Py_ssize_t joint_size  # sums; 0 if all columns are summed under their own codes


@cython.final
cdef class HistogramLayout:
    cdef const Rules* rules
    cdef Py_ssize_t n_threads
    cdef bint has_gaps
    cdef Py_ssize_t most_sums  # in any tree's histogram, without the gaps
    cdef Py_ssize_t longest_column  # in sums
    cdef int32_t[::1] listed  # working memory
    # Of the present tree.
    cdef ColumnGroup* groups
    cdef Py_ssize_t n_groups, n_columns, n_bins, n_sums

    cdef Py_ssize_t slot_size(self) noexcept nogil
    cdef void arrange(self, const int32_t* columns, Py_ssize_t n_columns) noexcept nogil
    cdef Py_ssize_t list_columns(self, const int32_t* columns, Py_ssize_t n_columns, int width,
                                 int32_t* listed, Py_ssize_t* n_pairs) noexcept nogil
    cdef void add_group(self, const int32_t* listed, Py_ssize_t n_pairs, Py_ssize_t start,
                        Py_ssize_t stop, int width) noexcept nogil
