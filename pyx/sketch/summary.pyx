"""One column's summary, and its algebra: union and pruning."""
cimport cython
from libc.math cimport INFINITY, NAN, fabs, isfinite, isinf
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.sketch.moments cimport Moments, combined

import numpy as np

# Pruning spends this share of the budget that doubt has left, keeping the rest for later rows.
cdef double PRUNE_SHARE = 0.25
# The most of one block's weight that pruning puts in a gap, in epsilons. A steady stream puts half.
cdef double FRESH_SHARE = 1
# Two fresh summaries that have so many pivots together, over epsilon, are united and not pruned.
# Of two grids, pruning would drop every other pivot, and those left would all lean to the same side
# of their bounds, which makes bins uneven.
cdef double UNPRUNED = 6
# Decay takes no total below this, so that a column goes on answering until new rows come.
cdef double FAINTEST = 2.0 ** -700

LEAST_TOTAL = FAINTEST

# Where `tails` allows a gap less than epsilon does.
cdef struct Tails:
    Accuracy accuracy
    double weight  # of each tail
    Py_ssize_t first_high  # pivot
    double* above  # for each pivot from there on, its weight and all that follows

cdef enum:
    SHORT = 1024  # fewer pivots are not worth giving up the GIL


@cython.final
cdef class Summary:
    """Sorted pivots with bounds on their ranks. It never changes, so threads may share it."""

    def __dealloc__(self):
        free(self.pivots)
        free(self.middles)

    cdef int fill(self, const Pivot* pivots, Py_ssize_t size) except -1 nogil:
        self.pivots = <Pivot*>allocate(size * sizeof(Pivot))
        copy_pivots(self.pivots, pivots, size)
        self.size = size
        self.measures = measure(pivots, size)
        return 0

    cdef int find_middles(self) except -1:
        if self.middles != NULL:
            return 0
        cdef double* middles = <double*>allocate((self.size + 1) * sizeof(double))
        cdef bint whole
        try:
            if self.size < SHORT:
                whole = write_middles(self.pivots, self.size, middles)
            else:
                with nogil:
                    whole = write_middles(self.pivots, self.size, middles)
            if self.middles == NULL:  # or another thread was first
                self.middles, self.whole, middles = middles, whole, NULL
        finally:
            free(middles)
        return 0

    @staticmethod
    def from_array(const double[:, ::1] rows, int64_t count, int64_t missing,
                   moments=(NAN, NAN, NAN)):
        """Check rows of (value, weight, between, doubt) from outside, and make them a summary."""
        if rows.shape[1] != 4 or count < 0 or missing < 0:
            raise ValueError("a summary needs four numbers a pivot, and counts of at least 0")
        cdef Summary summary = Summary()
        summary.fill(<const Pivot*>&rows[0, 0] if rows.shape[0] else NULL, rows.shape[0])
        summary.count, summary.missing = count, missing
        summary.moments.mean, summary.moments.residue, summary.moments.std = moments
        check(summary.pivots, summary.size, summary.measures, summary.moments)
        return summary

    def to_array(self):
        """Return float64 rows of (value, weight, between, doubt)."""
        array = np.empty((self.size, 4))
        cdef double[:, ::1] rows = array
        if self.size:
            copy_pivots(<Pivot*>&rows[0, 0], self.pivots, self.size)
        return array

    def to_moments(self):
        return self.moments.mean, self.moments.residue, self.moments.std

    @property
    def total_weight(self):
        return self.measures.total

    @property
    def error_bound(self):
        return self.measures.widest / self.measures.total / 2 if self.size else 0.0

    @property
    def min(self):
        return self.pivots[0].value if self.size else NAN

    @property
    def max(self):
        return self.pivots[self.size - 1].value if self.size else NAN

    def scaled(self, double factor):
        """Return the summary with its weights multiplied by a factor of at most 1."""
        cdef Summary result = Summary()
        result.count, result.missing, result.moments = self.count, self.missing, self.moments
        with nogil:
            result.fill(self.pivots, self.size)
            result.size = fade(result.pivots, self.size, factor)
            result.measures = measure(result.pivots, result.size)
        return result

    def merged(self, Summary other not None, double epsilon, double tails=0):
        """Return the summary of both. The caller has checked that the sums cannot overflow."""
        cdef Summary result = Summary()
        cdef Pivot* both = <Pivot*>allocate((self.size + other.size) * sizeof(Pivot))
        cdef Py_ssize_t size
        cdef Excess ours = excess_of(self.measures, epsilon)
        cdef Excess theirs = excess_of(other.measures, epsilon)
        result.count = self.count + other.count
        result.missing = self.missing + other.missing
        result.moments = combined(weighed(self), weighed(other)).moments
        try:
            with nogil:
                size = unite(self.pivots, self.size, other.pivots, other.size, both)
                if self.size and other.size and not (
                        size * epsilon <= UNPRUNED and is_fresh(self) and is_fresh(other)):
                    size = prune(both, size, Accuracy(epsilon, tails), Excess(
                        ours.over_rest + theirs.over_rest, ours.over_total + theirs.over_total),
                        None)
                result.fill(both, size)
        finally:
            free(both)
        return result


