"""Moves the leaves of a finished tree until they obey monotone constraints."""
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate

cdef enum:
    HALVINGS = 50

cdef struct Leaves:
    const int32_t* left
    const int8_t* directions
    const double* weights
    double* values
    int32_t* listed  # from left to right, so that the leaves under a node are together


def put_in_order(const int32_t[::1] left, const int8_t[::1] directions, const double[::1] weights,
                 double[::1] values):
    """Under a split of direction 1, no leaf on the left ends above one on the right; -1 reverses.

    All four have an entry for each node of a checked tree. Leaves that obey already do not move.
    """
    cdef Py_ssize_t size = left.shape[0]
    if directions.shape[0] != size or weights.shape[0] != size or values.shape[0] != size:
        raise ValueError("the inputs differ in shape")
    cdef int32_t* room = <int32_t*>allocate(size * sizeof(int32_t))
    with nogil:
        order_leaves(&left[0], &directions[0], &weights[0], &values[0], room)
    free(room)


cdef void order_leaves(const int32_t* left, const int8_t* directions, const double* weights,
                       double* values, int32_t* room) noexcept nogil:
    """As `put_in_order`. It needs `room` for a number a node."""
    cdef Leaves leaves = Leaves(left, directions, weights, values, room)
    visit(&leaves, 0, 0)


cdef Py_ssize_t visit(Leaves* leaves, int32_t node, Py_ssize_t start) noexcept nogil:
    """List the node's leaves from `start` on, and return where they stop.

    Clipping a side keeps the order within it, so the splits below are settled first.
    """
    if not leaves.left[node]:
        leaves.listed[start] = node
        return start + 1
    cdef Py_ssize_t middle = visit(leaves, leaves.left[node], start)
    cdef Py_ssize_t stop = visit(leaves, leaves.left[node] + 1, middle)
    if leaves.directions[node] > 0:
        separate(leaves, start, middle, middle, stop)
    elif leaves.directions[node] < 0:
        separate(leaves, middle, stop, start, middle)
    return stop


cdef void separate(Leaves* leaves, Py_ssize_t lower, Py_ssize_t lower_stop, Py_ssize_t upper,
                   Py_ssize_t upper_stop) noexcept nogil:
    """Clip both sides at the level that moves the leaves least, in weighted squares."""
    cdef double low = INFINITY, high = -INFINITY, level = 0, pull
    cdef double* values = leaves.values
    cdef const int32_t* listed = leaves.listed
    cdef Py_ssize_t i
    for i in range(lower, lower_stop):
        high = max(high, values[listed[i]])
    for i in range(upper, upper_stop):
        low = min(low, values[listed[i]])
    if high <= low:
        return
    for _ in range(HALVINGS):
        level, pull = low / 2 + high / 2, 0
        for i in range(lower, lower_stop):
            pull += leaves.weights[listed[i]] * max(values[listed[i]] - level, 0.0)
        for i in range(upper, upper_stop):
            pull += leaves.weights[listed[i]] * min(values[listed[i]] - level, 0.0)
        if pull > 0:
            low = level
        else:
            high = level
    for i in range(lower, lower_stop):
        values[listed[i]] = min(values[listed[i]], level)
    for i in range(upper, upper_stop):
        values[listed[i]] = max(values[listed[i]], level)
