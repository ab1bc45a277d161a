"""Each column's distribution on its own: merging two, and moving values from one to another.

A set of columns is `starts` [columns + 1] into flat `values` and `counts`. In marginals, a column's
values are distinct and rising, with NaN last.
"""
from libc.math cimport NAN, floor, isnan
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memmove

from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.base.pool cimport parallel_for
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries, value_of
from ogive._kernels.trees.sampling cimport scrambled

import numpy as np

cdef enum:
    MOST_RANKS = 1 << 14  # in a table of the value at each rank
    SLACK = 8  # entries that are always written, so that short runs need no branch
    THREAD_VALUES = 8192  # the fewest that repay another thread

# One column of marginals. `below[i]` is the count of all values before value i.
cdef struct Column:
    const double* values
    const double* below
    const double* by_rank  # each value as often as its count says, or NULL
    Py_ssize_t size, n_present

# A column of distinct, rising values, and the share of the weight up to and including each.
cdef struct Cumulative:
    double* values
    double* shares
    Py_ssize_t size

cdef struct Random:
    uint64_t key, step

ctypedef void (*ColumnStep)(const Job* job, Py_ssize_t column, double* scratch) noexcept nogil

# Old marginals and new values, on whose columns threads work apart.
cdef struct Job:
    const int64_t* old_starts
    const double* old_values
    const int32_t* old_counts
    const uint8_t* is_category
    const int64_t* starts
    const double* values
    uint64_t key
    Py_ssize_t n_columns
    Py_ssize_t longest  # more than any column's old and new values together
    void* details  # a Resampling or a Transport

cdef struct Resampling:
    const double* weights
    double share
    Py_ssize_t n_draws, most_numbers
    const int64_t* places  # where each column's room starts in `values` and `counts`
    int64_t* sizes
    double* values
    int32_t* counts

cdef struct Transport:
    const int64_t* firsts
    Py_ssize_t n_rows
    double mixing
    double* moved
    int64_t* n_added

# The columns between two looks for Ctrl-C. Each task takes every `n_tasks`th.
cdef struct Wave:
    const Job* job
    ColumnStep step
    Py_ssize_t first, last, n_tasks, scratch_size
    double* scratch


cdef inline double uniform(Random* random) noexcept nogil:
    random.step += 1
    return scrambled(random.key, random.step) * 2.0 ** -53


cdef inline uint64_t order_of(double value) noexcept nogil:
    return UINT64_MAX if isnan(value) else key_of(value)


cdef inline const double* first_of(const double[::1] values) noexcept:
    return &values[0] if values.shape[0] else NULL


cdef Job job_of(const int64_t[::1] old_starts, const double[::1] old_values,
                const int32_t[::1] old_counts, const uint8_t[::1] is_category,
                const int64_t[::1] starts, const double[::1] values, uint64_t key,
                void* details) noexcept:
    cdef Job job = Job(&old_starts[0], first_of(old_values), NULL, &is_category[0], &starts[0],
                       first_of(values), key, is_category.shape[0], 0, details)
    cdef Py_ssize_t column
    if old_counts.shape[0]:
        job.old_counts = &old_counts[0]
    for column in range(job.n_columns):
        job.longest = max(job.longest, count_values(&job, column, column + 1) + 1)
    return job


cdef inline Py_ssize_t count_values(const Job* job, Py_ssize_t first,
                                    Py_ssize_t last) noexcept nogil:
    return job.old_starts[last] - job.old_starts[first] + job.starts[last] - job.starts[first]


