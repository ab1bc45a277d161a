"""Many columns' refinements, going through each round together while a GPU tallies their rows.

Each step takes a slice of the columns and holds no GIL, so threads may share out the columns.
"""
cimport cython
from cpython.ref cimport PyObject
from libc.math cimport isinf
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport Scratch, allocate, real, reserve
from ogive._kernels.base.search_trees cimport tree_key, write_tree
from ogive._kernels.base.sorting cimport Entry, key_of
from ogive._kernels.sketch.moments cimport Moments, Weighed
from ogive._kernels.sketch.refine cimport Refinement
from ogive._kernels.sketch.summary cimport Summary, as_accuracy, fits_float32

import numpy as np

ctypedef fused tally:
    uint32_t
    double

cdef struct Column:
    PyObject* refinement
    PyObject* result
    Scratch refused
    int64_t size  # of pivots
    int64_t n_samples  # that the refused rows should give, or 0 if none were refused
    int64_t n_bounds  # pivots beside a refused gap
    int64_t missing


@cython.final
cdef class Rounds:
    cdef Column* columns
    cdef Py_ssize_t n_columns
    cdef list refinements
    cdef readonly list summaries  # which `finish` fills
    cdef readonly bint fit_float32

    def __cinit__(self, summaries, accuracy):
        cdef Refinement refinement
        cdef Summary summary
        self.columns = <Column*>allocate(len(summaries) * sizeof(Column))
        self.refinements, self.summaries, self.fit_float32 = [], [], True
        for summary in summaries:
            refinement, result = Refinement(), Summary()
            refinement.start(summary, as_accuracy(accuracy))
            self.refinements.append(refinement)
            self.summaries.append(result)
            self.fit_float32 = self.fit_float32 and fits_float32(summary)
            self.columns[self.n_columns] = Column(<PyObject*>refinement, <PyObject*>result,
                                                  Scratch(NULL, 0), summary.size, 0, 0, 0)
            self.n_columns += 1

    def __dealloc__(self):
        for place in range(self.n_columns):
            free(self.columns[place].refused.data)
        free(self.columns)

    def sizes(self):
        return np.array([self.columns[i].size for i in range(self.n_columns)], np.int64)

    def refusals(self):
        """Each column's samples wanted, and its pivots beside refused gaps."""
        places = range(self.n_columns)
        return (np.array([self.columns[i].n_samples for i in places], np.int64),
                np.array([self.columns[i].n_bounds for i in places], np.int64))

    def write_trees(self, slice columns, const int64_t[::1] sizes, tree_key[:, ::1] trees):
        """Write the tree of each column's pivots, or an empty one where `sizes` has 0."""
        cdef Py_ssize_t i, start = columns.start, stop = columns.stop
        with nogil:
            for i in range(start, stop):
                write_tree(<const double*>(<Refinement>self.columns[i].refinement).pivots, 4,
                           sizes[i], &trees[i, 0], trees.shape[1])

    def absorb(self, slice columns, const int64_t[::1] lengths, const int64_t[::1] starts,
               const tally[::1] tallies):
        """Take the slots of each column that had rows, which begin at its place in `starts`."""
        cdef Py_ssize_t i, start = columns.start, stop = columns.stop
        cdef Scratch room = Scratch(NULL, 0)
        try:
            with nogil:
                for i in range(start, stop):
                    self.columns[i].n_samples = self.columns[i].n_bounds = 0
                    if lengths[i]:
                        absorb_slots(self.columns + i, &tallies[starts[i]], &room)
        finally:
            free(room.data)

    def write_bounds(self, slice columns, tree_key[:, ::1] trees, uint8_t[:, ::1] wanted):
        """Write trees of the pivots beside refused gaps alone, and flag those gaps among theirs."""
        cdef Py_ssize_t i, start = columns.start, stop = columns.stop
        cdef double* bounds = <double*>allocate(trees.shape[1] * sizeof(double))
        with nogil:
            for i in range(start, stop):
                if self.columns[i].n_samples:
                    list_bounds(self.columns + i, bounds, &wanted[i, 0])
                write_tree(bounds, 1, self.columns[i].n_bounds, &trees[i, 0], trees.shape[1])
        free(bounds)

    def insert(self, slice columns, const int64_t[::1] starts, const int64_t[::1] counts,
               const real[::1] values, const double[::1] weights, double weight):
        """Add values as pivots, skipping NaN. Without `weights`, each weighs `weight`: if that
        is 0, the next tallies must supply their weights."""
        cdef Py_ssize_t i, start = columns.start, stop = columns.stop
        cdef Refinement lender = Refinement()
        cdef bint weighted = weights is not None
        with nogil:
            for i in range(start, stop):
                if counts[i]:
                    insert_values(self.columns + i, lender, &values[starts[i]],
                                  &weights[starts[i]] if weighted else NULL, weight, counts[i])

    def landmarks(self):
        """For each column, a value from its middle and its largest finite magnitude."""
        cdef Refinement refinement
        cdef double[:, ::1] found = np.zeros((self.n_columns, 2))
        cdef Py_ssize_t i, first, stop
        for i, refinement in enumerate(self.refinements):
            first, stop = 0, refinement.size
            first += first < stop and isinf(refinement.pivots[first].value) != 0
            stop -= first < stop and isinf(refinement.pivots[stop - 1].value) != 0
            if first < stop:
                found[i, 0] = refinement.pivots[(first + stop) // 2].value
                found[i, 1] = max(-refinement.pivots[first].value,
                                  refinement.pivots[stop - 1].value)
        return np.asarray(found)

    def set_moments(self, const double[:, :] rows):
        """Take the block's mean, its residue, its standard deviation and its weight."""
        cdef Refinement refinement
        cdef Py_ssize_t i
        for i, refinement in enumerate(self.refinements):
            refinement.arrived = Weighed(Moments(rows[i, 0], rows[i, 1], rows[i, 2]), rows[i, 3])

    def finish(self, slice columns, int64_t rows):
        """Fill the new summaries, of a block that had so many rows of positive weight."""
        cdef Py_ssize_t i, start = columns.start, stop = columns.stop
        with nogil:
            for i in range(start, stop):
                finish_column(<Refinement>self.columns[i].refinement,
                              <Summary>self.columns[i].result, rows, self.columns[i].missing)


cdef int absorb_slots(Column* column, const tally* slots, Scratch* room) except -1 nogil:
    cdef Py_ssize_t i, size = column.size, n_slots = 2 * size + 2
    cdef double* tallies = <double*>reserve(room, n_slots * sizeof(double))
    cdef uint8_t* refused = <uint8_t*>reserve(&column.refused, n_slots)
    for i in range(n_slots):
        tallies[i] = slots[i]
    column.missing += <int64_t>tallies[n_slots - 1]
    column.n_samples = (<Refinement>column.refinement).absorb_tallies(tallies, refused)
    if column.n_samples:
        for i in range(size):
            column.n_bounds += refused[i] | refused[i + 1]
    return 0


cdef void list_bounds(const Column* column, double* bounds, uint8_t* wanted) noexcept nogil:
    cdef const uint8_t* refused = <const uint8_t*>column.refused.data
    cdef Py_ssize_t i, count = 0
    for i in range(column.size):
        if refused[i] or refused[i + 1]:
            bounds[count] = (<Refinement>column.refinement).pivots[i].value
            wanted[count] = refused[i]
            count += 1
    wanted[count] = refused[column.size]


cdef int insert_values(Column* column, Refinement lender, const real* values,
                       const double* weights, double weight, Py_ssize_t count) except -1 nogil:
    cdef Entry* entries = lender.make_entries(count)
    cdef Py_ssize_t i, kept = 0
    for i in range(count):
        entries[kept] = Entry(key_of(values[i]), weights[i] if weights else weight)
        kept += values[i] == values[i]
    swap_room(<Refinement>column.refinement, lender)
    (<Refinement>column.refinement).insert_entries(kept)
    swap_room(<Refinement>column.refinement, lender)
    column.size = (<Refinement>column.refinement).size
    return 0


cdef void swap_room(Refinement first, Refinement second) noexcept nogil:
    """Columns take turns with one set of scratch memory: fresh pages cost more than the work."""
    first.entries, second.entries = second.entries, first.entries
    first.arrivals, second.arrivals = second.arrivals, first.arrivals
    first.spare, second.spare = second.spare, first.spare


cdef int finish_column(Refinement refinement, Summary result, int64_t rows,
                       int64_t missing) except -1 nogil:
    refinement.finish_into(result, rows - missing, missing)
    free(refinement.current.data)  # for the next column's summary to reuse
    refinement.current = Scratch(NULL, 0)
    return 0
