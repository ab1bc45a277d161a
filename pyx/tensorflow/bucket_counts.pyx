"""Bucket numbers for the summary ops: counted, narrowed to codes, or summed by node."""
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from ogive._kernels.base.common cimport code, real
from ogive._kernels.base.simd cimport current_tier
from ogive._kernels.growing.sweep cimport PREFETCH_ROWS, Sweep, ogive_sweep
from ogive._kernels.base.search cimport STRIP, Guide

import numpy as np

cdef enum:
    BLOCK = 1 << 15  # rows grouped by node at a time
    SWEEP = 4  # columns

ctypedef fused integer:
    int32_t
    int64_t


def count_buckets(Guide guide not None, const real[::1] values, int64_t[::1] counts):
    """Add 1 to counts[number of edges < value] for each value. NaN counts in the last."""
    cdef int32_t[STRIP] found
    cdef Py_ssize_t strip, i, length
    if guide.wide != (sizeof(real) == 8) or counts.shape[0] != guide.n_edges + 1:
        raise ValueError("the guide was made for another dtype or other counts")
    with nogil:
        for strip in range((values.shape[0] + STRIP - 1) // STRIP):
            length = min(values.shape[0] - strip * STRIP, <Py_ssize_t>STRIP)
            guide.locate(&values[strip * STRIP], length, 0, guide.n_edges, found)
            for i in range(length):
                counts[found[i]] += 1


def narrow_buckets(const integer[::1] buckets, code[::1] codes, int32_t n_buckets):
    """Copy buckets into codes. Return whether all are from 0 to n_buckets - 1."""
    cdef Py_ssize_t i, count = buckets.shape[0]
    cdef integer signs = 0, last = n_buckets - 1
    if codes.shape[0] != count or not count:
        raise ValueError("the buckets and the codes are empty or differ in length")
    cdef const integer* source = &buckets[0]
    cdef code* target = &codes[0]
    with nogil:
        for i in range(count):
            target[i] = <code>source[i]
            # One of the two is negative exactly when the bucket is out of range.
            if integer is int32_t:
                signs |= source[i] | <integer>(<uint32_t>last - <uint32_t>source[i])
            else:
                signs |= source[i] | <integer>(<uint64_t>last - <uint64_t>source[i])
    return signs >= 0


def sum_by_node(const code[:, ::1] codes, const float[::1] gradients, const float[::1] hessians,
                const int32_t[::1] nodes, double[:, :, :, ::1] sums):
    """Add rows, in order, to sums [columns, nodes, slots, 2]. `codes` is [columns, rows].

    The caller has checked the codes and the nodes. Taking one node's rows at a time keeps its
    cells in the first-level cache.
    """
    cdef Py_ssize_t n_rows = codes.shape[1], n_nodes = sums.shape[1], block, group, node, start
    if (gradients.shape[0] != n_rows or hessians.shape[0] != n_rows or nodes.shape[0] != n_rows
            or sums.shape[0] != codes.shape[0] or sums.shape[3] != 2):
        raise ValueError("the inputs differ in shape")
    cdef uint16_t[::1] rows = np.empty(BLOCK, np.uint16)
    cdef float[:, ::1] pairs = np.empty((BLOCK, 2), np.float32)
    cdef int32_t[::1] ends = np.empty(n_nodes + 1, np.int32)
    cdef Sweep sweep
    sweep.width, sweep.square_shift = 2, 0
    cdef int k
    sweep.wide_codes = sizeof(code) == 2
    sweep.ahead_step = PREFETCH_ROWS * sizeof(code)
    with nogil:
        for block in range((n_rows + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            group_rows(&nodes[start], &gradients[start], &hessians[start],
                       min(n_rows - start, <Py_ssize_t>BLOCK), n_nodes, &ends[0], &rows[0],
                       &pairs[0, 0])
            for group in range((codes.shape[0] + SWEEP - 1) // SWEEP):
                sweep.n_columns = min(codes.shape[0] - group * SWEEP, <Py_ssize_t>SWEEP)
                for k in range(sweep.n_columns):
                    sweep.codes[k] = <const char*>&codes[group * SWEEP + k, start]
                for node in range(n_nodes):
                    sweep.rows, sweep.pairs = &rows[0] + ends[node], &pairs[0, 0] + 2 * ends[node]
                    sweep.n_rows = ends[node + 1] - ends[node]
                    for k in range(sweep.n_columns):
                        sweep.bins[k] = &sums[group * SWEEP + k, node, 0, 0]
                    sweep.ahead = SWEEP * codes.strides[0] + ends[node] * sizeof(code)
                    ogive_sweep(current_tier(), &sweep)


cdef void group_rows(const int32_t* nodes, const float* gradients, const float* hessians,
                     Py_ssize_t count, Py_ssize_t n_nodes, int32_t* ends, uint16_t* rows,
                     float* pairs) noexcept nogil:
    """A stable counting sort. The rows of each node, from -1 on, end at ends[node + 1]."""
    cdef Py_ssize_t i
    cdef int32_t place = 0
    for i in range(n_nodes + 1):
        ends[i] = 0
    for i in range(count):
        ends[nodes[i] + 1] += 1
    for i in range(n_nodes + 1):
        ends[i], place = place, place + ends[i]
    for i in range(count):
        place = ends[nodes[i] + 1]
        ends[nodes[i] + 1] = place + 1
        rows[place], pairs[2 * place], pairs[2 * place + 1] = i, gradients[i], hessians[i]
