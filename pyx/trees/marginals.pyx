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

# One column of marginals. `below[i]` is the count of all values before value i.
cdef struct Column:
    const double* values
    const double* below
    Py_ssize_t size, n_present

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
    cdef Py_ssize_t n_columns = is_category.shape[0], column, i, j, n_old, n_new, size, count
    cdef Py_ssize_t n_steps = 0
    sizes = np.diff(old_starts) + np.diff(starts)
    limits = np.where(is_category, n_draws, min(n_draws, most_numbers))
    found_starts, room = np.zeros(n_columns + 1, np.int64), np.minimum(sizes, limits).sum()
    found_values, found_counts = np.empty(room), np.empty(room, np.int32)
    cdef int64_t[::1] stops = found_starts
    cdef double[::1] out_values = found_values
    cdef int32_t[::1] out_counts = found_counts
    cdef Py_ssize_t longest = sizes.max() + 1
    cdef uint64_t[::1] scratch = np.empty(6 * longest, np.uint64)
    cdef Entry* merged = <Entry*>&scratch[0]
    cdef Entry* unsorted = merged + longest
    cdef const Entry* new
    cdef Entry entry
    cdef double old_unit, new_unit, total, offset
    with nogil:
        for column in range(n_columns):
            n_old, n_new = old_starts[column + 1], starts[column + 1] - starts[column]
            old_unit = new_unit = 0
            for i in range(old_starts[column], n_old):
                old_unit += old_counts[i]
            for j in range(n_new):
                i = starts[column] + j
                unsorted[j] = Entry(order_of(values[i]), weights[i])
                new_unit += weights[i]
            new = sort_entries(unsorted, unsorted + longest, n_new)
            i, j, size, total = old_starts[column], 0, 0, 0
            while i < n_old or j < n_new:
                if j == n_new or (i < n_old and order_of(old_values[i]) <= new[j].key):
                    entry = Entry(order_of(old_values[i]), old_counts[i] / old_unit * (1 - share))
                    i += 1
                else:
                    entry = Entry(new[j].key, new[j].weight / new_unit * share)
                    j += 1
                total += entry.weight
                if size and merged[size - 1].key == entry.key:
                    size -= 1
                merged[size] = Entry(entry.key, total)
                size += 1
            offset, count = scrambled(key, column) * 2.0 ** -53, n_draws
            while not is_category[column] and size > most_numbers and (
                    draw(merged, size, count, offset, NULL, NULL) > most_numbers):
                count = max(count // 2, most_numbers)
            i = stops[column]
            stops[column + 1] = i + draw(merged, size, count, offset, &out_values[i],
                                         &out_counts[i])
            n_steps = n_steps % STRETCH + size
            heed_after(n_steps)
    size = stops[n_columns]
    return found_starts, found_values[:size].copy(), found_counts[:size].copy()


cdef Py_ssize_t draw(const Entry* running, Py_ssize_t size, Py_ssize_t n_draws, double offset,
                     double* values, int32_t* counts) noexcept nogil:
    """Systematic sampling from running totals of weight. Return the number of values drawn."""
    cdef Py_ssize_t i, found = 0, before = 0, reached
    cdef double scale = n_draws / running[size - 1].weight
    for i in range(size):
        reached = min(<Py_ssize_t>(running[i].weight * scale + offset), n_draws)
        if i == size - 1:
            reached = n_draws
        if reached > before:
            if values != NULL:
                values[found] = NAN if running[i].key == UINT64_MAX else value_of(running[i].key)
                counts[found] = reached - before
            found, before = found + 1, reached
    return found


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
    cdef Py_ssize_t longest = np.diff(starts[first_column:last_column + 1]).max() + 1
    cdef Py_ssize_t widest = np.diff(old_starts[first_column:last_column + 1]).max() + 1
    cdef uint64_t[::1] scratch = np.empty(4 * longest, np.uint64)
    cdef double[:, ::1] sums = np.zeros((2, widest))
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


cdef inline Py_ssize_t place_of(const double* below, Py_ssize_t low, Py_ssize_t high,
                                double rank) noexcept nogil:
    """The last place from `low` to `high` that has at most this rank below it."""
    cdef Py_ssize_t half, size = high - low + 1
    while size > 1:
        half = size // 2
        low += half * (below[low + half] <= rank)
        size -= half
    return low


cdef inline double any_of(Column old, Py_ssize_t size, Random* random) noexcept nogil:
    """A draw from the first `size` old values."""
    return old.values[place_of(old.below, 0, size - 1, uniform(random) * old.below[size])]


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
    cdef Py_ssize_t start = size, stop, entry, i, cell, low = 0, high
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
    size, start = start, 0
    while start < size:
        stop = end_of_ties(order, start, size, firsts, n_absent, &n_cells)
        width = n_cells / (n_rows - n_missing) * old.below[old.n_present]
        while low + 1 < old.n_present and old.below[low + 1] <= rank:
            low += 1
        high = low
        while high + 1 < old.n_present and old.below[high + 1] < rank + width:
            high += 1
        for entry in range(start, stop):
            i = <Py_ssize_t>order[entry].weight
            if i >= 0:
                for cell in range(firsts[i], firsts[i + 1]):
                    chance = uniform(random)
                    if chance < mixing:
                        moved[cell] = any_of(old, old.size, random)
                    elif 1 - chance <= vanishing * (1 - mixing):
                        moved[cell] = NAN
                    else:
                        moved[cell] = old.values[
                            place_of(old.below, low, high, rank + uniform(random) * width)]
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
    cdef Column lacking = Column(old.values, lack, old.size, old.n_present)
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
