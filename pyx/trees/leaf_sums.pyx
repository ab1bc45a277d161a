"""The leaves of an updated model: the Newton step of each one's sums, plus a correction."""
cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.trees.leaf_values cimport leaf_value
from ogive._kernels.trees.ordering cimport order_leaves

import numpy as np

# No leaf fades to nothing, as XGBoost divides by hessians, in float32, to explain a score. This
# share of a tree's hessian is too little to change any other sum.
cdef double LEAST_SHARE = 2.0 ** -60


@cython.final
cdef class LeafSums:
    """Views of arrays with an entry for each node of checked trees, which the passes change.

    Tree t has the nodes from starts[t] to starts[t + 1]. Loops run over splits too, which saves a
    branch, but only the leaves' entries mean anything. `directions` are those of the monotone
    splits, or None. No Newton step passes `largest_step`, which may be infinite.
    """

    def __cinit__(self, starts, left, directions, gradients, hessians, corrections, double rate,
                  double l1, double l2, double largest_step):
        cdef Py_ssize_t tree
        self.starts, self.left, self.directions = starts, left, directions
        self.gradients, self.hessians, self.corrections = gradients, hessians, corrections
        self.rate, self.l1, self.l2, self.largest_step = rate, l1, l2, largest_step
        self.n_trees = self.starts.shape[0] - 1
        if not (self.starts[self.n_trees] == self.left.shape[0] == self.gradients.shape[0]
                == self.hessians.shape[0] == self.corrections.shape[0]):
            raise ValueError("the inputs differ in shape")
        for tree in range(self.n_trees):
            self.most_nodes = max(self.most_nodes, self.starts[tree + 1] - self.starts[tree])
        self.room = <double*>allocate(3 * self.most_nodes * sizeof(double))

    def __dealloc__(self):
        free(self.room)

    def fitted(self, bint with_corrections=False):
        """Return every leaf's value by its sums, within the monotone constraints."""
        found = np.empty(self.left.shape[0])
        cdef double[::1] values = found
        cdef Py_ssize_t tree, node
        with nogil:
            for tree in range(self.n_trees):
                self.fit(tree, &values[self.starts[tree]])
                if with_corrections:
                    for node in range(self.starts[tree], self.starts[tree + 1]):
                        values[node] += self.corrections[node]
                    self.order(tree, &values[self.starts[tree]])
        return found

    def means(self, const double[::1] values):
        """Return the mean of each tree's leaves, weighted by their hessians."""
        found = np.empty(self.n_trees)
        cdef double[::1] means = found
        cdef Py_ssize_t tree, node
        cdef double total, weight
        with nogil:
            for tree in range(self.n_trees):
                total = weight = 0
                for node in range(self.starts[tree], self.starts[tree + 1]):
                    if not self.left[node]:
                        total += self.hessians[node] * values[node]
                        weight += self.hessians[node]
                means[tree] = total / weight if weight > 0 else 0
        return found

    def finish(self, const double[::1] old_values, const double[::1] old_gains,
               const double[::1] old_hessians, double largest_leaf):
        """Give each split the sums of its leaves, and return the nodes' new values and gains.

        A split keeps its threshold. Its gain is in units of weight, so it follows the hessian.
        Raises OverflowError if any number is not finite, or a leaf is past `largest_leaf`.
        """
        cdef Py_ssize_t tree, node, start, stop
        cdef double least, largest = 0
        cdef bint is_sound = True
        with nogil:
            for tree in range(self.n_trees):
                start, stop = self.starts[tree], self.starts[tree + 1]
                least = sum_up(self, start, stop)
                if least < LEAST_SHARE * self.hessians[start]:
                    least = LEAST_SHARE * self.hessians[start]
                    for node in range(start, stop):
                        self.hessians[node] = max(self.hessians[node], least)
                    sum_up(self, start, stop)
                # What is not finite in a leaf is so in the root too.
                is_sound &= fabs(self.gradients[start]) + self.hessians[start] <= DBL_MAX
        found = self.fitted(True), np.empty(self.left.shape[0])
        cdef double[::1] values = found[0], gains = found[1]
        with nogil:
            for node in range(self.left.shape[0]):
                if self.left[node]:
                    values[node], gains[node] = old_values[node], old_gains[node]
                    if old_hessians[node] > 1e-100:
                        gains[node] *= self.hessians[node] / old_hessians[node]
                    largest = max(gains[node], largest)
                else:
                    gains[node] = 0
                    is_sound &= fabs(values[node]) <= largest_leaf
        if not (is_sound and largest <= DBL_MAX):
            raise OverflowError("a leaf or a sum is too large")
        return found

    cdef void newton_steps(self, const double* gradients, const double* hessians, Py_ssize_t size,
                           double* steps) noexcept nogil:
        """The steps of least penalized loss, times the learning rate."""
        cdef double l1 = self.l1, l2 = self.l2, rate = self.rate, limit = self.largest_step
        cdef Py_ssize_t i
        for i in range(size):
            steps[i] = leaf_value(gradients[i], hessians[i], l1, l2, rate, limit)

    cdef void fit(self, Py_ssize_t tree, double* values) noexcept nogil:
        """One tree's part of `fitted`, without its corrections."""
        cdef Py_ssize_t start = self.starts[tree], size = self.starts[tree + 1] - start
        self.newton_steps(&self.gradients[start], &self.hessians[start], size, values)
        self.order(tree, values)

    cdef void order(self, Py_ssize_t tree, double* values) noexcept nogil:
        cdef Py_ssize_t start = self.starts[tree]
        if self.directions is not None:
            order_leaves(&self.left[start], &self.directions[start], &self.hessians[start], values,
                         <int32_t*>(self.room + 2 * self.most_nodes))

    cdef void take_steps(self, Py_ssize_t tree, double* steps) noexcept nogil:
        """Add steps to a tree's corrections, first cutting them to what the constraints allow."""
        cdef Py_ssize_t i, size = self.starts[tree + 1] - self.starts[tree]
        cdef double* corrections = &self.corrections[self.starts[tree]]
        cdef double* before = self.room
        cdef double* after = self.room + self.most_nodes
        if self.directions is not None:
            self.fit(tree, before)
            for i in range(size):
                before[i] += corrections[i]
                after[i] = before[i] + steps[i]
            self.order(tree, after)
            for i in range(size):
                steps[i] = after[i] - before[i]
        for i in range(size):
            corrections[i] += steps[i]


cdef double sum_up(LeafSums sums, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Give one tree's splits the sums of their children. Return the least hessian of a leaf."""
    cdef double* gradients = &sums.gradients[start]
    cdef double* hessians = &sums.hessians[start]
    cdef Py_ssize_t node, child
    cdef double least = INFINITY
    for node in range(stop - start - 1, -1, -1):
        child = sums.left[start + node]
        if child:
            gradients[node] = gradients[child] + gradients[child + 1]
            hessians[node] = hessians[child] + hessians[child + 1]
        else:
            least = min(hessians[node], least)
    return least
