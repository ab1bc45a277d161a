"""Exact path-dependent SHAP values, in one walk down and up each tree for a tile of rows.

Let each column be known with chance t. A split on a known column sends the row its own way, and one
on an unknown column goes left with the left child's `share` of the cover. A column's Shapley value
is the derivative of the tree's expected value by that column's chance, integrated over t from 0 to
1 (Owen's formula). If a path has at most d different columns, the integrand is a polynomial of
degree d - 1, so Gauss-Legendre quadrature at ceil(d / 2) points is exact.

Splits above may have tested the same column. Let `prior` be the product of their shares along the
path, and let `agrees` be 1 if the row takes that path at all of them, and else 0. Then

    known = t / (t + (1 - t) prior)     the chance that the column is known, given the path
    pull = agrees (goes left - share)
    chance of going left = share + pull known

So the split adds `reach` (left's expected value - right's) pull d(known)/dt to the integrand, where
`reach` is the chance of getting to it. No cover is ever a divisor, and no row's result depends on
the rows beside it.
"""
cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.pool cimport parallel_for
from ogive._kernels.base.simd cimport AVX2, current_tier
from ogive._kernels.trees.forest cimport TILE, Layout, Step, Tiles, is_in_set

import numpy as np


cdef extern from "trees/contributions.h" nogil:
    enum:
        LANES "OGIVE_LANES"
    void compare "ogive_compare"(
        Py_ssize_t n_vectors, const double* values, double threshold, double share,
        const double* agrees, double* left, double* right, double* pulls)
    void pass_down "ogive_pass_down"(
        Py_ssize_t n_vectors, int n_points, double share, const double* known, const double* pulls,
        const double* reach, double* left, double* right)
    void pass_up "ogive_pass_up"(
        Py_ssize_t n_vectors, int n_points, double share, const double* known, const double* slopes,
        const double* pulls, const double* left, bint is_left_leaf, const double* right,
        bint is_right_leaf, double* own, double* sums)

cdef extern from "base/twins.h" nogil:
    """
    OGIVE_AVX2_TWIN(ogive_explain_rows)
    """
    void explain_rows_avx2 "ogive_explain_rows_avx2"(void*)

cdef enum:
    MAX_DEPTH = 32  # as in _boosting/settings.py
    MAX_POINTS = MAX_DEPTH // 2

# The nodes on the present path, and their siblings, each have a slot of working memory. The root's
# is 0, and the children of the node in slot s have (s | 1) + 1 and the next.
cdef struct Split:
    double share, prior
    int32_t node
    uint8_t slot
    uint8_t earlier  # the slot whose `agrees` applies: the root's, if the column is new to the path
    uint8_t has_set
    uint8_t n_finished  # of the splits above it, those whose last split it is

# A quadrature rule, for the variable `known`: its value at each point, and its derivative by t
# times the point's weight.
cdef struct Rule:
    double[MAX_POINTS] known
    double[MAX_POINTS] slopes