cdef bint is_fresh(Summary summary) noexcept nogil:
    """Whether it has gaps, and yet most of its ranks are exact, as before any merge."""
    cdef Py_ssize_t i, n_exact = 0
    for i in range(summary.size):
        n_exact += summary.pivots[i].doubt == 0
    return summary.measures.widest > 0 and 2 * n_exact > summary.size


cdef int check(const Pivot* pivots, Py_ssize_t size, Measures measures, Moments moments) except -1:
    cdef Py_ssize_t i
    for i in range(size):
        if pivots[i].value != pivots[i].value or (i and pivots[i].value <= pivots[i - 1].value):
            raise ValueError(f"the value of pivot {i} is NaN or out of order")
        if not (pivots[i].weight >= 0 and pivots[i].between >= 0 and pivots[i].doubt >= 0):
            raise ValueError(f"pivot {i} has a negative or NaN weight")
    if moments.std < 0 or isinf(moments.mean) or isinf(moments.residue):
        raise ValueError("the moments are out of range")
    if not size:
        return 0
    if not (isfinite(measures.total) and 0 < measures.total >= measures.widest / 2):
        raise ValueError("the pivots' weights do not add up to a finite, positive total")
    if gap_before(pivots) or pivots[size - 1].doubt:
        raise ValueError("the ranks of the first and last pivots must be exact")
    return 0


cdef Py_ssize_t fade(Pivot* pivots, Py_ssize_t size, double factor) noexcept nogil:
    """Multiply the weights in place, and drop the inner pivots whose weight no sum could show.

    The extremes stay. An infinite one loses such a weight, so that the mean forgets it.
    """
    cdef Measures measures = measure(pivots, size)
    cdef Py_ssize_t i, kept = 0
    cdef Pivot pivot
    if not size or (factor := max(factor, FAINTEST / measures.total)) >= 1:
        return size
    cdef double least = max(2.0 ** -64 * measures.rest * factor, 2.0 ** -300 * FAINTEST)
    for i in range(size):
        pivot = pivots[i]
        if isinf(pivot.value) and pivot.weight < 2.0 ** -64 * measures.total:
            pivot.weight = 0
        pivots[kept] = pivot = Pivot(pivot.value, pivot.weight * factor, pivot.between * factor,
                                     pivot.doubt * factor)
        kept += pivot.weight + pivot.between >= least or i == 0 or i == size - 1
    return kept


cdef int copy_pivots(Pivot* out, const Pivot* pivots, Py_ssize_t size) except -1 nogil:
    cdef Py_ssize_t count
    while size:
        count = min(size, <Py_ssize_t>STRETCH)
        memcpy(out, pivots, count * sizeof(Pivot))
        heed_after(count)
        out, pivots, size = out + count, pivots + count, size - count
    return 0


cdef inline double fraction(double weight) noexcept nogil:
    """Nothing for a whole number. Adding 2^52 rounds any other that is below it."""
    return fabs((weight + 2.0 ** 52) - 2.0 ** 52 - weight)


cdef int write_middles(const Pivot* pivots, Py_ssize_t size, double* middles) except -1 nogil:
    """Return whether the weights are whole."""
    cdef double total = 0, middle = 0, parts = 0
    cdef Py_ssize_t i
    middles[0] = 0
    for i in range(size):
        total += pivots[i].between + pivots[i].weight
        middle = max(middle, total + (gap_before(pivots + i + 1) / 2 if i + 1 < size else 0))
        middles[i + 1] = middle
        parts += (fraction(pivots[i].weight) + fraction(pivots[i].between)
                  + fraction(pivots[i].doubt))
        if not (i + 1) % STRETCH:
            heed_after(i + 1)
    i = size
    while middles[i] > total:
        middles[i] = total
        i -= 1
    return parts == 0 and total < 2.0 ** 48


cdef Measures measure(const Pivot* pivots, Py_ssize_t size) noexcept nogil:
    cdef double rest = 0, widest = 0
    cdef Py_ssize_t i
    cdef Scale scale
    clear(&scale)
    for i in range(size):
        rest += pivots[i].between + set_apart(&scale, pivots[i].weight)
        widest = max(gap_before(pivots + i), widest)
    return read_scale(&scale, rest, widest)


cdef Py_ssize_t unite(const Pivot* left, Py_ssize_t n_left, const Pivot* right,
                      Py_ssize_t n_right, Pivot* out) except -1 nogil:
    """Write the pivots of both. One that the other side lacks takes that side's gap as doubt."""
    cdef Py_ssize_t i = 0, j = 0, size = 0
    while i < n_left and j < n_right:
        if left[i].value < right[j].value:
            out[size] = left[i]
            out[size].doubt = left[i].doubt + gap_before(right + j)
            i += 1
        elif right[j].value < left[i].value:
            out[size] = right[j]
            out[size].doubt = right[j].doubt + gap_before(left + i)
            j += 1
        else:
            out[size] = Pivot(left[i].value, left[i].weight + right[j].weight,
                              left[i].between + right[j].between, left[i].doubt + right[j].doubt)
            i += 1
            j += 1
        size += 1
        if not size % STRETCH:
            heed_after(size)
    if i < n_left:
        copy_pivots(out + size, left + i, n_left - i)
    if j < n_right:
        copy_pivots(out + size, right + j, n_right - j)
    return size + n_left - i + n_right - j


