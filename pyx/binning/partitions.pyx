"""The best way to join a column's fine bins into a few parts, by dynamic programming.

A partition's score is the sum of its parts' scores. So the best one of the first bins extends the
best one of fewer bins, in one part less. Of partitions that tie, that of the fewest parts wins.
"""
cimport cython
from libc.math cimport INFINITY, log, log1p
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, realloc

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries

import numpy as np

cpdef enum:
    MOST_GROUPED = 14  # `best_groups` takes three times as long for each further bin

# A partition of the first bins into runs.
cdef struct Prefix:
    double score
    double mean  # of its last run, times the direction
    int32_t start  # of its last run
    int32_t parent  # the prefix before that run


@cython.final
cdef class Objective:
    """Scores a part from its two sums, which must be scaled to totals of about 1.

    For the gain they are of gradients and hessians, and for the information value of events and
    non-events, in `n_rows` rows. A part must weigh at least `least`.
    """

    cdef bint is_information
    cdef double least, first_total, second_total, n_rows

    def __cinit__(self, bint is_information, double least, double first_total, double second_total,
                  double n_rows):
        self.is_information, self.least, self.n_rows = is_information, least, n_rows
        self.first_total, self.second_total = first_total, second_total

    cdef inline double weight(self, double first, double second) noexcept nogil:
        return first + second if self.is_information else second

    cdef inline double score(self, double first, double second) noexcept nogil:
        """At least 0, or minus infinity for a part that is not allowed."""
        if self.weight(first, second) < self.least or self.weight(first, second) <= 0:
            return -INFINITY
        if not self.is_information:
            # Taking off the overall mean changes all partitions' scores alike, and keeps digits.
            first -= second * (self.first_total / self.second_total)
            return first * first / second
        if self.first_total <= 0 or self.second_total <= 0:
            return -INFINITY
        if first <= 0:
            return self.score_one_label(second / self.second_total, self.first_total)
        if second <= 0:
            return self.score_one_label(first / self.first_total, self.second_total)
        first, second = first / self.first_total, second / self.second_total
        return (first - second) * log(first / second)

    cdef inline double score_one_label(self, double share, double other_total) noexcept nogil:
        """Both shares gain half a row of the label that the part lacks, as in information.py."""
        cdef double other_rows = self.n_rows * other_total / (self.first_total + self.second_total)
        return share * log1p(2 * other_rows * share)


cdef inline bint is_better(double score, double best) noexcept nogil:
    """By more than rounding, so that the last bit of a machine's `log` decides no tie."""
    return score > best * (1 + 1e-12) + 1e-26


def best_runs(Objective objective not None, const double[::1] first, const double[::1] second,
              Py_ssize_t most, int direction):
    """Cut the bins into at most so many runs, whose means rise (1), fall (-1) or are free (0).

    Return the first bin of each run but the first, and the score. If no partition is allowed, there
    is one run, which scores minus infinity.
    """
    if first.shape[0] != second.shape[0] or most < 1:
        raise ValueError("the sums differ in length, or no run is allowed")
    cdef RunSearch search = RunSearch(first.shape[0], most)
    cdef Py_ssize_t stop, n_steps = 0
    with nogil:
        for stop in range(1, search.size + 1):
            search.extend_to(stop, objective, &first[0], &second[0], direction)
            n_steps = n_steps % STRETCH + stop * most
            heed_after(n_steps)
    return search.result()


