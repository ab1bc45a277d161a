"""The two ends of a grid, where `tails` allows less weight between pivots than a cell holds.

The grid's map leaves the ends out, so their rows are kept. Sorting all of those would be slow. So
they are tallied in narrow buckets, each of which gives a pivot as a cell does, and only the rows of
buckets that are too heavy for their place are sorted.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.memory cimport reallocate
from ogive._kernels.base.sorting cimport Entry, add_repeats, key_of, sort_entries, value_of
from ogive._kernels.sketch.grid_maps cimport Map, position
from ogive._kernels.sketch.summary cimport Accuracy, Pivot, tail_budget

# With looser tails, an end would have too few of the sample's values for its weight to be sure.
cdef double LOOSEST_TAILS = 0.1
cdef double BUCKETS = 25  # at each end, times 1 / tails
cdef double BUCKET_SHARE = 0.35  # of the gap allowed, which leaves the rest for later rows

cdef enum:
    FEW_ROWS = 4  # for each bucket: so few are sorted at once

cdef struct Bucket:
    double least, weight
    bint is_sorted


cdef Ends choose_ends(const Entry* sample, Py_ssize_t count, Py_ssize_t n_drawn,
                      double cell_share, double tails) noexcept nogil:
    """The sample is sorted, distinct and not empty.

    A gap may hold a cell once cell_share / (2 * tails) of the weight lies beyond it. An end takes
    twice that, of the sample's weight and of the rows drawn, since the sample may mislead.
    """
    cdef Ends ends = Ends(min(tails, LOOSEST_TAILS), 0, 0, 0, value_of(sample[0].key),
                          value_of(sample[count - 1].key))
    if not tails:
        return ends
    ends.share = cell_share / ends.tails
    cdef double total = 0, low = 0, high = 0, fewest = ends.share * n_drawn
    cdef Py_ssize_t i
    for i in range(count):
        total += sample[i].weight
    while ends.n_low < count // 2 and (ends.n_low < fewest or low < ends.share * total):
        low += sample[ends.n_low].weight
        ends.n_low += 1
    while ends.n_high < count // 2 and (ends.n_high < fewest or high < ends.share * total):
        ends.n_high += 1
        high += sample[count - ends.n_high].weight
    return ends


cdef int make_room(Kept* kept, Py_ssize_t room) except -1 nogil:
    """Growing as rows come spares fresh pages, which would cost more than the copies do."""
    kept.rows, kept.room = <Row*>reallocate(kept.rows, room * sizeof(Row)), room
    return 0


cdef Pivot* summarize_kept(Kept* parts, Py_ssize_t n_parts, const Map* map, Ends ends,
                           double widest, Py_ssize_t* size) except NULL nogil:
    """Return new pivots of the parts' rows, with no gap over `widest`, and set their `size`."""
    cdef Py_ssize_t part, i, n_buckets = 0, count = count_rows(parts, n_parts)
    if ends.tails and count > FEW_ROWS * 2 * BUCKETS / ends.tails:
        n_buckets = 2 * <Py_ssize_t>(BUCKETS / ends.tails) + 1
    cdef Bucket* buckets = <Bucket*>allocate(n_buckets * sizeof(Bucket))
    cdef int32_t* places = NULL
    cdef Entry* rows = NULL
    cdef Pivot* pivots
    try:
        if n_buckets:
            places = <int32_t*>allocate(count * sizeof(int32_t))
            fill_buckets(parts, n_parts, map, ends, places, buckets, n_buckets)
            choose_sorted(buckets, n_buckets, ends.tails, widest)
            drop_unsorted(parts, n_parts, places, buckets)
        rows = <Entry*>allocate(2 * count_rows(parts, n_parts) * sizeof(Entry))
        count = 0
        for part in range(n_parts):
            for i in range(parts[part].size):
                rows[count] = Entry(key_of(parts[part].rows[i].value), parts[part].rows[i].weight)
                count += 1
        pivots = <Pivot*>allocate((count + n_buckets) * sizeof(Pivot))
        size[0] = write_pivots(rows, count, buckets, n_buckets, pivots)
    finally:
        free(buckets)
        free(places)
        free(rows)
    return pivots