cdef Py_ssize_t prune(Pivot* pivots, Py_ssize_t size, Accuracy accuracy, Excess excess,
                      Summary origin) except -1 nogil:
    """Drop, in place, the pivots that the budget can spare. Return how many stay.

    `origin` is the summary that a block of rows has turned into these pivots, or None.

    Each split of a gap adds doubt, and doubt leaves less room for every later gap in that place.
    So two kinds of pivot stay, without which a drifting stream would use up the budget: those where
    the block was dense, and those of far less doubt than their neighbours.
    """
    return prune_measured(pivots, size, measure(pivots, size), accuracy, excess, origin)


cdef Py_ssize_t prune_measured(Pivot* pivots, Py_ssize_t size, Measures measures, Accuracy accuracy,
                               Excess excess, Summary origin) except -1 nogil:
    cdef double epsilon = accuracy.epsilon
    heed_after(size)
    if size <= 2 or (measures.widest == 0 and size <= exact_capacity(epsilon)):
        return size
    cdef double widest = budget_for(measures, epsilon, excess), budget
    cdef double most_fresh = INFINITY, below = pivots.weight
    cdef Tails tails = find_tails(pivots, size, accuracy, widest + measures.widest)
    cdef const Pivot* known = NULL
    cdef const Pivot* end = NULL
    if origin is not None and origin.size:
        known, end = origin.pivots, origin.pivots + origin.size
        # The floor is for a block so light that its weight is lost in rounding.
        most_fresh = max(FRESH_SHARE * epsilon * (measures.rest - origin.measures.rest),
                         1e-9 * widest)
    arrival(pivots, &known, end)
    cdef Pivot new = arrival(pivots + 1, &known, end)
    cdef double between = pivots[1].between, fresh = new.between, doubt = 0, least, joined
    cdef Py_ssize_t i, kept = 1
    for i in range(1, size - 1):
        fresh += new.weight
        new = arrival(pivots + i + 1, &known, end)
        fresh += new.between
        joined = between + (pivots[i].weight + pivots[i + 1].between)
        least = min(doubt, pivots[i + 1].doubt)
        budget = narrowed(&tails, widest, below, pivots, i + 1)
        if (joined + pivots[i + 1].doubt <= least + PRUNE_SHARE * (budget - least)
                and fresh <= most_fresh):
            between = joined
        else:
            pivots[kept] = pivots[i]
            pivots[kept].between = between
            below += between + pivots[i].weight
            between, fresh, doubt = pivots[i + 1].between, new.between, pivots[i].doubt
            kept += 1
    pivots[kept] = pivots[size - 1]
    pivots[kept].between = between
    free(tails.above)
    return kept + 1


cdef bint holds_tails(const Pivot* pivots, Py_ssize_t size, Accuracy accuracy,
                      double widest) except -1 nogil:
    """Whether every gap, of which none is over `widest`, is within what `tails` allows it."""
    cdef Tails tails = find_tails(pivots, size, accuracy, 2 * widest)
    cdef double below = 0
    cdef Py_ssize_t i, n_wide = 0
    for i in range(size):
        n_wide += gap_before(pivots + i) > max(narrowed(&tails, widest, below, pivots, i), 0.0)
        below += pivots[i].between + pivots[i].weight
    free(tails.above)
    return not n_wide


cdef Tails find_tails(const Pivot* pivots, Py_ssize_t size, Accuracy accuracy,
                      double slack) except * nogil:
    """`slack` is at least the widest gap allowed plus any doubt. The caller frees `above`."""
    cdef Tails tails = Tails(accuracy, 0, size, NULL)
    cdef double later = 0  # summed from the top: taken from the total, a tail would cancel
    cdef Py_ssize_t i = size
    if accuracy.tails:
        tails.weight = slack / accuracy.tails
        tails.above = <double*>allocate(size * sizeof(double))
    while i and later < tails.weight:
        tails.first_high = i = i - 1
        tails.above[i] = later + pivots[i].weight
        later += pivots[i].weight + pivots[i].between
    return tails


cdef inline double narrowed(const Tails* tails, double widest, double below, const Pivot* pivots,
                            Py_ssize_t i) noexcept nogil:
    """The budget of the gap before pivot i, which has so much weight known below it."""
    if i >= tails.first_high:
        return min(widest, tail_budget(tails.accuracy, below, tails.above[i] - pivots[i].doubt))
    if below < tails.weight:
        return min(widest, tail_budget(tails.accuracy, below, below))
    return widest


cdef inline Pivot arrival(const Pivot* pivot, const Pivot** known, const Pivot* end) noexcept nogil:
    """What the block added to the pivot. `known` steps through the pivots from before it."""
    cdef Pivot new = pivot[0]
    if known[0] != end and known[0].value == new.value:
        new.weight -= known[0].weight
        new.between -= known[0].between
        known[0] += 1
    return new
