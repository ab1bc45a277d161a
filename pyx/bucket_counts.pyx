"""Bucket numbers for the summary ops: counted through the search kernel, or narrowed to codes."""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ogive._kernels.common cimport code, real
from ogive._kernels.search cimport STRIP, Guide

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
