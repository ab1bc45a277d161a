"""One category column's summary: a weighted Misra-Gries table.

When more than `most` values have a counter, the next heaviest counter is taken from them all. That
takes at least most + 1 times as much from their sum, so all such cuts together, the `shortfall`,
are at most 1 / (most + 1) of the total weight, after any updates and merges.

To copy a large table for each small batch would take quadratic time. So while no cut can be due, a
batch's entries are only stacked on the table, in layers of which each is under half the one below.
Those keep the repeats of a key apart and in order, so its sums are the same whenever they are made.
"""
cimport cython
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy, memset

from ogive._kernels.base.cells cimport (
    CACHED, LONGEST, Cells, cache_index, new_index, read_key, refuse,
)
from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.base.keys cimport (
    HEAD,
    MISSING,
    Index,
    Key,
    are_equal,
    build_index,
    bytes_of,
    compare_keys,
    find_slot,
    mix,
)
from ogive._kernels.sketch.counter_heap cimport CounterHeap, add_to_counter, cut_least

import numpy as np

from ogive._kernels.sketch.summary import LEAST_TOTAL

cdef struct Entry:
    Key key
    double counter  # decides which values stay
    double weight  # seen since the value came in: no less than the counter, no more than the truth

# The exact weights of a block's values, as they first appear.
cdef struct Tally:
    Index index
    Key* keys
    double* weights
    Py_ssize_t size, room
    int64_t count


