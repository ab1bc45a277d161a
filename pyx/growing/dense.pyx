"""The backend of a dense table. It sums rows into histograms, a few columns at a time.

Where a parent has a histogram, only its smaller child is summed, and the other is the rest. On one
machine, sums usually wait for `best_splits`, which so finds each column still in the cache.
"""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport Scratch, reserve
from ogive._kernels.base.pool cimport Task
from ogive._kernels.base.sorting cimport Entry
from ogive._kernels.growing.backend cimport NONE, Node, Tree
from ogive._kernels.growing.category_sets cimport find_set
from ogive._kernels.growing.cpu_backend cimport CACHE_LINE, LONGEST_WAIT, CpuBackend
from ogive._kernels.growing.cuts cimport find_cut
from ogive._kernels.growing.histogram_pool cimport HistogramPool
from ogive._kernels.growing.layout cimport ColumnGroup, HistogramLayout
from ogive._kernels.growing.partition cimport BLOCK, Span, prefetch_all
from ogive._kernels.growing.splits cimport Histogram, NodeStats, Sums
from ogive._kernels.growing.sweep cimport PREFETCH_ROWS, Sweep, ogive_combine, ogive_sweep

import numpy as np

cdef extern from "growing/small_nodes.h" nogil:
    enum:
        SMALL_ROWS "OGIVE_SMALL_ROWS"
    ctypedef struct SmallNode "ogive_small_node":
        Py_ssize_t n_rows
        int wide_codes
        Py_ssize_t offsets[SMALL_ROWS]
        Sums sums[SMALL_ROWS]
    void ogive_add_small(int, const SmallNode*, const char*, double*, int, double)
    int ogive_compress(int, const SmallNode*, const char*, uint16_t, double*, int, uint16_t*)

cdef enum:
    MAX_BATCH = 512
    CACHED_CODES = 1 << 21  # bytes; a pass over more costs about as much for one node as for many
    LONG_TASK = 1 << 20  # work; threads take turns at such tasks, in case one of them is delayed
    BIN_WORK = 1  # of searching a bin
    SMALL_ROW_WORK = 5  # of a small node, for a row and a column

# A node whose rows are summed, and perhaps its sibling, which is their parent less these.
cdef struct Job:
    int32_t node, sibling
    SmallNode* small  # the node's rows, if they are so few that it gets no histogram


