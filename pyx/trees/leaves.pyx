"""Sums and scores of rows whose leaves are known."""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate, place, real, reserve
from ogive._kernels.base.interrupts cimport heed
from ogive._kernels.base.pool cimport parallel_for

cdef extern from "trees/leaves.h" nogil:
    void add_pairs "ogive_add_pairs"(const uint32_t* leaves, const void* pairs, Py_ssize_t count,
                                     void* sums, Py_ssize_t lane_stride)

cdef enum:
    LANES = 4  # copies of the sums, since neighbouring rows often share a leaf
    BLOCK_ROWS = 4096  # about so many rows make a task, which has sums of its own
    MOST_BLOCKS = 64
    TASK_STEPS = 1 << 26  # rows times trees, between looks for Ctrl-C

cdef struct Adding:
    const Leaves* leaves
    Py_ssize_t first, last
    const double* values
    Scores scores

cdef struct Summing:
    const Leaves* leaves
    Py_ssize_t tree, size, n_blocks, n_lanes
    PairsOf pairs_of
    void* context
    Pair* sums  # [blocks, lanes, size]


@cython.final
cdef class LeafTable:
    """Each row's leaf in each tree, from `leaves` [trees, rows]. One thread may use it at a time.

    Values are given for all trees' nodes together, of which tree t has starts[t] to starts[t + 1].
    """

    def __cinit__(self, leaves, const int64_t[::1] starts, int n_threads):
        cdef const uint8_t[:, :] data = leaves.view("u1")
        if data.shape[0] != starts.shape[0] - 1 or (data.shape[1] > 1 and data.strides[1] != 1):
            raise ValueError("the leaves do not fit the trees")
        self.arrays, self.n_threads = (leaves, starts), n_threads
        self.leaves.data = &data[0, 0] if data.shape[0] and data.shape[1] else NULL
        self.leaves.width, self.leaves.tree_stride = leaves.itemsize, data.strides[0]
        self.leaves.n_rows, self.leaves.starts = leaves.shape[1], &starts[0]

    def __dealloc__(self):
        free(self.scratch.data)

    def add(self, const double[::1] values, double[:, :] scores, Py_ssize_t first, Py_ssize_t last):
        """Add the leaves of the trees from `first` up to `last` to scores [outputs, rows]."""
        cdef Scores view = self.view(scores)
        with nogil:
            self.add_trees(first, last, &values[0], view)

    cdef Scores view(self, double[:, :] scores) except *:
        cdef Py_ssize_t n_rows = scores.shape[1]
        if n_rows != self.leaves.n_rows or (n_rows > 1 and scores.strides[1] != sizeof(double)):
            raise ValueError("the scores do not fit the leaves")
        cdef double* values = &scores[0, 0] if n_rows else NULL
        return Scores(values, scores.strides[0] // 8, scores.shape[0])

    cdef int count_steps(self, Py_ssize_t n_steps) except -1 nogil:
        """Look for Ctrl-C once enough work has added up, as each look takes the GIL."""
        self.n_steps += n_steps
        if self.n_steps < TASK_STEPS:
            return 0
        self.n_steps = 0
        return heed()

    cdef int add_trees(self, Py_ssize_t first, Py_ssize_t last, const double* values,
                       Scores scores) except -1 nogil:
        cdef Adding job = Adding(&self.leaves, first, first, values, scores)
        cdef Py_ssize_t n_rows = self.leaves.n_rows
        while n_rows and job.last < last:
            job.first, job.last = job.last, min(job.last + TASK_STEPS // n_rows + 1, last)
            parallel_for(add_to_part, &job, (n_rows - 1) // (4 * STRIP) + 1, self.n_threads)
            self.count_steps((job.last - job.first) * n_rows)
        return 0

    cdef const Pair* sum_by_leaf(self, Py_ssize_t tree, PairsOf pairs_of,
                                 void* context) except NULL nogil:
        """Each leaf's sums, and zeros for the splits. They last until the next call.

        The blocks follow from the sizes alone, so the sums are the same on any number of threads.
        """
        cdef Py_ssize_t n_rows = self.leaves.n_rows, block, node
        cdef Py_ssize_t size = self.leaves.starts[tree + 1] - self.leaves.starts[tree]
        cdef Summing job = Summing(&self.leaves, tree, size, 1, LANES if n_rows > 4 * size else 1,
                                   pairs_of, context, NULL)
        while job.n_blocks < MOST_BLOCKS and n_rows > job.n_blocks * max(BLOCK_ROWS, 8 * size):
            job.n_blocks *= 2
        job.sums = <Pair*>reserve(&self.scratch, job.n_blocks * job.n_lanes * size * sizeof(Pair))
        parallel_for(sum_block, &job, job.n_blocks, self.n_threads)
        for block in range(1, job.n_blocks):
            for node in range(size):
                add_pair(job.sums + node, job.sums[block * job.n_lanes * size + node])
        self.count_steps(8 * (n_rows + size))
        return job.sums


cdef inline void add_pair(Pair* sums, Pair pair) noexcept nogil:
    sums[0] = Pair(sums.gradient + pair.gradient, sums.hessian + pair.hessian)


cdef void sum_block(void* context, Py_ssize_t block) noexcept nogil:
    cdef const Summing* job = <const Summing*>context
    cdef Py_ssize_t i, lane, count, size = job.size
    cdef Py_ssize_t start = job.leaves.n_rows * block // job.n_blocks
    cdef Py_ssize_t stop = job.leaves.n_rows * (block + 1) // job.n_blocks
    cdef Py_ssize_t stride = size if job.n_lanes > 1 else 0
    cdef Pair* sums = job.sums + block * job.n_lanes * size
    cdef Pair[STRIP] room
    cdef uint32_t[STRIP] leaves
    memset(sums, 0, job.n_lanes * size * sizeof(Pair))
    while start < stop:
        count = min(stop - start, <Py_ssize_t>STRIP)
        read_leaves(job.leaves, job.tree, start, count, leaves)
        add_pairs(leaves, job.pairs_of(job.context, start, count, room), count, sums, stride)
        start += count
    for lane in range(1, job.n_lanes):
        for i in range(size):
            add_pair(sums + i, sums[lane * size + i])


cdef void add_to_part(void* context, Py_ssize_t part) noexcept nogil:
    cdef const Adding* job = <const Adding*>context
    cdef Py_ssize_t start = part * 4 * STRIP
    add_to_strip(job.leaves, job.first, job.last, job.values, job.scores, start,
                 min(job.leaves.n_rows - start, <Py_ssize_t>(4 * STRIP)))


cdef void add_to_strip(const Leaves* leaves, Py_ssize_t first, Py_ssize_t last,
                       const double* values, Scores scores, Py_ssize_t start,
                       Py_ssize_t count) noexcept nogil:
    """Add the trees from `first` up to `last`, in order, to the scores of some rows."""
    cdef Py_ssize_t tree, step = scores.n_outputs
    cdef const uint8_t* data = leaves.data + start * leaves.width
    cdef double* own
    for tree in range(first, min(first + step, last)):
        own = scores.values + tree % step * scores.stride + start
        if leaves.width == 1:
            add_each(data, leaves, tree, last, step, values, own, count)
        elif leaves.width == 2:
            add_each(<const uint16_t*>data, leaves, tree, last, step, values, own, count)
        else:
            add_each(<const uint32_t*>data, leaves, tree, last, step, values, own, count)


cdef inline void add_each(const place* data, const Leaves* leaves, Py_ssize_t tree, Py_ssize_t last,
                          Py_ssize_t step, const double* values, double* scores,
                          Py_ssize_t count) noexcept nogil:
    """Every `step`th tree. Four at a time share the reading and writing of a score."""
    cdef Py_ssize_t i, k, stride = leaves.tree_stride // <Py_ssize_t>sizeof(place)
    cdef const place* own[4]
    cdef const double* nodes[4]
    while tree + 3 * step < last:
        for k in range(4):
            own[k], nodes[k] = data + tree * stride, values + leaves.starts[tree]
            tree += step
        for i in range(count):
            scores[i] = (scores[i] + nodes[0][own[0][i]] + nodes[1][own[1][i]]
                         + nodes[2][own[2][i]] + nodes[3][own[3][i]])
    while tree < last:
        own[0], nodes[0] = data + tree * stride, values + leaves.starts[tree]
        for i in range(count):
            scores[i] += nodes[0][own[0][i]]
        tree += step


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
