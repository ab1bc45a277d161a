"""Sends rows down trees, several at a time and without branches."""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate, place, real
from ogive._kernels.base.row cimport RowReader

cdef enum:
    TILE = 64  # rows that visit every tree before the next ones do
    LANES = 8  # rows in flight together
    MANY_TREES = 2000  # for fewer, winning the GIL back may cost one row more than its trees do

# A row moves to `left`, or to the step after it unless its input is <= `threshold`. A leaf
# leads to itself. Mirrored by STEP in _boosting/forest.py.
cdef struct Step:
    double threshold
    int32_t input, left


def add_trees(const Step[::1] steps, const double[::1] values, const int32_t[::1] roots,
              const int32_t[::1] depths, const int32_t[::1] inputs, const real[:, :] table,
              double[:, :] scores):
    """Add tree t's leaf values to scores[t % outputs], which is [outputs, rows].

    Input i is column inputs[i] // 2, with NaN sent left if inputs[i] is odd.
    The caller has checked the trees.
    """
    cdef Py_ssize_t n_outputs = scores.shape[0], n_rows = table.shape[0]
    if scores.shape[1] != n_rows or not n_outputs:
        raise ValueError("the table and the scores differ in shape")
    cdef Py_ssize_t start = 0, count, padded, i, k, tree, row
    cdef double* tile = <double*>allocate((inputs.shape[0] + n_outputs) * TILE * 8)
    cdef double* sums = tile + inputs.shape[0] * TILE
    cdef Py_ssize_t[LANES] places
    with nogil:
        while start < n_rows:
            count = min(n_rows - start, <Py_ssize_t>TILE)
            padded = (count + LANES - 1) // LANES * LANES
            load_tile(table, inputs, start, count, tile)
            for k in range(n_outputs):
                for row in range(padded):
                    sums[k * TILE + row] = scores[k, start + min(row, count - 1)]
            for tree in range(roots.shape[0]):
                k = tree % n_outputs
                for i in range(padded // LANES):
                    descend(&steps[0], roots[tree], depths[tree], tile + i * LANES, places)
                    for row in range(LANES):
                        sums[k * TILE + i * LANES + row] += values[places[row]]
            for k in range(n_outputs):
                for row in range(count):
                    scores[k, start + row] = sums[k * TILE + row]
            start += count
    free(tile)


def find_leaves(const Step[::1] steps, const int32_t[::1] roots, const int32_t[::1] depths,
                const int32_t[::1] inputs, const real[:, :] table, place[:, :] leaves):
    """Fill `leaves` [trees, rows] with the node that each row reaches. The rest is as above."""
    cdef Py_ssize_t start = 0, count, i, tree, lane, n_rows = table.shape[0]
    if leaves.shape[0] != roots.shape[0] or leaves.shape[1] != n_rows:
        raise ValueError("the table and the leaves differ in shape")
    cdef double* tile = <double*>allocate(inputs.shape[0] * TILE * 8)
    cdef Py_ssize_t[LANES] places
    cdef place[TILE] found
    with nogil:
        while start < n_rows:
            count = min(n_rows - start, <Py_ssize_t>TILE)
            load_tile(table, inputs, start, count, tile)
            for tree in range(roots.shape[0]):
                for i in range((count + LANES - 1) // LANES):
                    descend(&steps[0], roots[tree], depths[tree], tile + i * LANES, places)
                    for lane in range(LANES):
                        found[i * LANES + lane] = <place>(places[lane] - roots[tree])
                for i in range(count):
                    leaves[tree, start + i] = found[i]
            start += count
    free(tile)


@cython.final
cdef class RowScorer:
    """As `add_trees` for one row, with several trees in flight. Threads may share it."""

    cdef const Step[::1] steps
    cdef const double[::1] values, intercept
    cdef const int32_t[::1] roots, depths, inputs
    cdef RowReader reader

    def __cinit__(self, steps, values, roots, depths, inputs, intercept, RowReader reader not None):
        self.steps, self.values, self.roots, self.depths = steps, values, roots, depths
        self.inputs, self.intercept, self.reader = inputs, intercept, reader

    def scores(self, row):
        """Return a list with each output's score."""
        cdef Py_ssize_t i, n_columns = len(self.reader.plans), n_inputs = self.inputs.shape[0]
        cdef Py_ssize_t n_outputs = self.intercept.shape[0]
        cdef double* cells = <double*>allocate((n_columns + n_inputs + n_outputs) * sizeof(double))
        cdef double* inputs = cells + n_columns
        cdef double* sums = inputs + n_inputs
        try:
            self.reader.read(row, cells)
            for i in range(n_inputs):
                inputs[i] = cells[self.inputs[i] >> 1]
                if self.inputs[i] & 1 and inputs[i] != inputs[i]:
                    inputs[i] = -INFINITY
            for i in range(n_outputs):
                sums[i] = self.intercept[i]
            if self.roots.shape[0] < MANY_TREES:
                self.add_leaves(inputs, sums)
            else:
                with nogil:
                    self.add_leaves(inputs, sums)
            return [sums[i] for i in range(n_outputs)]
        finally:
            free(cells)

    cdef void add_leaves(self, const double* inputs, double* sums) noexcept nogil:
        cdef Py_ssize_t first = 0, output = 0, lane, tree, depth, n_trees = self.roots.shape[0]
        cdef Py_ssize_t[LANES] places
        cdef const Step* step
        while first < n_trees:
            depth = 0
            for lane in range(LANES):
                tree = min(first + lane, n_trees - 1)
                places[lane], depth = self.roots[tree], max(depth, self.depths[tree])
            for _ in range(depth):
                for lane in range(LANES):
                    step = &self.steps[places[lane]]
                    places[lane] = step.left + 1 - (inputs[step.input] <= step.threshold)
            for lane in range(min(n_trees - first, <Py_ssize_t>LANES)):
                sums[output] += self.values[places[lane]]
                output = output + 1 if output + 1 < self.intercept.shape[0] else 0
            first += LANES


cdef inline void load_tile(const real[:, :] table, const int32_t[::1] inputs, Py_ssize_t start,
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


cdef inline void descend(const Step* steps, int32_t root, int32_t depth, const double* tile,
                         Py_ssize_t* places) noexcept nogil:
    cdef Py_ssize_t lane
    cdef const Step* step
    for lane in range(LANES):
        places[lane] = root
    for _ in range(depth):
        for lane in range(LANES):
            step = steps + places[lane]
            places[lane] = <Py_ssize_t>step.left + 1 - (
                tile[<Py_ssize_t>step.input * TILE + lane] <= step.threshold)
