"""Where each column's bins lie in a node's histogram, and which columns are summed together."""
cimport cython
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.growing.splits cimport SplitRules

import numpy as np

cdef enum:
    LINE = 8  # sums in a cache line
    PAGE = 512  # sums; columns that lie a page apart compete for the same places in the cache
    # A gap of this fraction follows each group, or one core's prefetcher would take the lines that
    # another core writes.
    GAP_DIVISOR = 16


@cython.final
cdef class HistogramLayout:
    def __init__(self, SplitRules rules, Py_ssize_t n_columns, Py_ssize_t n_sampled,
                 Py_ssize_t n_threads, bint has_gaps):
        """A tree may split `n_sampled` of the columns. Only the gaps depend on the threads."""
        cdef Py_ssize_t column
        cdef Py_ssize_t[::1] sizes = (array := np.empty(n_columns, np.intp))
        self.rules, self.n_threads, self.has_gaps = &rules.rules, n_threads, has_gaps
        for column in range(n_columns):
            sizes[column] = size_of(self.rules, column)
        array.sort()
        self.longest_column = sizes[n_columns - 1]
        for column in range(n_columns - n_sampled, n_columns):
            self.most_sums += sizes[column]
        self.groups = <ColumnGroup*>allocate(n_sampled * sizeof(ColumnGroup))

    def __dealloc__(self):
        free(self.groups)

    cdef Py_ssize_t slot_size(self) noexcept nogil:
        return self.most_sums + self.has_gaps * self.most_sums // GAP_DIVISOR

    cdef void arrange(self, const int32_t* columns, Py_ssize_t n_columns) noexcept nogil:
        """Lay out a tree's columns: first those of narrow bins, and then those of wide ones."""
        cdef Py_ssize_t[2] counts = [0, 0]
        cdef Py_ssize_t[2] n_groups
        cdef Py_ssize_t i, k, number, is_wide
        cdef ColumnGroup* group
        for i in range(n_columns):
            counts[width_of(self.rules, columns[i]) == 4] += 1
        count_groups(counts, self.n_threads, n_groups)
        self.n_columns, self.n_groups, self.n_bins, self.n_sums = n_columns, 0, 0, 0
        for is_wide in range(2):
            i = 0
            for number in range(n_groups[is_wide]):
                group = &self.groups[self.n_groups]
                self.n_groups += 1
                group.width = 4 if is_wide else 2
                group.n_columns = (counts[is_wide] + number) // n_groups[is_wide]
                for k in range(group.n_columns):
                    while width_of(self.rules, columns[i]) != group.width:
                        i += 1
                    group.columns[k], group.starts[k] = columns[i], self.n_sums
                    self.n_sums += size_of(self.rules, columns[i])
                    self.n_bins += self.rules.n_edges[columns[i]] + 2
                    i += 1
                group.size = self.n_sums - group.starts[0]
                self.n_sums += self.has_gaps * group.size // (GAP_DIVISOR * LINE) * LINE


cdef void count_groups(const Py_ssize_t* counts, Py_ssize_t n_threads,
                       Py_ssize_t* n_groups) noexcept nogil:
    """For each width. Groups are made smaller, if that gives every thread as many."""
    cdef int k
    for k in range(2):
        n_groups[k] = (counts[k] + SWEEP_COLUMNS - 1) // SWEEP_COLUMNS
    if 2 * (n_groups[0] + n_groups[1]) <= n_threads:  # threads share out the rows instead
        return
    while (n_groups[0] + n_groups[1]) % n_threads:
        k = not counts[0] or counts[1] * n_groups[0] > counts[0] * n_groups[1]
        if n_groups[k] == counts[k]:
            return
        n_groups[k] += 1


cdef inline int width_of(const Rules* rules, Py_ssize_t column) noexcept nogil:
    return 4 if rules.min_child_rows > 0 or rules.is_category[column] else 2


cdef inline Py_ssize_t size_of(const Rules* rules, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t size = (rules.n_edges[column] + 2) * width_of(rules, column)
    size = (size + LINE - 1) // LINE * LINE
    return size if size % PAGE else size + LINE
