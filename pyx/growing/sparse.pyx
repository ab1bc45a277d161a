"""The backend of a sparse table. It finds the dense table's splits at the cost of its entries.

An entry is a value whose code is not that of 0. A column's entries go by falling code, so one pass
over them lists each node's few occupied bins in order. The bin of 0 has the rest of the node. No
histogram is kept, and so a sparse table cannot be shared among machines.
"""
cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport Scratch, reserve
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.growing.backend cimport NONE, Tree
from ogive._kernels.growing.cpu_backend cimport CACHE_LINE, LONGEST_WAIT, CpuBackend
from ogive._kernels.growing.cuts cimport find_cut
from ogive._kernels.growing.partition cimport BLOCK, Span
from ogive._kernels.growing.splits cimport Histogram, NodeStats, Rules, Split, Sums, less
from ogive._kernels.trees.entries cimport Entry

import numpy as np

cdef enum:
    AHEAD = 24  # entries whose rows are on their way from memory
    MAX_BATCH = 1 << 16
    ENTRY_WORK = 16  # in additions to a dense histogram
    COLUMN_COST = 16  # in entries, for the nodes that a column meets
    RUNS = 32  # of neighbouring columns, that a searcher takes in a wave

# An occupied bin of a node. Link 0 ends every list.
cdef struct Link:
    double gradient, hessian, rows
    int32_t code, following


