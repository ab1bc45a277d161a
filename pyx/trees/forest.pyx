"""Checks trees, and follows rows down them, several rows at a time and without branches."""
cimport cython
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate, place, real
from ogive._kernels.base.row cimport RowReader

import numpy as np

cdef enum:
    LANES = 8  # rows in flight together
    MANY_TREES = 2000  # for fewer, winning the GIL back may cost one row more than its trees do


@cython.final
cdef class Layout:
    """The splits of trees, without their leaf values. Raises ValueError unless they are sound.

    `nodes` are those of all trees, joined. `sets` has one entry a node, or none at all. Input i is
    column inputs[i] // 2, with NaN sent left if inputs[i] is odd.
    """

    def __cinit__(self, nodes, const int64_t[::1] sizes, Py_ssize_t n_columns, sets, bits):
        self.sets, self.bits, self.n_nodes = sets, bits, len(nodes.left)
        if self.n_nodes >= 2 ** 31 or np.sum(sizes) != self.n_nodes:
            raise ValueError("the nodes do not form trees")
        self.steps = <Step*>allocate(self.n_nodes * sizeof(Step))
        self.link(nodes.left, sizes)
        self.read_splits(nodes.column, nodes.missing_left.view(np.uint8), nodes.value, n_columns)

    def __dealloc__(self):
        free(self.steps)

    cdef int link(self, const int32_t[:] left, const int64_t[::1] sizes) except -1:
        """Every node but a root must be the child of exactly one node, which comes before it."""
        cdef int32_t[::1] roots = np.empty(sizes.shape[0], np.int32)
        cdef int32_t[::1] depths = np.zeros(sizes.shape[0], np.int32)
        cdef int32_t[::1] levels = np.zeros(self.n_nodes, np.int32)  # 0 until a parent is found
        cdef Py_ssize_t tree, node, child, root = 0
        for tree in range(sizes.shape[0]):
            roots[tree] = root
            if sizes[tree] < 1:
                raise ValueError("the nodes do not form trees")
            for node in range(root, root + sizes[tree]):
                child = root + left[node]
                if (node > root and not levels[node]) or (left[node] and not (
                        node < child < root + sizes[tree] - 1
                        and levels[child] == levels[child + 1] == 0)):
                    raise ValueError("the nodes do not form trees")
                if left[node]:
                    levels[child] = levels[child + 1] = levels[node] + 1
                self.steps[node].left = child if left[node] else node - 1
                depths[tree] = max(depths[tree], levels[node])
            root += sizes[tree]
        self.roots, self.depths = roots, depths
        return 0

    cdef int read_splits(self, const int32_t[:] columns, const uint8_t[:] missing_left,
                         const double[:] thresholds, Py_ssize_t n_columns) except -1:
        cdef Py_ssize_t node, i
        cdef int32_t[::1] places = np.zeros(2 * n_columns, np.int32)
        for node in range(self.n_nodes):
            if not 0 <= columns[node] < n_columns:
                raise ValueError("a node names a column that does not exist")
            self.steps[node].input = 2 * columns[node] + (missing_left[node] != 0)
            self.steps[node].threshold = thresholds[node] if self.steps[node].left > node else NAN
            places[self.steps[node].input] = 1
        self.inputs = np.flatnonzero(places).astype(np.int32)
        for i in range(self.inputs.shape[0]):
            places[self.inputs[i]] = i
        for node in range(self.n_nodes):
            self.steps[node].input = places[self.steps[node].input]
        return 0


cdef inline void descend(Layout layout, Py_ssize_t tree, const double* tile,
                         Py_ssize_t* places) noexcept nogil:
    cdef Py_ssize_t lane
    cdef const Step* steps = layout.steps
    cdef const Step* step
    cdef double value
    for lane in range(LANES):
        places[lane] = layout.roots[tree]
    if layout.sets.shape[0]:
        for _ in range(layout.depths[tree]):
            for lane in range(LANES):
                step = steps + places[lane]
                value = tile[<Py_ssize_t>step.input * TILE + lane]
                places[lane] = (<Py_ssize_t>step.left + 1 - (value <= step.threshold)
                                + is_in_set(layout, places[lane], value))
        return
    for _ in range(layout.depths[tree]):
        for lane in range(LANES):
            step = steps + places[lane]
            places[lane] = <Py_ssize_t>step.left + 1 - (
                tile[<Py_ssize_t>step.input * TILE + lane] <= step.threshold)