@cython.final
cdef class CategorySummary:
    """Its entries are in the order of their keys. It never changes, so threads may share it."""

    cdef Entry* entries  # of the top layer
    cdef CategorySummary below  # or None, and then the keys are distinct
    cdef Py_ssize_t n_top, n_below  # entries in the top layer, and in all the others
    cdef readonly int64_t count
    cdef readonly double total_weight, shortfall

    def __dealloc__(self):
        free(self.entries)

    @staticmethod
    def of_cells(list parts, const double[::1] weights, Py_ssize_t most):
        """Summarize a block, whose rows lie in these Cells one after another."""
        if weights is not None and weights.shape[0] != sum(map(len, parts)) or most < 1:
            raise ValueError("the weights and the cells differ in length, or there is no room")
        cdef CategorySummary result = CategorySummary()
        cdef const double* row_weights = NULL
        if weights is not None and weights.shape[0]:
            row_weights = &weights[0]
        cdef Tally tally = Tally(new_index(), NULL, NULL, 0, 0, 0)
        cdef Entry* entries = NULL
        cdef Py_ssize_t i
        cdef Cells cells
        try:
            make_room(&tally)
            for cells in parts:
                if cells is None:
                    raise TypeError("a part is None")
                with nogil:
                    add_cells(&tally, cells, row_weights)
                if row_weights != NULL:
                    row_weights += cells.layout.size
            with nogil:
                entries = <Entry*>allocate(tally.size * sizeof(Entry))
                for i in range(tally.size):
                    entries[i].key = tally.keys[i]
                    entries[i].counter = entries[i].weight = tally.weights[i]
                    result.total_weight += tally.weights[i]
                i = prune(entries, tally.size, most, &result.shortfall)
                qsort(entries, i, sizeof(Entry), compare_entries)
                result.fill(entries, i)
        finally:
            free(tally.index.slots)
            free(tally.keys)
            free(entries)
        result.count = tally.count
        return result

    @staticmethod
    def from_arrays(Cells values not None, const double[:, ::1] weights, int64_t count,
                    double total_weight, double shortfall):
        """Check what `to_arrays` and the attributes gave, from outside."""
        cdef Py_ssize_t i, size = values.layout.size
        if weights.shape[0] != size or weights.shape[1] != 2 or count < size:
            raise ValueError("the categories, their weights and their count do not agree")
        cdef CategorySummary result = CategorySummary()
        cdef Entry* entries = <Entry*>allocate(size * sizeof(Entry))
        cdef double known = 0
        try:
            for i in range(size):
                read_key(&values.layout, i, &entries[i].key)
                entries[i].counter, entries[i].weight = weights[i, 0], weights[i, 1]
                known += entries[i].weight
                if not 0 <= entries[i].key.length <= LONGEST or (
                        i and compare_entries(entries + i - 1, entries + i) >= 0):
                    raise ValueError(f"category {i} is missing or out of order")
                if not 0 < entries[i].counter <= entries[i].weight:
                    raise ValueError(f"category {i} has a weight that is out of range")
            result.fill(entries, size)
        finally:
            free(entries)
        if not (isfinite(total_weight) and known / (1 + 1e-5) <= total_weight
                and 0 <= shortfall <= total_weight and (count > 0) == (total_weight > 0)):
            raise ValueError("the categories' weights do not fit their total")
        result.count, result.total_weight, result.shortfall = count, total_weight, shortfall
        return result

    @property
    def size(self):
        return self.flattened().n_top

    def to_arrays(self):
        """Return the values as `Cells.to_bytes` does, and float64 rows of (counter, weight)."""
        if self.below is not None:
            return self.flattened().to_arrays()
        cdef int32_t[::1] lengths = np.empty(self.n_top, np.int32)
        cdef double[:, ::1] weights = np.empty((self.n_top, 2))
        cdef Py_ssize_t i, used = 0
        for i in range(self.n_top):
            lengths[i] = <int32_t>self.entries[i].key.length
            weights[i, 0], weights[i, 1] = self.entries[i].counter, self.entries[i].weight
            used += lengths[i]
        cdef bytearray data = bytearray(used)
        cdef char* end = data
        for i in range(self.n_top):
            memcpy(end, bytes_of(&self.entries[i].key), lengths[i])
            end += lengths[i]
        return np.asarray(lengths), np.frombuffer(data, np.uint8), np.asarray(weights)

    def merged(self, CategorySummary other not None, Py_ssize_t most):
        """Return the summary of both. The caller has checked that the sums cannot overflow."""
        other = other.flattened()
        return self.with_layer(other, most, self.n_below + self.n_top + other.n_top > most)

    def with_rows(self, Cells cells not None, const double[::1] weights, Py_ssize_t most):
        """Return what merging each row on its own would give. Weights are positive, or None."""
        cdef Py_ssize_t row, size = 0, n_rows = cells.layout.size
        if (weights is not None and weights.shape[0] != n_rows) or most < 1:
            raise ValueError("the weights and the cells differ in length, or there is no room")
        cdef Py_ssize_t n_entries = self.n_below + self.n_top
        cdef Entry* rows = <Entry*>allocate(n_rows * sizeof(Entry))
        cdef double total_weight = self.total_weight
        cdef CategorySummary result
        try:
            for row in range(n_rows):
                read_key(&cells.layout, row, &rows[size].key)
                if rows[size].key.length == MISSING:
                    continue
                if <uint64_t>rows[size].key.length > LONGEST:
                    refuse(rows[size].key.length)
                rows[size].counter = rows[size].weight = 1 if weights is None else weights[row]
                total_weight, size = total_weight + rows[size].weight, size + 1
            if not size:
                return self
            if n_entries + size <= most and 4 * size < n_entries:
                result = self.with_layer(layer_of(rows, size), most, False)
            else:
                result = self.flattened().counting(rows, size, most)
        finally:
            free(rows)
        result.count, result.total_weight = self.count + size, total_weight
        return result

    cdef CategorySummary counting(self, const Entry* rows, Py_ssize_t n_rows, Py_ssize_t most):
        """This flat summary's entries and shortfall after these rows, with a cut after each."""
        cdef CategorySummary result = CategorySummary()
        cdef Py_ssize_t i, n_keys = self.n_top, room = self.n_top + n_rows
        cdef Entry* entries = <Entry*>allocate((room + n_keys) * sizeof(Entry) + room * (
            sizeof(Key) + 2 * sizeof(double) + 2 * sizeof(int32_t)))
        cdef Entry* older = entries + room  # those of this summary that stay, which are in order
        cdef Entry* kept
        cdef Key* keys = <Key*>(older + n_keys)
        cdef double* weights = <double*>(keys + room)
        cdef int32_t* owners = <int32_t*>(weights + 2 * room)
        cdef CounterHeap heap = CounterHeap(weights + room, owners, owners + room, 0)
        cdef Index index = new_index()
        cdef int32_t* slot
        cdef Py_ssize_t size = 0, n_older = 0, n_lowered = 0
        result.shortfall = self.shortfall
        try:
            with nogil:
                memset(heap.places, -1, room * sizeof(int32_t))
                for i in range(n_keys):
                    keys[i], weights[i] = self.entries[i].key, self.entries[i].weight
                    add_to_counter(&heap, <int32_t>i, self.entries[i].counter)
                build_index(&index, keys, n_keys, room)
                for i in range(n_rows):
                    if (slot := find_slot(&index, keys, &rows[i].key))[0] < 0:
                        slot[0], keys[n_keys], n_keys = <int32_t>n_keys, rows[i].key, n_keys + 1
                    if heap.places[slot[0]] < 0:
                        weights[slot[0]] = 0
                    weights[slot[0]] += rows[i].weight
                    add_to_counter(&heap, slot[0], rows[i].weight)
                    if heap.size > most:
                        result.shortfall += cut_least(&heap)
                        heed_after(n_lowered := n_lowered % STRETCH + most)
                for i in range(n_keys):
                    if heap.places[i] >= 0:
                        kept = (older if i < self.n_top else entries) + size
                        kept.key, kept.weight = keys[i], weights[i]
                        kept.counter = heap.counters[heap.places[i]]
                        size, n_older = size + 1, n_older + (i < self.n_top)
                qsort(entries + n_older, size - n_older, sizeof(Entry), compare_entries)
                interleave(older, n_older, entries, size)
                result.fill(entries, size)
        finally:
            free(index.slots)
            free(entries)
        return result

    cdef CategorySummary flattened(self):
        return self if self.below is None else self.with_layer(
            CategorySummary(), self.n_below + self.n_top, True)

    cdef CategorySummary with_layer(self, CategorySummary top, Py_ssize_t most, bint flattens):
        """Stack a summary of one layer on this one, and join the layers that are then too small."""
        cdef CategorySummary result = CategorySummary(), below = self
        cdef Py_ssize_t size = top.n_top
        result.count = self.count + top.count
        result.total_weight = self.total_weight + top.total_weight
        result.shortfall = self.shortfall + top.shortfall
        while below is not None and (flattens or below.n_top <= 2 * size):
            size, below = size + below.n_top, below.below
        if below is not None:
            result.below, result.n_below = below, below.n_below + below.n_top
        cdef CategorySummary layer = self
        cdef Entry* entries = <Entry*>allocate(size * sizeof(Entry))
        cdef Py_ssize_t start = size - top.n_top
        try:
            if top.n_top:
                memcpy(entries + start, top.entries, top.n_top * sizeof(Entry))
            while layer is not below:
                with nogil:
                    start -= layer.n_top
                    interleave(layer.entries, layer.n_top, entries + start, size - start)
                layer = layer.below
            with nogil:
                if below is None:
                    size = prune(entries, add_repeats(entries, size), max(most, 1),
                                 &result.shortfall)
                result.fill(entries, size)
        finally:
            free(entries)
        return result

    def scaled(self, double factor):
        """As `Summary.scaled`. A value whose counter rounds to nothing is dropped."""
        if self.below is not None:
            return self.flattened().scaled(factor)
        if not self.count or (factor := max(factor, LEAST_TOTAL / self.total_weight)) >= 1:
            return self
        cdef CategorySummary result = CategorySummary()
        cdef Py_ssize_t i, kept = 0
        result.fill(self.entries, self.n_top)
        for i in range(self.n_top):
            result.entries[kept] = result.entries[i]
            result.entries[kept].counter *= factor
            result.entries[kept].weight *= factor
            kept += result.entries[kept].counter > 0
        result.n_top, result.count = kept, self.count
        result.total_weight, result.shortfall = self.total_weight * factor, self.shortfall * factor
        return result

    cdef int fill(self, const Entry* entries, Py_ssize_t size) except -1 nogil:
        """Copy the entries, and after them the bytes of their long keys."""
        cdef Py_ssize_t i, n_bytes = size * sizeof(Entry)
        for i in range(size):
            n_bytes += entries[i].key.length if entries[i].key.length > HEAD else 0
        self.entries = <Entry*>allocate(n_bytes)
        memcpy(self.entries, entries, size * sizeof(Entry))
        cdef char* end = <char*>(self.entries + size)
        for i in range(size):
            if entries[i].key.length > HEAD:
                self.entries[i].key.data = <char*>memcpy(
                    end, entries[i].key.data, entries[i].key.length)
                end += entries[i].key.length
        self.n_top = size
        return 0


