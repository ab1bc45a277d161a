from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from ogive._kernels.base.common cimport Scratch

cdef enum:
    STRIP = 256  # rows that are handled at a time, so that their numbers stay in the cache

cdef struct Pair:
    double gradient, hessian

# Each row's leaf in each tree: its number within the tree, in `width` bytes.
cdef struct Leaves:
    const uint8_t* data
    Py_ssize_t width, tree_stride, n_rows
    const int64_t* starts  # [trees + 1]: where each tree's nodes begin among all trees' nodes

# Row i's score for output k is values[k * stride + i]. Tree t adds to output t % n_outputs.
cdef struct Scores:
    double* values
    Py_ssize_t stride, n_outputs

# Returns the pairs of at most STRIP rows, which it may write to `room`. Threads call it at once.
ctypedef const Pair* (*PairsOf)(void* context, Py_ssize_t start, Py_ssize_t count,
                                Pair* room) noexcept nogil


cdef class LeafTable:
    cdef object arrays
    cdef Leaves leaves
    cdef Scratch scratch
    cdef int n_threads
    cdef Py_ssize_t n_steps  # since the last look for Ctrl-C

    cdef Scores view(self, double[:, :] scores) except *
    cdef int count_steps(self, Py_ssize_t n_steps) except -1 nogil
    cdef int add_trees(self, Py_ssize_t first, Py_ssize_t last, const double* values,
                       Scores scores) except -1 nogil
    cdef const Pair* sum_by_leaf(self, Py_ssize_t tree, PairsOf pairs_of,
                                 void* context) except NULL nogil


cdef void add_to_strip(const Leaves* leaves, Py_ssize_t first, Py_ssize_t last,
                       const double* values, Scores scores, Py_ssize_t start,
                       Py_ssize_t count) noexcept nogil


cdef inline void read_leaves(const Leaves* leaves, Py_ssize_t tree, Py_ssize_t start,
                             Py_ssize_t count, uint32_t* out) noexcept nogil:
    cdef const uint8_t* data = leaves.data + tree * leaves.tree_stride + start * leaves.width
    cdef Py_ssize_t i
    if leaves.width == 1:
        for i in range(count):
            out[i] = data[i]
    elif leaves.width == 2:
        for i in range(count):
            out[i] = (<const uint16_t*>data)[i]
    else:
        for i in range(count):
            out[i] = (<const uint32_t*>data)[i]