@cython.final
cdef class Walks:
    """Each tree's splits in depth-first order, with what their covers imply.

    `values` and `covers` have an entry for each node of the layout. Tree t has the expected value
    means[t], and needs n_points[t] points. Threads may share it.
    """

    cdef Layout layout
    cdef const double[::1] values, covers
    cdef Split* splits
    cdef Py_ssize_t[::1] first_splits
    cdef readonly double[::1] means
    cdef readonly int32_t[::1] n_points
    cdef Py_ssize_t n_slots, most_points

    def __cinit__(self, Layout layout not None, values, covers):
        cdef Py_ssize_t tree, n_trees = layout.roots.shape[0], depth = np.max(layout.depths)
        cdef (Split*)[MAX_DEPTH] path
        if depth > MAX_DEPTH or not len(values) == len(covers) == layout.n_nodes:
            raise ValueError("the trees are too deep, or the inputs differ in shape")
        self.layout, self.values, self.covers = layout, values, covers
        self.splits = <Split*>allocate(layout.n_nodes // 2 * sizeof(Split))
        self.first_splits = np.zeros(n_trees + 1, np.intp)
        self.means, self.n_points = np.empty(n_trees), np.zeros(n_trees, np.int32)
        self.n_slots, self.most_points = 2 * depth + 2, (depth + 1) // 2
        with nogil:
            for tree in range(n_trees):
                self.first_splits[tree + 1] = self.first_splits[tree]
                self.means[tree] = self.add(tree, layout.roots[tree], 0, 0, path)

    def __dealloc__(self):
        free(self.splits)

    cdef double add(self, Py_ssize_t tree, int32_t node, int slot, int n_columns,
                    Split** path) noexcept nogil:
        """Append the splits from `node` down, and return its expected value.

        `path` has the splits above it, which test `n_columns` different columns.
        """
        cdef Py_ssize_t level = slot // 2, above, first = self.first_splits[tree + 1]
        cdef int32_t left = self.layout.steps[node].left
        if left < node:
            return self.values[node]
        cdef Split* split = &self.splits[first]
        self.first_splits[tree + 1] += 1
        split.node, split.slot, split.n_finished, path[level] = node, slot, 0, split
        split.share = share_of(self.covers[left], self.covers[left + 1])
        split.has_set = self.layout.sets.shape[0] and self.layout.sets[node].size > 0
        split.prior, split.earlier = 1, 0
        for above in range(level):
            if self.column_of(path[above].node) == self.column_of(node):
                split.earlier = path[above + 1].slot
                split.prior *= 1 - path[above].share if split.earlier & 1 else path[above].share
        n_columns += not split.earlier
        self.n_points[tree] = max(self.n_points[tree], (n_columns + 1) // 2)
        cdef double on_left = self.add(tree, left, (slot | 1) + 1, n_columns, path)
        cdef double on_right = self.add(tree, left + 1, (slot | 1) + 2, n_columns, path)
        if self.first_splits[tree + 1] > first + 1:
            self.splits[self.first_splits[tree + 1] - 1].n_finished += 1
        return on_right + split.share * (on_left - on_right)

    cdef inline int32_t column_of(self, int32_t node) noexcept nogil:
        return self.layout.inputs[self.layout.steps[node].input] // 2


cdef inline double share_of(double left, double right) noexcept nogil:
    """Children without any cover count alike. Halving keeps the sum finite."""
    left, right = max(left / 2, 0), max(right / 2, 0)
    return left / (left + right) if left + right > 0 else 0.5


@cython.final
cdef class Task:
    """Some rows, and the working memory of the thread that explains them.

    Their contributions are added to `found` [rows, outputs, columns + 1]. Tree t belongs to output
    t % outputs. rules[n] has the n points of the quadrature on [0, 1], and then their weights, as
    [2, MAX_POINTS].
    """

    cdef Walks walks
    cdef Layout layout
    cdef Tiles rows
    cdef const double[:, :, ::1] rules
    cdef double[:, :, ::1] found
    cdef void* memory
    cdef Py_ssize_t width  # the rows in the tile, rounded up to whole vectors
    cdef double* sums  # [inputs, width]
    cdef double* agrees  # [slots, width]
    cdef double* pulls  # [slots, width]
    cdef double* states  # [slots, width * points]: `reach` on the way down, then expected values

    def __cinit__(self, Walks walks not None, rules, Tiles rows not None, found):
        self.walks, self.layout, self.rules = walks, walks.layout, rules
        self.rows, self.found = rows, found
        cdef Py_ssize_t n_inputs = self.layout.inputs.shape[0], n_slots = walks.n_slots
        if (len(found) != rows.n_rows or found.shape[2] <= self.layout.inputs[n_inputs - 1] // 2
                or len(rules) <= walks.most_points or rules.shape[1:] != (2, MAX_POINTS)):
            raise ValueError("the inputs differ in shape")
        cdef Py_ssize_t width = min(whole_vectors(rows.n_rows), <Py_ssize_t>TILE)
        self.memory = allocate((n_inputs + n_slots * (2 + walks.most_points)) * width * 8 + 64)
        self.sums = <double*>(<char*>self.memory + -<size_t>self.memory % 64)
        self.agrees = self.sums + n_inputs * width
        self.pulls = self.agrees + n_slots * width
        self.states = self.pulls + n_slots * width

    def __dealloc__(self):
        free(self.memory)

    cdef inline void explain_rows(self) noexcept nogil:
        cdef Py_ssize_t start = 0, count, output, tree, row, i
        cdef Py_ssize_t n_outputs = self.found.shape[1], n_inputs = self.layout.inputs.shape[0]
        cdef double* found
        while start < self.rows.n_rows:
            count = min(self.rows.n_rows - start, <Py_ssize_t>TILE)
            self.rows.load(start, count)
            self.width = whole_vectors(count)
            for row in range(self.width):
                self.agrees[row] = 1
            for output in range(n_outputs):
                memset(self.sums, 0, n_inputs * self.width * 8)
                tree = output
                while tree < self.layout.roots.shape[0]:
                    # With a constant number of points, the compiler unrolls the loops over them.
                    if self.walks.n_points[tree] == 2:
                        self.walk(tree, 2)
                    elif self.walks.n_points[tree] == 3:
                        self.walk(tree, 3)
                    elif self.walks.n_points[tree] == 4:
                        self.walk(tree, 4)
                    else:
                        self.walk(tree, self.walks.n_points[tree])
                    tree += n_outputs
                for row in range(count):
                    found = &self.found[start + row, output, 0]
                    for i in range(n_inputs):
                        found[self.layout.inputs[i] >> 1] += self.sums[i * self.width + row]
            start += count

    cdef inline void walk(self, Py_ssize_t tree, int n_points) noexcept nogil:
        """Add one tree's contributions to `sums`."""
        cdef const double* points = &self.rules[n_points, 0, 0]
        cdef (const Split*)[MAX_DEPTH] path
        cdef Rule[MAX_DEPTH] rules
        cdef const Split* split
        cdef Py_ssize_t i, level
        for i in range(self.width * n_points):
            self.states[i] = 1
        for i in range(self.walks.first_splits[tree], self.walks.first_splits[tree + 1]):
            split = &self.walks.splits[i]
            level = split.slot >> 1
            path[level] = split
            fill_rule(&rules[level], points, points + MAX_POINTS, n_points, split.prior)
            if self.enter(split, &rules[level], n_points):
                continue
            for _ in range(split.n_finished + 1):
                self.leave(path[level], &rules[level], n_points)
                level -= 1

    cdef inline bint enter(self, const Split* split, const Rule* rule,
                           int n_points) noexcept nogil:
        """Return whether there are splits below this one."""
        cdef Py_ssize_t row, width = self.width, size = width * n_points
        cdef Py_ssize_t child = (split.slot | 1) + 1
        cdef const Step* steps = self.layout.steps
        cdef Step step = steps[split.node]
        cdef const double* values = self.rows.tile + <Py_ssize_t>step.input * TILE
        cdef double* pulls = self.pulls + split.slot * width
        cdef double[TILE] sides
        if split.has_set:
            for row in range(width):
                sides[row] = is_in_set(self.layout, split.node, values[row]) + (
                    values[row] != values[row])
            values, step.threshold = sides, 0
        compare(width // LANES, values, step.threshold, split.share,
                self.agrees + split.earlier * width, self.agrees + child * width,
                self.agrees + (child + 1) * width, pulls)
        if is_leaf(steps, step.left) and is_leaf(steps, step.left + 1):
            return False
        pass_down(width // LANES, n_points, split.share, rule.known, pulls,
                  self.states + split.slot * size, self.states + child * size,
                  self.states + (child + 1) * size)
        return True

    cdef inline void leave(self, const Split* split, const Rule* rule,
                           int n_points) noexcept nogil:
        cdef Py_ssize_t width = self.width, size = width * n_points, n_vectors = width // LANES
        cdef const Step* steps = self.layout.steps
        cdef Step step = steps[split.node]
        cdef const double* pulls = self.pulls + split.slot * width
        cdef const double* leaves = &self.walks.values[step.left]
        cdef const double* children = self.states + ((split.slot | 1) + 1) * size
        cdef double* own = self.states + split.slot * size
        cdef double* sums = self.sums + step.input * width
        # Each case compiles to a loop of its own, without branches.
        if is_leaf(steps, step.left) and is_leaf(steps, step.left + 1):
            pass_up(n_vectors, n_points, split.share, rule.known, rule.slopes, pulls,
                    leaves, True, leaves + 1, True, own, sums)
        elif is_leaf(steps, step.left):
            pass_up(n_vectors, n_points, split.share, rule.known, rule.slopes, pulls,
                    leaves, True, children + size, False, own, sums)
        elif is_leaf(steps, step.left + 1):
            pass_up(n_vectors, n_points, split.share, rule.known, rule.slopes, pulls,
                    children, False, leaves + 1, True, own, sums)
        else:
            pass_up(n_vectors, n_points, split.share, rule.known, rule.slopes, pulls,
                    children, False, children + size, False, own, sums)


def explain(list tasks):
    """Run these tasks, each on a thread of its own."""
    cdef Py_ssize_t i, n_tasks = len(tasks)
    cdef PyObject** pointers = <PyObject**>allocate(n_tasks * sizeof(PyObject*))
    try:
        for i in range(n_tasks):
            pointers[i] = <PyObject*><Task?>tasks[i]
        with nogil:
            parallel_for(run_task, pointers, n_tasks, n_tasks)
    finally:
        free(pointers)


cdef void run_task(void* tasks, Py_ssize_t index) noexcept nogil:
    if current_tier() >= AVX2:
        explain_rows_avx2((<PyObject**>tasks)[index])
    else:
        explain_rows((<PyObject**>tasks)[index])


cdef void explain_rows "ogive_explain_rows"(void* task) noexcept nogil:
    (<Task>task).explain_rows()


cdef inline void fill_rule(Rule* rule, const double* points, const double* weights, int n_points,
                           double prior) noexcept nogil:
    cdef int i
    cdef double scale
    for i in range(n_points):
        scale = 1 / (points[i] + (1 - points[i]) * prior)
        rule.known[i] = points[i] * scale
        rule.slopes[i] = (weights[i] * scale) * (prior * scale)


cdef inline bint is_leaf(const Step* steps, int32_t node) noexcept nogil:
    return steps[node].left < node


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + LANES - 1) // LANES * LANES
