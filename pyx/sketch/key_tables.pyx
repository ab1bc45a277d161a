"""Numbers the keys of groups, in the order in which they first appear."""
cimport cython
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.arrow cimport unaligned_int64
from ogive._kernels.base.cells cimport (
    INT64, LONGEST, Cells, Layout, index_at, is_null, new_index, read_key, refuse,
)
from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.keys cimport (
    HEAD, MISSING, Index, Key, are_equal, build_index, bytes_of, find_slot, hash_of,
)
from ogive._kernels.base.memory cimport prefetch, reallocate

import numpy as np

cdef enum:
    RATIO = 4  # each level has this many times the keys of the next, so there are few
    MOST_LEVELS = 32
    STRIP = 256  # rows whose look-ups wait for memory together

cdef struct Level:
    Index index
    Key* keys
    Py_ssize_t first, size, room


@cython.final
cdef class KeyTable:
    """It never changes. New keys make a new level on top, so they do not cost a copy of all."""

    cdef Level level
    cdef char* long_bytes
    cdef KeyTable earlier

    def __dealloc__(self):
        free(self.level.index.slots)
        free(self.level.keys)
        free(self.long_bytes)

    def __len__(self):
        return self.level.first + self.level.size

    def look_up(self, Cells cells not None, int32_t[::1] numbers):
        """Write the number of each row's key, or -1. Return whether all were found."""
        cdef Level[MOST_LEVELS] levels
        cdef Py_ssize_t start = 0, count, n_levels = self.list_levels(levels)
        cdef int32_t signs = 0
        if numbers.shape[0] != cells.layout.size:
            raise ValueError("the numbers and the keys differ in length")
        if not (n_levels and cells.layout.size):
            np.asarray(numbers).fill(-1)
            return False
        with nogil:
            if not find_dense(levels, n_levels, &cells.layout, &numbers[0]):
                while count := min(cells.layout.size - start, <Py_ssize_t>STRIP):
                    find_strip(levels, n_levels, &cells.layout, start, count, &numbers[start])
                    start += count
            for start in range(cells.layout.size):
                signs |= (&numbers[0])[start]
        return signs >= 0

    def extended(self, Cells cells not None, int32_t[::1] numbers, const double[::1] weights):
        """Return the table with the keys that `look_up` did not find, and write their numbers.

        A row of no weight gets -1.
        """
        cdef bint weighted = weights is not None
        if numbers.shape[0] != cells.layout.size or (weighted and len(weights) != len(numbers)):
            raise ValueError("the numbers, the weights and the keys differ in length")
        cdef KeyTable top = KeyTable()
        cdef Py_ssize_t i, count, row = 0
        cdef Py_ssize_t[STRIP] rows
        cdef Key[STRIP] keys
        top.level = Level(new_index(), NULL, len(self), 0, 0)
        with nogil:
            while row < cells.layout.size:
                count = 0
                while row < cells.layout.size and count < STRIP:
                    rows[count] = row
                    if weighted and not weights[row] > 0:
                        numbers[row] = -1
                    else:
                        count += numbers[row] < 0
                    row += 1
                for i in range(count):
                    read_key(&cells.layout, rows[i], keys + i)
                    if <uint64_t>(keys[i].length - MISSING) > LONGEST - MISSING:
                        refuse(keys[i].length)
                for i in range(count):
                    numbers[rows[i]] = admit(&top.level, keys + i)
        if not top.level.size:
            return self
        top.settle_on(self)
        return top

    def to_bytes(self):
        """The keys in the order of their numbers, as `Cells.to_bytes` gives them."""
        cdef Level[MOST_LEVELS] levels
        cdef Py_ssize_t k, i, used = 0, n_levels = self.list_levels(levels)
        cdef int32_t[::1] lengths = np.empty(len(self), np.int32)
        for k in range(n_levels):
            for i in range(levels[k].size):
                lengths[levels[k].first + i] = <int32_t>levels[k].keys[i].length
                used += max(levels[k].keys[i].length, 0)
        cdef bytearray data = bytearray(used)
        cdef char* end = data
        for k in range(n_levels):
            for i in range(levels[k].size):
                used = max(levels[k].keys[i].length, 0)
                memcpy(end, bytes_of(levels[k].keys + i), used)
                end += used
        return np.asarray(lengths), np.frombuffer(data, np.uint8)

    cdef Py_ssize_t list_levels(self, Level* levels):
        """The oldest first, which holds most of the keys."""
        cdef Py_ssize_t count = 0 if self.earlier is None else self.earlier.list_levels(levels)
        levels[count] = self.level
        return count + (self.level.size > 0)

    cdef int settle_on(self, KeyTable below) except -1:
        """Take in the levels that are not far larger, and copy the bytes that were borrowed."""
        cdef Level[MOST_LEVELS] levels
        cdef Py_ssize_t k, i, n_bytes = 0, n_levels = below.list_levels(levels)
        cdef Py_ssize_t first = self.level.first, stop = first + self.level.size
        levels[n_levels] = self.level
        self.earlier = below
        while self.earlier is not None and self.earlier.level.size < RATIO * (stop - first):
            first, self.earlier = self.earlier.level.first, self.earlier.earlier
        cdef Key* keys = <Key*>allocate((stop - first) * sizeof(Key))
        cdef char* end
        with nogil:
            for k in range(n_levels + 1):
                if levels[k].first >= first:
                    memcpy(keys + levels[k].first - first, levels[k].keys,
                           levels[k].size * sizeof(Key))
            free(self.level.keys)
            self.level.keys, self.level.size = keys, stop - first
            for i in range(stop - first):
                n_bytes += keys[i].length if keys[i].length > HEAD else 0
            end = self.long_bytes = <char*>allocate(n_bytes)
            for i in range(stop - first):
                if keys[i].length > HEAD:
                    keys[i].data = <char*>memcpy(end, keys[i].data, keys[i].length)
                    end += keys[i].length
            if first < self.level.first:
                build_index(&self.level.index, keys, stop - first, stop - first)
            self.level.first = first
        return 0