@cython.final
cdef class SparseBackend(CpuBackend):
    """Before rows are split, each one's code in the column of its node's split is staged. The
    partition reads that one vector as if it were every column."""

    cdef const Entry[::1] entries
    cdef const int64_t[::1] starts
    cdef uint16_t[::1] staged
    cdef int32_t[::1] owners  # each row's index among the nodes in hand, or NONE
    cdef bint is_staging
    # The tree's columns, in runs of about equal cost. Common and rare columns lie apart, so the
    # searchers take the runs in turns.
    cdef Py_ssize_t* run_starts
    cdef Py_ssize_t n_runs, first_run, n_workers, longest, widest, task_bytes
    cdef int64_t work
    cdef Scratch run_memory, node_memory, task_memory

    def __init__(self, entries, starts, scored_rows, rules, n_threads):
        n_rows = len(scored_rows.pairs)
        self.entries, self.starts, self.owners = entries, starts, np.empty(n_rows, np.int32)
        self.staged = staged = np.zeros(n_rows, np.uint16)
        codes = staged.view(np.uint8), 2, 2 * BLOCK, 0
        CpuBackend.__init__(self, codes, scored_rows, rules, n_threads, True)
        self.max_batch, self.looks_ahead = MAX_BATCH, True

    def __dealloc__(self):
        free(self.run_memory.data)
        free(self.node_memory.data)
        free(self.task_memory.data)

    cdef int begin_tree(self, Tree* tree, bint is_fitted) except -1 nogil:
        if is_fitted:
            self.cut_runs()
        return CpuBackend.begin_tree(self, tree, is_fitted)

    cdef inline int64_t cost_of(self, int32_t column) noexcept nogil:
        cdef int64_t n_entries = self.starts[column + 1] - self.starts[column]
        return n_entries + COLUMN_COST if n_entries else 0

    cdef int cut_runs(self) except -1 nogil:
        cdef Py_ssize_t i, run = 0
        cdef int64_t cost = 0, total = 0
        self.longest = self.widest = 0
        for i in range(self.columns.shape[0]):
            total += self.cost_of(self.columns[i])
            self.longest = max(self.longest, self.cost_of(self.columns[i]))
            self.widest = max(self.widest, self.rules.n_edges[self.columns[i]] + 2)
        self.work = ENTRY_WORK * total
        self.n_workers = self.threads_for(self.work)
        self.n_runs = RUNS * self.n_workers * (self.work // (self.n_workers * LONGEST_WAIT) + 1)
        self.run_starts = <Py_ssize_t*>reserve(&self.run_memory,
                                               (self.n_runs + 1) * sizeof(Py_ssize_t))
        for i in range(self.columns.shape[0]):
            while run < self.n_runs and cost * self.n_runs >= run * total:
                self.run_starts[run] = i
                run += 1
            cost += self.cost_of(self.columns[i])
        for i in range(run, self.n_runs + 1):
            self.run_starts[i] = self.columns.shape[0]
        return 0

    cdef int partition(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        if count:
            self.task_nodes, self.n_task_nodes, self.is_staging = parents, count, True
            self.share(mark_task, self.blocks.n_blocks, 3 * self.blocks.n_rows)
            self.share(stage_task, count, self.work * count // (self.starts.shape[0] * 4))
        return CpuBackend.partition(self, parents, count)

    cdef void mark(self, Py_ssize_t block) noexcept nogil:
        """Set the block's `owners`. For a partition, also stage the code of 0 in each row."""
        cdef Py_ssize_t index, i, first = block * self.blocks.block_rows
        cdef const uint16_t* rows = self.blocks.rows + first
        cdef int32_t* owners = &self.owners[first]
        cdef uint16_t* staged = &self.staged[first]
        cdef int32_t node, zero_code
        cdef int group
        cdef Span span
        memset(owners, NONE, self.blocks.length(block) * sizeof(int32_t))
        for group in range(self.blocks.n_groups if self.is_staging else 1):
            for index in range(self.n_task_nodes):
                node = self.task_nodes[index]
                span = self.blocks.span_of(block, group, node)
                for i in range(span.start, span.stop):
                    owners[rows[i]] = index
                if self.is_staging:
                    zero_code = self.rules.zero_codes[self.tree.nodes[node].split.column]
                    for i in range(span.start, span.stop):
                        staged[rows[i]] = zero_code

    cdef void stage(self, Py_ssize_t index) noexcept nogil:
        """Stage the entries that this parent's rows have in the column that it splits."""
        cdef Py_ssize_t i, column = self.tree.nodes[self.task_nodes[index]].split.column
        for i in range(self.starts[column], self.starts[column + 1]):
            if self.owners[self.entries[i].row] == index:
                self.staged[self.entries[i].row] = self.entries[i].code

    cdef int build_histograms(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        """Only mark the rows. `best_splits` lists each column's bins as it comes to it."""
        cdef int32_t* nodes = <int32_t*>reserve(&self.node_memory,
                                                (2 * count + 1) * sizeof(int32_t))
        cdef Py_ssize_t i, n_nodes = 0 if count else 1
        nodes[0] = 0
        for i in range(2 * count):
            nodes[n_nodes] = self.tree.nodes[parents[i // 2]].left + i % 2
            n_nodes += self.tree.nodes[nodes[n_nodes]].can_split
        self.task_nodes, self.n_task_nodes, self.is_staging = nodes, n_nodes, False
        return self.share(mark_task, self.blocks.n_blocks, 2 * self.blocks.n_rows)

    cdef int allreduce(self) except -1 nogil:
        return 0

    cdef inline Py_ssize_t count_links(self) noexcept nogil:
        return min(self.longest, self.widest * self.n_task_nodes) + 2

    cdef int best_splits(self) except -1 nogil:
        cdef Py_ssize_t i, n_waves = self.n_runs // (RUNS * self.n_workers)
        cdef Py_ssize_t size = (self.widest * (sizeof(Sums) + sizeof(uint16_t))
                                + self.count_links() * sizeof(Link)
                                + (2 * self.n_task_nodes + 1) * sizeof(int32_t))
        self.task_bytes = (size // CACHE_LINE + 3) * CACHE_LINE
        reserve(&self.task_memory, self.n_workers * self.task_bytes)
        self.begin_search(self.n_workers, self.n_task_nodes)
        for i in range(n_waves):
            self.first_run = i * RUNS * self.n_workers
            self.share(search_task, self.n_workers, self.work // n_waves)
        for i in range(self.n_task_nodes):
            self.keep_best(i, self.task_nodes[i])
        return 0

    cdef void search_runs(self, Py_ssize_t searcher) noexcept nogil:
        cdef Sums* bins = <Sums*>(<char*>self.task_memory.data + searcher * self.task_bytes)
        cdef Link* links = <Link*>(bins + self.widest)
        cdef int32_t* heads = <int32_t*>(links + self.count_links())
        cdef int32_t* met = heads + self.n_task_nodes
        cdef uint16_t* codes = <uint16_t*>(met + self.n_task_nodes + 1)
        cdef Py_ssize_t turn, run, k, i
        cdef int32_t owner
        cdef const NodeStats* node
        cdef Split* best
        cdef Histogram histogram = Histogram(<double*>bins, 4, 0, 0, codes)
        memset(heads, 0, self.n_task_nodes * sizeof(int32_t))
        links[0].code = -1
        for turn in range(RUNS):
            run = self.first_run + turn * self.n_workers + searcher
            for k in range(self.run_starts[run], self.run_starts[run + 1]):
                histogram.column = self.columns[k]
                if not self.cost_of(histogram.column):
                    continue
                for i in range(self.link(histogram.column, links, heads, met)):
                    owner, best = met[i], self.candidate(searcher, met[i])
                    node = &self.tree.nodes[self.task_nodes[owner]].stats
                    if may_gain(links, heads[owner], node, self.rules, best.gain):
                        histogram.n_bins = list_bins(self.rules, histogram.column, links,
                                                     heads[owner], node.total, bins, codes)
                        find_cut(self.rules, &histogram, node, best)
                    heads[owner] = 0

    cdef Py_ssize_t link(self, Py_ssize_t column, Link* links, int32_t* heads,
                         int32_t* met) noexcept nogil:
        """List each node's bins from its head, and return how many nodes were `met`.

        Whether an entry begins a bin cannot be predicted, so it takes no branch.
        """
        cdef const Entry* entries = &self.entries[0]
        cdef const int32_t* owners = &self.owners[0]
        cdef const float* pairs = &self.pairs[0, 0]
        cdef const float* pair
        cdef Py_ssize_t i, ahead, n_met = 0, last = self.entries.shape[0] - 1
        cdef int32_t owner, head, is_new, spare = 1
        for i in range(self.starts[column], self.starts[column + 1]):
            ahead = entries[min(i + AHEAD, last)].row
            prefetch(owners + ahead)
            prefetch(pairs + 2 * ahead)
            owner, pair = owners[entries[i].row], pairs + 2 * <size_t>entries[i].row
            if owner < 0:
                continue
            head, met[n_met] = heads[owner], owner
            n_met += head == 0
            is_new = links[head].code != entries[i].code
            links[spare] = Link(0, 0, 0, entries[i].code, head)
            head += (spare - head) & -is_new
            heads[owner], spare = head, spare + is_new
            links[head].gradient += pair[0]
            links[head].hessian += pair[1]
            links[head].rows += pair[1] > 0
        return n_met


cdef int32_t list_bins(const Rules* rules, int32_t column, const Link* links, int32_t link,
                       Sums rest, Sums* bins, uint16_t* codes) noexcept nogil:
    """Copy a node's occupied bins, with that of 0 in its place, and return how many come before
    the bin of missing values. `rest` starts as the node's total."""
    cdef int32_t size = 0, zero_place = NONE, zero_code = rules.zero_codes[column]
    while True:
        if zero_place == NONE and (not link or links[link].code > zero_code):
            zero_place, codes[size] = size, zero_code
            size += 1
        bins[size] = Sums(0, 0, 0, 0)
        if not link:
            break
        bins[size] = Sums(links[link].gradient, links[link].hessian, links[link].rows, 0)
        rest, codes[size] = less(rest, bins[size]), links[link].code
        if links[link].code > rules.n_edges[column]:
            break
        link, size = links[link].following, size + 1
    bins[zero_place] = rest
    return size


cdef inline bint may_gain(const Link* links, int32_t link, const NodeStats* node,
                          const Rules* rules, double rival) noexcept nogil:
    """False only if no split beats the rival's gain, as most rare columns' cannot.

    One child holds nothing but entries. Its gradient lies between the sums of their negative and
    of their positive bins, and the scores are convex in it. Constraints and l1 only lower them.
    """
    cdef double gradient = 0, size = 0, hessian = 0, lightest = node.total.hessian
    while link:
        gradient += links[link].gradient
        size += fabs(links[link].gradient)
        hessian += links[link].hessian
        lightest = min(lightest, links[link].hessian)
        link = links[link].following
    if hessian < rules.min_child_weight:
        return False
    cdef double high = (gradient + size) / 2, low = (gradient - size) / 2
    cdef double own = max(lightest, rules.min_child_weight) + rules.l2
    cdef double other = max(node.total.hessian - hessian, rules.min_child_weight) + rules.l2
    cdef double whole = node.total.gradient
    cdef double most = max(high * high / own + (whole - high) * (whole - high) / other,
                           low * low / own + (whole - low) * (whole - low) / other)
    return not most * (1 + 1e-9) < rival + node.score


cdef void mark_task(void* context, Py_ssize_t block) noexcept nogil:
    (<SparseBackend>context).mark(block)


cdef void stage_task(void* context, Py_ssize_t index) noexcept nogil:
    (<SparseBackend>context).stage(index)


cdef void search_task(void* context, Py_ssize_t searcher) noexcept nogil:
    (<SparseBackend>context).search_runs(searcher)
