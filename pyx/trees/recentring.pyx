"""Moves leaves towards a quantile of their residuals, for rows that have several labels each."""
cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t

from ogive._kernels.base.interrupts cimport heed_after
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries
from ogive._kernels.trees.leaf_sums cimport LeafSums
from ogive._kernels.trees.leaves cimport STRIP, Leaves, LeafTable, Scores, read_leaves

import numpy as np

cdef enum:
    N_LABELS = 3

# What a leaf knows of its residuals. Their quantile is the least one that has the level's share of
# the weight at or below it.
cdef struct Tally:
    double below, above, total  # weights, of the residuals on each side of 0 and of all
    double distance, n_rows  # the sum of weight * |residual|
    double side  # of 0 on which the quantile lies: -1 or 1, or 0 once it is known
    double lacking  # the weight between 0 and the quantile
    double reach  # from 0, within which it is looked for


@cython.final
cdef class QuantileRows:
    """Rows with `labels` and `weights` [rows, 3]. One thread may use them at a time."""

    cdef const double[:, ::1] labels, weights
    cdef double level
    cdef double[::1] room

    def __cinit__(self, labels, weights, double level):
        if labels.shape != weights.shape or labels.shape[1] != N_LABELS:
            raise ValueError("the inputs differ in shape")
        self.labels, self.weights, self.level = labels, weights, level
        self.room = np.empty(4 * (labels.size + 1))

    def slopes(self, const double[::1] scores):
        """Return each row's weighted gradient, and the total loss."""
        found = np.zeros(len(self.labels))
        cdef double[::1] slopes = found
        cdef double residual, slope, loss = 0, own, level = self.level
        cdef Py_ssize_t row, k
        with nogil:
            for row in range(slopes.shape[0]):
                own = 0
                for k in range(N_LABELS):
                    residual = self.labels[row, k] - scores[row]
                    slope = self.weights[row, k] * (
                        (residual < 0) * (1 - level) - (residual > 0) * level)
                    slopes[row], own = slopes[row] + slope, own - slope * residual
                loss += own
        return found, loss

    def quantiles(self, LeafTable tree not None, const double[::1] scores):
        """Return the quantile of each leaf's residuals in a table of one tree, or 0 for none."""
        found = np.empty(tree.leaves.starts[1])
        cdef double[::1] quantiles = found, tallies = np.empty(len(found) * sizeof(Tally) // 8)
        with nogil:
            self.find(&tree.leaves, 0, &scores[0], <Tally*>&tallies[0], &quantiles[0])
        return found

    def recentre(self, LeafSums sums not None, LeafTable table not None, double[:, :] scores,
                 double rate):
        """Move each tree's leaves in turn by `rate` times their quantiles. The scores follow."""
        cdef double[::1] all_steps = np.empty(sums.left.shape[0])
        cdef double[::1] room = np.empty(sums.most_nodes * sizeof(Tally) // 8)
        cdef Tally* tallies = <Tally*>&room[0]
        cdef Scores view = table.view(scores)
        cdef Py_ssize_t tree, start, i
        cdef double* steps
        with nogil:
            for tree in range(sums.n_trees):
                start, steps = sums.starts[tree], &all_steps[sums.starts[tree]]
                self.find(&table.leaves, tree, view.values, tallies, steps)
                for i in range(sums.starts[tree + 1] - start):
                    # A leaf that few of these rows reach still knows how much it has seen.
                    steps[i] *= rate * (tallies[i].total / sums.hessians[start + i]
                                        if tallies[i].total < sums.hessians[start + i] else 1)
                sums.take_steps(tree, steps)
                table.add_trees(tree, tree + 1, &all_steps[0], view)
                heed_after(32 * table.leaves.n_rows)

    cdef void find(self, const Leaves* table, Py_ssize_t tree, const double* scores,
                   Tally* tallies, double* quantiles) noexcept nogil:
        """Quantiles are mostly near 0, so only the residuals that are near it are sorted."""
        cdef Py_ssize_t i, size = table.starts[tree + 1] - table.starts[tree]
        cdef double wanted
        cdef Tally* leaf
        for i in range(size):
            tallies[i], quantiles[i] = Tally(0, 0, 0, 0, 0, 0, 0, 0), 0
        self.tally(table, tree, scores, tallies)
        for i in range(size):
            leaf, wanted = tallies + i, self.level * tallies[i].total
            if leaf.below >= wanted and leaf.below > 0:
                leaf.side, leaf.lacking = -1, leaf.below - wanted
            elif leaf.total - leaf.above < wanted:
                leaf.side, leaf.lacking = 1, wanted - (leaf.total - leaf.above)
            if leaf.side:  # twice as far as among even residuals, and a few rows more
                leaf.reach = 4 * leaf.distance / leaf.total * (
                    leaf.lacking / (leaf.above if leaf.side > 0 else leaf.below) + 3 / leaf.n_rows)
        self.search(table, tree, scores, tallies, quantiles, 0)
        for i in range(size):
            if tallies[i].side:
                self.search(table, tree, scores, tallies, quantiles, 1)
                break

    cdef void tally(self, const Leaves* table, Py_ssize_t tree, const double* scores,
                    Tally* tallies) noexcept nogil:
        cdef uint32_t[STRIP] leaves
        cdef Py_ssize_t start = 0, count, i, k
        cdef double residual, weight, below, above, total, distance
        cdef Tally* leaf
        while start < table.n_rows:
            count = min(table.n_rows - start, <Py_ssize_t>STRIP)
            read_leaves(table, tree, start, count, leaves)
            for i in range(count):
                below = above = total = distance = 0
                for k in range(N_LABELS):
                    residual = self.labels[start + i, k] - scores[start + i]
                    weight = self.weights[start + i, k]
                    below, above = below + weight * (residual < 0), above + weight * (residual > 0)
                    total, distance = total + weight, distance + weight * fabs(residual)
                leaf = tallies + leaves[i]
                leaf.below, leaf.above = leaf.below + below, leaf.above + above
                leaf.total, leaf.distance = leaf.total + total, leaf.distance + distance
                leaf.n_rows += 1
            start += count

    cdef void search(self, const Leaves* table, Py_ssize_t tree, const double* scores,
                     Tally* tallies, double* quantiles, bint is_beyond) noexcept nogil:
        """Walk out from 0 through the residuals within each leaf's reach, or those beyond it."""
        cdef Entry* entries = <Entry*>&self.room[0]
        cdef const double* labels = &self.labels[0, 0]
        cdef const double* weights = &self.weights[0, 0]
        cdef uint32_t[STRIP] leaves
        cdef Py_ssize_t start = 0, count, i, label, n_found = 0
        cdef double distance, low = 0, high = INFINITY
        cdef Tally* leaf
        while start < table.n_rows:
            count = min(table.n_rows - start, <Py_ssize_t>STRIP)
            read_leaves(table, tree, start, count, leaves)
            for i in range(count):
                leaf = tallies + leaves[i]
                low, high = (leaf.reach, high) if is_beyond else (low, leaf.reach)
                for label in range(N_LABELS * (start + i), N_LABELS * (start + i + 1)):
                    distance = (labels[label] - scores[start + i]) * leaf.side
                    entries[n_found].weight = label
                    n_found += (low < distance) & (distance <= high)
            start += count
        for i in range(n_found):
            label = <Py_ssize_t>entries[i].weight
            entries[i].key = key_of(fabs(labels[label] - scores[label // N_LABELS]))
        entries = sort_entries(entries, entries + n_found, n_found)
        for i in range(n_found):
            label = <Py_ssize_t>entries[i].weight
            read_leaves(table, tree, label // N_LABELS, 1, leaves)
            leaf = tallies + leaves[0]
            if leaf.side and weights[label] > 0:
                quantiles[leaves[0]] = labels[label] - scores[label // N_LABELS]
                leaf.lacking -= weights[label]
                if leaf.lacking < 0 or (leaf.lacking == 0 and leaf.side > 0):
                    leaf.side = 0