@cython.final
cdef class RunSearch:
    """Keeps a frontier of prefixes for each number of bins and of runs.

    A prefix whose last mean is lower lets more runs follow it, so a frontier holds every prefix
    that no other beats on both counts. Along it, means and scores rise. Without a direction all
    means are 0, and it holds one prefix.
    """

    cdef Py_ssize_t size, most, n_prefixes, capacity
    cdef Prefix* prefixes  # all frontiers, one after another
    cdef int32_t[:, ::1] bounds  # the frontier of [bins, runs] ends here, and starts at runs - 1
    cdef double[::1] scores, means  # of the runs that end at the current bin, by their start
    cdef Entry* order

    def __cinit__(self, Py_ssize_t size, Py_ssize_t most):
        self.size, self.most, self.capacity = size, most, size + 1
        self.bounds = np.zeros((size + 1, most + 1), np.int32)
        self.scores, self.means = np.empty(size), np.empty(size)
        self.order = <Entry*>allocate(2 * size * sizeof(Entry))
        self.prefixes = <Prefix*>allocate(self.capacity * sizeof(Prefix))

    def __dealloc__(self):
        free(self.order)
        free(self.prefixes)

    cdef int extend_to(self, Py_ssize_t stop, Objective objective, const double* first,
                       const double* second, int direction) except -1 nogil:
        """Find the frontiers of the first `stop` bins."""
        cdef Py_ssize_t start, n_runs, count = 0
        cdef double first_sum = 0, second_sum = 0  # differences of totals would round a 0
        cdef Entry* order = self.order
        for start in range(stop - 1, -1, -1):
            first_sum += first[start]
            second_sum += second[start]
            self.scores[start] = objective.score(first_sum, second_sum)
            if self.scores[start] >= 0:
                self.means[start] = direction * first_sum / objective.weight(first_sum, second_sum)
                order[count] = Entry(key_of(self.means[start]), start)
                count += 1
        if direction:
            order = sort_entries(order, order + self.size, count)
        self.bounds[stop, 0] = self.n_prefixes
        for n_runs in range(1, self.most + 1):
            if n_runs < self.most or stop == self.size:
                self.add_frontier(n_runs, order, count)
            self.bounds[stop, n_runs] = self.n_prefixes
        return 0

    cdef int add_frontier(self, Py_ssize_t n_runs, const Entry* order,
                          Py_ssize_t count) except -1 nogil:
        """`order` has the start of each last run that is allowed, by rising mean."""
        cdef Py_ssize_t i, start, parent, begin = self.n_prefixes
        cdef double mean, score, best = -INFINITY
        self.reserve(count)
        for i in range(count):
            start = <Py_ssize_t>order[i].weight
            if (start == 0) != (n_runs == 1):
                continue
            mean, score, parent = self.means[start], self.scores[start], -1
            if start:
                if (parent := self.best_before(start, n_runs - 1, mean)) < 0:
                    continue
                score += self.prefixes[parent].score
            if is_better(score, best):
                if self.n_prefixes == begin or self.prefixes[self.n_prefixes - 1].mean < mean:
                    self.n_prefixes += 1
                self.prefixes[self.n_prefixes - 1] = Prefix(score, mean, start, parent)
                best = score
        return 0

    cdef inline Py_ssize_t best_before(self, Py_ssize_t stop, Py_ssize_t n_runs,
                                       double mean) noexcept nogil:
        """The best prefix of a frontier that a run of this mean may follow, or -1."""
        cdef Py_ssize_t low = self.bounds[stop, n_runs - 1], high = self.bounds[stop, n_runs] - 1
        cdef Py_ssize_t middle
        if high < low or self.prefixes[low].mean > mean:
            return -1
        if self.prefixes[high].mean <= mean:
            return high
        while high - low > 1:
            middle = (low + high) >> 1
            if self.prefixes[middle].mean <= mean:
                low = middle
            else:
                high = middle
        return low

    cdef int reserve(self, Py_ssize_t count) except -1 nogil:
        if self.n_prefixes + count <= self.capacity:
            return 0
        cdef void* grown = realloc(self.prefixes, 2 * self.capacity * sizeof(Prefix))
        if grown == NULL:
            raise MemoryError("cannot hold the partitions of so many bins")
        self.prefixes, self.capacity = <Prefix*>grown, 2 * self.capacity
        return 0

    cdef tuple result(self):
        cdef Py_ssize_t n_runs, last, chosen = -1
        cdef double best = -INFINITY
        for n_runs in range(1, self.most + 1):
            last = self.best_before(self.size, n_runs, INFINITY)
            if last >= 0 and is_better(self.prefixes[last].score, best):
                chosen, best = last, self.prefixes[last].score
        starts = []
        while chosen >= 0 and self.prefixes[chosen].start:
            starts.append(self.prefixes[chosen].start)
            chosen = self.prefixes[chosen].parent
        return np.array(starts[::-1], np.int64), best


def best_groups(Objective objective not None, const double[::1] first, const double[::1] second,
                Py_ssize_t most):
    """Put the bins in at most so many groups, of any members. Return each bin's group.

    A set of bins is a mask of bits. If no partition is allowed, there is one group.
    """
    cdef Py_ssize_t size = first.shape[0]
    if size != second.shape[0] or size > MOST_GROUPED or most < 1:
        raise ValueError("the sums differ in length, are too many, or no group is allowed")
    cdef int32_t members, others, rest, everything = (1 << size) - 1
    # By the groups allowed beyond one, and by set: its best score, and what its first group leaves.
    cdef double[:, ::1] best = np.empty((most, everything + 1))
    cdef int32_t[:, ::1] rests = np.zeros((most, everything + 1), np.int32)
    cdef double[:, ::1] sums = np.zeros((everything + 1, 2))
    cdef Py_ssize_t i, extra
    cdef double score, top
    with nogil:
        for i in range(size):
            for members in range(1 << i, 2 << i):
                sums[members, 0] = sums[members - (1 << i), 0] + first[i]
                sums[members, 1] = sums[members - (1 << i), 1] + second[i]
                best[0, members] = objective.score(sums[members, 0], sums[members, 1])
        for extra in range(1, most):
            for members in range(1, everything + 1):
                if members & 1 and members != everything:
                    continue  # the first group takes bin 0, so no rest has it
                top = best[extra - 1, members]
                rest = others = members & (members - 1)
                while rest:
                    score = best[0, members ^ rest] + best[extra - 1, rest]
                    if is_better(score, top):
                        top, rests[extra, members] = score, rest
                    rest = (rest - 1) & others
                best[extra, members] = top
    array = np.zeros(size, np.int64)
    cdef int64_t[::1] groups = array
    members = everything
    for extra in range(most - 1, 0, -1):
        if rests[extra, members]:
            members = rests[extra, members]
            for i in range(size):
                groups[i] += members >> i & 1
    return array
