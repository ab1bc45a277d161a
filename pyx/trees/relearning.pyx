"""The passes of `Booster.update` over the trees. docs/updating.md explains the method."""
cimport cython
from libc.stdint cimport uint32_t

from ogive._kernels.trees.leaf_sums cimport LeafSums
from ogive._kernels.trees.leaves cimport (
    STRIP,
    Leaves,
    LeafTable,
    Pair,
    Scores,
    add_to_strip,
    read_leaves,
)
from ogive._kernels.trees.objectives cimport GIVEN, Objective, differentiate_rows, normalize_rows

import numpy as np

cdef extern from "trees/leaves.h" nogil:
    void follow_steps "ogive_follow_steps"(const uint32_t* leaves, const double* steps, void* pairs,
                                           Py_ssize_t count)

# Brings rows' scores up to a tree, and gives their gradients and hessians there.
cdef struct Differentiating:
    const Leaves* leaves
    Py_ssize_t n_added, tree  # the scores have so many trees so far
    const double* values
    Scores scores
    Objective objective
    const double* operands  # what the formula takes as scores: those, or a function's gradients
    const double* labels  # or that function's hessians
    const double* weights
    double* normalizers
    bint renews_normalizers

# Moves rows' gradients as far as a tree's steps and their hessians predict.
cdef struct Following:
    const Leaves* leaves
    Py_ssize_t tree  # or -1 for none
    const double* steps
    Pair* pairs


@cython.final
cdef class ScoredLeaves:
    """Labelled rows with their leaves, and their scores [outputs, rows], which the passes change.

    Softmax keeps each row's normalizer, as of the round's beginning, in `normalizers`, if given.
    """

    cdef LeafTable table
    cdef object arrays, loss
    cdef const double[::1] gradients, hessians  # the latest that a function gave
    cdef Differentiating job

    def __cinit__(self, LeafTable table not None, double[:, :] scores, const double[::1] labels,
                  const double[::1] weights, double[::1] normalizers, loss):
        if normalizers is None:
            normalizers = np.empty(len(labels))
        if not 0 < table.leaves.n_rows == len(labels) == len(weights) == len(normalizers):
            raise ValueError("the inputs differ in shape")
        self.table, self.arrays, self.loss = table, (scores, labels, weights, normalizers), loss
        self.job = Differentiating(&table.leaves, 0, 0, NULL, table.view(scores),
                                   Objective(loss.formula, loss.shape, loss.factor), &scores[0, 0],
                                   &labels[0], &weights[0], &normalizers[0], False)

    cdef const Pair* sum_by_leaf(self, Py_ssize_t tree) except NULL nogil:
        """Each leaf's gradients and hessians, at the scores of the trees before this one."""
        cdef Differentiating* job = &self.job
        cdef const Pair* found
        job.tree = tree
        if job.objective.formula == GIVEN:
            self.table.add_trees(job.n_added, tree, job.values, job.scores)
            job.n_added = tree
            with gil:
                self.call_function()
        found = self.table.sum_by_leaf(tree, differentiate, job)
        job.n_added = tree
        return found

    cdef int call_function(self) except -1:
        gradients, self.hessians = self.loss.operands(*map(np.asarray, self.arrays[:2]))
        self.gradients = gradients[0]
        self.job.operands, self.job.labels = &self.gradients[0], &self.hessians[0]
        return 0


cdef const Pair* differentiate(void* context, Py_ssize_t start, Py_ssize_t count,
                               Pair* room) noexcept nogil:
    cdef const Differentiating* job = <const Differentiating*>context
    cdef Scores scores = job.scores
    cdef Py_ssize_t i, output = job.tree % scores.n_outputs
    cdef const double* weights = job.weights + start
    cdef float[2 * STRIP] pairs
    add_to_strip(job.leaves, job.n_added, job.tree, job.values, scores, start, count)
    if scores.n_outputs > 1 and job.renews_normalizers:
        normalize_rows(scores.values + start, scores.stride, scores.n_outputs, count,
                       job.normalizers + start)
    differentiate_rows(job.objective, job.operands + output * scores.stride + start,
                       job.labels + start, NULL, job.normalizers + start, output, count, pairs)
    for i in range(count):
        room[i] = Pair(pairs[2 * i] * weights[i], pairs[2 * i + 1] * weights[i])
    return room


cdef const Pair* follow(void* context, Py_ssize_t start, Py_ssize_t count,
                        Pair* _room) noexcept nogil:
    cdef const Following* job = <const Following*>context
    cdef Pair* pairs = job.pairs + start
    cdef uint32_t[STRIP] leaves
    if job.tree >= 0:
        read_leaves(job.leaves, job.tree, start, count, leaves)
        follow_steps(leaves, job.steps, pairs, count)
    return pairs


