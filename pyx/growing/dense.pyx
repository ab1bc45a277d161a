"""The backend of a dense table. It decides which histograms to build, and searches them.

Where a parent has a histogram, only its smaller child is summed, and the other is the rest. On one
machine, `build_histograms` usually only lists the nodes to sum. `best_splits` then sums a few
columns and searches them at once, while their bins are still in the cache.

The work on a batch of nodes is cut up like this:

    job     a node whose rows are summed, with the sibling that is found by subtraction
    target  the node of a job, if it has enough rows to get a histogram
    slot    the memory of one histogram, in the pool
    group   a few columns, which one pass over the rows sums together
    part    a run of blocks of rows, summed on its own if there are too few groups for the threads
    task    what a thread takes at a time: some groups, for one part or for some of the jobs
    wave    the tasks between two looks for Ctrl-C
"""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport Scratch, reserve
from ogive._kernels.base.pool cimport Task
from ogive._kernels.base.sorting cimport Entry
from ogive._kernels.growing.backend cimport NONE, Node, Tree
from ogive._kernels.growing.category_sets cimport find_set
from ogive._kernels.growing.cpu_backend cimport CACHE_LINE, LONGEST_WAIT, CpuBackend
from ogive._kernels.growing.cuts cimport find_cut
from ogive._kernels.growing.histogram_builder cimport HistogramBuilder, Target
from ogive._kernels.growing.histogram_pool cimport HistogramPool
from ogive._kernels.growing.layout cimport ColumnGroup, HistogramLayout
from ogive._kernels.growing.partition cimport BLOCK, Span
from ogive._kernels.growing.splits cimport Histogram, NodeStats, Sums
from ogive._kernels.growing.sweep cimport ogive_combine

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
    SHORT_BATCH_BYTES = 1 << 22  # of histograms; a short table's batches serve only its threads
    CACHED_CODES = 1 << 21  # bytes; a pass over more costs about as much for one node as for many
    TALL_TABLE = 1 << 18  # rows; threads share them out, where the column groups do not go evenly
    LONG_TASK = 1 << 20  # work; threads take turns at such tasks, in case one of them is delayed
    BIN_WORK = 1  # of searching a bin
    SMALL_ROW_WORK = 5  # of a small node, for a row and a column

# A node whose rows are summed, and perhaps its sibling, which is their parent less these.
cdef struct Job:
    int32_t node, sibling
    SmallNode* small  # the node's rows, if they are so few that it gets no histogram
    Py_ssize_t target  # or else its place among the builder's


