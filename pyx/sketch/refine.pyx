"""A summary taking in one block of rows, whoever tallies them: the CPU or a GPU.

The caller repeats three steps. It tallies the rows on the pivots; `absorb` takes the tallies that
fit the budget and refuses the gaps that do not; the caller inserts a sample of the refused rows as
pivots of no weight, and goes on with those rows alone. When few are left, it inserts them all,
with their weights. Most rows are therefore never sorted, whatever their order.

With m pivots, tallies have 2m + 2 slots: the gap before each pivot, the gap after the last, the
weight on each pivot, and the missing values.
"""
cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport Scratch, reserve
from ogive._kernels.base.interrupts cimport heed_after
from ogive._kernels.base.sorting cimport Entry, add_repeats, sort_interruptibly, value_of
from ogive._kernels.sketch.moments cimport combined, no_rows
from ogive._kernels.sketch.summary cimport (
    Accuracy, Pivot, Scale, Summary, budget_for, clear, copy_pivots, exact_capacity, excess_of,
    gap_before, prune, read_scale, set_apart, tail_budget, unite, weighed,
)

# A gap is split once it has spent this share of the budget that doubt has left.
cdef double SPLIT_SHARE = 0.4
# Samples for each budget's worth of refused weight: about three for each pivot that pruning keeps.
cdef double SAMPLES_PER_BUDGET = 12


@cython.final
cdef class Refinement:
    """Reusable, by one thread at a time. The summary it starts from is left unchanged."""

    def __dealloc__(self):
        free(self.current.data)
        free(self.spare.data)
        free(self.entries.data)
        free(self.arrivals.data)
        free(self.above.data)

    cdef start(self, Summary summary, Accuracy accuracy):
        self.origin, self.accuracy = summary, accuracy
        self.restart()

    cdef void restart(self) noexcept nogil:
        """Begin again from `origin`, which may have been refilled."""
        self.pivots, self.size = self.origin.pivots, self.origin.size
        self.excess = excess_of(self.origin.measures, self.accuracy.epsilon)
        self.gapless = self.origin.measures.widest == 0
        self.split = False
        self.arrived = no_rows()

    cdef Summary finish(self, int64_t count, int64_t missing):
        """Prune, and return the new summary, with these many more rows counted and missing."""
        cdef Summary summary = Summary()
        with nogil:
            self.finish_into(summary, count, missing)
        return summary

    cdef int finish_into(self, Summary summary, int64_t count, int64_t missing) except -1 nogil:
        summary.count = self.origin.count + count
        summary.missing = self.origin.missing + missing
        summary.moments = combined(weighed(self.origin), self.arrived).moments
        self.thin_out()
        return summary.fill(self.pivots, self.size)

    cdef int thin_out(self) except -1 nogil:
        self.size = prune(self.writable(), self.size, self.accuracy, self.excess, self.origin)
        return 0

    cdef Pivot* writable(self) except NULL nogil:
        cdef Pivot* pivots = <Pivot*>self.current.data
        if pivots == NULL or self.pivots != pivots:
            pivots = <Pivot*>reserve(&self.current, self.size * sizeof(Pivot))
            copy_pivots(pivots, self.pivots, self.size)
            self.pivots = pivots
        return pivots

    cdef Py_ssize_t absorb_tallies(self, const double* tallies, uint8_t* refused) except -1 nogil:
        cdef Pivot* pivots = self.writable()
        cdef Py_ssize_t i, size = self.size, n_refused = 0
        cdef const double* on_pivots = tallies + size + 1
        cdef double capacity = exact_capacity(self.accuracy.epsilon)
        cdef bint exact = self.gapless and size <= capacity

        # A gap's whole tally might be one heavy value. Assuming it is gives a budget that later
        # rounds can only raise, so a gap accepted now stays within it.
        cdef Scale scale
        cdef double rest
        clear(&scale)
        rest = set_apart(&scale, tallies[size])
        for i in range(size):
            pivots[i].weight += on_pivots[i]
            rest += pivots[i].between + set_apart(&scale, pivots[i].weight) + set_apart(
                &scale, tallies[i])
        cdef double widest = budget_for(
            read_scale(&scale, rest, 0), self.accuracy.epsilon, self.excess)
        cdef const double* above = self.weights_above(tallies) if self.accuracy.tails else NULL

        heed_after(size)
        cdef double gap, doubt, samples = 0, budget = widest, below = tallies[0]
        memset(refused, 0, 2 * size + 2)
        for i in range(size + 1):
            gap = gap_before(pivots + i) if i < size else 0
            if above and 0 < i < size:
                below += pivots[i - 1].weight
                budget = min(widest, tail_budget(self.accuracy, below, above[i] - pivots[i].doubt))
                below += pivots[i].between + tallies[i]
            if 0 < i < size and not exact:
                # Every part of a split gap starts as wide as the whole was.
                doubt = gap if self.split else min(pivots[i - 1].doubt, pivots[i].doubt)
                if gap + tallies[i] <= doubt + SPLIT_SHARE * (budget - doubt):
                    pivots[i].between += tallies[i]
                    continue
            if tallies[i] > 0:
                refused[i] = True
                n_refused += 1
                samples += SAMPLES_PER_BUDGET * (tallies[i] / max(budget - gap, 0.0))
        self.gapless = exact
        if not n_refused:
            return 0
        return <Py_ssize_t>min(samples, 3 * capacity, 1e15) + 3 * n_refused

    cdef const double* weights_above(self, const double* tallies) except NULL nogil:
        """For each pivot, its weight and all that follows, with the tallies of the gaps."""
        cdef double* sums = <double*>reserve(&self.above, self.size * sizeof(double))
        cdef double later = tallies[self.size]
        cdef Py_ssize_t i
        for i in reversed(range(self.size)):
            sums[i] = later + self.pivots[i].weight
            later += self.pivots[i].weight + self.pivots[i].between + tallies[i]
        return sums

    cdef Entry* make_entries(self, Py_ssize_t count) except NULL nogil:
        """Return room for the entries that `insert_entries` will take."""
        return <Entry*>reserve(&self.entries, 2 * count * sizeof(Entry))

    cdef int insert_entries(self, Py_ssize_t count) except -1 nogil:
        cdef Entry* entries = <Entry*>self.entries.data
        cdef Pivot* arrivals = <Pivot*>reserve(&self.arrivals, count * sizeof(Pivot))
        cdef Py_ssize_t i, distinct
        entries = sort_interruptibly(entries, entries + count, count)
        heed_after(count)
        distinct = add_repeats(entries, count)
        for i in range(distinct):
            arrivals[i] = Pivot(value_of(entries[i].key), entries[i].weight, 0, 0)

        heed_after(count)
        cdef Pivot* both = <Pivot*>reserve(&self.spare, (self.size + distinct) * sizeof(Pivot))
        cdef Scratch former = self.current
        self.size = unite(self.pivots, self.size, arrivals, distinct, both)
        self.pivots = both
        self.current = self.spare
        self.spare = former
        self.split = True
        return 0