cdef int find_dense(const Level* levels, Py_ssize_t n_levels, const Layout* cells,
                    int32_t* numbers) except -1 nogil:
    """Integers or indices of a narrow range are searched for once each. Return whether they are."""
    cdef Layout own = cells[0]  # which no store can change
    cdef int64_t row, low = 0, high = -1
    cdef uint64_t place
    cdef Key key
    if own.dictionary != NULL:
        high = own.dictionary.size - 1
    elif own.form == INT64:
        low = high = index_at(&own, own.offset)
        for row in range(own.offset, own.offset + own.size, 64):  # others get a full search
            low, high = min(low, index_at(&own, row)), max(high, index_at(&own, row))
    cdef uint64_t span = <uint64_t>high - <uint64_t>low
    if span >= <uint64_t>own.size // 2:
        return False
    cdef int32_t* known = <int32_t*>allocate((span + 1) * sizeof(int32_t))
    memset(known, 255, (span + 1) * sizeof(int32_t))
    cdef bint is_plain = own.form == INT64 and own.validity == NULL
    cdef const unaligned_int64* plain = <const unaligned_int64*>own.items + own.offset * is_plain
    row = 0
    while row < own.size:
        while is_plain and row < own.size - 1 and (
                place := <uint64_t>plain[row] - <uint64_t>low) <= span and known[place] >= 0:
            numbers[row] = known[place]
            row += 1
        place = <uint64_t>index_at(&own, own.offset + row) - <uint64_t>low
        if place > span or is_null(&own, own.offset + row):
            read_key(cells, row, &key)
            numbers[row] = find(levels, n_levels, &key)
        else:
            if known[place] < 0:
                read_key(cells, row, &key)
                known[place] = find(levels, n_levels, &key)
            numbers[row] = known[place]
        row += 1
    free(known)
    return True