cdef int share_columns(ColumnStep step, const Job* job, Py_ssize_t scratch_size,
                       Py_ssize_t n_threads) except -1:
    """Take the step in every column. Each thread has so many numbers of scratch memory."""
    n_threads = min(n_threads, job.n_columns,
                    count_values(job, 0, job.n_columns) // THREAD_VALUES + 1)
    cdef double[::1] scratch = np.empty(n_threads * scratch_size)
    cdef Wave wave = Wave(job, step, 0, 0, n_threads, scratch_size, &scratch[0])
    with nogil:
        while wave.last < job.n_columns:
            wave.first = wave.last
            while (wave.last < job.n_columns
                   and count_values(job, wave.first, wave.last) < n_threads * STRETCH):
                wave.last += 1
            parallel_for(take_steps, &wave, n_threads, n_threads)
            heed_after(count_values(job, wave.first, wave.last))
    return 0


cdef void take_steps(void* context, Py_ssize_t task) noexcept nogil:
    cdef const Wave* wave = <const Wave*>context
    cdef Py_ssize_t column = wave.first + task
    while column < wave.last:
        wave.step(wave.job, column, wave.scratch + task * wave.scratch_size)
        column += wave.n_tasks


def resample(const int64_t[::1] old_starts, const double[::1] old_values,
             const int32_t[::1] old_counts, const int64_t[::1] starts, const double[::1] values,
             const double[::1] weights, double share, Py_ssize_t n_draws, Py_ssize_t most_numbers,
             const uint8_t[::1] is_category, uint64_t key, int n_threads):
    """Return marginals in which these weighted values have this share, and the old ones the rest.

    A column's counts are those of `n_draws` evenly spaced ranks, or of fewer where that would give
    over `most_numbers` values. The ranks start at random, so that no share is biased.
    """
    cdef Resampling details
    cdef Job job = job_of(old_starts, old_values, old_counts, is_category, starts, values, key,
                          &details)
    cdef int64_t[::1] places = np.zeros(job.n_columns + 1, np.int64)
    cdef int64_t[::1] stops = (found_starts := np.zeros(job.n_columns + 1, np.int64))
    cdef Py_ssize_t column, size
    for column in range(job.n_columns):
        size = n_draws if is_category[column] else min(n_draws, most_numbers)
        places[column + 1] = places[column] + min(size, count_values(&job, column, column + 1))
    cdef double[::1] out_values = (found_values := np.empty(places[job.n_columns]))
    cdef int32_t[::1] out_counts = (found_counts := np.empty(places[job.n_columns], np.int32))
    details = Resampling(first_of(weights), share, n_draws, most_numbers, &places[0], &stops[1],
                         &out_values[0], &out_counts[0])
    share_columns(resample_column, &job, 6 * job.longest, n_threads)
    for column in range(job.n_columns):  # close the gaps, and turn the sizes into stops
        size = stops[column + 1]
        memmove(&out_values[stops[column]], &out_values[places[column]], size * sizeof(double))
        memmove(&out_counts[stops[column]], &out_counts[places[column]], size * sizeof(int32_t))
        stops[column + 1] += stops[column]
    size = stops[job.n_columns]
    return found_starts, found_values[:size], found_counts[:size]


cdef void resample_column(const Job* job, Py_ssize_t column, double* scratch) noexcept nogil:
    cdef const Resampling* own = <const Resampling*>job.details
    cdef Py_ssize_t i, first = job.starts[column], n_new = job.starts[column + 1] - first
    cdef Cumulative merged = Cumulative(scratch, scratch + job.longest, 0)
    cdef Entry* entries = <Entry*>(scratch + 2 * job.longest)
    for i in range(n_new):
        entries[i] = Entry(order_of(job.values[first + i]), own.weights[first + i])
    first = job.old_starts[column]
    merge(job.old_values + first, job.old_counts + first, job.old_starts[column + 1] - first,
          sort_entries(entries, entries + job.longest, n_new), n_new, own.share, &merged)

    # A draw may overrun the column's room, so it goes where the entries were.
    cdef double* values = scratch + 2 * job.longest
    cdef int32_t* counts = <int32_t*>(values + job.longest)
    cdef double offset = scrambled(job.key, column) * 2.0 ** -53
    cdef Py_ssize_t n_ranks = own.n_draws
    if not job.is_category[column]:
        n_ranks = count_ranks(merged, own.n_draws, own.most_numbers)
    cdef Py_ssize_t size = draw(merged, n_ranks, offset, values, counts)
    if size > own.most_numbers and not job.is_category[column]:  # by rare chance
        size = draw(merged, own.most_numbers, offset, values, counts)
    memcpy(own.values + own.places[column], values, size * sizeof(double))
    memcpy(own.counts + own.places[column], counts, size * sizeof(int32_t))
    own.sizes[column] = size


cdef void merge(const double* old_values, const int32_t* old_counts, Py_ssize_t n_old,
                const Entry* new, Py_ssize_t n_new, double share, Cumulative* out) noexcept nogil:
    """Join an old column and sorted new values, which get this share of the weight."""
    cdef Py_ssize_t i, j, size = 0, n_present = n_old
    cdef int32_t old_total = 0
    cdef double new_total = 0, total = 0, value
    cdef double* values = out.values
    cdef double* shares = out.shares
    if n_old and isnan(old_values[n_old - 1]):
        n_present -= 1
    for i in range(n_old):
        old_total += old_counts[i]
    for j in range(n_new):
        new_total += new[j].weight
    cdef double old_unit = (1 - share) / max(old_total, 1)
    i = 0
    for j in range(n_new + 1):
        value = NAN if j == n_new or new[j].key == UINT64_MAX else value_of(new[j].key)
        while i < (n_old if isnan(value) else n_present) and not old_values[i] > value:
            total += old_counts[i] * old_unit
            values[size], shares[size] = old_values[i], total
            i, size = i + 1, size + 1
        if j < n_new:
            total += new[j].weight / new_total * share
            if size and order_of(values[size - 1]) == new[j].key:
                size -= 1
            values[size], shares[size] = value, total
            size += 1
    out.size = size


cdef Py_ssize_t count_ranks(Cumulative column, Py_ssize_t n_draws,
                            Py_ssize_t most_values) noexcept nogil:
    """The most ranks, up to `n_draws`, that are very likely to fall on at most `most_values`.

    Trying them out would be biased against rare values, which are what makes a trial fail.
    """
    cdef Py_ssize_t i, n_ranks = min(n_draws, most_values), more
    cdef double expected
    if column.size <= most_values:
        return n_draws
    while n_ranks < n_draws:
        more, expected = min(2 * n_ranks, n_draws), 0
        for i in range(1, column.size):
            expected += min((column.shares[i] - column.shares[i - 1]) * more, 1.0)
        if expected > 0.9 * most_values:
            break
        n_ranks = more
    return n_ranks


cdef Py_ssize_t draw(Cumulative column, Py_ssize_t n_ranks, double offset, double* values,
                     int32_t* counts) noexcept nogil:
    """Count the evenly spaced ranks that fall on each value. Return how many values have some."""
    cdef Py_ssize_t i, found = 0, before = 0, reached, last = column.size - 1
    cdef double scale = n_ranks / column.shares[last]
    for i in range(last):
        reached = min(<Py_ssize_t>(column.shares[i] * scale + offset), n_ranks)
        values[found], counts[found] = column.values[i], reached - before
        found, before = found + (reached > before), reached
    values[found], counts[found] = column.values[last], n_ranks - before
    return found + (n_ranks > before)


def transport(const int64_t[::1] old_starts, const double[::1] old_values,
              const int32_t[::1] old_counts, const uint8_t[::1] is_category,
              const int64_t[::1] starts, const double[::1] values, const int64_t[::1] firsts,
              Py_ssize_t n_rows, double mixing, uint64_t key, double[::1] moved,
              int64_t[::1] n_added, int n_threads):
    """Change the cells of `n_rows` rows as little as will give them the old marginals.

    Value i is in the cells from firsts[i] up to firsts[i + 1], whose new values go to `moved`.
    With the chance `mixing`, a cell takes any old value instead. A column's other cells are absent
    zeros, and `n_added` says how many of them become each old value.
    """
    cdef Transport details = Transport(&firsts[0], n_rows, mixing, NULL, &n_added[0])
    if moved.shape[0]:
        details.moved = &moved[0]
    cdef Job job = job_of(old_starts, old_values, old_counts, is_category, starts, values, key,
                          &details)
    share_columns(transport_column, &job, 6 * job.longest + MOST_RANKS + SLACK, n_threads)


cdef void transport_column(const Job* job, Py_ssize_t column, double* scratch) noexcept nogil:
    cdef const Transport* own = <const Transport*>job.details
    cdef Entry* entries = <Entry*>scratch
    cdef double* below = scratch + 4 * job.longest
    cdef Py_ssize_t i, old_first = job.old_starts[column], first = job.starts[column]
    cdef Py_ssize_t size = job.starts[column + 1] - first
    cdef Py_ssize_t n_absent = own.n_rows - (own.firsts[first + size] - own.firsts[first])
    cdef Column old = Column(job.old_values + old_first, below, NULL,
                             job.old_starts[column + 1] - old_first, 0)
    old.n_present = old.size - (order_of(old.values[old.size - 1]) == UINT64_MAX)
    below[0] = 0
    for i in range(old.size):
        below[i + 1] = below[i] + job.old_counts[old_first + i]
    if below[old.size] <= min(8 * (own.n_rows - n_absent), MOST_RANKS):  # the table is repaid
        old.by_rank = list_by_rank(old, below + 2 * job.longest)
    for i in range(size):
        entries[i] = Entry(order_of(job.values[first + i]), first + i)
    if n_absent:
        entries[size] = Entry(key_of(0.0), -1)
        size += 1
    cdef const Entry* order = sort_entries(entries, entries + job.longest, size)
    cdef Random random = Random(scrambled(job.key, column), 0)
    if job.is_category[column]:
        move_categories(old, order, size, own.firsts, own.n_rows, own.mixing, &random, own.moved,
                        below + job.longest)
    else:
        move_numbers(old, order, size, own.firsts, own.n_rows, n_absent, own.mixing, &random,
                     own.moved, own.n_added + old_first)


cdef const double* list_by_rank(Column old, double* table) noexcept nogil:
    cdef Py_ssize_t i, rank, start
    cdef double value
    for i in range(old.size):
        start, value = <Py_ssize_t>old.below[i], old.values[i]
        for rank in range(SLACK):
            table[start + rank] = value
        for rank in range(start + SLACK, <Py_ssize_t>old.below[i + 1]):
            table[rank] = value
    return table


cdef inline double value_at(Column old, double rank) noexcept nogil:
    """The last value that has at most this rank below it."""
    if old.by_rank != NULL:
        return old.by_rank[<Py_ssize_t>min(rank, old.below[old.size] - 1)]
    cdef Py_ssize_t low = 0, half, size = old.size
    while size > 1:
        half = size // 2
        low += half * (old.below[low + half] <= rank)
        size -= half
    return old.values[low]


cdef inline double any_of(Column old, Py_ssize_t size, Random* random) noexcept nogil:
    """A draw from the first `size` old values."""
    return value_at(old, uniform(random) * old.below[size])


cdef inline Py_ssize_t end_of_ties(const Entry* order, Py_ssize_t start, Py_ssize_t size,
                                   const int64_t* firsts, Py_ssize_t n_absent,
                                   double* n_cells) noexcept nogil:
    cdef Py_ssize_t stop = start, i
    n_cells[0] = 0
    while stop < size and order[stop].key == order[start].key:
        i = <Py_ssize_t>order[stop].weight
        n_cells[0] += n_absent if i < 0 else firsts[i + 1] - firsts[i]
        stop += 1
    return stop


cdef void move_numbers(Column old, const Entry* order, Py_ssize_t size, const int64_t* firsts,
                       Py_ssize_t n_rows, Py_ssize_t n_absent, double mixing, Random* random,
                       double* moved, int64_t* n_added) noexcept nogil:
    """Each value becomes the old one of the same rank, and ties take their ranks at random.

    Missing values have no rank: just enough cells, at random, turn missing or cease to be.
    """
    cdef Py_ssize_t start = size, stop, entry, i, cell, fate
    cdef double n_missing = 0, n_cells, rank = 0, width, chance, total = old.below[old.size]
    while start and order[start - 1].key == UINT64_MAX:
        start -= 1
    end_of_ties(order, start, size, firsts, n_absent, &n_missing)
    cdef double old_share = 1 - old.below[old.n_present] / total, share = n_missing / n_rows
    cdef double vanishing = (old_share - share) / (1 - share) if old_share > share else 0
    for entry in range(start, size):
        i = <Py_ssize_t>order[entry].weight
        for cell in range(firsts[i], firsts[i + 1]):
            if uniform(random) < mixing:
                moved[cell] = any_of(old, old.size, random)
            elif uniform(random) * share < old_share:
                moved[cell] = NAN
            else:
                moved[cell] = any_of(old, old.n_present, random)
    # One draw decides a cell's fate and its rank, without a branch: it takes any old value, or
    # turns missing, or keeps its rank. Each fate maps its part of [0, 1) to a range of ranks.
    cdef double[3] fates_from = [0, mixing, mixing + (1 - mixing) * vanishing]
    cdef double[3] ranks_from = [0, total, 0]
    cdef double[3] slopes = [total / mixing if mixing else 0, 0, 0]
    cdef double stretch = 1 / (1 - fates_from[2]) if fates_from[2] < 1 else 0
    cdef double cell_width = old.below[old.n_present] / max(n_rows - n_missing, 1.0)
    size, start = start, 0
    while start < size:
        stop = end_of_ties(order, start, size, firsts, n_absent, &n_cells)
        width = n_cells * cell_width
        ranks_from[2], slopes[2] = rank, width * stretch
        for entry in range(start, stop):
            i = <Py_ssize_t>order[entry].weight
            if i >= 0:
                for cell in range(firsts[i], firsts[i + 1]):
                    chance = uniform(random)
                    fate = <Py_ssize_t>(chance >= fates_from[1]) + (chance >= fates_from[2])
                    moved[cell] = value_at(
                        old, ranks_from[fate] + (chance - fates_from[fate]) * slopes[fate])
                continue
            for i in range(old.size):
                chance = vanishing
                if i < old.n_present:
                    chance = min(old.below[i + 1], rank + width) - max(old.below[i], rank)
                    chance = max(chance, 0.0) / width * (1 - vanishing)
                chance += mixing * ((old.below[i + 1] - old.below[i]) / total - chance)
                if old.values[i] != 0:
                    n_added[i] = <int64_t>floor(n_absent * chance + uniform(random))
        start, rank = stop, rank + width


cdef void move_categories(Column old, const Entry* order, Py_ssize_t size, const int64_t* firsts,
                          Py_ssize_t n_rows, double mixing, Random* random, double* moved,
                          double* lack) noexcept nogil:
    """A category keeps as many cells as its old share allows. The rest go to those that fall short.

    `lack` is room for the running total of what they lack.
    """
    cdef Py_ssize_t start = 0, stop, place, entry, i, cell
    cdef double n_cells, due, scale = n_rows / old.below[old.size]
    lack[0] = 0
    for place in range(old.size):
        while start < size and order[start].key < order_of(old.values[place]):
            start += 1
        n_cells = 0
        if start < size and order[start].key == order_of(old.values[place]):
            start = end_of_ties(order, start, size, firsts, 0, &n_cells)
        due = (old.below[place + 1] - old.below[place]) * scale
        lack[place + 1] = lack[place] + max(due - n_cells, 0.0)
    cdef Column lacking = Column(old.values, lack, NULL, old.size, old.n_present)
    start = place = 0
    while start < size:
        stop = end_of_ties(order, start, size, firsts, 0, &n_cells)
        while place + 1 < old.size and order_of(old.values[place]) < order[start].key:
            place += 1
        due = 0
        if order_of(old.values[place]) == order[start].key:
            due = (old.below[place + 1] - old.below[place]) * scale
        for entry in range(start, stop):
            i = <Py_ssize_t>order[entry].weight
            for cell in range(firsts[i], firsts[i + 1]):
                if uniform(random) < mixing:
                    moved[cell] = any_of(old, old.size, random)
                elif uniform(random) * n_cells < due:
                    moved[cell] = old.values[place]
                else:
                    moved[cell] = any_of(lacking, old.size, random)
        start = stop
