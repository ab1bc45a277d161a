"""Keeps track of which rows are in which node of a growing tree."""
cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.memory cimport reallocate
from ogive._kernels.growing.splits cimport Split

import numpy as np

cdef extern from "growing/partition.h" nogil:
    ctypedef struct Rule "ogive_rule":
        const void* codes
        int wide
        size_t lowest, count
        const uint8_t* members
    void ogive_prepare_packings()
    Py_ssize_t ogive_divide(Rule, uint16_t*, Py_ssize_t, uint16_t*, int)

cdef enum:
    FEWEST_BLOCK_ROWS = 4096  # that are worth a thread

BLOCK_ROWS = BLOCK
ogive_prepare_packings()


@cython.final
cdef class Partition:
    """The rows are cut into blocks, which threads can work on apart.

    Each block lists its rows so that a node's are together, in rising order. Group 0 has the rows
    that the tree is fitted to. Those that a sample leaves out are group 1: they follow the splits
    and get their leaves' values, but are never summed.

    A block notes only the borders between nodes: the root's two, and one for each split.
    """

    def __init__(self, const uint8_t[::1] codes, int itemsize, Py_ssize_t block_stride,
                 Py_ssize_t column_stride, Py_ssize_t n_rows, Py_ssize_t n_threads):
        """The first four are the fields of `Codes`, in _boosting/data/coded.py."""
        self.table, self.has_wide_codes, self.n_rows = codes, itemsize == 2, n_rows
        self.block_stride, self.column_stride, self.block_rows = block_stride, column_stride, BLOCK
        self.lists = np.empty(n_rows + 1, np.uint16)
        self.rows = &self.lists[0]
        if not n_rows:
            return
        self.codes = <const char*>&codes[0]
        if n_rows <= BLOCK or block_stride == BLOCK * itemsize:
            # Whole columns are contiguous, so the blocks can be cut evenly among the threads.
            n_threads = max(min(n_threads, n_rows // FEWEST_BLOCK_ROWS), 1)
            self.n_blocks = n_threads * ((n_rows - 1) // (n_threads * BLOCK) + 1)
            self.block_rows = 64 * ((n_rows - 1) // (64 * self.n_blocks) + 1)
            self.block_stride = self.block_rows * itemsize
        self.n_blocks = (n_rows - 1) // self.block_rows + 1

    def __dealloc__(self):
        free(self.borders)
        free(self.extents)

    cdef int prepare(self, const Tree* tree, const int32_t* parents,
                     Py_ssize_t count) except -1 nogil:
        """Must come before the blocks `split` these parents or, if there are none, `restart`."""
        cdef Py_ssize_t i
        cdef int32_t left, middle
        self.reserve(tree.capacity)
        self.extents[0] = Extent(0, 1)
        for i in range(count):
            left = tree.nodes[parents[i]].left
            middle = 2 + left // 2
            self.extents[left] = Extent(self.extents[parents[i]].start, middle)
            self.extents[left + 1] = Extent(middle, self.extents[parents[i]].stop)
        return 0

    cdef int reserve(self, Py_ssize_t n_nodes) except -1 nogil:
        cdef Py_ssize_t i, capacity = 2 + n_nodes // 2
        if capacity <= self.capacity:
            return 0
        self.extents = <Extent*>reallocate(self.extents, n_nodes * sizeof(Extent))
        cdef uint16_t* borders = <uint16_t*>allocate(
            2 * self.n_blocks * capacity * sizeof(uint16_t))
        for i in range(self.n_groups * self.n_blocks if self.capacity else 0):
            memcpy(borders + i * capacity, self.borders + i * self.capacity,
                   self.capacity * sizeof(uint16_t))
        free(self.borders)
        self.borders, self.capacity = borders, capacity
        return 0

    cdef void restart(self, Py_ssize_t block, const uint8_t* drawn, int tier) noexcept nogil:
        """Put the block's rows in the root. Any `drawn` has 1 for each row of the sample."""
        cdef Py_ssize_t i, length = self.length(block), middle = length
        cdef uint16_t* rows = self.rows + block * self.block_rows
        cdef uint16_t[BLOCK] spare
        for i in range(length):
            rows[i] = i
        if drawn:
            middle = ogive_divide(Rule(drawn + block * self.block_rows, False, 0, 1, NULL), rows,
                                  length, spare, tier)
            self.borders_of(block, 1)[0], self.borders_of(block, 1)[1] = middle, length
        self.borders_of(block, 0)[0], self.borders_of(block, 0)[1] = 0, middle

    cdef void split(self, Py_ssize_t block, const Tree* tree, const Rules* rules,
                    const int32_t* parents, Py_ssize_t count) noexcept nogil:
        """Move the rows of each parent's left child to the front of its span."""
        cdef Py_ssize_t i, middle
        cdef int32_t left
        cdef int group
        cdef const Split* split
        cdef Rule rule
        cdef Span whole
        cdef uint16_t* rows = self.rows + block * self.block_rows
        cdef uint16_t[BLOCK] spare
        for i in range(count):
            split, left = &tree.nodes[parents[i]].split, tree.nodes[parents[i]].left
            rule = Rule(self.codes_of(block, split.column), self.has_wide_codes, split.code + 1,
                        rules.n_edges[split.column] + 1 - split.code - split.missing_left, NULL)
            if split.has_set:
                rule.members = tree.sets + parents[i] * rules.set_bytes
            for group in range(self.n_groups):
                whole = self.span_of(block, group, parents[i])
                middle = whole.start + ogive_divide(rule, rows + whole.start,
                                                    whole.stop - whole.start, spare, rules.tier)
                self.borders_of(block, group)[self.extents[left].stop] = middle

    cdef void add_values(self, Py_ssize_t block, const int32_t* leaves, const double* values,
                         Py_ssize_t count, double* scores) noexcept nogil:
        cdef const uint16_t* rows = self.rows + block * self.block_rows
        cdef Py_ssize_t leaf, i
        cdef int group
        cdef double value
        cdef Span span
        scores += block * self.block_rows
        prefetch_all(scores, self.length(block) * sizeof(double))
        for group in range(self.n_groups):
            for leaf in range(count):
                span, value = self.span_of(block, group, leaves[leaf]), values[leaf]
                for i in range(span.start, span.stop):
                    scores[rows[i]] += value

    cdef int64_t count_rows(self, int32_t node) noexcept nogil:
        """Of group 0."""
        cdef Py_ssize_t block
        cdef int64_t count = 0
        for block in range(self.n_blocks):
            count += self.span_of(block, 0, node).stop - self.span_of(block, 0, node).start
        return count