cdef void find_strip(const Level* levels, Py_ssize_t n_levels, const Layout* cells,
                     Py_ssize_t start, Py_ssize_t count, int32_t* numbers) noexcept nogil:
    """All the keys probe once, and then those that must probe again. So no branch is missed."""
    cdef Key[STRIP] keys
    cdef uint64_t[STRIP] hashes
    cdef int32_t[STRIP] probing, absent  # lists of rows
    cdef Py_ssize_t i, k, n_probing, n_left, n_absent = count
    cdef uint64_t step, differs
    cdef int32_t row, place
    cdef const Key* known
    cdef Level level
    for i in range(count):
        read_key(cells, start + i, keys + i)
    for i in range(count):
        hashes[i], absent[i] = hash_of(&levels.index, keys + i), <int32_t>i
    for k in range(n_levels):
        level, n_probing, n_absent, step = levels[k], n_absent, 0, 0
        memcpy(probing, absent, n_probing * sizeof(int32_t))
        while n_probing:
            for i in range(n_probing):
                row = probing[i]
                numbers[row] = level.index.slots[(hashes[row] + step) & level.index.mask]
                prefetch(level.keys + max(numbers[row], 0))
            n_left = 0
            for i in range(n_probing):
                row = probing[i]
                place = numbers[row]
                known = level.keys + (place & ~(place >> 31))
                differs = ((known.head[0] ^ keys[row].head[0]) | (known.head[1] ^ keys[row].head[1])
                           | <uint64_t>(known.length ^ keys[row].length))
                if keys[row].length > HEAD:
                    differs = not are_equal(known, keys + row)
                numbers[row] = <int32_t>(level.first + place) | place >> 31
                absent[n_absent], probing[n_left] = row, row
                n_absent += place < 0
                n_left += (differs != 0) & (place >= 0)
            n_probing, step = n_left, step + 1


cdef inline int32_t find(const Level* levels, Py_ssize_t n_levels, const Key* key) noexcept nogil:
    cdef Py_ssize_t k
    cdef int32_t place
    for k in range(n_levels):
        place = find_slot(&levels[k].index, levels[k].keys, key)[0]
        if place >= 0:
            return levels[k].first + place
    return -1


cdef inline int32_t admit(Level* level, const Key* key) except -1 nogil:
    if level.size == level.room:
        make_room(level)
    cdef int32_t* slot = find_slot(&level.index, level.keys, key)
    if slot[0] < 0:
        slot[0], level.keys[level.size] = <int32_t>level.size, key[0]
        level.size += 1
    return level.first + slot[0]


cdef int make_room(Level* level) except -1 nogil:
    cdef Py_ssize_t room = 4 * level.room if level.room else 16
    if level.first + room > INT32_MAX:
        raise ValueError("there are too many keys")
    level.keys, level.room = <Key*>reallocate(level.keys, room * sizeof(Key)), room
    return build_index(&level.index, level.keys, level.size, room)


def number_pairs(int32_t[::1] firsts, const int32_t[::1] seconds, Py_ssize_t n_firsts,
                 Py_ssize_t n_seconds):
    """Replace each row's first number by its pair's, in the order of their arrival. -1 stays.

    Return the pairs, each as first * n_seconds + second. It takes memory for all possible ones.
    """
    if firsts.shape[0] != seconds.shape[0]:
        raise ValueError("the parts differ in length")
    cdef int32_t[::1] known = np.full(n_firsts * n_seconds, -1, np.int32)
    cdef int64_t[::1] pairs = np.empty(min(known.shape[0], firsts.shape[0]), np.int64)
    cdef Py_ssize_t row, pair, n_pairs = 0
    with nogil:
        for row in range(firsts.shape[0]):
            if firsts[row] >= 0:
                pair = firsts[row] * n_seconds + seconds[row]
                if known[pair] < 0:
                    known[pair], pairs[n_pairs] = <int32_t>n_pairs, pair
                    n_pairs += 1
                firsts[row] = known[pair]
    return np.asarray(pairs[:n_pairs])


def join_parts(list parts):
    """One key of each row's cells in these columns: for each, an int16 of its length, and it."""
    if len({len(part) for part in parts}) != 1:
        raise ValueError("the parts differ in length")
    sizes = sum(part.lengths().clip(0) + 2 for part in parts)
    if len(sizes) and sizes.max() > LONGEST:
        raise ValueError(f"a key of {sizes.max():,} bytes is past the limit of {LONGEST:,}")
    cdef int64_t[::1] ends = np.cumsum(sizes, dtype=np.int64) - sizes
    cdef uint8_t[::1] data = np.empty(sizes.sum(dtype=np.int64), np.uint8)
    cdef Py_ssize_t row
    cdef int16_t length
    cdef Cells cells
    cdef Key key
    for cells in parts:
        with nogil:
            for row in range(cells.layout.size):
                read_key(&cells.layout, row, &key)
                length = <int16_t>key.length
                if ends[row] + 2 + max(length, 0) <= data.shape[0]:  # unless the cells changed
                    memcpy(&data[ends[row]], &length, 2)
                    memcpy(&data[ends[row]] + 2, bytes_of(&key), max(length, 0))
                    ends[row] += 2 + max(length, 0)
    return Cells.of_bytes(sizes, data)
