"""Folds rows into a page of keys, or merges other keys into it, in one call."""
cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport Scratch, real, reserve
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.sorting cimport Entry, key_of
from ogive._kernels.sketch.fold cimport Fold
from ogive._kernels.sketch.insertion cimport Inserter
from ogive._kernels.sketch.moments cimport Weighed, combined, measure_rows
from ogive._kernels.sketch.pages cimport KEYS, Head, Page, Writer
from ogive._kernels.sketch.refine cimport Refinement
from ogive._kernels.sketch.rows cimport Rows
from ogive._kernels.sketch.summary cimport (
    Accuracy, Excess, Pivot, Summary, as_accuracy, copy_pivots, exact_capacity, finite_weight,
    measure, prune, unite, weighed,
)

import numpy as np

cdef enum:
    SORTED_ROWS = 1024  # up to here, sorting the rows of an exact summary beats tallying them
    BLOCK_ROWS = 80 * 1024
    AHEAD = 24  # rows between a prefetch and its use


def order_rows(const int32_t[::1] numbers, Py_ssize_t n_pages):
    """Return where each page's rows start, and the rows page after page, but for those of -1.

    Each is the row times KEYS, plus its key's place on the page.
    """
    if numbers.shape[0] > 2 ** 32 // KEYS:
        raise ValueError("there are too many rows")
    cdef int64_t[::1] starts = np.zeros(n_pages + 2, np.int64)
    cdef uint32_t[::1] rows = np.empty(numbers.shape[0], np.uint32)
    cdef int64_t* ends = &starts[1]
    cdef Py_ssize_t row, page
    cdef uint32_t number
    with nogil:
        for row in range(numbers.shape[0]):
            if (number := <uint32_t>numbers[row]) < n_pages * KEYS:
                ends[number // KEYS + 1] += 1
        for page in range(n_pages):
            ends[page + 1] += ends[page]
        for row in range(numbers.shape[0]):
            if (number := <uint32_t>numbers[row]) < n_pages * KEYS:
                rows[ends[number // KEYS]] = <uint32_t>row * KEYS + number % KEYS
                ends[number // KEYS] += 1
    return np.asarray(starts[: n_pages + 1]), np.asarray(rows[: starts[n_pages]])


@cython.final
cdef class Segments:
    """The memory for that work. Reusable, by one thread at a time."""

    cdef Accuracy accuracy
    cdef Writer writer
    cdef Fold folder
    cdef Inserter inserter
    cdef Refinement refinement
    cdef Summary summary  # of the key in hand; its pivots are those of `own`
    cdef Scratch own, other, both, values, weights, batches

    def __cinit__(self, accuracy):
        self.accuracy, self.writer, self.folder = as_accuracy(accuracy), Writer(), Fold()
        self.refinement, self.summary = self.folder.refinement, Summary()
        self.refinement.start(self.summary, self.accuracy)
        self.inserter = Inserter(accuracy)

    def __dealloc__(self):
        free(self.own.data)
        free(self.other.data)
        free(self.both.data)
        free(self.values.data)
        free(self.weights.data)
        free(self.batches.data)

    def fold(self, Page page not None, const uint32_t[::1] rows, const real[:] values,
             const double[::1] weights):
        """Return the page with its `rows`, as `order_rows` gives them, of positive weight."""
        cdef Py_ssize_t key, start, count, n_rows = rows.shape[0]
        cdef bint weighted = weights is not None
        cdef double* kept_values = <double*>reserve(&self.values, n_rows * sizeof(double))
        cdef double* kept_weights = <double*>reserve(&self.weights, weighted * n_rows * 8)
        cdef Py_ssize_t[KEYS + 2] starts
        cdef Head head
        if weighted and weights.shape[0] != values.shape[0]:
            raise ValueError("there must be a weight for each value")
        self.writer.begin()
        try:
            with nogil:
                gather(rows, values, &weights[0] if weighted else NULL, NULL, starts, kept_values,
                       kept_weights, NULL)
                for key in range(KEYS):
                    if (start := starts[key]) == starts[key + 1]:
                        self.writer.copy(page, key)
                        continue
                    head = page.heads[key]
                    self.take(page.unpack(key, &self.own), head.size)
                    while count := min(starts[key + 1] - start, <Py_ssize_t>BLOCK_ROWS):
                        self.absorb(&head, kept_values + start,
                                    kept_weights + start if weighted else NULL, count)
                        if (start := start + count) < starts[key + 1]:
                            reserve(&self.own, self.refinement.size * sizeof(Pivot))
                            copy_pivots(<Pivot*>self.own.data, self.refinement.pivots,
                                        self.refinement.size)
                            self.take(<Pivot*>self.own.data, self.refinement.size)
                    self.writer.write(head, self.refinement.pivots, self.refinement.size)
        finally:
            self.summary.pivots = NULL  # which it would free
        return self.writer.finish()

    def insert(self, Page page not None, const uint32_t[::1] rows, const double[:] values,
               const double[::1] weights, const int32_t[::1] batches):
        """As `fold`, but row by row: see insertion.pyx. `batches` numbers each row's batch."""
        cdef Py_ssize_t key, n_rows = rows.shape[0]
        cdef bint weighted = weights is not None
        cdef double* kept_values = <double*>reserve(&self.values, n_rows * sizeof(double))
        cdef double* kept_weights = <double*>reserve(&self.weights, weighted * n_rows * 8)
        cdef int32_t* kept_batches = <int32_t*>reserve(&self.batches, n_rows * sizeof(int32_t))
        cdef Py_ssize_t[KEYS + 2] starts
        if batches.shape[0] != values.shape[0] or (
                weighted and weights.shape[0] != values.shape[0]):
            raise ValueError("there must be a weight and a batch for each value")
        self.writer.begin()
        with nogil:
            gather(rows, values, &weights[0] if weighted else NULL, &batches[0], starts,
                   kept_values, kept_weights, kept_batches)
            for key in range(KEYS):
                if starts[key] == starts[key + 1]:
                    self.writer.copy(page, key)
                else:
                    self.insert_key(page, key, kept_values + starts[key],
                                    kept_weights + starts[key] if weighted else NULL,
                                    kept_batches + starts[key], starts[key + 1] - starts[key])
        return self.writer.finish()

    def merge(self, Page page not None, tuple others not None, const int32_t[::1] numbers):
        """Return the page with, for each key, the summary of that number among `others`, or -1."""
        cdef (PyObject*)[KEYS] sources
        cdef Py_ssize_t key
        if numbers.shape[0] != KEYS:
            raise ValueError("there must be a number for each key")
        for key in range(KEYS):
            if numbers[key] >= len(others) * KEYS:
                raise IndexError("there is no such key")
            sources[key] = NULL
            if numbers[key] >= 0:
                sources[key] = <PyObject*><Page?>others[numbers[key] // KEYS]
        self.writer.begin()
        with nogil:
            for key in range(KEYS):
                if sources[key] == NULL:
                    self.writer.copy(page, key)
                else:
                    self.merge_key(page, key, <Page>sources[key], numbers[key] % KEYS)
        return self.writer.finish()

    cdef void take(self, Pivot* pivots, Py_ssize_t size) noexcept nogil:
        self.summary.pivots, self.summary.size = pivots, size
        self.summary.measures = measure(pivots, size)
        self.refinement.restart()

    cdef int absorb(self, Head* head, const double* values, const double* weights,
                    Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, present = 0
        cdef Entry* entries
        cdef bint is_sorted = count <= SORTED_ROWS and not self.summary.measures.widest
        if not is_sorted:
            present = count - self.folder.absorb_doubles(values, weights, count)
        else:
            entries = self.refinement.make_entries(count)
            for i in range(count):
                entries[present] = Entry(key_of(values[i]), weights[i] if weights else 1)
                present += values[i] == values[i]
            self.refinement.insert_entries(present)
            self.refinement.arrived = measure_rows(values, True, weights, count)
        if not is_sorted or self.refinement.size > exact_capacity(self.accuracy.epsilon):
            self.refinement.thin_out()
        self.summary.moments = head.moments
        head.moments = combined(weighed(self.summary), self.refinement.arrived).moments
        head.count += present
        head.missing += count - present
        return 0

    cdef int insert_key(self, Page page, Py_ssize_t key, const double* values,
                        const double* weights, const int32_t* batches,
                        Py_ssize_t count) except -1 nogil:
        cdef Head head = page.heads[key]
        cdef int64_t* ends = <int64_t*>reserve(&self.both, count * sizeof(int64_t))
        cdef Py_ssize_t row, n_batches = 0
        for row in range(1, count + 1):
            ends[n_batches] = row
            n_batches += row == count or batches[row] != batches[row - 1]
        self.inserter.count, self.inserter.missing = head.count, head.missing
        self.inserter.moments = head.moments
        self.inserter.begin(page.pivots(key, &self.own), head.size, page.plan(key))
        self.inserter.add(Rows(values, True, weights, count), ends, NULL, n_batches)
        head.count, head.missing = self.inserter.count, self.inserter.missing
        head.moments = self.inserter.moments
        self.inserter.write_plan(self.writer.write_planned(
            head, self.inserter.pivots, self.inserter.size, not self.inserter.is_exact))
        return 0

    cdef int merge_key(self, Page page, Py_ssize_t key, Page other,
                       Py_ssize_t other_key) except -1 nogil:
        cdef Head head = page.heads[key], theirs = other.heads[other_key]
        cdef const Pivot* left = page.pivots(key, &self.own)
        cdef const Pivot* right = other.pivots(other_key, &self.other)
        cdef Py_ssize_t size = <Py_ssize_t>head.size + theirs.size
        cdef Pivot* both = <Pivot*>reserve(&self.both, size * sizeof(Pivot))
        size = unite(left, head.size, right, theirs.size, both)
        if head.size and theirs.size:
            size = prune(both, size, self.accuracy, Excess(0, 0), None)
        head.moments = combined(Weighed(head.moments, finite_total(left, head.size)),
                                Weighed(theirs.moments, finite_total(right, theirs.size))).moments
        head.count += theirs.count
        head.missing += theirs.missing
        return self.writer.write(head, both, size)


cdef void gather(const uint32_t[::1] rows, const real[:] values, const double* weights,
                 const int32_t* batches, Py_ssize_t* starts, double* kept_values,
                 double* kept_weights, int32_t* kept_batches) noexcept nogil:
    """Copy a page's rows key after key, and write where each key's rows start."""
    cdef Py_ssize_t key, i, place, n_rows = rows.shape[0]
    memset(starts, 0, (KEYS + 2) * sizeof(Py_ssize_t))
    for i in range(n_rows):
        starts[rows[i] % KEYS + 2] += 1
    for key in range(KEYS):
        starts[key + 2] += starts[key + 1]
    for i in range(n_rows):
        prefetch(&values[rows[min(i + AHEAD, n_rows - 1)] // KEYS])
        place = starts[rows[i] % KEYS + 1]
        starts[rows[i] % KEYS + 1] = place + 1
        kept_values[place] = values[rows[i] // KEYS]
        if weights:
            kept_weights[place] = weights[rows[i] // KEYS]
        if batches:
            kept_batches[place] = batches[rows[i] // KEYS]


cdef inline double finite_total(const Pivot* pivots, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += pivots[i].weight + pivots[i].between
    return finite_weight(pivots, size, total)
