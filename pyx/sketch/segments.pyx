"""Folds rows into pages of keys, or merges other keys into them, many pages in one call."""
cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport Scratch, real, reserve
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.simd cimport current_tier
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries
from ogive._kernels.sketch.fold cimport Fold
from ogive._kernels.sketch.insertion cimport Inserter
from ogive._kernels.sketch.moments cimport Weighed, combined, measure_rows
from ogive._kernels.sketch.pages cimport KEYS, Head, Page, Writer, new_pages, page_at
from ogive._kernels.sketch.refine cimport Refinement
from ogive._kernels.sketch.rows cimport Rows
from ogive._kernels.sketch.summary cimport (
    Accuracy, Excess, Pivot, Summary, as_accuracy, copy_pivots, exact_capacity, finite_weight,
    measure, prune, unite, weighed,
)

cdef extern from "sketch/sorting_network.h" nogil:
    enum:
        RUNS "OGIVE_RUNS"
        # Up to here, sorting the rows of an exact summary beats tallying them.
        SORTED_ROWS "OGIVE_LONGEST_RUN"
    void sort_runs "ogive_sort_runs"(int tier, double** runs, const ptrdiff_t* sizes)

cdef enum:
    BLOCK_ROWS = 80 * 1024
    AHEAD = 32  # rows between a prefetch and its use
    STRIP = 256
    UNROLLED = 8  # rows that are read before any is stored, so that they wait for no store

# A page's rows, key after key.
cdef struct Gathered:
    double* values
    double* weights  # or NULL
    int32_t* batches  # or NULL
    Py_ssize_t[KEYS + 2] starts  # of each key's rows

# A key's new values, where they are few and unweighted, and its summary stays exact.
cdef struct Run:
    double* values  # sorted, less the missing ones; or NULL for any other key
    Py_ssize_t size
    Weighed weighed