cdef Py_ssize_t count_rows(const Kept* parts, Py_ssize_t n_parts) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(n_parts):
        count += parts[i].size
    return count


cdef void fill_buckets(const Kept* parts, Py_ssize_t n_parts, const Map* map, Ends ends,
                       int32_t* places, Bucket* buckets, Py_ssize_t n_buckets) noexcept nogil:
    """Buckets are even in position, out to the sample's extremes. Write each row's to `places`.

    The middle one is for what lies among the cells, as a usual value may.
    """
    cdef Map own = map[0]
    cdef float middle = n_buckets // 2, low = own.low, high = own.high - 1
    cdef float down = (middle - 1) / max(low - position(map, ends.least), 1)
    cdef float up = (middle - 1) / max(position(map, ends.greatest) - high, 1)
    cdef float point
    cdef const Row* rows
    cdef Bucket* bucket
    cdef Py_ssize_t part, i
    for i in range(n_buckets):
        buckets[i] = Bucket(INFINITY, 0, False)
    for part in range(n_parts):
        rows = parts[part].rows
        for i in range(parts[part].size):
            point = position(&own, rows[i].value)
            places[i] = <int32_t>(middle - within((low - point) * down, middle)
                                  + within((point - high) * up, middle))
        for i in range(parts[part].size):
            bucket = buckets + places[i]
            bucket.least = min(bucket.least, rows[i].value)
            bucket.weight += rows[i].weight
        places += parts[part].size


cdef inline float within(float steps, float most) noexcept nogil:
    return min(max(steps, <float>0), most)


cdef void choose_sorted(Bucket* buckets, Py_ssize_t n_buckets, double tails,
                        double widest) noexcept nogil:
    """Go inward from each end, judging a bucket by the weight that lies beyond it."""
    cdef Py_ssize_t i, side, middle = n_buckets // 2
    cdef Bucket* bucket
    cdef Bucket* innermost
    cdef double beyond
    buckets[middle].is_sorted = True
    for side in range(2):
        beyond, innermost = 0, buckets + middle
        for i in range(middle):
            bucket = buckets + (n_buckets - 1 - i if side else i)
            bucket.is_sorted = bucket.weight > min(
                BUCKET_SHARE * tail_budget(Accuracy(0, tails), beyond, beyond), widest)
            beyond += bucket.weight
            if bucket.weight:
                innermost = bucket
        innermost.is_sorted = True  # or the gap that it opens would span all the cells


cdef void drop_unsorted(Kept* parts, Py_ssize_t n_parts, const int32_t* places,
                        const Bucket* buckets) noexcept nogil:
    cdef Py_ssize_t part, i, size
    cdef Row* rows
    for part in range(n_parts):
        rows, size = parts[part].rows, 0
        for i in range(parts[part].size):
            rows[size] = rows[i]
            size += buckets[places[i]].is_sorted
        places += parts[part].size
        parts[part].size = size


cdef Py_ssize_t write_pivots(Entry* rows, Py_ssize_t count, const Bucket* buckets,
                             Py_ssize_t n_buckets, Pivot* out) noexcept nogil:
    """One for each distinct row, and for each bucket that was not sorted. The last is a row's."""
    cdef Py_ssize_t i, k = 0, size = 0
    cdef double before = 0
    rows = sort_entries(rows, rows + count, count)
    for i in range(add_repeats(rows, count)):
        while k < n_buckets and (buckets[k].is_sorted or not buckets[k].weight
                                 or buckets[k].least < value_of(rows[i].key)):
            if buckets[k].weight and not buckets[k].is_sorted:
                out[size] = Pivot(buckets[k].least + 0.0, 0, before, 0)
                size, before = size + 1, buckets[k].weight
            k += 1
        out[size] = Pivot(value_of(rows[i].key), rows[i].weight, before, 0)
        size, before = size + 1, 0
    return size
