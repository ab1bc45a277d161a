"""Keeps track of which rows are in which node of a growing tree."""
cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.base.common cimport allocate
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
        free(self.spans)

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        """Make room for the spans of so many nodes."""
        if capacity <= self.capacity:
            return 0
        cdef Span* spans = <Span*>allocate(2 * self.n_blocks * capacity * sizeof(Span))
        cdef Py_ssize_t i
        for i in range(self.n_groups * self.n_blocks if self.capacity else 0):
            memcpy(spans + i * capacity, self.spans + i * self.capacity,
                   self.capacity * sizeof(Span))
        free(self.spans)
        self.spans, self.capacity = spans, capacity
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
            self.spans_of(block, 1)[0] = Span(middle, length)
        self.spans_of(block, 0)[0] = Span(0, middle)

    cdef void split(self, Py_ssize_t block, const Tree* tree, const Rules* rules,
                    const int32_t* parents, Py_ssize_t count) noexcept nogil:
        """Move the rows of each parent's left child to the front of its span."""
        cdef Py_ssize_t i, middle
        cdef int32_t left
        cdef int group
        cdef const Split* split
        cdef Rule rule
        cdef Span whole
        cdef Span* spans
        cdef uint16_t* rows = self.rows + block * self.block_rows
        cdef uint16_t[BLOCK] spare
        for i in range(count):
            split, left = &tree.nodes[parents[i]].split, tree.nodes[parents[i]].left
            rule = Rule(self.codes_of(block, split.column), self.has_wide_codes, split.code + 1,
                        rules.n_edges[split.column] + 1 - split.code - split.missing_left, NULL)
            if split.has_set:
                rule.members = tree.sets + parents[i] * rules.set_bytes
            for group in range(self.n_groups):
                spans = self.spans_of(block, group)
                whole = spans[parents[i]]
                middle = whole.start + ogive_divide(rule, rows + whole.start,
                                                    whole.stop - whole.start, spare, rules.tier)
                spans[left], spans[left + 1] = Span(whole.start, middle), Span(middle, whole.stop)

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
                span, value = self.spans_of(block, group)[leaves[leaf]], values[leaf]
                for i in range(span.start, span.stop):
                    scores[rows[i]] += value

    cdef int64_t count_rows(self, int32_t node) noexcept nogil:
        """Of group 0."""
        cdef Py_ssize_t block
        cdef int64_t count = 0
        for block in range(self.n_blocks):
            count += self.spans_of(block, 0)[node].stop - self.spans_of(block, 0)[node].start
        return count