@cython.final
cdef class DenseBackend(CpuBackend):
    cdef HistogramLayout layout
    cdef readonly HistogramPool pool
    cdef float[:, ::1] gathered  # the pairs of the rows being summed, in the order of their lists
    cdef Py_ssize_t[::1] n_gathered  # in each block
    # The present batch.
    cdef Job* jobs
    cdef Py_ssize_t n_jobs
    cdef bint sums_every_row, is_summed
    cdef int64_t summing_work
    cdef Py_ssize_t n_parts  # of the blocks; each after the first is summed into spare histograms
    cdef int32_t* spares  # [parts - 1, jobs]
    # The tasks under way. Each takes every so many of the column groups from the first to the last.
    cdef Py_ssize_t first_group, last_group, n_group_tasks, n_job_tasks, task_bytes
    cdef Scratch job_memory, small_memory, spare_memory, task_memory, message

    def __init__(self, codes, scored_rows, rules, n_threads, is_alone, Py_ssize_t n_columns,
                 Py_ssize_t n_sampled, Py_ssize_t max_depth, Py_ssize_t pool_bytes):
        """A tree may split `n_sampled` of the columns. Its histograms take about `pool_bytes` at
        most, or else two for each depth."""
        CpuBackend.__init__(self, codes, scored_rows, rules, n_threads, is_alone)
        self.layout = HistogramLayout(rules, n_columns, n_sampled, n_threads,
                                      is_alone and n_threads > 1)
        self.max_batch = pool_bytes // (2 * max_depth * self.layout.most_sums * sizeof(double))
        self.max_batch = min(max(self.max_batch, 1), <Py_ssize_t>MAX_BATCH)
        self.pool = HistogramPool(self.layout.slot_size(), 2 * self.max_batch * max_depth)
        self.looks_ahead = not is_alone or self.blocks.n_rows * n_sampled > CACHED_CODES
        self.gathered = np.empty_like(scored_rows.pairs)
        self.n_gathered = np.empty(self.blocks.n_blocks, np.intp)

    def __dealloc__(self):
        free(self.job_memory.data)
        free(self.small_memory.data)
        free(self.spare_memory.data)
        free(self.task_memory.data)
        free(self.message.data)

    cdef int begin_tree(self, Tree* tree, bint is_fitted) except -1 nogil:
        if is_fitted:
            self.pool.clear()
            self.layout.arrange(&self.columns[0], self.columns.shape[0])
        return CpuBackend.begin_tree(self, tree, is_fitted)

    cdef void discard(self, int32_t node) noexcept nogil:
        self.pool.release(&self.tree.nodes[node])

    cdef int build_histograms(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        self.plan_jobs(parents, count)
        cdef Py_ssize_t i, n_large = 0
        cdef int64_t n_rows = 0
        cdef Node* node
        cdef SmallNode* small = <SmallNode*>reserve(&self.small_memory,
                                                    self.n_jobs * sizeof(SmallNode))
        for i in range(self.n_jobs):
            n_large += not self.is_small(self.jobs[i].node)
        self.pool.make_room(n_large, self.tree.nodes)
        for i in range(self.n_jobs):
            node = &self.tree.nodes[self.jobs[i].node]
            if self.is_small(self.jobs[i].node):
                self.jobs[i].small = &small[i]
                self.copy_rows(self.jobs[i].node, &small[i])
            else:
                node.histogram = self.pool.take()
                n_rows += node.n_rows
        self.sums_every_row = not count and not self.sample
        if n_large and not self.sums_every_row:
            self.share(gather_task, self.blocks.n_blocks, 2 * n_rows)
        self.summing_work = n_rows * self.layout.n_columns + n_large * self.layout.n_bins
        # With too few columns for the threads, the rows are shared out too, if they repay the
        # clearing and adding of spare histograms.
        self.n_parts = max(min(self.threads_for(self.summing_work) // self.layout.n_groups,
                               self.blocks.n_blocks,
                               self.summing_work // (2 * n_large * self.layout.n_sums + 1)), 1)
        self.is_summed = self.n_parts > 1 or not self.is_alone
        return self.sum_now() if self.is_summed else 0

    cdef int plan_jobs(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        cdef Node* nodes = self.tree.nodes
        cdef Node* parent
        cdef Py_ssize_t i
        cdef int32_t smaller, larger
        self.jobs = <Job*>reserve(&self.job_memory, (2 * count + 1) * sizeof(Job))
        self.n_jobs = 0
        if not count:
            self.add_job(0, NONE)
        cdef double* excess = <double*>reserve(&self.message, count * sizeof(double))
        for i in range(count):  # the rows that the left child has more than the right one
            excess[i] = 2 * nodes[nodes[parents[i]].left].n_rows - nodes[parents[i]].n_rows
        if count and not self.is_alone:
            self.add_other_machines(&excess, 1, count)
        for i in range(count):
            parent = &nodes[parents[i]]
            smaller, larger = parent.left + (excess[i] > 0), parent.left + (excess[i] <= 0)
            if parent.histogram != NONE and nodes[larger].can_split and not self.is_small(larger):
                nodes[larger].histogram, parent.histogram = parent.histogram, NONE
                self.pool.slots[nodes[larger].histogram].owner = NONE
                self.add_job(smaller, larger)
                continue
            self.pool.release(parent)
            if nodes[smaller].can_split:
                self.add_job(smaller, NONE)
            if nodes[larger].can_split:
                self.add_job(larger, NONE)
        return 0

    cdef inline void add_job(self, int32_t node, int32_t sibling) noexcept nogil:
        self.jobs[self.n_jobs] = Job(node, sibling, NULL)
        self.n_jobs += 1

    cdef inline bint is_small(self, int32_t node) noexcept nogil:
        return self.is_alone and self.tree.nodes[node].n_rows <= SMALL_ROWS

    cdef inline double* sums_of(self, int32_t node) noexcept nogil:
        return self.pool.slots[self.tree.nodes[node].histogram].sums

    cdef inline double* sums_of_part(self, Py_ssize_t job, Py_ssize_t part) noexcept nogil:
        if part:
            return self.pool.slots[self.spares[(part - 1) * self.n_jobs + job]].sums
        return self.sums_of(self.jobs[job].node)

    cdef void copy_rows(self, int32_t node, SmallNode* small) noexcept nogil:
        cdef Py_ssize_t block, first, i, row, count = 0
        cdef double gradient, hessian, shift = self.shifts.squares
        cdef Span span
        for block in range(self.blocks.n_blocks):
            first, span = block * self.blocks.block_rows, self.blocks.spans_of(block, 0)[node]
            for i in range(span.start, span.stop):
                row = self.blocks.rows[first + i]
                gradient, hessian = self.pairs[first + row, 0], self.pairs[first + row, 1]
                small.offsets[count] = (block * self.blocks.block_stride
                                        + (row << self.blocks.has_wide_codes))
                small.sums[count] = Sums(gradient, hessian, hessian > 0,
                                         gradient * gradient + shift - shift)
                count += 1
        small.n_rows, small.wide_codes = count, self.blocks.has_wide_codes

    cdef void gather(self, Py_ssize_t block) noexcept nogil:
        """Copy the pairs of the rows to be summed, so that each sweep reads them in sequence."""
        cdef Py_ssize_t job, i, count = 0, first = block * self.blocks.block_rows
        cdef const uint16_t* rows = self.blocks.rows + first
        cdef const Span* spans = self.blocks.spans_of(block, 0)
        cdef const float* pairs = &self.pairs[first, 0]
        cdef float* out = &self.gathered[first, 0]
        cdef Span span
        for job in range(self.n_jobs):
            if not self.jobs[job].small:
                count += spans[self.jobs[job].node].stop - spans[self.jobs[job].node].start
        self.n_gathered[block] = count
        if self.blocks.n_rows > BLOCK and 8 * count > self.blocks.length(block):
            prefetch_all(pairs, 8 * self.blocks.length(block))
        for job in range(self.n_jobs):
            if not self.jobs[job].small:
                span = spans[self.jobs[job].node]
                for i in range(span.start, span.stop):
                    memcpy(out + 2 * i, pairs + 2 * rows[i], 8)

    cdef int sum_now(self) except -1 nogil:
        cdef Py_ssize_t i, n_spares = (self.n_parts - 1) * self.n_jobs
        self.spares = <int32_t*>reserve(&self.spare_memory, n_spares * sizeof(int32_t))
        for i in range(n_spares):
            self.spares[i] = NONE if self.jobs[i % self.n_jobs].small else self.pool.take()
        self.n_group_tasks = self.layout.n_groups
        self.share_groups(sum_task, self.n_parts, self.summing_work)
        if n_spares:
            self.share(join_task, self.n_jobs * self.layout.n_groups, n_spares * self.layout.n_bins)
        for i in range(n_spares):
            if self.spares[i] != NONE:
                self.pool.give_back(self.spares[i])
        return 0

    cdef int share_groups(self, Task task, Py_ssize_t n_copies, int64_t work) except -1 nogil:
        """Run `n_copies` of each group task. A long job goes in waves, so that Ctrl-C is seen."""
        cdef Py_ssize_t n_groups = self.layout.n_groups
        cdef Py_ssize_t n_waves = work // (<int64_t>self.n_threads * LONGEST_WAIT) + 1
        cdef Py_ssize_t size = self.n_threads * ((n_groups - 1) // (n_waves * self.n_threads) + 1)
        self.last_group = 0
        while self.last_group < n_groups:
            self.first_group = self.last_group
            self.last_group = min(self.first_group + size, n_groups)
            self.share(task, self.n_group_tasks * n_copies, work // n_waves)
        return 0

    cdef void sum_part(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t group = self.first_group + task % self.n_group_tasks
        if group < self.last_group:
            self.sum_rows(&self.layout.groups[group], 0, self.n_jobs, task // self.n_group_tasks)

    cdef void sum_rows(self, const ColumnGroup* group, Py_ssize_t first_job, Py_ssize_t last_job,
                       Py_ssize_t part) noexcept nogil:
        """Overwrite these columns of the jobs' histograms with the sums of one part of the blocks.

        All jobs read a block's codes before the next block's turn, so that those are fetched once.
        """
        cdef Py_ssize_t job, block, first, k, n_blocks = self.blocks.n_blocks
        cdef double* sums
        cdef Span span
        cdef Sweep sweep
        sweep.n_columns, sweep.width = group.n_columns, group.width
        sweep.wide_codes, sweep.square_shift = self.blocks.has_wide_codes, self.shifts.squares
        for job in range(first_job, last_job):
            if not self.jobs[job].small:
                memset(self.sums_of_part(job, part) + group.starts[0], 0,
                       group.size * sizeof(double))
        for block in range(n_blocks * part // self.n_parts, n_blocks * (part + 1) // self.n_parts):
            first = block * self.blocks.block_rows
            for k in range(group.n_columns):
                sweep.codes[k] = self.codes_of(group.columns[k]) + block * self.blocks.block_stride
            # Over this block's rows, the prefetches cross the whole of the next block.
            sweep.ahead = self.blocks.block_stride
            sweep.ahead_step = PREFETCH_ROWS << sweep.wide_codes
            if not self.sums_every_row:
                sweep.ahead_step = (sweep.ahead_step * self.blocks.block_rows
                                    // (self.n_gathered[block] + 1))
            for job in range(first_job, last_job):
                span = self.blocks.spans_of(block, 0)[self.jobs[job].node]
                if self.jobs[job].small or span.start == span.stop:
                    continue
                sums = self.sums_of_part(job, part)
                for k in range(group.n_columns):
                    sweep.bins[k] = sums + group.starts[k]
                sweep.rows = self.blocks.rows + first + span.start
                sweep.pairs = &self.gathered[first + span.start, 0]
                sweep.n_rows = span.stop - span.start
                if self.sums_every_row:
                    sweep.pairs = &self.pairs[first, 0]
                    if group.width == 2:
                        sweep.rows = NULL
                ogive_sweep(self.rules.tier, &sweep)

    cdef inline const char* codes_of(self, int32_t column) noexcept nogil:
        return self.blocks.codes + column * self.blocks.column_stride

    cdef void join_parts(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t part, job = task // self.layout.n_groups
        cdef const ColumnGroup* group = &self.layout.groups[task % self.layout.n_groups]
        for part in range(1, 1 if self.jobs[job].small else self.n_parts):
            ogive_combine(self.rules.tier, self.sums_of_part(job, 0) + group.starts[0],
                          self.sums_of_part(job, part) + group.starts[0], group.size, 1)

    cdef int allreduce(self) except -1 nogil:
        if self.is_alone:
            return 0
        cdef double** parts = <double**>reserve(&self.message, self.n_jobs * sizeof(double*))
        cdef Py_ssize_t job
        for job in range(self.n_jobs):
            parts[job] = self.sums_of(self.jobs[job].node)
        return self.add_other_machines(parts, self.n_jobs, self.layout.n_sums)

    cdef int best_splits(self) except -1 nogil:
        cdef int64_t work = 0 if self.is_summed else self.summing_work
        cdef Py_ssize_t job
        for job in range(self.n_jobs):
            if self.jobs[job].small:
                work += SMALL_ROW_WORK * (self.jobs[job].small.n_rows + 8) * self.layout.n_columns
            else:
                work += BIN_WORK * self.layout.n_bins
            if self.jobs[job].sibling != NONE:
                work += BIN_WORK * self.layout.n_bins
        cdef Py_ssize_t n_threads = self.threads_for(work)
        self.n_group_tasks = min(n_threads * min(work // (n_threads * LONG_TASK) + 1, 4),
                                 self.layout.n_groups)
        self.n_job_tasks = 1
        if self.is_summed or self.blocks.n_rows <= BLOCK:
            self.n_job_tasks = min(max(n_threads // self.n_group_tasks, 1), self.n_jobs)
        # A task has room for one column's bins, and for sorting its categories.
        self.task_bytes = (max(self.layout.longest_column, 4 * (SMALL_ROWS + 1)) * sizeof(double)
                           + 16 * self.rules.set_bytes * sizeof(Entry) + 2 * CACHE_LINE)
        reserve(&self.task_memory, self.n_group_tasks * self.n_job_tasks * self.task_bytes)
        self.begin_search(self.n_group_tasks, 2 * self.n_jobs)
        self.share_groups(search_task, self.n_job_tasks, work)
        for job in range(self.n_jobs):
            self.conclude(2 * job, self.jobs[job].node)
            if self.jobs[job].sibling != NONE:
                self.conclude(2 * job + 1, self.jobs[job].sibling)
        return 0

    cdef inline void conclude(self, Py_ssize_t index, int32_t node) noexcept nogil:
        self.keep_best(index, node)
        if self.tree.nodes[node].histogram != NONE:
            self.pool.slots[self.tree.nodes[node].histogram].owner = node

    cdef void search_groups(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t job, searcher = task % self.n_group_tasks, part = task // self.n_group_tasks
        cdef Py_ssize_t number = self.first_group + searcher
        cdef const ColumnGroup* group
        cdef char* memory = <char*>self.task_memory.data + task * self.task_bytes
        # A short table's codes stay in the cache, so each job is searched as soon as it is summed.
        cdef bint is_short = self.blocks.n_rows <= BLOCK
        while number < self.last_group:
            group = &self.layout.groups[number]
            if not self.is_summed and not is_short:
                self.sum_rows(group, 0, self.n_jobs, 0)
            for job in range(self.n_jobs * part // self.n_job_tasks,
                             self.n_jobs * (part + 1) // self.n_job_tasks):
                if self.jobs[job].small:
                    self.search_small(group, job, searcher, memory)
                    continue
                if not self.is_summed and is_short:
                    self.sum_rows(group, job, job + 1, 0)
                self.search_large(group, job, searcher, memory)
            number += self.n_group_tasks

    cdef void search_large(self, const ColumnGroup* group, Py_ssize_t job, Py_ssize_t searcher,
                           char* memory) noexcept nogil:
        cdef int32_t node = self.jobs[job].node, sibling = self.jobs[job].sibling
        cdef Py_ssize_t k
        for k in range(group.n_columns if self.tree.nodes[node].can_split else 0):
            self.search(group, k, self.sums_of(node) + group.starts[k], node, searcher, 2 * job,
                        memory)
        if sibling == NONE:
            return
        ogive_combine(self.rules.tier, self.sums_of(sibling) + group.starts[0],
                      self.sums_of(node) + group.starts[0], group.size, -1)
        for k in range(group.n_columns):
            self.search(group, k, self.sums_of(sibling) + group.starts[k], sibling, searcher,
                        2 * job + 1, memory)

    cdef void search_small(self, const ColumnGroup* group, Py_ssize_t job, Py_ssize_t searcher,
                           char* memory) noexcept nogil:
        cdef int32_t column, n_edges, node = self.jobs[job].node, sibling = self.jobs[job].sibling
        cdef const SmallNode* small = self.jobs[job].small
        cdef double* bins = <double*>(memory + 16 * self.rules.set_bytes * sizeof(Entry))
        cdef uint16_t[SMALL_ROWS + 1] codes
        cdef Histogram histogram = Histogram(bins, group.width, 0, 0, &codes[0])
        cdef Py_ssize_t k
        for k in range(0 if sibling == NONE else group.n_columns):
            ogive_add_small(self.rules.tier, small, self.codes_of(group.columns[k]),
                            self.sums_of(sibling) + group.starts[k], group.width, -1)
            self.search(group, k, self.sums_of(sibling) + group.starts[k], sibling, searcher,
                        2 * job + 1, memory)
        for k in range(group.n_columns if self.tree.nodes[node].can_split else 0):
            column, n_edges = group.columns[k], self.rules.n_edges[group.columns[k]]
            if self.rules.is_category[column] or n_edges < 2 * small.n_rows:
                memset(bins, 0, (n_edges + 2) * group.width * sizeof(double))
                ogive_add_small(self.rules.tier, small, self.codes_of(column), bins, group.width, 1)
                self.search(group, k, bins, node, searcher, 2 * job, memory)
                continue
            histogram.column = column
            histogram.n_bins = ogive_compress(self.rules.tier, small, self.codes_of(column),
                                              n_edges + 1, bins, group.width, codes)
            find_cut(self.rules, &histogram, &self.tree.nodes[node].stats,
                     self.candidate(searcher, 2 * job))

    cdef inline void search(self, const ColumnGroup* group, Py_ssize_t k, const double* bins,
                            int32_t node, Py_ssize_t searcher, Py_ssize_t index,
                            char* memory) noexcept nogil:
        """Search the group's column k, which has a bin for every code."""
        cdef int32_t column = group.columns[k]
        cdef const NodeStats* stats = &self.tree.nodes[node].stats
        cdef Histogram histogram = Histogram(bins, group.width, column,
                                             self.rules.n_edges[column] + 1, NULL)
        if self.rules.is_category[column]:
            find_set(self.rules, <const Sums*>bins, column, stats, <Entry*>memory,
                     self.candidate(searcher, index), self.candidate_set(searcher, index))
        else:
            find_cut(self.rules, &histogram, stats, self.candidate(searcher, index))


cdef void gather_task(void* context, Py_ssize_t block) noexcept nogil:
    (<DenseBackend>context).gather(block)


cdef void sum_task(void* context, Py_ssize_t task) noexcept nogil:
    (<DenseBackend>context).sum_part(task)


cdef void join_task(void* context, Py_ssize_t task) noexcept nogil:
    (<DenseBackend>context).join_parts(task)


cdef void search_task(void* context, Py_ssize_t task) noexcept nogil:
    (<DenseBackend>context).search_groups(task)
