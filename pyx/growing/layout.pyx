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
    FEW_BINS = 16  # the codes of two such columns fit one byte


@cython.final
cdef class HistogramLayout:
    def __init__(self, SplitRules rules, Py_ssize_t n_columns, Py_ssize_t n_sampled,
                 Py_ssize_t n_threads, bint has_gaps):
        """A tree may split `n_sampled` of the columns. Groups are cut to suit `n_threads`."""
        cdef Py_ssize_t column
        cdef Py_ssize_t[::1] sizes = (array := np.empty(n_columns, np.intp))
        self.rules, self.n_threads, self.has_gaps = &rules.rules, n_threads, has_gaps
        for column in range(n_columns):
            sizes[column] = size_of(self.rules, column)
        array.sort()
        self.longest_column = sizes[n_columns - 1]
        for column in range(n_columns - n_sampled, n_columns):
            self.most_sums += sizes[column]
        self.listed = np.empty(n_sampled + 1, np.int32)
        self.groups = <ColumnGroup*>allocate(n_sampled * sizeof(ColumnGroup))

    def __dealloc__(self):
        free(self.groups)

    cdef Py_ssize_t slot_size(self) noexcept nogil:
        return self.most_sums + self.has_gaps * self.most_sums // GAP_DIVISOR

    cdef void arrange(self, const int32_t* columns, Py_ssize_t n_columns) noexcept nogil:
        """Lay out a tree's columns: first those of narrow bins, and then those of wide ones."""
        cdef Py_ssize_t[2] n_leading, n_pairs, n_groups
        cdef int32_t* lists[2]
        cdef Py_ssize_t k, group
        lists[0] = &self.listed[0]
        n_leading[0] = self.list_columns(columns, n_columns, 2, lists[0], &n_pairs[0])
        lists[1] = lists[0] + n_leading[0] + n_pairs[0]
        n_leading[1] = self.list_columns(columns, n_columns, 4, lists[1], &n_pairs[1])
        count_groups(n_leading, self.n_threads, n_groups)
        self.n_columns, self.n_groups, self.n_bins, self.n_sums = n_columns, 0, 0, 0
        for k in range(2):
            for group in range(n_groups[k]):
                self.add_group(lists[k], n_pairs[k], n_leading[k] * group // n_groups[k],
                               n_leading[k] * (group + 1) // n_groups[k], 2 + 2 * k)

    cdef Py_ssize_t list_columns(self, const int32_t* columns, Py_ssize_t n_columns, int width,
                                 int32_t* listed, Py_ssize_t* n_pairs) noexcept nogil:
        """List the columns of this width, first those of few bins, which pair off. Return how many
        lead."""
        cdef Py_ssize_t i, count = 0
        cdef int has_many
        for has_many in range(2):
            n_pairs[0] = count // 2
            for i in range(n_columns):
                if (width_of(self.rules, columns[i]) == width
                        and has_many == (count_bins(self.rules, columns[i]) > FEW_BINS)):
                    listed[count] = columns[i]
                    count += 1
        return count - n_pairs[0]

    cdef void add_group(self, const int32_t* listed, Py_ssize_t n_pairs, Py_ssize_t start,
                        Py_ssize_t stop, int width) noexcept nogil:
        """Of the leading columns from `start` to `stop`, with their partners."""
        cdef ColumnGroup* group = &self.groups[self.n_groups]
        cdef Joint* joint
        cdef Py_ssize_t k, size
        self.n_groups += 1
        group.width, group.joint_size = width, 0
        group.n_columns = group.n_leading = stop - start
        for k in range(group.n_leading):
            group.columns[k] = listed[start + k + min(start + k, n_pairs)]
            joint = &group.joints[k]
            joint.n_first, joint.n_second = count_bins(self.rules, group.columns[k]), 1
            if start + k < n_pairs:
                group.columns[group.n_columns] = listed[2 * (start + k) + 1]
                joint.n_second = count_bins(self.rules, group.columns[group.n_columns])
                group.n_columns += 1
            size = joint.n_first * joint.n_second
            joint.n_copies = 4 if size <= 32 else 2 if size <= 64 else joint.n_second > 1
            group.joint_starts[k] = group.joint_size
            group.joint_size += joint.n_copies * size * width
        for k in range(group.n_columns):
            group.starts[k] = self.n_sums
            self.n_sums += size_of(self.rules, group.columns[k])
            self.n_bins += count_bins(self.rules, group.columns[k])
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


cdef inline int count_bins(const Rules* rules, Py_ssize_t column) noexcept nogil:
    return rules.n_edges[column] + 2


cdef inline int width_of(const Rules* rules, Py_ssize_t column) noexcept nogil:
    return 4 if rules.min_child_rows > 0 or rules.is_category[column] else 2


cdef inline Py_ssize_t size_of(const Rules* rules, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t size = count_bins(rules, column) * width_of(rules, column)
    size = (size + LINE - 1) // LINE * LINE
    return size if size % PAGE else size + LINE
