"""Folds one block of one column into its summary: the CPU's side of refine.pyx."""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from ogive._kernels.base.common cimport real, reserve
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.sketch.refine cimport Refinement
from ogive._kernels.base.search cimport STRIP, Guide
from ogive._kernels.base.sorting cimport Entry, key_of
from ogive._kernels.sketch.moments cimport Weighed, combined, measure_rows, no_rows
from ogive._kernels.sketch.summary cimport Summary, as_accuracy, fits_float32
from ogive._kernels.sketch.tally cimport add_weights, join_lanes, room_for

import numpy as np

cdef enum:
    TURN = 8 * STRIP
    SAMPLED_ROUNDS = 4  # after these, what is left is sorted, so no order of rows is quadratic

cdef struct Part:
    int64_t missing
    Weighed moments

cdef double[STRIP] ONES
for _row in range(STRIP):
    ONES[_row] = 1


@cython.final
cdef class Fold:
    """Call `start`, then `tally` for each part, from any threads, then `finish`. Reusable."""

    def __cinit__(self):
        self.refinement = Refinement()
        self.guide = Guide()

    def __dealloc__(self):
        free(self.slots.data)
        free(self.tallies.data)
        free(self.refused.data)
        free(self.parts.data)
        free(self.kept_values.data)
        free(self.kept_weights.data)

    def run(self, Summary summary not None, accuracy, values, const double[::1] weights,
            int64_t rows, int64_t absent=0):
        """All three steps, for a block of one part. Threads contend less for the GIL this way."""
        self.take(summary, accuracy, values, weights, 1)
        with nogil:
            self.prepare()
            self.tally_part(0)
            absent += self.absorb_parts()
        return self.refinement.finish(rows - absent, absent)

    def start(self, Summary summary not None, accuracy, values, const double[::1] weights,
              Py_ssize_t n_parts):
        """Take contiguous float32 or float64 values, and checked weights or None."""
        self.take(summary, accuracy, values, weights, n_parts)
        with nogil:
            self.prepare()

    def tally(self, Py_ssize_t part):
        if not 0 <= part < self.n_parts:
            raise ValueError("no such part")
        with nogil:
            self.tally_part(part)

    def finish(self, int64_t rows, int64_t absent=0):
        """Return the new summary. The block stood for `rows` of positive weight, `absent` of
        which were missing and left out of it."""
        with nogil:
            absent += self.absorb_parts()
        return self.refinement.finish(rows - absent, absent)

    cdef int take(self, Summary summary, accuracy, values, const double[::1] weights,
                  Py_ssize_t n_parts) except -1:
        cdef const float[::1] floats
        cdef const double[::1] doubles
        self.wide = values.itemsize == 8 or not fits_float32(summary)
        self.n_rows, self.n_parts = len(values), n_parts
        if not self.n_rows or n_parts < 1 or (
                weights is not None and weights.shape[0] != self.n_rows):
            raise ValueError("a block needs rows, and one weight for each")
        if self.wide:
            if values.itemsize == 4:
                with np.errstate(invalid="ignore"):  # a signalling NaN is missing like any other
                    values = values.astype(np.float64)
            doubles = values
            self.values = &doubles[0]
        else:
            floats = values
            self.values = &floats[0]
        self.weights = NULL
        if weights is not None:
            self.weights = &weights[0]
        self.arrays = values, weights
        self.refinement.start(summary, as_accuracy(accuracy))
        return 0

    cdef int64_t absorb_doubles(self, const double* values, const double* weights,
                                Py_ssize_t count) except -1 nogil:
        """For a caller that starts and finishes the refinement. Return the missing rows."""
        self.values, self.weights, self.wide = values, weights, True
        self.n_rows, self.n_parts = count, 1
        self.prepare()
        self.tally_part(0)
        return self.absorb_parts()

    cdef int prepare(self) except -1 nogil:
        reserve(&self.slots, self.n_rows * sizeof(int32_t))
        reserve(&self.parts, self.n_parts * sizeof(Part))
        return self.index_pivots(self.n_parts, self.values, self.n_rows)

    cdef int tally_part(self, Py_ssize_t part) except -1 nogil:
        cdef Py_ssize_t start = self.n_rows * part // self.n_parts
        cdef Py_ssize_t count = self.n_rows * (part + 1) // self.n_parts - start
        cdef const double* weights = self.weights + start if self.weights else NULL
        cdef int32_t* slots = <int32_t*>self.slots.data + start
        cdef double* tallies = <double*>self.tallies.data + part * self.part_size()
        cdef int32_t last = self.n_slots() - 1
        cdef Part found = Part(0, no_rows())
        self.tally_rows(<const char*>self.values + start * (8 if self.wide else 4), weights, count,
                        slots, tallies, &found.moments)
        if tallies[last]:
            found.missing = count_slot(slots, weights, count, last)
        (<Part*>self.parts.data)[part] = found
        return 0

    cdef int64_t absorb_parts(self) except -1 nogil:
        """Take in every part's tallies, in order. Return the missing rows."""
        cdef double* tallies = <double*>self.tallies.data
        cdef Py_ssize_t part
        cdef int64_t missing = 0
        cdef const Part* parts = <const Part*>self.parts.data
        for part in range(self.n_parts):
            missing += parts[part].missing
            self.refinement.arrived = combined(self.refinement.arrived, parts[part].moments)
            if part:
                add_to(tallies, tallies + part * self.part_size(), self.n_slots())
                heed_after(self.n_slots())
        if self.wide:
            absorb_rows(self, <const double*>self.values)
        else:
            absorb_rows(self, <const float*>self.values)
        return missing

    cdef Py_ssize_t n_slots(self) noexcept nogil:
        return 2 * self.refinement.size + 2

    cdef Py_ssize_t part_size(self) noexcept nogil:
        # The padding keeps two threads off one cache line.
        return room_for(self.n_slots()) + 8

    cdef int index_pivots(self, Py_ssize_t n_parts, const void* values,
                          Py_ssize_t count) except -1 nogil:
        self.guide.build_for(<const double*>self.refinement.pivots, 4, self.refinement.size,
                             self.wide, values, count)
        heed_after(self.refinement.size)
        reserve(&self.tallies, n_parts * self.part_size() * sizeof(double))
        reserve(&self.refused, self.n_slots())
        return 0

    cdef int tally_rows(self, const char* values, const double* weights, Py_ssize_t count,
                        int32_t* slots, double* tallies, Weighed* moments) except -1 nogil:
        cdef Py_ssize_t n_slots = self.n_slots(), start = 0, stop, row
        memset(tallies, 0, self.part_size() * sizeof(double))
        while start < count:
            # The guide and the tallies each fill the first-level cache, so they take long turns.
            stop = min(start + TURN, count)
            row = start
            while row < stop:
                self.guide.locate(values + row * (8 if self.wide else 4),
                                  min(stop - row, <Py_ssize_t>STRIP), n_slots // 2, n_slots - 1,
                                  slots + row)
                row += STRIP
            add_weights(slots + start, weights + start if weights else NULL, stop - start, tallies,
                        n_slots)
            if moments:
                moments[0] = combined(moments[0], measure_rows(
                    values + start * (8 if self.wide else 4), self.wide,
                    weights + start if weights else NULL, stop - start))
            start = stop
            if not start % STRETCH:
                heed_after(start)
        join_lanes(tallies, n_slots)
        return 0


