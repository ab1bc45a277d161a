"""Counts the distinct values of each row of a ragged array.

Small values, which a vocabulary sorted by frequency is full of, are summed in a table and read back
in order through a two-level bitmap. The others are sorted. Neither costs more for a larger value.
"""
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.sorting cimport Entry, sort_entries

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*)

ctypedef fused integer:
    int32_t
    int64_t

ctypedef fused weight:
    int64_t
    float
    double

cdef enum:
    SMALL = 64 * 64
    HANDFUL = 12  # too few to be worth dealing into piles
    RUN = 40  # few enough that `sort_entries` sorts them by insertion
    MOST_PILES = 4096


cdef inline bint add(weight* total, const weight* weights, Py_ssize_t index) noexcept nogil:
    """Add one weight, or 1 if there are none. Return whether an integer sum overflowed."""
    cdef weight term = weights[index] if weights else 1
    if weight is int64_t:
        return add_overflows(total[0], term, total)
    else:
        total[0] += term
        return False


cdef Entry* sort_row(Entry* entries, Entry* spare, Py_ssize_t count) noexcept nogil:
    """As `sort_entries`, but first deal by the top bits, which nearly sorts ids and hashes."""
    cdef Py_ssize_t[MOST_PILES + 1] ends
    cdef Py_ssize_t i, pile, n_piles, start = 0
    cdef uint64_t low, high
    cdef int shift = 0
    cdef Entry* ordered
    if count <= HANDFUL:
        return sort_entries(entries, spare, count)
    low = high = entries[0].key
    for i in range(count):
        low, high = min(low, entries[i].key), max(high, entries[i].key)
    while (high - low) >> shift >= <uint64_t>min(3 * count, <Py_ssize_t>MOST_PILES):
        shift += 1
    n_piles = ((high - low) >> shift) + 1
    memset(ends, 0, (n_piles + 1) * sizeof(Py_ssize_t))
    for i in range(count):
        ends[((entries[i].key - low) >> shift) + 1] += 1
    for pile in range(n_piles):
        ends[pile + 1] += ends[pile]
    for i in range(count):
        pile = (entries[i].key - low) >> shift
        spare[ends[pile]] = entries[i]
        ends[pile] += 1
    for pile in range(n_piles):
        if pile + 1 == n_piles or ends[pile + 1] - start > RUN:
            ordered = sort_entries(spare + start, entries, ends[pile] - start)
            if ordered == entries:
                memcpy(spare + start, entries, (ends[pile] - start) * sizeof(Entry))
            start = ends[pile]
    return spare


def count_rows(const int64_t[::1] splits, const integer[::1] values, const weight[::1] weights,
               uint64_t limit, int64_t[::1] distinct, weight[::1] sums, int64_t[::1] lengths):
    """List each row's distinct values below `limit`, rising, with their weights summed in order.

    Row r is values[splits[r]:splits[r + 1]]. The rows' results follow each other from the start of
    `distinct` and `sums`, and row r has lengths[r] of them. Returns how many there are in all.
    """
    cdef Py_ssize_t row, i, n_rows = lengths.shape[0], longest = 0, written = 0, start, n_large
    if splits.shape[0] != n_rows + 1:
        raise ValueError("the splits and the lengths differ in shape")
    for row in range(n_rows):
        if splits[row + 1] < splits[row]:
            raise ValueError("the splits fall")
        longest = max(longest, splits[row + 1] - splits[row])
    if (splits[0] < 0 or splits[n_rows] > values.shape[0]
            or min(distinct.shape[0], sums.shape[0]) < splits[n_rows] - splits[0]
            or (weights is not None and weights.shape[0] != values.shape[0])):
        raise ValueError("the splits, values, weights and outputs differ in shape")

    cdef const weight* terms = NULL
    if weights is not None and longest:
        terms = &weights[0]
    cdef Entry* large = <Entry*>allocate(2 * longest * sizeof(Entry))
    cdef Entry* ordered
    cdef weight[SMALL] table
    cdef uint64_t[64] words
    cdef uint64_t value, used, word, small = min(limit, <uint64_t>SMALL)
    cdef Py_ssize_t place, n_small
    cdef Py_ssize_t[64] picked
    cdef bint overflow = False
    with nogil:
        memset(table, 0, sizeof(table))
        memset(words, 0, sizeof(words))
        for row in range(n_rows):
            start, used, n_large, place = written, 0, 0, splits[row]
            while place < splits[row + 1]:
                # Small and large values alternate at random, so part them without a branch.
                n_small = 0
                for i in range(place, min(place + 64, splits[row + 1])):
                    value = values[i]
                    picked[n_small] = i
                    n_small += value < small
                    large[n_large] = Entry(value, i)  # the position, as weights need not be float64
                    n_large += value - small < limit - small
                for i in range(n_small):
                    value = values[picked[i]] & (SMALL - 1)
                    overflow |= add(table + value, terms, picked[i])
                    words[value >> 6] |= <uint64_t>1 << (value & 63)
                    used |= <uint64_t>1 << (value >> 6)
                place += 64
            while used:
                i = lowest_bit(used)
                word = words[i]
                value = 64 * i + lowest_bit(word)
                word &= word - 1
                words[i] = word
                used &= used - (word == 0)
                distinct[written], sums[written] = value, table[value]
                table[value] = 0
                written += 1
            ordered = sort_row(large, large + longest, n_large)
            for i in range(n_large):
                if i == 0 or ordered[i].key != ordered[i - 1].key:
                    distinct[written], sums[written] = ordered[i].key, 0
                    written += 1
                overflow |= add(&sums[written - 1], terms, <Py_ssize_t>ordered[i].weight)
            lengths[row] = written - start
    free(large)
    if overflow:
        raise OverflowError("a sum of weights overflows int64")
    return written


def index_rows(int64_t first_row, const int64_t[::1] lengths, const int64_t[::1] distinct,
               int64_t[:, ::1] indices):
    """Write (row, value) for each result of `count_rows`."""
    cdef Py_ssize_t row, i, start = 0, stop
    if indices.shape[1] != 2 or distinct.shape[0] < indices.shape[0]:
        raise ValueError("the values and the indices differ in shape")
    with nogil:
        for row in range(lengths.shape[0]):
            stop = min(start + max(lengths[row], 0), indices.shape[0])
            for i in range(start, stop):
                indices[i, 0] = first_row + row
                indices[i, 1] = distinct[i]
            start = stop
