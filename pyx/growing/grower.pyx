"""Grows a tree in one call without the GIL. It decides which nodes are split, and a backend does
all the work on rows.

One queue holds the nodes whose best split gains something. Leaf-wise growth takes them by gain, and
stops at `max_leaves`. Depth-wise growth takes them all, the deepest first, so that few histograms
are held at a time. Children are searched in batches, which cost one pass over the rows and, on a
cluster, one allreduce. Neither the tree nor its numbering depends on the batches.
"""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.memory cimport reallocate
from ogive._kernels.growing.backend cimport NONE, Backend, Node, Tree
from ogive._kernels.growing.splits cimport Rules, Split, Sums, less, prepare_search
from ogive._kernels.trees.leaf_values cimport leaf_value, newton_step, safe_step

import numpy as np

cdef struct List:
    int32_t* nodes
    Py_ssize_t size


@cython.final
cdef class TreeGrower:
    cdef Backend backend
    cdef const Rules* rules
    cdef const double[::1] thresholds
    cdef const int64_t[::1] first_thresholds
    cdef double learning_rate, largest_step, subsample
    cdef int32_t max_depth
    cdef int64_t max_splits
    cdef bint is_leaf_wise, is_constrained
    cdef Tree tree
    cdef List queue, preview  # heaps
    cdef List batch
    cdef List final_splits  # whose children are never searched
    cdef List order  # the finished tree's nodes, level by level and from left to right
    cdef double* values  # working memory, with one for each node

    def __init__(self, Backend backend not None, settings, thresholds, first_thresholds):
        """A column's cut after code k is at thresholds[first_thresholds[column] + k]."""
        self.backend, self.rules = backend, backend.rules
        self.thresholds, self.first_thresholds = thresholds, first_thresholds
        self.learning_rate, self.subsample = settings.learning_rate, settings.subsample
        self.largest_step, self.max_depth = settings.loss.largest_step, settings.max_depth
        self.is_leaf_wise = settings.max_leaves is not None
        self.max_splits = settings.max_leaves - 1 if self.is_leaf_wise else INT64_MAX
        self.is_constrained = settings.monotone is not None

    def __dealloc__(self):
        free(self.tree.nodes)
        free(self.tree.sets)
        free(self.queue.nodes)
        free(self.preview.nodes)
        free(self.batch.nodes)
        free(self.final_splits.nodes)
        free(self.order.nodes)
        free(self.values)

    def grow(self, bint applies_leaves):
        """Fit a tree to the backend's gradients, and return the fields of a model's `Tree`."""
        with nogil:
            self.split_nodes()
            self.number_nodes()
            if applies_leaves:
                self.apply_leaves(self.backend, NULL)
        return self.export()

    def apply(self, Backend backend not None, const double[::1] values):
        """Add the latest tree, with these values in its leaves, to the scores of any backend."""
        if values.shape[0] != self.order.size:
            raise ValueError("the values do not fit the tree")
        cdef bint has_other_rows = backend is not self.backend
        with nogil:
            if has_other_rows:
                self.route_rows(backend)
            self.apply_leaves(backend, &values[0])

    cdef int split_nodes(self) except -1 nogil:
        cdef int64_t n_allowed = self.max_splits
        cdef int32_t node
        self.tree.n_nodes = self.queue.size = self.batch.size = self.final_splits.size = 0
        self.add_nodes(1)
        cdef Node* root = self.tree.nodes
        root.path, root.stats.is_root = 1, True
        root.stats.low, root.stats.high = -INFINITY, INFINITY
        self.backend.begin_tree(&self.tree, True)
        if self.prepare(root):
            self.search_batch()
            self.enqueue(&self.queue, 0)
        while self.queue.size and n_allowed:
            node = self.queue.nodes[0]
            if not self.tree.nodes[node].left and n_allowed > 1 and self.has_future(node):
                self.choose_batch(n_allowed)
                self.search_batch()
            self.pop(&self.queue)
            self.tree.nodes[node].is_split = True
            n_allowed -= 1
            if self.tree.nodes[node].left:
                self.enqueue_children(&self.queue, node)
            else:
                self.add_children(node)
                append(&self.final_splits, node)
        return self.backend.partition(self.final_splits.nodes, self.final_splits.size)

    cdef void choose_batch(self, int64_t n_allowed) noexcept nogil:
        """List the next nodes to be split that have no children yet.

        Leaf-wise, better splits may still turn up below the first, and the work on the others is
        then wasted. So it looks only halfway to `max_leaves`, and only if batches are costly.
        """
        cdef int64_t horizon = n_allowed
        cdef int32_t node
        if self.is_leaf_wise:
            horizon = n_allowed // 2 if self.backend.looks_ahead else 1
        memcpy(self.preview.nodes, self.queue.nodes, self.queue.size * sizeof(int32_t))
        self.preview.size, self.batch.size = self.queue.size, 0
        while self.preview.size and horizon and self.batch.size < self.backend.max_batch:
            node = self.pop(&self.preview)
            horizon -= 1
            if self.tree.nodes[node].left:
                self.enqueue_children(&self.preview, node)
            elif self.has_future(node):
                append(&self.batch, node)

    cdef int search_batch(self) except -1 nogil:
        """Find the best splits of the batch's children or, if it is empty, of the root."""
        cdef Py_ssize_t node, first = self.tree.n_nodes
        for node in range(self.batch.size):
            self.add_children(self.batch.nodes[node])
        self.backend.partition(self.batch.nodes, self.batch.size)
        self.backend.build_histograms(self.batch.nodes, self.batch.size)
        self.backend.allreduce()
        self.backend.best_splits()
        for node in range(first, self.tree.n_nodes):
            if not self.has_future(node):
                self.backend.discard(node)
        return 0

    cdef inline bint can_split(self, Sums total, int32_t depth) noexcept nogil:
        return (depth < self.max_depth and total.hessian >= 2 * self.rules.min_child_weight
                and total.rows >= 2 * self.rules.min_child_rows)

    cdef inline bint has_future(self, int32_t number) noexcept nogil:
        """Whether the node has a split, with a child that could be split in turn."""
        cdef const Node* node = &self.tree.nodes[number]
        return node.split.gain > 0 and (
            self.can_split(node.split.left, node.depth + 1)
            or self.can_split(less(node.stats.total, node.split.left), node.depth + 1))

    cdef inline bint prepare(self, Node* node) noexcept nogil:
        node.can_split = self.can_split(node.stats.total, node.depth)
        if node.can_split:
            prepare_search(&node.stats, self.rules)
        return node.can_split

    cdef int add_children(self, int32_t number) except -1 nogil:
        self.add_nodes(2)
        cdef Node* parent = &self.tree.nodes[number]
        parent.left = self.tree.n_nodes - 2
        cdef Node* children = &self.tree.nodes[parent.left]
        children[0].stats.total = parent.split.left
        children[1].stats.total = less(parent.stats.total, parent.split.left)
        cdef int side
        for side in range(2):
            children[side].path, children[side].depth = 2 * parent.path + side, parent.depth + 1
            children[side].stats.low = parent.stats.low
            children[side].stats.high = parent.stats.high
        if self.is_constrained:
            self.keep_apart(&parent.split, children)
        self.prepare(&children[0])
        self.prepare(&children[1])
        return 0

    cdef void keep_apart(self, const Split* split, Node* children) noexcept nogil:
        """Below a constrained split, leaves stay on their side of the middle of its two steps."""
        cdef int direction = self.rules.directions[split.column]
        if not direction or split.code == self.rules.n_edges[split.column]:
            return  # the last cut parts only the missing values, which have no order
        cdef double middle = self.bounded_step(children) / 2 + self.bounded_step(children + 1) / 2
        children[direction < 0].stats.high = children[direction > 0].stats.low = middle

    cdef inline double bounded_step(self, const Node* node) noexcept nogil:
        cdef double size = newton_step(node.stats.total.gradient, node.stats.total.hessian,
                                       self.rules.l1, self.rules.l2, 1)
        return min(max(size, node.stats.low), node.stats.high)

    cdef double value_of(self, const Node* leaf) noexcept nogil:
        if self.is_constrained:
            return safe_step(self.bounded_step(leaf) * self.learning_rate,
                             leaf.stats.total.hessian, self.largest_step)
        return leaf_value(leaf.stats.total.gradient, leaf.stats.total.hessian, self.rules.l1,
                          self.rules.l2, self.learning_rate, self.largest_step)

    cdef int add_nodes(self, Py_ssize_t count) except -1 nogil:
        """Append blank nodes. Nodes and lists may move in memory."""
        cdef Py_ssize_t node, capacity = max(2 * self.tree.capacity, 128)
        cdef List* each
        cdef List* lists[5]
        if self.tree.n_nodes + count > self.tree.capacity:
            self.tree.nodes = <Node*>reallocate(self.tree.nodes, capacity * sizeof(Node))
            self.tree.sets = <uint8_t*>reallocate(self.tree.sets, capacity * self.rules.set_bytes)
            self.values = <double*>reallocate(self.values, capacity * sizeof(double))
            lists[:] = [&self.queue, &self.preview, &self.batch, &self.final_splits, &self.order]
            for each in lists:
                each.nodes = <int32_t*>reallocate(each.nodes, capacity * sizeof(int32_t))
            self.tree.capacity = capacity
        for node in range(self.tree.n_nodes, self.tree.n_nodes + count):
            memset(&self.tree.nodes[node], 0, sizeof(Node))
            self.tree.nodes[node].histogram = NONE
        self.tree.n_nodes += count
        return 0

    cdef inline bint comes_first(self, int32_t some, int32_t other) noexcept nogil:
        cdef const Node* nodes = self.tree.nodes
        if not self.is_leaf_wise:
            return nodes[some].path > nodes[other].path
        if nodes[some].split.gain != nodes[other].split.gain:
            return nodes[some].split.gain > nodes[other].split.gain
        return nodes[some].path < nodes[other].path

    cdef void enqueue_children(self, List* heap, int32_t parent) noexcept nogil:
        self.enqueue(heap, self.tree.nodes[parent].left)
        self.enqueue(heap, self.tree.nodes[parent].left + 1)

    cdef void enqueue(self, List* heap, int32_t node) noexcept nogil:
        """If its split gains anything."""
        cdef Py_ssize_t place = heap.size
        if not self.tree.nodes[node].split.gain > 0:
            return
        heap.size += 1
        while place and self.comes_first(node, heap.nodes[(place - 1) // 2]):
            heap.nodes[place] = heap.nodes[(place - 1) // 2]
            place = (place - 1) // 2
        heap.nodes[place] = node

    cdef int32_t pop(self, List* heap) noexcept nogil:
        heap.size -= 1
        cdef int32_t first = heap.nodes[0], last = heap.nodes[heap.size]
        cdef Py_ssize_t place = 0, child = 1
        while child < heap.size:
            if child + 1 < heap.size and self.comes_first(heap.nodes[child + 1], heap.nodes[child]):
                child += 1
            if not self.comes_first(heap.nodes[child], last):
                break
            heap.nodes[place] = heap.nodes[child]
            place, child = child, 2 * child + 1
        heap.nodes[place] = last
        return first

    cdef void number_nodes(self) noexcept nogil:
        cdef Py_ssize_t i = 0
        cdef const Node* node
        self.order.nodes[0], self.order.size = 0, 1
        while i < self.order.size:
            node = &self.tree.nodes[self.order.nodes[i]]
            if node.is_split:
                append(&self.order, node.left)
                append(&self.order, node.left + 1)
            i += 1

    cdef int route_rows(self, Backend backend) except -1 nogil:
        """Send another backend's rows down the finished tree, a level at a time."""
        cdef Py_ssize_t i, start = 0, stop = 1
        backend.begin_tree(&self.tree, False)
        while start < stop:
            self.batch.size = 0
            for i in range(start, stop):
                if self.tree.nodes[self.order.nodes[i]].is_split:
                    append(&self.batch, self.order.nodes[i])
            backend.partition(self.batch.nodes, self.batch.size)
            start, stop = stop, stop + 2 * self.batch.size
        return 0

    cdef int apply_leaves(self, Backend backend, const double* values) except -1 nogil:
        """`values` go by `order`. Without them, each leaf takes its Newton step."""
        cdef Py_ssize_t i
        cdef const Node* node
        self.batch.size = 0
        for i in range(self.order.size):
            node = &self.tree.nodes[self.order.nodes[i]]
            if not node.is_split:
                self.values[self.batch.size] = values[i] if values else self.value_of(node)
                append(&self.batch, self.order.nodes[i])
        return backend.apply_leaves(self.batch.nodes, self.values, self.batch.size)

    cdef tuple export(self):
        cdef Py_ssize_t i, size = self.order.size, n_bytes = self.rules.set_bytes
        fields = (np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, bool),
                  np.empty(size), np.zeros(size), np.empty(size), np.zeros(size, object))
        cdef int32_t[::1] left = fields[0], columns = fields[1]
        cdef uint8_t[::1] missing_left = fields[2]
        cdef double[::1] values = fields[3], gains = fields[4], hessians = fields[5]
        cdef int32_t next_child = 1
        cdef const Node* node
        for i in range(size):
            node = &self.tree.nodes[self.order.nodes[i]]
            # Updates add the weight of all rows to it, and not of a sample.
            hessians[i] = node.stats.total.hessian / self.subsample
            if not node.is_split:
                values[i] = self.value_of(node)
                continue
            left[i], next_child = next_child, next_child + 2
            columns[i], missing_left[i] = node.split.column, node.split.missing_left
            values[i] = self.thresholds[self.first_thresholds[node.split.column] + node.split.code]
            gains[i] = node.split.gain
            if node.split.has_set:
                members = (self.tree.sets + self.order.nodes[i] * n_bytes)[:n_bytes]
                fields[6][i] = int.from_bytes(members, "little")
        return fields


cdef inline void append(List* nodes, int32_t node) noexcept nogil:
    nodes.nodes[nodes.size] = node
    nodes.size += 1
