"""What the CPU's two backends, for dense and for sparse tables, have in common.

Each tree's gradients are rounded to a grid on which every sum of them is exact. So a sibling found
by subtraction has no residue, and no sum depends on the order of the rows, or on how they are
shared among threads or machines.
"""
from libc.math cimport NAN, fabs, frexp, ldexp
from libc.stdint cimport uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport allocate, reserve
from ogive._kernels.base.interrupts cimport heed
from ogive._kernels.base.pool cimport parallel_for
from ogive._kernels.growing.backend cimport Node, Tree
from ogive._kernels.growing.splits cimport SplitRules, beats, more

import numpy as np

cdef extern from "growing/rounding.h" nogil:
    Sums ogive_measure_pairs(int, const float*, Py_ssize_t)
    Sums ogive_round_pairs(int, float*, Py_ssize_t, Sums)

cdef enum:
    THREAD_WORK = 6000  # the least that repays handing work to another thread
    ROW_WORK = 2  # of any other pass, for a row
    WORK_BETWEEN_LOOKS = 1 << 26  # for Ctrl-C, each of which takes the GIL

# Sums of weights are often powers of two. This moves the sums that are in doubt away from those.
cdef double MARGIN = 1 + 2.0 ** -30


cdef class CpuBackend(Backend):
    """Before a tree, its owner sets `columns`, the rising ones that it may split; `drawn`, which
    has 1 for each row that it is fitted to, or is None; and the `scores` that its leaves add to."""

    def __init__(self, codes, scored_rows, SplitRules rules not None, int n_threads,
                 bint is_alone):
        """`codes` are a table's `Codes`, and `scored_rows` its `ScoredRows`."""
        self.split_rules, self.rules = rules, &rules.rules
        self.scored_rows, self.pairs = scored_rows, scored_rows.pairs
        self.n_threads, self.is_alone = n_threads, is_alone
        self.blocks = Partition(*codes, self.pairs.shape[0], n_threads)
        self.block_sums = <Sums*>allocate(self.blocks.n_blocks * sizeof(Sums))
        self.drawn = None

    def __dealloc__(self):
        free(self.block_sums)
        free(self.candidates.data)

    def gradients(self, int output):
        if output:
            self.scored_rows.differentiate(output)
            return NAN
        return self.scored_rows.begin_round()

    cdef int begin_tree(self, Tree* tree, bint is_fitted) except -1 nogil:
        self.tree, self.sample = tree, NULL
        if self.drawn is not None and self.blocks.n_rows:
            self.sample = &self.drawn[0]
        self.blocks.n_groups = 2 if self.sample else 1
        self.blocks.prepare(tree, NULL, 0)
        if is_fitted:
            self.choose_grids()
            self.share(round_block, self.blocks.n_blocks, ROW_WORK * self.blocks.n_rows)
            self.add_blocks(&tree.nodes[0].stats.total)
        else:
            self.share(restart_block, self.blocks.n_blocks, self.blocks.n_rows)
        tree.nodes[0].n_rows = self.blocks.count_rows(0)
        return 0

    cdef int choose_grids(self) except -1 nogil:
        """Adding a number above every partial sum rounds to a grid on which all of them fit.

        Only the exponent of each sum of magnitudes matters. A plain sum tells it, unless that lies
        so near a power of two that the order of the rows could decide.
        """
        self.share(measure_block, self.blocks.n_blocks, self.blocks.n_rows)
        cdef Sums sizes
        self.add_blocks(&sizes)
        if not (sizes.gradient < 1e38 and sizes.hessian < 1e38):
            raise OverflowError("the gradients are too large")
        if is_in_doubt(sizes.gradient) or is_in_doubt(sizes.hessian) or is_in_doubt(sizes.squares):
            self.measure_exactly(&sizes)
        self.shifts = Sums(shift_for(sizes.gradient), shift_for(sizes.hessian), 0,
                           shift_for(sizes.squares))
        return 0

    cdef int measure_exactly(self, Sums* sizes) except -1 with gil:
        sizes.gradient, sizes.hessian, sizes.squares = self.scored_rows.exact_magnitudes()
        return 0

    cdef int add_blocks(self, Sums* total) except -1 nogil:
        cdef double* numbers = &total.gradient
        cdef Py_ssize_t block
        total[0] = Sums(0, 0, 0, 0)
        for block in range(self.blocks.n_blocks):
            total[0] = more(total[0], self.block_sums[block])
        return 0 if self.is_alone else self.add_other_machines(&numbers, 1, 4)

    cdef int partition(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        cdef int64_t n_rows = 0
        cdef Node* nodes = self.tree.nodes
        cdef int32_t left
        if not count:
            return 0
        for i in range(count):
            n_rows += nodes[parents[i]].n_rows
        self.blocks.prepare(self.tree, parents, count)
        self.task_nodes, self.n_task_nodes = parents, count
        self.share(split_block, self.blocks.n_blocks, ROW_WORK * n_rows)
        for i in range(count):
            left = nodes[parents[i]].left
            nodes[left].n_rows = self.blocks.count_rows(left)
            nodes[left + 1].n_rows = nodes[parents[i]].n_rows - nodes[left].n_rows
        return 0

    cdef int apply_leaves(self, const int32_t* leaves, const double* values,
                          Py_ssize_t count) except -1 nogil:
        if self.scores.shape[0] != self.blocks.n_rows:
            raise ValueError("the scores do not fit the rows")
        self.task_nodes, self.task_values, self.n_task_nodes = leaves, values, count
        return self.share(score_block, self.blocks.n_blocks, ROW_WORK * self.blocks.n_rows)

    cdef int threads_for(self, int64_t work) noexcept nogil:
        return max(min(work // THREAD_WORK, self.n_threads), 1)

    cdef int share(self, Task task, Py_ssize_t n_tasks, int64_t work) except -1 nogil:
        """Run the tasks, with this backend as their context, on the threads that they are worth."""
        parallel_for(task, <void*>self, n_tasks, self.threads_for(work))
        self.unheeded_work += work
        if self.unheeded_work > WORK_BETWEEN_LOOKS:
            self.unheeded_work = 0
            heed()
        return 0

    cdef int add_other_machines(self, double** parts, Py_ssize_t n_parts,
                                Py_ssize_t size) except -1 with gil:
        """Allreduce these arrays, of `size` numbers each, in one message."""
        cdef Py_ssize_t i
        cdef double[:, ::1] sums = (message := np.empty((n_parts, size)))
        for i in range(n_parts):
            memcpy(&sums[i, 0], parts[i], size * sizeof(double))
        self.scored_rows.allreduce(message)
        for i in range(n_parts):
            memcpy(parts[i], &sums[i, 0], size * sizeof(double))
        return 0

    cdef int begin_search(self, Py_ssize_t n_searchers, Py_ssize_t n_searched) except -1 nogil:
        """Give each searcher, which takes some of the columns, a blank candidate for each node."""
        cdef Py_ssize_t searcher, size = n_searched * (sizeof(Split) + self.rules.set_bytes)
        self.n_searchers, self.n_searched = n_searchers, n_searched
        self.searcher_bytes = (size // CACHE_LINE + 3) * CACHE_LINE  # so that none share a line
        reserve(&self.candidates, n_searchers * self.searcher_bytes)
        for searcher in range(n_searchers):
            memset(self.candidate(searcher, 0), 0, n_searched * sizeof(Split))
        return 0

    cdef void keep_best(self, Py_ssize_t index, int32_t node) noexcept nogil:
        """Give the node the best of the searchers' candidates at this index."""
        cdef Py_ssize_t searcher, winner = 0
        cdef const Split* other
        for searcher in range(1, self.n_searchers):
            other = self.candidate(searcher, index)
            if beats(other.gain, other.column, self.candidate(winner, index)):
                winner = searcher
        self.tree.nodes[node].split = self.candidate(winner, index)[0]
        if self.tree.nodes[node].split.has_set:
            memcpy(self.tree.sets + node * self.rules.set_bytes, self.candidate_set(winner, index),
                   self.rules.set_bytes)


cdef inline bint is_in_doubt(double size) noexcept nogil:
    cdef int exponent
    return size > 0 and fabs(frexp(size * MARGIN, &exponent) - 0.75) > 0.25 - 2.0 ** -34


cdef inline double shift_for(double size) noexcept nogil:
    cdef int exponent
    frexp(size * MARGIN, &exponent)
    return ldexp(3, exponent)


cdef inline float* pairs_of(CpuBackend backend, Py_ssize_t block) noexcept nogil:
    return &backend.pairs[block * backend.blocks.block_rows, 0]


cdef void measure_block(void* context, Py_ssize_t block) noexcept nogil:
    (<CpuBackend>context).block_sums[block] = ogive_measure_pairs(
        (<CpuBackend>context).rules.tier, pairs_of(<CpuBackend>context, block),
        (<CpuBackend>context).blocks.length(block))


cdef void round_block(void* context, Py_ssize_t block) noexcept nogil:
    restart_block(context, block)
    (<CpuBackend>context).block_sums[block] = round_and_sum(<CpuBackend>context, block)


cdef inline Sums round_and_sum(CpuBackend backend, Py_ssize_t block) noexcept nogil:
    """Round all the block's pairs, and return the sums of those in the root."""
    cdef float* pairs = pairs_of(backend, block)
    cdef Py_ssize_t i, n_rows = 0, length = backend.blocks.length(block)
    cdef Sums total = ogive_round_pairs(backend.rules.tier, pairs, length, backend.shifts)
    cdef const uint16_t* rows = backend.blocks.rows + block * backend.blocks.block_rows
    if backend.rules.min_child_rows > 0:
        for i in range(length):
            n_rows += pairs[2 * i + 1] > 0
    for i in range(backend.blocks.span_of(block, 0, 0).stop, length):  # those left out
        total.gradient -= pairs[2 * rows[i]]
        total.hessian -= pairs[2 * rows[i] + 1]
        n_rows -= pairs[2 * rows[i] + 1] > 0
    total.rows = n_rows if backend.rules.min_child_rows > 0 else 0
    return total


cdef void restart_block(void* context, Py_ssize_t block) noexcept nogil:
    (<CpuBackend>context).blocks.restart(block, (<CpuBackend>context).sample,
                                         (<CpuBackend>context).rules.tier)


cdef void split_block(void* context, Py_ssize_t block) noexcept nogil:
    (<CpuBackend>context).blocks.split(
        block, (<CpuBackend>context).tree, (<CpuBackend>context).rules,
        (<CpuBackend>context).task_nodes, (<CpuBackend>context).n_task_nodes)


cdef void score_block(void* context, Py_ssize_t block) noexcept nogil:
    (<CpuBackend>context).blocks.add_values(
        block, (<CpuBackend>context).task_nodes, (<CpuBackend>context).task_values,
        (<CpuBackend>context).n_task_nodes, &(<CpuBackend>context).scores[0])