def count_rows(const int32_t[::1] numbers, int64_t[::1] counts):
    """Add each row to the count of its key's page, but for those of -1."""
    cdef Py_ssize_t row, n_keys = counts.shape[0] * KEYS
    cdef uint32_t number
    with nogil:
        for row in range(numbers.shape[0]):
            if (number := <uint32_t>numbers[row]) < n_keys:
                counts[number // KEYS] += 1


def place_rows(const int32_t[::1] numbers, Py_ssize_t first, int64_t[::1] ends, uint32_t[::1] out):
    """Write the rows that `count_rows` counted at their pages' `ends`, which it moves on.

    Each is the row, counted from `first`, times KEYS, plus its key's place on the page.
    """
    if first + numbers.shape[0] > 2 ** 32 // KEYS:
        raise ValueError("there are too many rows")
    if not out.shape[0]:
        return
    cdef Py_ssize_t k, row = 0, n_keys = ends.shape[0] * KEYS
    cdef uint32_t[UNROLLED] ahead
    with nogil:
        while row + UNROLLED <= numbers.shape[0]:
            for k in range(UNROLLED):
                ahead[k] = <uint32_t>numbers[row + k]
            for k in range(UNROLLED):
                place_row(ahead[k], first + row + k, n_keys, &ends[0], &out[0])
            row += UNROLLED
        for k in range(row, numbers.shape[0]):
            place_row(<uint32_t>numbers[k], first + k, n_keys, &ends[0], &out[0])


cdef inline void place_row(uint32_t number, Py_ssize_t row, Py_ssize_t n_keys, int64_t* ends,
                           uint32_t* out) noexcept nogil:
    cdef int64_t place
    if number < n_keys:
        place = ends[number // KEYS]
        ends[number // KEYS] = place + 1
        out[place] = <uint32_t>row * KEYS + number % KEYS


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

    def fold(self, tuple pages not None, const int64_t[::1] places, const int64_t[::1] page_starts,
             const uint32_t[::1] rows, const real[:] values, const double[::1] weights,
             const int32_t[::1] batches=None):
        """Return the pages at these places, with their `rows`, as `place_rows` wrote them.

        Weights are positive. If `batches` numbers each row's batch, the rows are inserted one by
        one: see insertion.pyx.
        """
        cdef bint weighted = weights is not None, inserts = batches is not None
        if (weighted and weights.shape[0] != values.shape[0]) or (
                inserts and batches.shape[0] != values.shape[0]):
            raise ValueError("there must be a weight and a batch for each value")
        cdef tuple result = new_pages(places.shape[0])
        cdef Py_ssize_t i, first, n_rows
        cdef Gathered own
        try:
            with nogil:
                for i in range(places.shape[0]):
                    first = page_starts[places[i]]
                    n_rows = page_starts[places[i] + 1] - first
                    own.values = <double*>reserve(&self.values, 8 * n_rows)
                    own.weights = <double*>reserve(&self.weights, 8 * n_rows) if weighted else NULL
                    own.batches = <int32_t*>reserve(&self.batches, 4 * n_rows) if inserts else NULL
                    gather(&rows[first], n_rows, values, &weights[0] if weighted else NULL,
                           &batches[0] if inserts else NULL, &own)
                    self.writer.begin(<Page>page_at(result, i))
                    self.fold_page(<Page>page_at(pages, places[i]), &own)
                    self.writer.finish()
        finally:
            self.summary.pivots = NULL  # which it would free
        return result

    def summary_with(self, Page page not None, Py_ssize_t key, const double[::1] values,
                     const double[::1] weights, const int32_t[::1] batches):
        """The Summary that `fold` would give one key for these batches. No other key is copied."""
        cdef Py_ssize_t count = values.shape[0]
        if not (0 <= key < KEYS and 0 < count == batches.shape[0]
                and (weights is None or weights.shape[0] == count)):
            raise ValueError("there must be a key, and a weight and a batch for each value")
        cdef const double* own_weights = NULL
        if weights is not None:
            own_weights = &weights[0]
        cdef Page alone = Page()
        with nogil:
            self.writer.begin(alone)
            self.insert_key(page, key, &values[0], own_weights, &batches[0], count)
            self.writer.finish()
        return alone.summary(0)

    def merge(self, tuple pages not None, const int64_t[::1] places, tuple others not None,
              const int32_t[:, ::1] numbers):
        """Return the pages at these places, with summaries among `others` merged into their keys.

        `numbers` is [pages, KEYS], and gives the other key for each of these, or -1.
        """
        if numbers.shape[0] != len(pages) or numbers.shape[1] != KEYS:
            raise ValueError("there must be a number for each key")
        cdef tuple result = new_pages(places.shape[0])
        cdef Py_ssize_t i, key, number
        with nogil:
            for i in range(places.shape[0]):
                self.writer.begin(<Page>page_at(result, i))
                for key in range(KEYS):
                    if (number := numbers[places[i], key]) < 0:
                        self.writer.copy(<Page>page_at(pages, places[i]), key)
                    else:
                        self.merge_key(<Page>page_at(pages, places[i]), key,
                                       <Page>page_at(others, number // KEYS), number % KEYS)
                self.writer.finish()
        return result

    cdef int fold_page(self, Page page, const Gathered* rows) except -1 nogil:
        cdef Run[KEYS] runs
        cdef Py_ssize_t key, start, count
        cdef const double* weights
        cdef bint has_runs = not (rows.weights or rows.batches)
        if has_runs:
            find_runs(page, rows.starts, rows.values, exact_capacity(self.accuracy.epsilon), runs)
        for key in range(KEYS):
            start, count = rows.starts[key], rows.starts[key + 1] - rows.starts[key]
            weights = rows.weights + start if rows.weights else NULL
            if not count:
                self.writer.copy(page, key)
            elif rows.batches:
                self.insert_key(page, key, rows.values + start, weights, rows.batches + start,
                                count)
            elif has_runs and runs[key].values:
                self.add_run(page, key, runs[key], count)
            else:
                self.fold_key(page, key, rows.values + start, weights, count)
        return 0

    cdef int fold_key(self, Page page, Py_ssize_t key, const double* values, const double* weights,
                      Py_ssize_t n_rows) except -1 nogil:
        cdef Head head = page.heads[key]
        cdef Py_ssize_t count, start = 0
        self.take(page.unpack(key, &self.own), head.size)
        while count := min(n_rows - start, <Py_ssize_t>BLOCK_ROWS):
            self.absorb(&head, values + start, weights + start if weights else NULL, count)
            if (start := start + count) < n_rows:
                reserve(&self.own, self.refinement.size * sizeof(Pivot))
                copy_pivots(<Pivot*>self.own.data, self.refinement.pivots, self.refinement.size)
                self.take(<Pivot*>self.own.data, self.refinement.size)
        return self.writer.write(head, self.refinement.pivots, self.refinement.size)

    cdef int add_run(self, Page page, Py_ssize_t key, Run run, Py_ssize_t n_rows) except -1 nogil:
        """Write what `fold_key` would make of these rows."""
        cdef Head head = page.heads[key]
        cdef const Pivot* known = NULL
        cdef Py_ssize_t i, size = 0, n_repeats = 0
        cdef double weight = 0
        if head.size:
            known = page.pivots(key, &self.own)
            weight = finite_weight(known, head.size, measure(known, head.size).total)
        head.moments = combined(Weighed(head.moments, weight), run.weighed).moments
        head.count += run.size
        head.missing += n_rows - run.size
        for i in range(1, run.size):
            n_repeats += run.values[i] == run.values[i - 1]
        if not (head.size or n_repeats):
            head.size, head.width, head.has_plan = <int32_t>run.size, 1, False
            memcpy(self.writer.add(head), run.values, run.size * sizeof(double))
            return 0
        cdef Pivot* new = <Pivot*>reserve(&self.other, run.size * sizeof(Pivot))
        cdef Py_ssize_t first = 0  # of the values that equal this one
        cdef bint is_new
        for i in range(run.size):
            is_new = i == 0 or run.values[i] != run.values[i - 1]
            size, first = size + is_new, i if is_new else first
            new[size - 1] = Pivot(run.values[i], i + 1 - first, 0, 0)
        cdef Pivot* both = <Pivot*>reserve(&self.both, (head.size + size) * sizeof(Pivot))
        return self.writer.write(head, both, unite(known, head.size, new, size, both))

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


cdef void find_runs(Page page, const Py_ssize_t* starts, double* values, double capacity,
                    Run* runs) noexcept nogil:
    """Describe each key's run, and sort its values in place."""
    cdef Entry[2 * KEYS] by_size
    cdef Py_ssize_t key, i, count, n_runs = 0
    cdef Run* run
    for key in range(KEYS):
        run, count = runs + key, starts[key + 1] - starts[key]
        run.values = NULL
        if not (0 < count <= SORTED_ROWS and page.heads[key].width < 4
                and page.heads[key].size + count <= capacity):
            continue
        run.values, run.size = values + starts[key], count
        run.weighed = measure_rows(run.values, True, NULL, count)
        if run.weighed.weight < count:  # which leaves out the missing and the infinite values
            run.size = 0
            for i in range(count):
                run.values[run.size] = run.values[i]
                run.size += run.values[i] == run.values[i]
        by_size[n_runs] = Entry(run.size, key)
        n_runs += 1
    # Runs that are sorted together all take as long as the longest.
    cdef const Entry* order = sort_entries(by_size, by_size + KEYS, n_runs)
    cdef (double*)[RUNS] lanes
    cdef ptrdiff_t[RUNS] sizes
    while n_runs:
        for i in range(RUNS):
            lanes[i], sizes[i] = NULL, 0
            if n_runs:
                n_runs -= 1
                run = runs + <Py_ssize_t>order[n_runs].weight
                lanes[i], sizes[i] = run.values, run.size
        sort_runs(current_tier(), lanes, sizes)


cdef void gather(const uint32_t* rows, Py_ssize_t n_rows, const real[:] values,
                 const double* weights, const int32_t* batches, Gathered* out) noexcept nogil:
    cdef Py_ssize_t key, i, count
    cdef Py_ssize_t* starts = out.starts
    memset(starts, 0, (KEYS + 2) * sizeof(Py_ssize_t))
    for i in range(n_rows):
        starts[rows[i] % KEYS + 2] += 1
    for key in range(KEYS):
        starts[key + 2] += starts[key + 1]
    # Each load waits for the addresses of all earlier stores, so the loads from afar come first.
    cdef double[STRIP] fetched
    cdef Py_ssize_t[STRIP] places
    cdef double* kept = out.values
    while count := min(n_rows, <Py_ssize_t>STRIP):
        for i in range(count):
            fetched[i] = values[rows[i] // KEYS]
        for i in range(count):
            key = rows[i] % KEYS + 1
            places[i] = starts[key]
            starts[key] = places[i] + 1
        for i in range(count):
            kept[places[i]] = fetched[i]
        for i in range(count if weights else 0):
            prefetch(weights + rows[min(i + AHEAD, n_rows - 1)] // KEYS)
            out.weights[places[i]] = weights[rows[i] // KEYS]
        for i in range(count if batches else 0):
            prefetch(batches + rows[min(i + AHEAD, n_rows - 1)] // KEYS)
            out.batches[places[i]] = batches[rows[i] // KEYS]
        rows, n_rows = rows + count, n_rows - count


cdef inline double finite_total(const Pivot* pivots, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += pivots[i].weight + pivots[i].between
    return finite_weight(pivots, size, total)
