"""Sends rows down trees, several at a time and without branches."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate, place, real

cdef enum:
    TILE = 64  # rows that visit every tree before the next ones do
    LANES = 8  # rows in flight together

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
