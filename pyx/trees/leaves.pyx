"""Sums and scores of rows whose leaves are known: the loops of `Booster.update`."""
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate, place, real

cdef enum:
    LANES = 4  # copies of the sums, since neighbouring rows often share a leaf


def add_values(const place[::1] leaves, const double[::1] values, double[::1] scores):
    """Add to each row's score the value of its leaf."""
    cdef Py_ssize_t i
    if scores.shape[0] != leaves.shape[0]:
        raise ValueError("the inputs differ in shape")
    with nogil:
        for i in range(leaves.shape[0]):
            scores[i] += values[leaves[i]]


def follow_steps(const place[::1] leaves, const double[::1] steps, double[:, ::1] pairs):
    """Move each row's gradient as far as its leaf's step and its hessian predict."""
    cdef Py_ssize_t i
    if pairs.shape[0] != leaves.shape[0] or pairs.shape[1] != 2:
        raise ValueError("the inputs differ in shape")
    cdef double* pair = &pairs[0, 0]
    with nogil:
        for i in range(leaves.shape[0]):
            pair[2 * i] += pair[2 * i + 1] * steps[leaves[i]]


def sum_pairs(const place[::1] leaves, const real[:, ::1] pairs, const int32_t[::1] left,
              double[:, ::1] totals):
    """Overwrite totals [nodes, 2] with the gradients and hessians of the rows under each node.

    `left` is a checked tree's, in which children come after their parent.
    """
    cdef Py_ssize_t i, k, node, count = leaves.shape[0], size = 2 * left.shape[0]
    if pairs.shape[0] != count or pairs.shape[1] != 2 or totals.size != size:
        raise ValueError("the inputs differ in shape")
    cdef double* sums = <double*>allocate(LANES * size * sizeof(double))
    cdef double* out = &totals[0, 0]
    cdef double* cell
    cdef const real* pair = &pairs[0, 0]
    with nogil:
        memset(sums, 0, LANES * size * sizeof(double))
        for i in range(count):
            cell = sums + (i & (LANES - 1)) * size + 2 * <Py_ssize_t>leaves[i]
            cell[0], cell[1] = cell[0] + pair[2 * i], cell[1] + pair[2 * i + 1]
        for node in range(left.shape[0] - 1, -1, -1):
            for k in range(2):
                i = 2 * node + k
                if left[node]:
                    out[i] = out[2 * left[node] + k] + out[2 * left[node] + 2 + k]
                else:
                    out[i] = (sums[i] + sums[size + i]) + (sums[2 * size + i] + sums[3 * size + i])
    free(sums)