@cython.final
cdef class DenseBackend(CpuBackend):
    cdef HistogramLayout layout
    cdef readonly HistogramPool pool
    cdef HistogramBuilder builder
    # The present batch.
    cdef Job* jobs
    cdef Py_ssize_t n_jobs
    cdef bint is_summed  # by `build_histograms`, as the parts or the machines must add up first
    cdef int64_t summing_work
    # The tasks under way. Each takes every so many of the column groups from the first to the last.
    cdef Py_ssize_t first_group, last_group, n_group_tasks, n_job_tasks, task_bytes
    cdef Scratch job_memory, small_memory, target_memory, histogram_memory, task_memory, message

    def __init__(self, codes, scored_rows, rules, n_threads, is_alone, Py_ssize_t n_columns,
                 Py_ssize_t n_sampled, Py_ssize_t max_depth, Py_ssize_t pool_bytes):
        """A tree may split `n_sampled` of the columns. Its histograms take about `pool_bytes` at
        most, or else two for each depth."""
        CpuBackend.__init__(self, codes, scored_rows, rules, n_threads, is_alone)
        # All machines of a cluster must have the same layout, whatever their threads and rows.
        n_sharing = n_threads if is_alone and self.blocks.n_rows < TALL_TABLE else 1
        self.layout = HistogramLayout(rules, n_columns, n_sampled, n_sharing,
                                      is_alone and n_threads > 1)
        cdef Py_ssize_t slot_bytes = self.layout.slot_size() * sizeof(double)
        self.pool = HistogramPool(self.layout.slot_size(),
                                  max(pool_bytes // slot_bytes, 2 * max_depth))
        cdef Py_ssize_t batch_bytes = pool_bytes // max_depth
        if is_alone and self.blocks.n_rows <= BLOCK:
            batch_bytes = min(batch_bytes, <Py_ssize_t>SHORT_BATCH_BYTES) if n_threads > 1 else 0
        self.max_batch = min(max(batch_bytes // (2 * slot_bytes), 1), <Py_ssize_t>MAX_BATCH)
        self.looks_ahead = not is_alone or self.blocks.n_rows * n_sampled > CACHED_CODES
        self.builder = HistogramBuilder(self.blocks, scored_rows.pairs)

    def __dealloc__(self):
        free(self.job_memory.data)
        free(self.small_memory.data)
        free(self.target_memory.data)
        free(self.histogram_memory.data)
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
        cdef int64_t n_rows = self.list_targets()
        cdef Py_ssize_t i, n_targets = self.builder.n_targets
        self.builder.square_shift = self.shifts.squares
        self.builder.sums_every_row = not count and not self.sample
        if n_targets and not self.builder.sums_every_row:
            self.share(gather_task, self.blocks.n_blocks, 2 * n_rows)
        self.summing_work = n_rows * self.layout.n_columns + n_targets * self.layout.n_bins
        self.builder.n_parts = self.count_parts()
        # The first part is summed into the nodes' own histograms, and the others into spare ones.
        cdef Py_ssize_t n_histograms = self.builder.n_parts * n_targets
        self.builder.histograms = <double**>reserve(
            &self.histogram_memory, n_histograms * (sizeof(double*) + sizeof(int32_t)))
        cdef int32_t* slots = <int32_t*>(self.builder.histograms + n_histograms)
        self.pool.make_room(n_targets, self.tree.nodes)
        for i in range(n_histograms):
            slots[i] = self.pool.take()
            self.builder.histograms[i] = self.pool.slots[slots[i]].sums
        for i in range(n_targets):
            self.tree.nodes[self.builder.targets[i].node].histogram = slots[i]
        self.is_summed = self.builder.n_parts > 1 or not self.is_alone
        if self.is_summed:
            self.cut_tasks(self.summing_work, self.builder.n_parts)
            self.share_groups(sum_task, self.builder.n_parts, self.summing_work)
        if self.builder.n_parts > 1:
            self.share(join_task, n_targets * self.layout.n_groups,
                       n_histograms * self.layout.n_bins)
        for i in range(n_targets, n_histograms):
            self.pool.give_back(slots[i])
        return 0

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
        self.jobs[self.n_jobs] = Job(node, sibling, NULL, NONE)
        self.n_jobs += 1

    cdef inline bint is_small(self, int32_t node) noexcept nogil:
        return self.is_alone and self.tree.nodes[node].n_rows <= SMALL_ROWS

    cdef inline double* sums_of(self, int32_t node) noexcept nogil:
        return self.pool.slots[self.tree.nodes[node].histogram].sums

    cdef int64_t list_targets(self) except -1 nogil:
        """Copy the small nodes' rows. List the others for the builder, and count their rows."""
        cdef SmallNode* small = <SmallNode*>reserve(&self.small_memory,
                                                    self.n_jobs * sizeof(SmallNode))
        cdef Target* targets = <Target*>reserve(&self.target_memory, self.n_jobs * sizeof(Target))
        cdef Py_ssize_t i, n_targets = 0
        cdef int64_t n_rows = 0
        cdef int32_t node
        for i in range(self.n_jobs):
            node = self.jobs[i].node
            if self.is_small(node):
                self.jobs[i].small = &small[i - n_targets]
                self.copy_rows(node, self.jobs[i].small)
            else:
                self.jobs[i].target = n_targets
                targets[n_targets] = Target(node, self.tree.nodes[node].n_rows)
                n_rows += targets[n_targets].n_rows
                n_targets += 1
        self.builder.targets, self.builder.n_targets = targets, n_targets
        return n_rows

    cdef Py_ssize_t count_parts(self) noexcept nogil:
        """Into how many to cut the rows, so that the column groups keep all threads busy.

        A part's rows must repay the clearing and adding of its spare histograms.
        """
        cdef Py_ssize_t n_groups = self.layout.n_groups
        cdef Py_ssize_t n_parts, best = 1, n_threads = self.threads_for(self.summing_work)
        cdef Py_ssize_t most = min(
            max(n_threads // n_groups, 2 if n_groups < 8 * n_threads else 1), self.blocks.n_blocks,
            self.summing_work // (2 * self.builder.n_targets * self.layout.n_sums + 1))
        for n_parts in range(2, most + 1):
            if (tasks_per_thread(n_groups * n_parts, n_threads) * best
                    < tasks_per_thread(n_groups * best, n_threads) * n_parts):
                best = n_parts
        return best

    cdef void copy_rows(self, int32_t node, SmallNode* small) noexcept nogil:
        cdef Py_ssize_t block, first, i, row, count = 0
        cdef double gradient, hessian, shift = self.shifts.squares
        cdef Span span
        for block in range(self.blocks.n_blocks):
            first, span = block * self.blocks.block_rows, self.blocks.span_of(block, 0, node)
            for i in range(span.start, span.stop):
                row = self.blocks.rows[first + i]
                gradient, hessian = self.pairs[first + row, 0], self.pairs[first + row, 1]
                small.offsets[count] = (block * self.blocks.block_stride
                                        + (row << self.blocks.has_wide_codes))
                small.sums[count] = Sums(gradient, hessian, hessian > 0,
                                         gradient * gradient + shift - shift)
                count += 1
        small.n_rows, small.wide_codes = count, self.blocks.has_wide_codes

    cdef int cut_tasks(self, int64_t work, Py_ssize_t n_copies) except -1 nogil:
        """Deal the column groups out to tasks, and give `n_copies` of each their working memory."""
        cdef Py_ssize_t n_threads = self.threads_for(work)
        self.n_group_tasks = min(n_threads * min(work // (n_threads * LONG_TASK) + 1, 4),
                                 self.layout.n_groups)
        # A search needs room for one column's bins, and for sorting its categories.
        cdef Py_ssize_t size = max(self.layout.longest_column, 4 * (SMALL_ROWS + 1))
        size = max(size * sizeof(double) + self.sorting_bytes(),
                   <size_t>self.builder.scratch_bytes(self.builder.n_targets))
        self.task_bytes = (size // CACHE_LINE + 3) * CACHE_LINE
        reserve(&self.task_memory, self.n_group_tasks * n_copies * self.task_bytes + CACHE_LINE)
        return 0

    cdef inline char* memory_of(self, Py_ssize_t task) noexcept nogil:
        cdef char* memory = <char*>self.task_memory.data + task * self.task_bytes
        return memory + (-<uintptr_t>memory & (CACHE_LINE - 1))

    cdef inline Py_ssize_t sorting_bytes(self) noexcept nogil:
        return 2 * 8 * self.rules.set_bytes * sizeof(Entry)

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

    cdef void sum_groups(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t number = self.first_group + task % self.n_group_tasks
        while number < self.last_group:
            self.builder.sum_rows(&self.layout.groups[number], 0, self.builder.n_targets,
                                  task // self.n_group_tasks, self.memory_of(task))
            number += self.n_group_tasks

    cdef void join_group(self, Py_ssize_t task) noexcept nogil:
        self.builder.join_parts(&self.layout.groups[task % self.layout.n_groups],
                                task // self.layout.n_groups)

    cdef int allreduce(self) except -1 nogil:
        if self.is_alone:
            return 0
        return self.add_other_machines(self.builder.histograms, self.builder.n_targets,
                                       self.layout.n_sums)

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
        self.n_job_tasks = 1
        if self.is_summed or self.blocks.n_rows <= BLOCK:  # else they share a pass over the codes
            self.n_job_tasks = min(max(self.threads_for(work) // self.layout.n_groups, 1),
                                   self.n_jobs)
        self.cut_tasks(work, self.n_job_tasks)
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
        """Search the task's groups in its share of the jobs. Sum them first, unless `is_summed`."""
        cdef Py_ssize_t job, searcher = task % self.n_group_tasks
        cdef Py_ssize_t share = task // self.n_group_tasks
        cdef Py_ssize_t number = self.first_group + searcher
        cdef const ColumnGroup* group
        cdef char* memory = self.memory_of(task)
        # A short table's codes stay in the cache, so each job is searched as soon as it is summed.
        cdef bint is_short = self.blocks.n_rows <= BLOCK
        while number < self.last_group:
            group = &self.layout.groups[number]
            if not self.is_summed and not is_short and self.builder.n_targets:
                self.builder.sum_rows(group, 0, self.builder.n_targets, 0, memory)
            for job in range(self.n_jobs * share // self.n_job_tasks,
                             self.n_jobs * (share + 1) // self.n_job_tasks):
                if self.jobs[job].small:
                    self.search_small(group, job, searcher, memory)
                    continue
                if not self.is_summed and is_short:
                    self.builder.sum_rows(group, self.jobs[job].target, self.jobs[job].target + 1,
                                          0, memory)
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
        cdef double* bins = <double*>(memory + self.sorting_bytes())
        cdef const char* table
        cdef uint16_t[SMALL_ROWS + 1] codes
        cdef Histogram histogram = Histogram(bins, group.width, 0, 0, &codes[0])
        cdef Py_ssize_t k
        for k in range(0 if sibling == NONE else group.n_columns):
            ogive_add_small(self.rules.tier, small, self.blocks.codes_of(0, group.columns[k]),
                            self.sums_of(sibling) + group.starts[k], group.width, -1)
            self.search(group, k, self.sums_of(sibling) + group.starts[k], sibling, searcher,
                        2 * job + 1, memory)
        for k in range(group.n_columns if self.tree.nodes[node].can_split else 0):
            column, n_edges = group.columns[k], self.rules.n_edges[group.columns[k]]
            table = self.blocks.codes_of(0, column)
            if self.rules.is_category[column] or n_edges < 2 * small.n_rows:
                memset(bins, 0, (n_edges + 2) * group.width * sizeof(double))
                ogive_add_small(self.rules.tier, small, table, bins, group.width, 1)
                self.search(group, k, bins, node, searcher, 2 * job, memory)
                continue
            histogram.column = column
            histogram.n_bins = ogive_compress(self.rules.tier, small, table, n_edges + 1, bins,
                                              group.width, codes)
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


cdef inline Py_ssize_t tasks_per_thread(Py_ssize_t n_tasks, Py_ssize_t n_threads) noexcept nogil:
    return (n_tasks + n_threads - 1) // n_threads


cdef void gather_task(void* context, Py_ssize_t block) noexcept nogil:
    (<DenseBackend>context).builder.gather(block)


cdef void sum_task(void* context, Py_ssize_t task) noexcept nogil:
    (<DenseBackend>context).sum_groups(task)


cdef void join_task(void* context, Py_ssize_t task) noexcept nogil:
    (<DenseBackend>context).join_group(task)


cdef void search_task(void* context, Py_ssize_t task) noexcept nogil:
    (<DenseBackend>context).search_groups(task)