cdef inline void add_to(double* totals, const double* terms, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        totals[i] += terms[i]


cdef int64_t count_slot(const int32_t* slots, const double* weights, Py_ssize_t count,
                        int32_t slot) noexcept nogil:
    cdef int64_t found = 0
    cdef Py_ssize_t i
    for i in range(count):
        found += (slots[i] == slot) & (weights == NULL or weights[i] > 0)
    return found


cdef int absorb_rows(Fold fold, const real* values) except -1 nogil:
    """Absorb the tallies, splitting the gaps that overflow until every row is in."""
    cdef const double* weights = fold.weights
    cdef Py_ssize_t i, n_samples, count = fold.n_rows
    cdef int32_t* slots = <int32_t*>fold.slots.data
    cdef real* kept_values = <real*>reserve(&fold.kept_values, count * sizeof(real))
    cdef double* kept_weights = <double*>reserve(&fold.kept_weights, count * sizeof(double))
    cdef uint8_t* refused
    cdef Entry* entries
    cdef bint beyond
    cdef int rounds = 0
    while True:
        refused = <uint8_t*>fold.refused.data
        n_samples = fold.refinement.absorb_tallies(<double*>fold.tallies.data, refused)
        if not n_samples:
            return 0
        beyond = refused[0] or refused[fold.refinement.size]
        count = keep_refused(values, weights, slots, refused, count, kept_values, kept_weights)
        values, weights = kept_values, kept_weights
        heed_after(count)
        # Another round costs a pass over the pivots, which may be more than sorting the rest.
        if rounds == SAMPLED_ROUNDS or count <= 2 * n_samples + fold.refinement.size // 4:
            break
        insert_sample(fold.refinement, values, count, n_samples, beyond)
        fold.index_pivots(1, values, count)
        fold.tally_rows(<const char*>values, weights, count, slots, <double*>fold.tallies.data,
                        NULL)
        rounds += 1

    entries = fold.refinement.make_entries(count)
    for i in range(count):
        entries[i] = Entry(key_of(values[i]), weights[i])
    return fold.refinement.insert_entries(count)


cdef Py_ssize_t keep_refused(const real* values, const double* weights, const int32_t* slots,
                             const uint8_t* refused, Py_ssize_t count, real* kept_values,
                             double* kept_weights) noexcept nogil:
    """Pack the refused rows of positive weight. The output may be the input."""
    cdef int32_t[STRIP] rows
    cdef Py_ssize_t start = 0, kept = 0, length, i, n_rows = 0
    cdef const double* strip_weights
    cdef double weight
    while start < count:
        length = min(count - start, <Py_ssize_t>STRIP)
        strip_weights = weights + start if weights else ONES
        n_rows = list_refused(slots + start, refused, length, n_rows < STRIP // 32, rows)
        if n_rows == length and all_positive(strip_weights, length):
            memmove(kept_values + kept, values + start, length * sizeof(real))
            memmove(kept_weights + kept, strip_weights, length * sizeof(double))
            kept += length
        else:
            for i in range(n_rows):
                kept_values[kept] = values[start + rows[i]]
                kept_weights[kept] = weight = strip_weights[rows[i]]
                kept += weight > 0
        start += length
    return kept


cdef inline Py_ssize_t list_refused(const int32_t* slots, const uint8_t* refused, Py_ssize_t count,
                                    bint rare, int32_t* rows) noexcept nogil:
    cdef Py_ssize_t row = 0, found = 0, k
    cdef uint8_t some
    while row + 8 <= count:
        some = not rare
        if rare:
            for k in range(8):
                some |= refused[slots[row + k]]
        if some:
            for k in range(8):
                rows[found] = row + k
                found += refused[slots[row + k]]
        row += 8
    for k in range(row, count):
        rows[found] = k
        found += refused[slots[k]]
    return found


cdef inline bint all_positive(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef uint64_t bits = 0, signs = 0
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, weights + i, 8)
        signs |= bits | (bits - 1)  # only the two zeros set the top bit
    return not signs >> 63


cdef int insert_sample(Refinement refinement, const real* values, Py_ssize_t count,
                       Py_ssize_t n_samples, bint with_extremes) except -1 nogil:
    """Insert one value from each of `n_samples` stretches, placed so as to miss any period."""
    cdef Entry* entries = refinement.make_entries(n_samples + 2)
    cdef double stretch = <double>count / n_samples
    cdef uint64_t state = count
    cdef Py_ssize_t i, row
    for i in range(n_samples):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        row = <Py_ssize_t>((i + <uint32_t>(state >> 32) / 4294967296.0) * stretch)
        entries[i] = Entry(key_of(values[min(row, count - 1)]), 0)
    if with_extremes:
        find_extremes(values, count, entries + n_samples)
        n_samples += 2
    return refinement.insert_entries(n_samples)


cdef void find_extremes(const real* values, Py_ssize_t count, Entry* out) noexcept nogil:
    cdef real low = values[count - 1], high = low
    cdef Py_ssize_t i
    for i in range(count // 2):
        low = min(min(values[2 * i], values[2 * i + 1]), low)
        high = max(max(values[2 * i], values[2 * i + 1]), high)
    out[0] = Entry(key_of(low), 0)
    out[1] = Entry(key_of(high), 0)