cdef CategorySummary layer_of(Entry* rows, Py_ssize_t n_rows):
    """Sort single rows in place, with the repeats of a key in their order, and copy them."""
    cdef CategorySummary layer = CategorySummary()
    cdef Py_ssize_t i
    for i in range(n_rows):
        rows[i].counter = i
    qsort(rows, n_rows, sizeof(Entry), compare_numbered)
    for i in range(n_rows):
        rows[i].counter = rows[i].weight
    layer.fill(rows, n_rows)
    return layer


cdef int compare_numbered(const void* a, const void* b) noexcept nogil:
    """Entries whose counters hold their positions for now, which makes the sort stable."""
    return compare_entries(a, b) or <int>((<const Entry*>a).counter - (<const Entry*>b).counter)


cdef int add_cells(Tally* tally, Cells cells, const double* weights) except -1 nogil:
    cdef int64_t row, index, count = 0
    cdef double weight
    cdef int32_t* slot
    cdef Key key
    cdef int32_t[CACHED] places  # in the tally, of the dictionary's entries, or -1
    memset(places, -1, sizeof(places))
    for row in range(cells.layout.size):
        weight = 1.0 if weights == NULL else weights[row]
        index = cache_index(&cells.layout, row)
        if index >= 0 and places[index] >= 0:
            tally.weights[places[index]] += weight
            count += weight != 0
            continue
        read_key(&cells.layout, row, &key)
        if key.length == MISSING or weight == 0:
            continue
        if <uint64_t>key.length > LONGEST:
            refuse(key.length)
        count += 1
        slot = find_slot(&tally.index, tally.keys, &key)
        if slot[0] >= 0:
            tally.weights[slot[0]] += weight
            if index >= 0:
                places[index] = slot[0]
            continue
        slot[0] = <int32_t>tally.size
        tally.keys[tally.size], tally.weights[tally.size] = key, weight
        tally.size += 1
        if tally.size == tally.room:
            make_room(tally)
    tally.count += count
    return 0


