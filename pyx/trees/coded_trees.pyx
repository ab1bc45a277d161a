"""Prediction for large batches, from one-byte codes of the rows.

A row's current node is a byte too, so one AVX2 register holds those of 32 rows. Each of a tree's
splits is tried on all rows, parents first, and moves on the rows that are at its node. That takes
more comparisons than following each row's own path, but far fewer instructions.
"""
cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.simd cimport AVX2, current_tier
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries

import numpy as np

cdef extern from "trees/coded_trees.h" nogil:
    enum:
        TILE "OGIVE_TILE_ROWS"
    ctypedef struct Split "ogive_split":
        int32_t input, set
        uint32_t node, left, threshold
    void ogive_route_portable(const Split*, Py_ssize_t, const int8_t*, uint8_t*)
    void ogive_route_avx2(const Split*, Py_ssize_t, const uint8_t*, const int8_t*, uint8_t*)

cdef enum:
    TOGETHER = 4  # trees whose leaf values are added in one pass over the rows


@cython.final
cdef class CodedLayout:
    """Checked trees of at most 256 nodes. Sets of categories need AVX2.

    Tree t has the splits from first_splits[t] up to first_splits[t + 1], and its nodes begin at
    roots[t]. Input i is column inputs[i] // 2 of the codes, in which 255 means missing. The tile
    holds each code plus 128 + inputs[i] % 2, in a signed byte: adding 1 wraps a missing value
    around to the lowest, so that it goes left.
    """

    cdef const Split[::1] splits
    cdef const int64_t[::1] first_splits
    cdef const int32_t[::1] roots, inputs
    cdef const uint8_t[:, ::1] sets

    def __cinit__(self, splits, first_splits, roots, inputs, sets):
        self.splits, self.first_splits, self.roots = splits, first_splits, roots
        self.inputs, self.sets = inputs, sets

    def add_trees(self, const uint8_t[::1, :] codes, const double[::1] values, double[:, :] scores):
        """Add tree t's leaf `values` to scores[t % outputs], which is [outputs, rows]."""
        cdef Py_ssize_t n_outputs = scores.shape[0], n_rows = codes.shape[0]
        cdef Py_ssize_t start = 0, count, output, row
        if scores.shape[1] != n_rows or not n_outputs:
            raise ValueError("the codes and the scores differ in shape")
        cdef double[TILE] sums
        cdef void* memory = self.new_tile()
        cdef int8_t* tile = aligned(memory)
        with nogil:
            while start < n_rows:
                count = min(n_rows - start, <Py_ssize_t>TILE)
                self.load(codes, start, count, tile)
                for output in range(n_outputs):
                    for row in range(count):
                        sums[row] = scores[output, start + row]
                    self.add_output(output, n_outputs, tile, &values[0], count, sums)
                    for row in range(count):
                        scores[output, start + row] = sums[row]
                start += count
        free(memory)

    def find_leaves(self, const uint8_t[::1, :] codes, uint8_t[:, :] leaves):
        """Fill `leaves` [trees, rows], whose rows adjoin, with the node that each row reaches."""
        cdef Py_ssize_t start = 0, count, tree, n_rows = codes.shape[0]
        if (leaves.shape[0] != self.roots.shape[0] or leaves.shape[1] != n_rows
                or (n_rows > 1 and leaves.strides[1] != 1)):
            raise ValueError("the codes and the leaves differ in shape")
        cdef uint8_t[TILE] found
        cdef void* memory = self.new_tile()
        cdef int8_t* tile = aligned(memory)
        with nogil:
            while start < n_rows:
                count = min(n_rows - start, <Py_ssize_t>TILE)
                self.load(codes, start, count, tile)
                for tree in range(self.roots.shape[0]):
                    self.route(tree, tile, found)
                    memcpy(&leaves[tree, start], found, count)
                start += count
        free(memory)

    cdef void* new_tile(self) except NULL:
        cdef size_t size = self.inputs.shape[0] * TILE + 64
        return memset(allocate(size), 0, size)

    cdef void load(self, const uint8_t[::1, :] codes, Py_ssize_t start, Py_ssize_t count,
                   int8_t* tile) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef const uint8_t* column
        cdef uint8_t offset
        for i in range(self.inputs.shape[0]):
            column, offset = &codes[start, self.inputs[i] // 2], 128 + self.inputs[i] % 2
            for row in range(count):
                tile[i * TILE + row] = <int8_t>(column[row] + offset)

    cdef void route(self, Py_ssize_t tree, const int8_t* tile, uint8_t* leaves) noexcept nogil:
        cdef const Split* splits = &self.splits[0] + self.first_splits[tree]
        cdef Py_ssize_t n_splits = self.first_splits[tree + 1] - self.first_splits[tree]
        if self.sets.shape[0]:
            ogive_route_avx2(splits, n_splits, &self.sets[0, 0], tile, leaves)
        elif current_tier() >= AVX2:
            ogive_route_avx2(splits, n_splits, NULL, tile, leaves)
        else:
            ogive_route_portable(splits, n_splits, tile, leaves)

    cdef void add_output(self, Py_ssize_t tree, Py_ssize_t n_outputs, const int8_t* tile,
                         const double* values, Py_ssize_t count, double* sums) noexcept nogil:
        """Add this tree and its output's later ones, in their order, as training did."""
        cdef uint8_t[TOGETHER][TILE] leaves
        cdef (const double*)[TOGETHER] own
        cdef Py_ssize_t i, row
        cdef double total
        while tree + (TOGETHER - 1) * n_outputs < self.roots.shape[0]:
            for i in range(TOGETHER):
                self.route(tree, tile, leaves[i])
                own[i] = values + self.roots[tree]
                tree += n_outputs
            for row in range(count):
                total = sums[row]
                for i in range(TOGETHER):
                    total += own[i][leaves[i][row]]
                sums[row] = total
        while tree < self.roots.shape[0]:
            self.route(tree, tile, leaves[0])
            own[0] = values + self.roots[tree]
            for row in range(count):
                sums[row] += own[0][leaves[0][row]]
            tree += n_outputs


def rank_by_column(const int32_t[::1] columns, const double[::1] values, Py_ssize_t n_columns):
    """Return each column's distinct values, rising, and the place of each value among its column's.

    The columns are below `n_columns`, and no value is NaN.
    """
    cdef Py_ssize_t i, column, start = 0, n_distinct, count = values.shape[0]
    if columns.shape[0] != count:
        raise ValueError("the inputs differ in shape")
    sizes = np.bincount(columns, minlength=n_columns)
    cdef Py_ssize_t[::1] ends = sizes.cumsum() - sizes  # of each column's entries so far
    cdef Py_ssize_t[::1] ranks = (found_ranks := np.empty(count, np.intp))
    cdef double[::1] distinct = (found_values := np.empty(count))
    cdef uint8_t[::1] memory = np.empty(2 * (count + 1) * sizeof(Entry), np.uint8)
    cdef Entry* entries = <Entry*>&memory[0]
    cdef const Entry* order
    for i in range(count):
        entries[ends[columns[i]]] = Entry(key_of(values[i]), i)
        ends[columns[i]] += 1
    edges = []
    for column in range(n_columns):
        order, n_distinct = sort_entries(entries + start, entries + count, ends[column] - start), 0
        for i in range(ends[column] - start):
            n_distinct += i == 0 or order[i].key != order[i - 1].key
            ranks[<Py_ssize_t>order[i].weight] = n_distinct - 1
            distinct[start + n_distinct - 1] = values[<Py_ssize_t>order[i].weight]
        edges.append(found_values[start:start + n_distinct])
        start = ends[column]
    return edges, found_ranks


cdef inline int8_t* aligned(void* memory) noexcept nogil:
    return <int8_t*>memory + -<size_t>memory % 64
