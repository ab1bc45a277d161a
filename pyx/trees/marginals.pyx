"""Each column's distribution on its own: merging two, and moving values from one to another.

A set of columns is `starts` [columns + 1] into flat `values` and `counts`. In marginals, a column's
values are distinct and rising, with NaN last.
"""
from libc.math cimport NAN, floor, isnan
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint64_t

from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries, value_of
from ogive._kernels.trees.sampling cimport scrambled

import numpy as np

cdef enum:
    MOST_RANKS = 1 << 14  # in a table of the value at each rank
    SLACK = 8  # entries that are always written, so that short runs need no branch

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


cdef inline double uniform(Random* random) noexcept nogil:
    random.step += 1
    return scrambled(random.key, random.step) * 2.0 ** -53


cdef inline uint64_t order_of(double value) noexcept nogil:
    return UINT64_MAX if isnan(value) else key_of(value)


def resample(const int64_t[::1] old_starts, const double[::1] old_values,
             const int32_t[::1] old_counts, const int64_t[::1] starts, const double[::1] values,
             const double[::1] weights, double share, Py_ssize_t n_draws, Py_ssize_t most_numbers,
             const uint8_t[::1] is_category, uint64_t key):
    """Return marginals in which these weighted values have this share, and the old ones the rest.

    A column's counts are those of `n_draws` evenly spaced ranks, or of fewer where that would give
    over `most_numbers` values. The ranks start at random, so that no share is biased.
    """
    cdef Py_ssize_t n_columns = is_category.shape[0], column, i, first, n_new, size, n_ranks
    cdef Py_ssize_t room = 0, longest = 0, n_steps = 0
    for column in range(n_columns):
        size = old_starts[column + 1] - old_starts[column] + starts[column + 1] - starts[column]
        room += min(size, n_draws if is_category[column] else min(n_draws, most_numbers))
        longest = max(longest, size)
    found_starts = np.zeros(n_columns + 1, np.int64)
    found_values, found_counts = np.empty(room + longest), np.empty(room + longest, np.int32)
    cdef int64_t[::1] stops = found_starts
    cdef double[::1] out_values = found_values, scratch = np.empty(6 * longest)
    cdef int32_t[::1] out_counts = found_counts
    cdef Cumulative merged = Cumulative(&scratch[0], &scratch[longest], 0)
    cdef Entry* entries = <Entry*>&scratch[2 * longest]
    cdef double offset
    with nogil:
        for column in range(n_columns):
            first, n_new = starts[column], starts[column + 1] - starts[column]
            for i in range(n_new):
                entries[i] = Entry(order_of(values[first + i]), weights[first + i])
            first, size = old_starts[column], old_starts[column + 1] - old_starts[column]
            merge(&old_values[first] if size else NULL, &old_counts[first] if size else NULL, size,
                  sort_entries(entries, entries + longest, n_new), n_new, share, &merged)
            offset, first = scrambled(key, column) * 2.0 ** -53, stops[column]
            n_ranks = n_draws if is_category[column] else count_ranks(merged, n_draws, most_numbers)
            size = draw(merged, n_ranks, offset, &out_values[first], &out_counts[first])
            if size > most_numbers and not is_category[column]:  # by rare chance
                size = draw(merged, most_numbers, offset, &out_values[first], &out_counts[first])
            stops[column + 1] = first + size
            n_steps = n_steps % STRETCH + merged.size
            heed_after(n_steps)
    size = stops[n_columns]
    return found_starts, found_values[:size], found_counts[:size]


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
              int64_t[::1] n_added, Py_ssize_t first_column, Py_ssize_t last_column):
    """Change the cells of `n_rows` rows as little as will give them the old marginals.

    Value i is in the cells from firsts[i] up to firsts[i + 1], whose new values go to `moved`.
    With the chance `mixing`, a cell takes any old value instead. A column's other cells are absent
    zeros, and `n_added` says how many of them become each old value.
    """
    cdef Py_ssize_t column, i, size, n_absent, n_steps = 0
    cdef double total
    cdef Py_ssize_t longest = np.diff(starts[first_column:last_column + 1]).max() + 1
    cdef Py_ssize_t widest = np.diff(old_starts[first_column:last_column + 1]).max() + 1
    cdef uint64_t[::1] scratch = np.empty(4 * longest, np.uint64)
    cdef double[:, ::1] sums = np.zeros((2, widest))
    cdef double[::1] by_rank = np.empty(MOST_RANKS + SLACK)
    cdef Entry* entries = <Entry*>&scratch[0]
    cdef const Entry* order
    cdef Column old
    cdef Random random
    with nogil:
        for column in range(first_column, last_column):
            old.values, old.below = &old_values[old_starts[column]], &sums[0, 0]
            old.size = old_starts[column + 1] - old_starts[column]
            old.n_present = old.size - (order_of(old.values[old.size - 1]) == UINT64_MAX)
            for i in range(old.size):
                sums[0, i + 1] = sums[0, i] + old_counts[old_starts[column] + i]
            size = starts[column + 1] - starts[column]
            for i in range(size):
                entries[i] = Entry(order_of(values[starts[column] + i]), starts[column] + i)
            n_absent = n_rows - (firsts[starts[column + 1]] - firsts[starts[column]])
            total, old.by_rank = old.below[old.size], NULL
            if total <= min(8 * (n_rows - n_absent), MOST_RANKS):  # enough cells repay the table
                old.by_rank = list_by_rank(old, &by_rank[0])
            if n_absent:
                entries[size] = Entry(key_of(0.0), -1)
                size += 1
            order = sort_entries(entries, entries + longest, size)
            random = Random(scrambled(key, column), 0)
            if is_category[column]:
                move_categories(old, order, size, &firsts[0], n_rows, mixing, &random, &moved[0],
                                &sums[1, 0])
            else:
                move_numbers(old, order, size, &firsts[0], n_rows, n_absent, mixing, &random,
                             &moved[0] if moved.shape[0] else NULL, &n_added[old_starts[column]])
            n_steps = n_steps % STRETCH + size
            heed_after(n_steps)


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