cdef int make_room(Tally* tally) except -1 nogil:
    cdef Py_ssize_t room = 4 * tally.room if tally.room else 8
    cdef Key* keys = <Key*>allocate(room * (sizeof(Key) + sizeof(double)))
    if tally.size:
        memcpy(keys, tally.keys, tally.size * sizeof(Key))
        memcpy(keys + room, tally.weights, tally.size * sizeof(double))
    free(tally.keys)
    tally.keys, tally.weights, tally.room = keys, <double*>(keys + room), room
    return build_index(&tally.index, keys, tally.size, room)


cdef int compare_entries(const void* a, const void* b) noexcept nogil:
    return compare_keys(&(<const Entry*>a).key, &(<const Entry*>b).key)


cdef void interleave(const Entry* older, Py_ssize_t n_older, Entry* out,
                     Py_ssize_t size) noexcept nogil:
    """Merge with the newer entries, which fill `out` from n_older on. Ties put the older first."""
    cdef Py_ssize_t i = 0, j = n_older
    while i < n_older:
        if j == size or compare_entries(older + i, out + j) <= 0:
            out[i + j - n_older] = older[i]
            i += 1
        else:
            out[i + j - n_older] = out[j]
            j += 1


cdef Py_ssize_t add_repeats(Entry* entries, Py_ssize_t count) noexcept nogil:
    """Join sorted entries of equal keys, in place. Return how many are left."""
    cdef Py_ssize_t i, size = 0
    for i in range(count):
        if size and are_equal(&entries[i].key, &entries[size - 1].key):
            entries[size - 1].counter += entries[i].counter
            entries[size - 1].weight += entries[i].weight
        else:
            entries[size] = entries[i]
            size += 1
    return size


cdef Py_ssize_t prune(Entry* entries, Py_ssize_t size, Py_ssize_t most,
                      double* shortfall) except -1 nogil:
    """Keep at most `most`, in place and in order. Return how many stay."""
    if size <= most:
        return size
    cdef double* counters = <double*>allocate(size * sizeof(double))
    cdef Py_ssize_t i, kept = 0
    for i in range(size):
        counters[i] = entries[i].counter
    cdef double cut = select(counters, size, most)
    free(counters)
    shortfall[0] += cut
    for i in range(size):
        if entries[i].counter > cut:
            entries[kept] = entries[i]
            entries[kept].counter -= cut
            kept += 1
    return kept


cdef double select(double* values, Py_ssize_t size, Py_ssize_t place) noexcept nogil:
    """The value that has `place` others before it in falling order. It reorders them."""
    cdef Py_ssize_t above, below, i
    cdef uint64_t draw = new_index().seeds[0]
    cdef double pivot
    while True:
        draw = mix(draw + 1, 0x9E3779B97F4A7C15ULL)
        pivot, above, below, i = values[draw % <uint64_t>size], 0, size, 0
        while i < below:
            if values[i] > pivot:
                values[i], values[above] = values[above], values[i]
                above, i = above + 1, i + 1
            elif values[i] < pivot:
                below -= 1
                values[i], values[below] = values[below], values[i]
            else:
                i += 1
        if place < above:
            size = above
        elif place < below:
            return pivot
        else:
            values, size, place = values + below, size - below, place - below
