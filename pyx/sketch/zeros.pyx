"""The weight that small sparse batches add to the zeros of a column in which they have no entry.

It must round as if added batch by batch, or the bytes would show when the buffer was flushed.
Yet a step for every batch and column would cost more than the entries do. While a sum stays between
two powers of 2, how its additions round depends only on its last bit, which breaks ties. So what a
span of batches added to one column's sum is remembered for the others, in a binary tree of spans.
"""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.floats cimport CompensatedSum, add_compensated, bits_of

cdef enum:
    LEAF = 16  # batches, which are quicker to add than to look up


@cython.final
cdef class Zeros:
    """For batches that end before these rows, and for one thread at a time."""

    def __cinit__(self, const double[::1] weights, const int64_t[::1] ends):
        cdef Py_ssize_t i, row = 0
        self.n_leaves = 1
        while self.n_leaves * LEAF < ends.shape[0]:
            self.n_leaves *= 2
        self.batches = <Batch*>allocate(ends.shape[0] * sizeof(Batch))
        self.memos = <Memo*>allocate(4 * self.n_leaves * sizeof(Memo))
        memset(self.memos, 255, 4 * self.n_leaves * sizeof(Memo))  # which is no sum's exponent
        for i in range(ends.shape[0]):
            self.batches[i] = Batch(CompensatedSum(0, 0), INFINITY)
            while row < ends[i]:
                add_compensated(&self.batches[i].weight, weights[row])
                self.batches[i].lightest = min(self.batches[i].lightest, weights[row])
                row += 1

    def __dealloc__(self):
        free(self.batches)
        free(self.memos)

    cdef double after(self, double total, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """The total, with each of these batches added in turn."""
        return self.descend(total, start, stop, 1, 0, self.n_leaves * LEAF)

    cdef double descend(self, double total, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t node,
                        Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        """Add those that lie in a node of the tree, whose span is from `low` up to `high`."""
        cdef Py_ssize_t i, middle = (low + high) // 2
        cdef bint is_whole = start <= low and high <= stop
        cdef uint64_t exponent = bits_of(total) >> 52
        cdef Memo* memo = self.memos + 2 * node + (bits_of(total) & 1)
        cdef double result = total
        if is_whole and memo.exponent == exponent == bits_of(total + memo.gain) >> 52:
            return total + memo.gain
        start, stop = max(start, low), min(stop, high)
        if stop - start <= LEAF:
            for i in range(start, stop):
                result += absent_weight(self.batches[i])
        else:
            result = self.descend(result, start, stop, 2 * node, low, middle)
            result = self.descend(result, start, stop, 2 * node + 1, middle, high)
        if is_whole and bits_of(result) >> 52 == exponent:
            memo.exponent, memo.gain = exponent, result - total
        return result
