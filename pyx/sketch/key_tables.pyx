"""Numbers the keys of groups, in the order in which they first appear."""
cimport cython
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from posix.stdlib cimport posix_memalign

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

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t bits)

cdef enum:
    RATIO = 4  # each level has this many times the keys of the next, so there are few
    MOST_LEVELS = 32
    LAG = 8  # rows between the prefetch of a slot and that of its key
    STRIP = 64  # rows whose look-ups wait for memory together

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
            if not find_dense(levels, n_levels, NULL, &cells.layout, &numbers[0]):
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
        cdef Key[STRIP] keys  # read well before they are copied: see keys.pxd
        top.level = Level(new_index(), NULL, len(self), 0, 0)
        with nogil:
            while row < cells.layout.size:
                count = 0
                while row < cells.layout.size and count < STRIP:
                    if weighted and not weights[row] > 0:
                        numbers[row] = -1
                    elif numbers[row] < 0:
                        read_key(&cells.layout, row, keys + count)
                        rows[count], count = row, count + 1
                    row += 1
                for i in range(count):
                    numbers[rows[i]] = admit(&top.level, keys + i)
        return top.settled_on(self)

    def extended_if_dense(self, Cells cells not None, int32_t[::1] numbers):
        """Do `look_up` and `extended` in one pass, if `find_dense` can. Otherwise return None."""
        if numbers.shape[0] != cells.layout.size:
            raise ValueError("the numbers and the keys differ in length")
        cdef Level[MOST_LEVELS] levels
        cdef Py_ssize_t n_levels = self.list_levels(levels)
        cdef KeyTable top = KeyTable()
        cdef bint is_dense = False
        top.level = Level(new_index(), NULL, len(self), 0, 0)
        if cells.layout.size:
            with nogil:
                is_dense = find_dense(levels, n_levels, &top.level, &cells.layout, &numbers[0])
        return top.settled_on(self) if is_dense else None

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

    cdef KeyTable settled_on(self, KeyTable below):
        """Take in the levels that are not far larger, and copy the bytes that were borrowed."""
        if not self.level.size:
            return below
        cdef Level[MOST_LEVELS] levels
        cdef Py_ssize_t k, i, n_bytes = 0, n_levels = below.list_levels(levels)
        cdef Py_ssize_t first = self.level.first, stop = first + self.level.size
        levels[n_levels] = self.level
        self.earlier = below
        while self.earlier is not None and self.earlier.level.size < RATIO * (stop - first):
            first, self.earlier = self.earlier.level.first, self.earlier.earlier
        # Aligned, so that no key lies across two cache lines.
        cdef Key* keys = NULL
        if posix_memalign(<void**>&keys, sizeof(Key), (stop - first) * sizeof(Key)):
            raise MemoryError("cannot allocate the keys")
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
        return self


cdef int find_dense(const Level* levels, Py_ssize_t n_levels, Level* top, const Layout* cells,
                    int32_t* numbers) except -1 nogil:
    """Integers or indices of a narrow range are searched for once each. Return whether they are.

    New keys join `top`, unless it is NULL.
    """
    cdef Layout own = cells[0]  # which no store can change
    cdef int64_t row, low = 0, high = -1
    cdef uint64_t place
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
    try:
        while row < own.size:
            while is_plain and row < own.size - 1 and (
                    place := <uint64_t>plain[row] - <uint64_t>low) <= span and known[place] >= 0:
                numbers[row] = known[place]
                row += 1
            place = <uint64_t>index_at(&own, own.offset + row) - <uint64_t>low
            if place > span or is_null(&own, own.offset + row):
                numbers[row] = find_row(levels, n_levels, top, cells, row)
            else:
                if known[place] < 0:
                    known[place] = find_row(levels, n_levels, top, cells, row)
                numbers[row] = known[place]
            row += 1
    finally:
        free(known)
    return True


cdef int32_t find_row(const Level* levels, Py_ssize_t n_levels, Level* top, const Layout* cells,
                      int64_t row) except -2 nogil:
    cdef Key key
    read_key(cells, row, &key)
    cdef int32_t number = find(levels, n_levels, &key)
    return admit(top, &key) if number < 0 and top != NULL else number


cdef void find_strip(const Level* levels, Py_ssize_t n_levels, const Layout* cells,
                     Py_ssize_t start, Py_ssize_t count, int32_t* numbers) noexcept nogil:
    """Most keys lie at their first probe of the first level, and most others at their second."""
    cdef Key[STRIP] keys
    cdef uint64_t[STRIP] slots
    cdef Level first = levels[0]
    cdef uint64_t left, others = 0  # a bit for each row that has not been found
    cdef Py_ssize_t i
    cdef int32_t place
    for i in range(count + LAG):
        if i < count:
            read_key(cells, start + i, keys + i)
            slots[i] = hash_of(&first.index, keys + i) & first.index.mask
            prefetch(first.index.slots + slots[i])
        if i >= LAG:
            numbers[i - LAG] = place = max(first.index.slots[slots[i - LAG]], 0)
            prefetch(first.keys + place)
    for i in range(count):
        others |= <uint64_t>differ(first.keys + numbers[i], keys + i) << i
    left = others
    while left:
        i, left = lowest_bit(left), left & (left - 1)
        numbers[i] = place = max(first.index.slots[(slots[i] + 1) & first.index.mask], 0)
        prefetch(first.keys + place)
    left = others
    while left:
        i, left = lowest_bit(left), left & (left - 1)
        others ^= <uint64_t>(not differ(first.keys + numbers[i], keys + i)) << i
    while others:
        i, others = lowest_bit(others), others & (others - 1)
        numbers[i] = find(levels, n_levels, keys + i)


cdef inline bint differ(const Key* known, const Key* key) noexcept nogil:
    """Unlike `are_equal`, it has no branch on the answer, for keys that fit their heads."""
    if key.length > HEAD:
        return not are_equal(known, key)
    return ((known.head[0] ^ key.head[0]) | (known.head[1] ^ key.head[1])
            | <uint64_t>(known.length ^ key.length)) != 0


cdef inline int32_t find(const Level* levels, Py_ssize_t n_levels, const Key* key) noexcept nogil:
    cdef Py_ssize_t k
    cdef int32_t place
    for k in range(n_levels):
        place = find_slot(&levels[k].index, levels[k].keys, key)[0]
        if place >= 0:
            return levels[k].first + place
    return -1


cdef inline int32_t admit(Level* level, const Key* key) except -1 nogil:
    if <uint64_t>(key.length - MISSING) > LONGEST - MISSING:
        refuse(key.length)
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
    cdef int32_t[::1] own, sizes = np.zeros(len(parts[0]), np.int32)
    cdef int64_t[::1] ends = np.empty(sizes.shape[0], np.int64)
    cdef Py_ssize_t row, longest = 0, n_bytes = 0
    for part in parts:
        own = part.lengths()
        for row in range(sizes.shape[0]):
            sizes[row] += max(own[row], 0) + 2
            longest = max(longest, sizes[row])
        if longest > LONGEST:
            raise ValueError(f"a key of {longest:,} bytes is past the limit of {LONGEST:,}")
    for row in range(sizes.shape[0]):
        ends[row], n_bytes = n_bytes, n_bytes + sizes[row]
    cdef uint8_t[::1] data = np.empty(n_bytes, np.uint8)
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
