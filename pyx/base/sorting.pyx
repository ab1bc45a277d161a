"""A stable sort, so that equal values add their weights in the same order everywhere."""
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from ogive._kernels.base.interrupts cimport heed_after
from ogive._kernels.base.simd cimport current_tier

cdef extern from "base/ranking.h" nogil:
    Py_ssize_t most_ranked "ogive_most_ranked"(int tier)
    void sort_ranked "ogive_sort_ranked"(int tier, const void* entries, Py_ssize_t count, void* out)

cdef enum:
    FEW = 48  # up to here, insertion beats counting
    # Up to so many keys mostly differ in their leading bits, so only those are sorted by counting.
    MODERATE = 1 << 14
    LEADING_BITS = 24


cdef Entry* sort_entries(Entry* entries, Entry* spare, Py_ssize_t count) noexcept nogil:
    """Sort by key, with `spare` as room for as many again. Return whichever holds the result."""
    return sort(entries, spare, count, False)


cdef Entry* sort_interruptibly(Entry* entries, Entry* spare, Py_ssize_t count) except NULL nogil:
    """As `sort_entries`, for a caller that can pass on Ctrl-C."""
    return sort(entries, spare, count, True)


cdef Py_ssize_t add_repeats(Entry* entries, Py_ssize_t count) noexcept nogil:
    """Join sorted entries of equal keys, in place. Return how many are left."""
    cdef Py_ssize_t i, size = 0
    for i in range(count):
        if size and entries[i].key == entries[size - 1].key:
            entries[size - 1].weight += entries[i].weight
        else:
            entries[size] = entries[i]
            size += 1
    return size


cdef Entry* sort(Entry* entries, Entry* spare, Py_ssize_t count,
                 bint interruptible) except? NULL nogil:
    cdef Py_ssize_t i, total
    cdef Py_ssize_t[256] starts
    cdef uint64_t differing = 0
    cdef bint falls = False
    cdef int shift = 0, n_ignored = 0, digit
    if 3 < count <= most_ranked(current_tier()):
        sort_ranked(current_tier(), entries, count, spare)
        return spare
    if count <= FEW:
        insertion_sort(entries, count)
        return entries
    for i in range(1, count):
        differing |= entries[i].key ^ entries[0].key
        falls |= entries[i].key < entries[i - 1].key
    if falls and count <= MODERATE:
        while differing >> n_ignored >> LEADING_BITS:
            n_ignored += 1
        shift = n_ignored
    while falls and shift < 64 and differing >> shift:
        while not (differing >> shift) & 1:
            shift += 1
        if interruptible:
            heed_after(count)
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[(entries[i].key >> shift) & 255] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for i in range(count):
            digit = (entries[i].key >> shift) & 255
            spare[starts[digit]] = entries[i]
            starts[digit] += 1
        entries, spare = spare, entries
        shift += 8
    if differing >> n_ignored << n_ignored != differing:
        sort_runs(entries, spare, count, n_ignored)
    return entries


cdef void sort_runs(Entry* entries, Entry* spare, Py_ssize_t count, int n_bits) noexcept nogil:
    """Finish sorting entries that are in order but for the lowest `n_bits` of their keys."""
    cdef Py_ssize_t start = 0, stop
    while start < count:
        stop = start + 1
        while stop < count and not (entries[stop].key ^ entries[start].key) >> n_bits:
            stop += 1
        if stop - start > 1 and sort_entries(entries + start, spare, stop - start) == spare:
            memcpy(entries + start, spare, (stop - start) * sizeof(Entry))
        start = stop


cdef void insertion_sort(Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef Entry entry
    for i in range(1, count):
        entry = entries[i]
        place = i
        while place and entries[place - 1].key > entry.key:
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = entry