def check_numbers(const int32_t[:] left, const double[:] values, const double[:] gains,
                  const double[:] hessians, double largest_leaf):
    cdef Py_ssize_t node
    for node in range(left.shape[0]):
        if (fabs(values[node]) > largest_leaf) & (left[node] == 0):
            raise ValueError("a leaf is too large, or not finite")
        if not (values[node] == values[node] and 0 <= gains[node] < INFINITY
                and fabs(hessians[node]) < INFINITY):
            raise ValueError("a node holds a number that is not finite, or a negative gain")


cdef class Tiles:
    """Rows, read TILE at a time as [inputs, TILE]. One thread may use it, for one layout."""

    def __cinit__(self, Layout layout not None, *_):
        self.inputs = layout.inputs
        self.tile = <double*>allocate(self.inputs.shape[0] * TILE * 8)

    def __dealloc__(self):
        free(self.tile)

    cdef void load(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        pass


cdef class DenseTiles(Tiles):
    cdef const float[:, :] floats
    cdef const double[:, :] doubles
    cdef bint is_wide

    def __init__(self, _layout, table):
        self.n_rows, self.is_wide = len(table), table.itemsize == 8
        if self.is_wide:
            self.doubles = table
        else:
            self.floats = table

    cdef void load(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        if self.is_wide:
            load_dense(self.doubles, self.inputs, start, count, self.tile)
        else:
            load_dense(self.floats, self.inputs, start, count, self.tile)


cdef class SparseTiles(Tiles):
    """Checked compressed rows, at the cost of their entries. `places` [2 * columns] gives each
    possible input's place among the layout's, or -1."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns, places
    cdef const double[::1] values
    cdef Py_ssize_t start, count  # the rows in the tile

    def __init__(self, _layout, places, starts, columns, values):
        self.places, self.starts, self.columns, self.values = places, starts, columns, values
        self.n_rows = len(starts) - 1
        memset(self.tile, 0, self.inputs.shape[0] * TILE * 8)

    cdef void load(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        self.scatter(True)
        self.start, self.count = start, count
        self.scatter(False)

    cdef void scatter(self, bint erases) noexcept nogil:
        cdef Py_ssize_t row, entry, side, found
        cdef double value
        for row in range(self.count):
            for entry in range(self.starts[self.start + row], self.starts[self.start + row + 1]):
                value = 0 if erases else self.values[entry]
                for side in range(2):
                    found = self.places[2 * self.columns[entry] + side]
                    if found >= 0:
                        self.tile[found * TILE + row] = (
                            -INFINITY if side and value != value else value)


def add_trees(Layout layout not None, const double[::1] values, Tiles rows not None,
              double[:, :] scores):
    """Add tree t's leaf `values` to scores[t % outputs], which is [outputs, rows]."""
    cdef Py_ssize_t n_outputs = scores.shape[0], n_rows = rows.n_rows
    if scores.shape[1] != n_rows or not n_outputs:
        raise ValueError("the table and the scores differ in shape")
    cdef Py_ssize_t start = 0, count, padded, i, k, tree, row
    cdef double* sums = <double*>allocate(n_outputs * TILE * 8)
    cdef Py_ssize_t[LANES] places
    with nogil:
        while start < n_rows:
            count = min(n_rows - start, <Py_ssize_t>TILE)
            padded = (count + LANES - 1) // LANES * LANES
            rows.load(start, count)
            for k in range(n_outputs):
                for row in range(padded):
                    sums[k * TILE + row] = scores[k, start + min(row, count - 1)]
            for tree in range(layout.roots.shape[0]):
                k = tree % n_outputs
                for i in range(padded // LANES):
                    descend(layout, tree, rows.tile + i * LANES, places)
                    for row in range(LANES):
                        sums[k * TILE + i * LANES + row] += values[places[row]]
            for k in range(n_outputs):
                for row in range(count):
                    scores[k, start + row] = sums[k * TILE + row]
            start += count
    free(sums)


def find_leaves(Layout layout not None, Tiles rows not None, place[:, :] leaves):
    """Fill `leaves` [trees, rows] with the node that each row reaches."""
    cdef Py_ssize_t start = 0, count, i, tree, lane, n_rows = rows.n_rows
    if leaves.shape[0] != layout.roots.shape[0] or leaves.shape[1] != n_rows:
        raise ValueError("the table and the leaves differ in shape")
    cdef Py_ssize_t[LANES] places
    cdef place[TILE] found
    with nogil:
        while start < n_rows:
            count = min(n_rows - start, <Py_ssize_t>TILE)
            rows.load(start, count)
            for tree in range(layout.roots.shape[0]):
                for i in range((count + LANES - 1) // LANES):
                    descend(layout, tree, rows.tile + i * LANES, places)
                    for lane in range(LANES):
                        found[i * LANES + lane] = <place>(places[lane] - layout.roots[tree])
                for i in range(count):
                    leaves[tree, start + i] = found[i]
            start += count


@cython.final
cdef class RowScorer:
    """As `add_trees` for one row, with several trees in flight. Threads may share it."""

    cdef Layout layout
    cdef const double[::1] values, intercept
    cdef RowReader reader

    def __cinit__(self, Layout layout not None, values, intercept, RowReader reader not None):
        self.layout, self.values, self.intercept, self.reader = layout, values, intercept, reader

    def scores(self, row):
        """Return a list with each output's score."""
        cdef Py_ssize_t i, n_columns = len(self.reader.plans)
        cdef Py_ssize_t n_inputs = self.layout.inputs.shape[0], n_outputs = self.intercept.shape[0]
        cdef double* cells = <double*>allocate((n_columns + n_inputs + n_outputs) * sizeof(double))
        cdef double* inputs = cells + n_columns
        cdef double* sums = inputs + n_inputs
        try:
            self.reader.read(row, cells)
            for i in range(n_inputs):
                inputs[i] = cells[self.layout.inputs[i] >> 1]
                if self.layout.inputs[i] & 1 and inputs[i] != inputs[i]:
                    inputs[i] = -INFINITY
            for i in range(n_outputs):
                sums[i] = self.intercept[i]
            if self.layout.roots.shape[0] < MANY_TREES:
                self.add_leaves(self.layout, inputs, sums)
            else:
                with nogil:
                    self.add_leaves(self.layout, inputs, sums)
            return [sums[i] for i in range(n_outputs)]
        finally:
            free(cells)

    cdef void add_leaves(self, Layout layout, const double* inputs, double* sums) noexcept nogil:
        cdef Py_ssize_t first = 0, output = 0, lane, tree, depth, n_trees = layout.roots.shape[0]
        cdef Py_ssize_t[LANES] places
        cdef Py_ssize_t is_member = 0
        cdef bint has_sets = layout.sets.shape[0]
        cdef const Step* step
        while first < n_trees:
            depth = 0
            for lane in range(LANES):
                tree = min(first + lane, n_trees - 1)
                places[lane], depth = layout.roots[tree], max(depth, layout.depths[tree])
            for _ in range(depth):
                for lane in range(LANES):
                    step = &layout.steps[places[lane]]
                    if has_sets:
                        is_member = is_in_set(layout, places[lane], inputs[step.input])
                    places[lane] = (
                        step.left + 1 - (inputs[step.input] <= step.threshold) + is_member)
            for lane in range(min(n_trees - first, <Py_ssize_t>LANES)):
                sums[output] += self.values[places[lane]]
                output = output + 1 if output + 1 < self.intercept.shape[0] else 0
            first += LANES


cdef inline void load_dense(const real[:, :] table, const int32_t[::1] inputs, Py_ssize_t start,
                            Py_ssize_t count, double* tile) noexcept nogil:
    """Copy `count` rows of each input, and repeat the last row to fill the lanes."""
    cdef Py_ssize_t i, row, padded = (count + LANES - 1) // LANES * LANES
    cdef double value
    for i in range(inputs.shape[0]):
        for row in range(padded):
            tile[i * TILE + row] = table[start + min(row, count - 1), inputs[i] // 2]
        if inputs[i] % 2:
            for row in range(i * TILE, i * TILE + padded):
                value = tile[row]
                tile[row] = value if value > -INFINITY else -INFINITY
