"""The bookkeeping between a tree's levels. No thread can share it, so it must be short."""
from libc.stdint cimport int32_t, int64_t, uint8_t

from ogive._kernels.trees.splits cimport Split

import numpy as np


def count_rows(const int32_t[:, :, :] spans):
    cdef Py_ssize_t lane, node
    cdef int64_t count = 0
    for lane in range(spans.shape[0]):
        for node in range(spans.shape[1]):
            count += spans[lane, node, 1] - spans[lane, node, 0]
    return count


def count_sides(const int32_t[:, :, :] spans, const int32_t[:, :] middles, Py_ssize_t n_lanes):
    """The rows of each node's left and right child, in the first lanes."""
    cdef Py_ssize_t lane, node
    cdef int64_t[::1] counts = (result := np.zeros(2 * spans.shape[1], np.int64))
    for lane in range(n_lanes):
        for node in range(spans.shape[1]):
            counts[2 * node] += middles[lane, node] - spans[lane, node, 0]
            counts[2 * node + 1] += spans[lane, node, 1] - middles[lane, node]
    return result


def list_children(const int32_t[:, :, :] spans, const int32_t[:, :] middles,
                  const Split[:] splits, const double[:, :] totals, const int64_t[:] counts):
    """Spans, totals and places in left, right, left, ...: the smaller children, then the larger.

    Without `counts`, the totals have them.
    """
    cdef Py_ssize_t n_lanes = spans.shape[0], n_nodes = spans.shape[1], width = totals.shape[1]
    cdef Py_ssize_t lane, node, side, child, k
    cdef double left
    cdef bint is_swapped
    result = (np.empty((n_lanes, 2 * n_nodes, 2), np.int32), np.empty((2 * n_nodes, width)),
              np.empty(2 * n_nodes, np.int64))
    cdef int32_t[:, :, ::1] halves = result[0]
    cdef double[:, ::1] sums = result[1]
    cdef int64_t[::1] order = result[2]
    for node in range(n_nodes):
        if counts is None:
            is_swapped = totals[node, 2] - splits[node].left[2] < splits[node].left[2]
        else:
            is_swapped = counts[2 * node + 1] < counts[2 * node]
        for side in range(2):
            child = node + (side ^ is_swapped) * n_nodes
            order[child] = 2 * node + side
            for k in range(width):
                left = splits[node].left[k]
                sums[child, k] = totals[node, k] - left if side else left
            for lane in range(n_lanes):
                halves[lane, child, side] = spans[lane, node, side]
                halves[lane, child, 1 - side] = middles[lane, node]
    return result


def keep_best(Split[:, ::1] splits, uint8_t[:, :, ::1] members):
    """Bring each node's best split among the groups to the first. Ties go to the first column."""
    cdef Py_ssize_t group, node, code
    cdef Split* best
    cdef const Split* other
    for node in range(splits.shape[1]):
        for group in range(1, splits.shape[0]):
            best, other = &splits[0, node], &splits[group, node]
            if other.gain > best.gain or (other.gain == best.gain and other.column < best.column):
                for code in range(members.shape[2]):
                    members[0, node, code] = members[group, node, code]
                best[0] = other[0]