def add_rows(LeafSums sums not None, ScoredLeaves new not None, double[::1] values,
             Py_ssize_t first, Py_ssize_t last, LeafTable old=None, double[:, :, ::1] shifts=None,
             const double[::1] old_values=None, double most_stretch=1):
    """Boost through the trees from `first` up to `last`, adding the new rows to their sums.

    Each tree's leaves are fitted to its sums, written to `values`, and added to the rows' scores.

    With `shifts` [outputs, old rows, 2], the old sums first follow the `old` rows. A row's shift is
    how far its gradient has moved as the trees before left their `old_values`, and its hessian. In
    a leaf, those rows speak for at most `most_stretch` times their own hessian.
    """
    cdef Differentiating* job = &new.job
    cdef Following moving = Following(NULL, -1, NULL, NULL)
    cdef double[::1] steps = np.empty(sums.most_nodes)
    cdef Py_ssize_t tree, start, size, i, n_outputs = job.scores.n_outputs
    cdef bint has_shifts = shifts is not None
    cdef const Pair* found
    cdef double* gradients
    cdef double* hessians
    job.values, job.n_added, moving.steps = &values[0], first, &steps[0]
    if has_shifts:
        moving.leaves = &old.leaves
    with nogil:
        for tree in range(first, last):
            start, size = sums.starts[tree], sums.starts[tree + 1] - sums.starts[tree]
            gradients, hessians = &sums.gradients[start], &sums.hessians[start]
            if has_shifts:
                moving.tree, moving.pairs = -1, <Pair*>&shifts[tree % n_outputs, 0, 0]
                found = old.sum_by_leaf(tree, follow, &moving)
                for i in range(size):
                    if found[i].hessian > 0:
                        gradients[i] += found[i].gradient * min(hessians[i] / found[i].hessian,
                                                                most_stretch)
            job.renews_normalizers = tree % n_outputs == 0
            found = new.sum_by_leaf(tree)
            for i in range(size):
                gradients[i] += found[i].gradient
                hessians[i] += found[i].hessian
            sums.fit(tree, &values[start])
            if has_shifts:
                for i in range(size):
                    steps[i] = values[start + i] - old_values[start + i]
                moving.tree = tree
                for i in range((old.leaves.n_rows + STRIP - 1) // STRIP):
                    follow(&moving, i * STRIP, min(old.leaves.n_rows - i * STRIP, STRIP), NULL)
        new.table.add_trees(job.n_added, last, job.values, job.scores)


def correct_leaves(LeafSums sums not None, LeafTable rows not None, double[:, ::1] pairs,
                   Py_ssize_t output, Py_ssize_t n_outputs, double damping):
    """Add a damped Newton step to the corrections of one output's trees, one after another.

    `pairs` [rows, 2] are the weighted gradients and hessians, and follow each tree's steps.
    """
    if pairs.shape[0] != rows.leaves.n_rows or pairs.shape[1] != 2:
        raise ValueError("the inputs differ in shape")
    cdef double[:, ::1] room = np.empty((3, sums.most_nodes))
    cdef double* gradients = &room[0, 0]
    cdef double* hessians = &room[1, 0]
    cdef double* steps = &room[2, 0]
    cdef Following job = Following(&rows.leaves, -1, steps, <Pair*>&pairs[0, 0])
    cdef Py_ssize_t tree = output, size, i
    cdef const double* known
    cdef const Pair* found
    with nogil:
        while tree < sums.n_trees:
            size = sums.starts[tree + 1] - sums.starts[tree]
            found, known = rows.sum_by_leaf(tree, follow, &job), &sums.hessians[sums.starts[tree]]
            for i in range(size):
                # A leaf that few of these rows reach still knows how much it has seen.
                gradients[i], hessians[i] = found[i].gradient, max(found[i].hessian, known[i])
            sums.newton_steps(gradients, hessians, size, steps)
            for i in range(size):
                steps[i] *= damping
            sums.take_steps(tree, steps)
            job.tree = tree
            tree += n_outputs


def rake(ScoredLeaves rows not None, const double[::1] values, const double[::1] hessians,
         double[::1] weights, double old_weight, Py_ssize_t stride, double stale, double slack):
    """Reweight rows so that the leaves of every `stride`th tree get their shares of its hessian.

    `weights` are the rows' own, and sum to 1 before and after. The trees' `hessians` are those of
    `old_weight`. A tree is passed over if its total is off by the factor `stale`. `slack` is added
    to both shares of a leaf. All trees' `values` are added to the scores.
    """
    cdef Differentiating* job = &rows.job
    cdef const Leaves* leaves = job.leaves
    cdef Py_ssize_t n_trees = rows.table.arrays[0].shape[0], tree = 0, size, i
    cdef double[::1] factors = np.empty(np.diff(rows.table.arrays[1]).max())
    cdef double total = 1, held, had
    cdef const double* known
    cdef const Pair* found
    job.values, job.n_added, job.renews_normalizers = &values[0], 0, True
    with nogil:
        while tree < n_trees:
            size, held = leaves.starts[tree + 1] - leaves.starts[tree], 0
            found, known = rows.sum_by_leaf(tree), &hessians[leaves.starts[tree]]
            for i in range(size):
                held += found[i].hessian
            had = known[0] / old_weight * total
            if held / stale < had < held * stale:
                for i in range(size):
                    factors[i] = ((min(max(known[i] / known[0], 0.0), 1.0) + slack)
                                  / (found[i].hessian / held + slack) / total)
                total = scale_by_leaf(leaves, tree, &factors[0], &weights[0])
            tree += stride
        rows.table.add_trees(job.n_added, n_trees, job.values, job.scores)
        for i in range(weights.shape[0]):
            weights[i] /= total


cdef double scale_by_leaf(const Leaves* table, Py_ssize_t tree, const double* factors,
                          double* weights) noexcept nogil:
    """Multiply each row's weight by its leaf's factor, and return the new total."""
    cdef uint32_t[STRIP] leaves
    cdef double[STRIP] sums
    cdef Py_ssize_t start = 0, count, i
    for i in range(STRIP):
        sums[i] = 0
    while start < table.n_rows:
        count = min(table.n_rows - start, <Py_ssize_t>STRIP)
        read_leaves(table, tree, start, count, leaves)
        for i in range(count):
            weights[start + i] *= factors[leaves[i]]
            sums[i] += weights[start + i]
        start += count
    for i in range(1, STRIP):
        sums[0] += sums[i]
    return sums[0]
