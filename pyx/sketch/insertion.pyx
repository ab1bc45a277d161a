"""Takes small batches into a summary row by row, so that it does not matter when that is done.

A row that lies on a pivot adds to its weight. One in a gap adds to the gap, if that keeps within
the limit of the plan (see plans.pxd). Otherwise it becomes a pivot, and the gap is closed: its
later rows become pivots too. When there are too many, the summary is pruned and gets a new plan.
A long stretch of rows that rise from the maximum, as times do, is thinned before it joins.
One that lies all on a few pivots is summed first, so that its rows do not wait for each other.

So many batches in one call give the same bytes as a call for each. The buffer can wait until it is
worth a pass over the pivots, and a checkpoint can hold the summaries and their plans in its place.
"""
cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport Scratch, allocate, real, reserve
from ogive._kernels.base.floats cimport CompensatedSum, add_compensated
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.base.memory cimport prefetch, reallocate
from ogive._kernels.base.search cimport STRIP, Guide
from ogive._kernels.base.sorting cimport Entry, key_of, sort_interruptibly, value_of
from ogive._kernels.sketch.moments cimport (
    Moments, Weighed, add_few_rows, combined, is_forgotten, measure_rows, no_rows,
)
from ogive._kernels.sketch.plans cimport (
    CLOSED, INSERTED, Plan, check_plan, code_of, limit_of,
)
from ogive._kernels.sketch.rows cimport (
    Rows, address_of, are_beyond, never_fall, thin_rising, value_at, weight_at,
)
from ogive._kernels.sketch.slots cimport (
    Slot, add_until_refused, count_until_refused, end_counting, start_counting, takes, takes_one,
)
from ogive._kernels.sketch.summary cimport (
    Excess, Measures, Pivot, Scale, Summary, as_accuracy, budget_for, check as check_summary, clear,
    copy_pivots, exact_capacity, excess_of, finite_weight, gap_before, measure, prune_measured,
    set_apart, tail_budget,
)
from ogive._kernels.sketch.tally cimport add_weights, join_lanes, room_for
from ogive._kernels.sketch.zeros cimport Batch, Zeros, absent_weight

# Rows may widen a gap to this share of the budget. A split turns that width into doubt, so more
# would leave pruning no room. Pruning spends a quarter, so the gaps of a steady stream are not yet
# full when its rows have grown by MORE_ROWS.
cdef double GAP_SHARE = 0.7, MORE_ROWS = 1.7
cdef double RISING_SHARE = 0.25  # as pruning spends
cdef double MORE_PIVOTS = 1.75  # which bounds a checkpoint, beside that of the pruned summary

cdef enum:
    LONG_STEP = 256  # the fewest rows that are thinned, or summed first
    FEW_PIVOTS = 64  # rows are summed first only for so many
    SHORT_STEP = 32  # the moments of more rows are quicker to find in vectors
    FEW_ROWS = 32  # a guide repays building it only for more rows, and more for each pivot

MOST_PREVIEWED = LONG_STEP - 1  # rows of a batch: preview.pyx knows nothing of long steps

cdef double[TURN] ONES
for _row in range(TURN):
    ONES[_row] = 1


def check(Summary summary not None, bytes plan not None):
    """Check a plan from outside."""
    check_plan(<const uint8_t*>PyBytes_AS_STRING(plan), len(plan), summary.size)


@cython.final
cdef class Inserter:
    """Reusable, by one thread at a time. The summaries that it starts from are left unchanged."""

    def __cinit__(self, accuracy):
        self.accuracy, self.guide, self.origin = as_accuracy(accuracy), Guide(), Summary()
        self.step = <Py_ssize_t>min(max(1 / self.accuracy.epsilon, 64.0), 1024.0)

    def __dealloc__(self):
        free(self.current.data)
        free(self.spare.data)
        free(self.codes.data)
        free(self.spare_codes.data)
        free(self.slots.data)
        free(self.rooms.data)
        free(self.entries.data)
        free(self.values.data)
        free(self.weights.data)
        free(self.ends.data)

    def dense(self, Summary summary not None, bytes plan not None, const real[:] values,
              const double[::1] weights, const int64_t[::1] ends):
        """Return the summary and its plan after a column's batches, which end before these rows.

        Weights are positive, or None if all are 1.
        """
        cdef Py_ssize_t i, n_rows = values.shape[0]
        if not (n_rows and ends.shape[0] and ends[ends.shape[0] - 1] == n_rows) or (
                weights is not None and weights.shape[0] != n_rows):
            raise ValueError("the values, the weights and the batches differ in length")
        cdef Rows rows = Rows(&values[0], real is double, NULL, n_rows)
        cdef real* gathered
        if weights is not None:
            rows.weights = &weights[0]
        if values.strides[0] != sizeof(real):
            rows.values = gathered = <real*>reserve(&self.values, n_rows * sizeof(real))
            for i in range(n_rows):
                gathered[i] = values[i]
        return self.run(summary, plan, rows, &ends[0], NULL, ends.shape[0], NULL)

    def sparse(self, Summary summary not None, bytes plan not None, const real[::1] values,
               const int64_t[::1] rows, const double[::1] weights, const int64_t[::1] ends,
               Zeros zeros):
        """As `dense`, for a column's stored entries and their rows.

        `zeros` is of the same weights and batches, or None if absent cells are missing.
        """
        cdef Py_ssize_t n_entries = values.shape[0], n_batches = ends.shape[0]
        cdef Py_ssize_t batch = 0, entry = 0, used = 0, n_kept = 0, first, following
        cdef Py_ssize_t room = (n_entries + n_batches) * sizeof(double)
        cdef double* own_values = <double*>reserve(&self.values, room)
        cdef double* own_weights = <double*>reserve(&self.weights, room)
        cdef int64_t* own_ends = <int64_t*>reserve(&self.ends, 2 * n_batches * sizeof(int64_t))
        cdef int64_t* hidden = own_ends + n_batches
        cdef int64_t absent, n_rows = ends[n_batches - 1]
        cdef Batch left = Batch(CompensatedSum(0, 0), 0)
        cdef bint has_zeros = zeros is not None
        # Batches do not matter to a column that stays exact, so its zeros can be summed apart.
        cdef bint sums_zeros = has_zeros and not (plan or summary.measures.widest) and (
            summary.size + n_entries < exact_capacity(self.accuracy.epsilon) - 1)
        cdef Py_ssize_t place = count_below(summary.pivots, summary.size, 0)
        cdef const Pivot* zero = NULL
        if sums_zeros and place < summary.size and summary.pivots[place].value == 0:
            zero = summary.pivots + place
        cdef double on_zero = zero.weight if zero else 0
        with nogil:
            while batch < n_batches:
                if sums_zeros or not has_zeros:  # pass over the batches that have no entry
                    following = batch_of(&ends[0], n_batches,
                                         rows[entry] if entry < n_entries else n_rows)
                    if sums_zeros:
                        on_zero = zeros.after(on_zero, batch, following)
                    if (batch := following) == n_batches:
                        break
                first = entry
                if has_zeros:
                    left = zeros.batches[batch]
                while entry < n_entries and rows[entry] < ends[batch]:
                    own_values[used], own_weights[used] = values[entry], weights[rows[entry]]
                    add_compensated(&left.weight, -own_weights[used])
                    if sums_zeros and values[entry] == 0:
                        on_zero += own_weights[used]
                    else:
                        used += 1
                    entry += 1
                absent = ends[batch] - (ends[batch - 1] if batch else 0) - (entry - first)
                if absent and sums_zeros:
                    on_zero += absent_weight(left)
                elif absent and has_zeros:  # one row stands for them all
                    own_values[used], own_weights[used] = 0, absent_weight(left)
                    absent, used = absent - 1, used + 1
                own_ends[n_kept], hidden[n_kept] = used, absent * has_zeros
                batch, n_kept = batch + 1, n_kept + 1
        if sums_zeros:
            own_values[used], own_weights[used] = 0, on_zero
            used += on_zero > 0
            own_ends[0], hidden[0], n_kept = used, n_rows - used, 1
        result, plan = self.run(summary, plan, Rows(own_values, True, own_weights, used), own_ends,
                                hidden, n_kept, zero)
        if not has_zeros:
            (<Summary>result).missing += n_rows - n_entries
        return result, plan

    cdef tuple run(self, Summary summary, bytes plan, Rows rows, const int64_t* ends,
                   const int64_t* hidden, Py_ssize_t n_batches, const Pivot* replaced):
        """`replaced` is NULL, or a pivot whose weight so far is among the rows."""
        cdef const uint8_t* data = <const uint8_t*>PyBytes_AS_STRING(plan) if plan else NULL
        cdef Summary result = Summary()
        check_plan(data, len(plan), summary.size)
        self.count, self.missing, self.moments = summary.count, summary.missing, summary.moments
        with nogil:
            self.begin(summary.pivots, summary.size, data)
            if replaced:
                self.pivots[replaced - summary.pivots].weight = 0
            self.add(rows, ends, hidden, n_batches)
            result.fill(self.pivots, self.size)
        result.count, result.missing, result.moments = self.count, self.missing, self.moments
        plan = PyBytes_FromStringAndSize(NULL, self.plan_size())
        self.write_plan(<uint8_t*>PyBytes_AS_STRING(plan))
        return result, plan

    cdef int begin(self, const Pivot* pivots, Py_ssize_t size, const uint8_t* plan) except -1 nogil:
        """The caller has set the counts and the moments. The plan may be NULL."""
        self.pivots, self.size = <Pivot*>reserve(&self.current, size * sizeof(Pivot)), size
        copy_pivots(self.pivots, pivots, size)
        self.n_entries, self.has_slots, self.is_exact = 0, False, False
        if plan == NULL:
            return self.make_plan()
        memcpy(&self.plan, plan, sizeof(Plan))
        memcpy(reserve(&self.codes, size), plan + sizeof(Plan), size)
        return 0

    cdef int add(self, Rows rows, const int64_t* ends, const int64_t* hidden,
                 Py_ssize_t n_batches) except -1 nogil:
        """Take batches that end before these rows. Each may stand for `hidden` more rows."""
        cdef Py_ssize_t batch, stop, start = 0
        self.rows, self.is_dense = rows, hidden == NULL
        for batch in range(n_batches):
            self.count += hidden[batch] if hidden else 0
            while start < ends[batch]:
                self.add_step(start, stop := min(ends[batch], start + self.step))
                if start // STRETCH != stop // STRETCH:
                    heed_after(STRETCH)
                start = stop
        self.flush()
        return self.measure_pivots() if self.is_exact else 0

    cdef int add_step(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t n_coming = self.rows.count - start
        cdef double older_weight = self.plan.weight
        cdef Weighed total
        if not self.is_exact and not (stop - start <= SHORT_STEP and add_few_rows(
                &self.moments, &self.plan.weight, address_of(self.rows, start), self.rows.wide,
                self.rows.weights + start if self.rows.weights else NULL, stop - start)):
            total = combined(Weighed(self.moments, self.plan.weight),
                             moments_of(self.rows, start, stop))
            self.moments, self.plan.weight = total.moments, total.weight
        # Sorting the entries takes room for as many again.
        grow(&self.entries, self.n_entries * sizeof(Entry),
             (self.n_entries + 2 * (stop - start)) * sizeof(Entry))
        self.count += stop - start
        cdef bint is_long = stop - start >= LONG_STEP
        if is_long and self.rises_from_maximum(start, stop):
            self.append_rising(start, stop, older_weight)
        elif is_long and self.sum_onto_pivots(start, stop):
            return 0
        # An exact summary's rows need no search, unless many of them may land on its pivots.
        # Nor do rows beyond the extremes.
        elif not self.has_slots and (
                n_coming <= min(2 * self.size + 64,
                                self.plan.most_pivots - self.size - self.n_entries)
                if self.is_exact else are_beyond(self.rows, start, stop, self.pivots.value,
                                                 self.pivots[self.size - 1].value)):
            self.list_rows(start, stop)
        else:
            if not self.has_slots:
                self.lay_out_slots(n_coming)
            if stop - start > 1 or not self.takes_at_once(start):
                self.tally(start, stop)
        cdef bint is_due = self.count > self.plan.most_rows
        if is_due or self.size + self.n_entries > self.plan.most_pivots:
            self.flush()  # entries may repeat, so only this tells how many pivots there are
            if is_due or self.size > self.plan.most_pivots:
                if self.is_exact:
                    self.measure_pivots()
                self.thin_out()
                self.make_plan()
        return 0

    cdef bint rises_from_maximum(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """If so, it leaves the pivots up to date."""
        cdef double first = value_at(self.rows, start)
        if (self.is_exact or first < self.pivots[self.size - 1].value
                or not never_fall(self.rows, start, stop)):
            return False
        self.flush()
        return first >= self.pivots[self.size - 1].value

    cdef int append_rising(self, Py_ssize_t start, Py_ssize_t stop,
                           double older_weight) except -1 nogil:
        cdef Pivot* end = <Pivot*>reserve(&self.spare, self.step * sizeof(Pivot)) + self.step
        cdef Pivot* first = thin_rising(self.rows, start, stop, self.accuracy, RISING_SHARE,
                                        self.plan.scale / GAP_SHARE, older_weight, end)
        if first.value == self.pivots[self.size - 1].value:
            self.pivots[self.size - 1].weight += first.weight
            first += 1
        cdef Py_ssize_t size = self.size, count = end - first
        self.pivots = <Pivot*>grow(&self.current, size * sizeof(Pivot), count * sizeof(Pivot))
        copy_pivots(self.pivots + size, first, count)
        memset(<uint8_t*>grow(&self.codes, size, count) + size, INSERTED, count)
        self.size += count
        return 0

    cdef void list_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Make every row an entry."""
        cdef Entry* first = <Entry*>self.entries.data + self.n_entries
        cdef Rows rows = self.rows
        cdef Py_ssize_t row, count = 0
        cdef double value
        for row in range(start, stop):
            value = value_at(rows, row)
            first[count].key, first[count].weight = key_of(value), weight_at(rows, row)
            count += value == value
        self.n_entries += count
        self.count -= stop - start - count
        self.missing += stop - start - count

    cdef bint sum_onto_pivots(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Add a long step if it brings an exact summary of few pivots no new value.

        Sparse steps never qualify, since those of an exact column depend on the flushes.
        """
        if not (self.is_exact and self.is_dense):
            return False
        if self.n_entries and self.size <= FEW_PIVOTS:
            self.flush()
        if not 0 < self.size <= FEW_PIVOTS:
            return False
        if not self.has_slots:
            self.lay_out_slots(self.rows.count - start)
        cdef Py_ssize_t i, size = self.size, n_slots = 2 * size + 2
        cdef double* sums = <double*>reserve(&self.spare, room_for(n_slots) * sizeof(double))
        cdef Slot* slots = <Slot*>self.slots.data
        memset(sums, 0, room_for(n_slots) * sizeof(double))
        self.locate(start, stop - start)
        add_weights(self.places, self.rows.weights + start if self.rows.weights else NULL,
                    stop - start, sums, n_slots)
        join_lanes(sums, n_slots)
        for i in range(size + 1):
            if sums[i]:
                return False
        for i in range(size + 1, n_slots - 1):
            slots[i].weight += sums[i]
        if sums[n_slots - 1]:
            self.count_missing(self.places, stop - start)
        return True

    cdef inline bint takes_at_once(self, Py_ssize_t row) noexcept nogil:
        """Add a single row without the set-up of `tally`, if it is located and has room."""
        if row >= self.end_placed:
            return False
        cdef int32_t place = self.places[row - self.first_placed]
        if place == 2 * self.size + 1:
            return False
        if self.is_counting:
            return takes_one(<int32_t*>self.rooms.data + place)
        return takes(<Slot*>self.slots.data + place, weight_at(self.rows, row))

    cdef void tally(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Add each row to its slot, or to the entries that will be pivots."""
        cdef Py_ssize_t i, length, last = 2 * self.size + 1
        cdef Entry* entry = <Entry*>self.entries.data + self.n_entries
        cdef Slot* slots = <Slot*>self.slots.data
        cdef int32_t* rooms = <int32_t*>self.rooms.data if self.is_counting else NULL
        cdef const int32_t* places
        cdef const double* weights
        while start < stop:
            if start >= self.end_placed:
                # The guide and the slots each fill the first-level cache, so they take long turns.
                self.locate(start, min(self.rows.count - start, STRIP * (1 + self.size // 256),
                                       <Py_ssize_t>TURN))
            length = min(stop, self.end_placed) - start
            places = self.places + (start - self.first_placed)
            weights = self.rows.weights + start if self.rows.weights else ONES
            i = 0
            while (i := count_until_refused(rooms, places, i, length) if rooms
                   else add_until_refused(slots, places, weights, i, length)) < length:
                slots[places[i]].limit = -1
                entry.key, entry.weight = key_of(value_at(self.rows, start + i)), weights[i]
                entry, i = entry + 1, i + 1
            if rooms and rooms[last] != INT32_MAX:
                self.count -= INT32_MAX - rooms[last]
                self.missing += INT32_MAX - rooms[last]
                rooms[last] = INT32_MAX
            elif slots[last].weight:
                slots[last].weight = 0
                self.count_missing(places, length)
            start += length
        self.n_entries = entry - <Entry*>self.entries.data

    cdef void count_missing(self, const int32_t* places, Py_ssize_t length) noexcept nogil:
        cdef int32_t n_missing = 0, last = 2 * self.size + 1
        cdef Py_ssize_t i
        for i in range(length):
            n_missing += places[i] == last
        self.count, self.missing = self.count - n_missing, self.missing + n_missing

    cdef void locate(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        """Find the slots of the next rows, whatever their batches."""
        cdef Py_ssize_t i, below, size = self.size
        cdef double[STRIP] doubles
        cdef double value
        self.first_placed, self.end_placed = start, start + count
        if not self.is_guided:
            for i in range(count):
                below = count_below(self.pivots, size, value := value_at(self.rows, start + i))
                self.places[i] = 2 * size + 1 if value != value else below + (size + 1) * (
                    below < size and self.pivots[below].value == value)
            return
        cdef Py_ssize_t length, done = 0
        cdef const void* values
        while length := min(count - done, <Py_ssize_t>STRIP):
            values = address_of(self.rows, start + done)
            for i in range(length >> (3 if self.rows.wide else 4)):  # a large buffer is not cached
                prefetch(<const char*>address_of(self.rows, start + done + 2 * STRIP) + 64 * i)
            if self.rows.wide != self.guide.wide:
                for i in range(length):
                    doubles[i] = value_at(self.rows, start + done + i)
                values = doubles
            self.guide.locate(values, length, size + 1, 2 * size + 1, self.places + done)
            done += length

    cdef int lay_out_slots(self, Py_ssize_t n_coming) except -1 nogil:
        cdef Py_ssize_t i, size = self.size
        cdef Slot* slots = <Slot*>reserve(&self.slots, (2 * size + 2) * sizeof(Slot))
        cdef const uint8_t* codes = <const uint8_t*>self.codes.data
        cdef bint wide = self.rows.wide
        for i in range(size):
            slots[i] = Slot(self.pivots[i].between,
                            -1 if self.is_exact else limit_of(codes[i], self.plan.scale))
            slots[size + 1 + i] = Slot(self.pivots[i].weight, INFINITY)
            wide |= <float>self.pivots[i].value != self.pivots[i].value
        slots[size], slots[2 * size + 1] = Slot(0, -1), Slot(0, INFINITY)
        self.has_slots, self.end_placed = True, 0
        self.is_guided = n_coming > FEW_ROWS + size // 4
        self.is_counting = False
        if not self.rows.weights and FEW_PIVOTS < size and 4 * size < n_coming < INT32_MAX // 2:
            self.is_counting = start_counting(slots, 2 * size + 2, <int32_t*>reserve(
                &self.rooms, 2 * (2 * size + 2) * sizeof(int32_t)))
        if self.is_guided:
            self.guide.build(<const double*>self.pivots, 4, size, wide)
        return heed_after(size)

    cdef int flush(self) except -1 nogil:
        """Bring the pivots and the codes up to date. When this is done changes nothing."""
        cdef Py_ssize_t i, j = 0, kept = 0, size = self.size, count = self.n_entries
        cdef Slot* slots = <Slot*>self.slots.data
        cdef Pivot* pivots = self.pivots
        cdef uint8_t* codes = <uint8_t*>self.codes.data
        if self.has_slots and self.is_counting:
            end_counting(slots, 2 * size + 2, <const int32_t*>self.rooms.data)
        for i in range(size if self.has_slots else 0):
            pivots[i].between, pivots[i].weight = slots[i].weight, slots[size + 1 + i].weight
            if not self.is_exact and slots[i].limit < 0 and codes[i] > INSERTED:
                codes[i] = CLOSED
        self.has_slots, self.n_entries = False, 0
        if not count:
            return 0
        cdef Entry* entries = <Entry*>self.entries.data
        entries = sort_interruptibly(entries, entries + count, count)
        cdef Pivot* both = <Pivot*>reserve(&self.spare, (size + count) * sizeof(Pivot))
        cdef uint8_t* new_codes = <uint8_t*>reserve(&self.spare_codes, size + count)
        cdef double value
        for i in range(count):
            value = value_of(entries[i].key)
            while j < size and pivots[j].value <= value:
                both[kept], new_codes[kept] = pivots[j], CLOSED if self.is_exact else codes[j]
                j, kept = j + 1, kept + 1
            if kept and both[kept - 1].value == value:  # one at a time, as its slot would
                both[kept - 1].weight += entries[i].weight
            else:
                both[kept] = Pivot(value, entries[i].weight, 0,
                                   gap_before(pivots + j) if j < size else 0)
                new_codes[kept], kept = INSERTED, kept + 1
            if not (i + 1) % STRETCH:
                heed_after(STRETCH)
        copy_pivots(both + kept, pivots + j, size - j)
        if not self.is_exact:
            memcpy(new_codes + kept, codes + j, size - j)
        self.pivots, self.size = both, kept + size - j
        self.current, self.spare = self.spare, self.current
        self.codes, self.spare_codes = self.spare_codes, self.codes
        return 0

    cdef int thin_out(self) except -1 nogil:
        """Prune as after a block, which here is the rows that came under this plan."""
        cdef const uint8_t* codes = <const uint8_t*>self.codes.data
        cdef Pivot* older = <Pivot*>reserve(&self.spare, self.size * sizeof(Pivot))
        cdef Py_ssize_t i, n_older = 0
        cdef Measures measures = measure(self.pivots, self.size)
        cdef Excess excess = excess_of(measures, self.accuracy.epsilon)
        cdef double older_rest = 0
        cdef bint is_older
        cdef Scale scale
        clear(&scale)
        for i in range(0 if self.is_exact else self.size):
            older[n_older], is_older = self.pivots[i], codes[i] != INSERTED
            older_rest += is_older * self.pivots[i].between + set_apart(
                &scale, is_older * self.pivots[i].weight)
            n_older += is_older
        self.origin.pivots, self.origin.size = older, n_older
        # The rows that went into gaps belong to the block too, and only their number is known.
        self.origin.measures.rest = min(
            older_rest, measures.rest * (self.plan.most_rows / MORE_ROWS / self.count))
        try:
            self.size = prune_measured(self.pivots, self.size, measures, self.accuracy, excess,
                                       self.origin)
        finally:
            self.origin.pivots = NULL  # which it would free
        return 0

    cdef int make_plan(self) except -1 nogil:
        cdef const Pivot* pivots = self.pivots
        cdef Py_ssize_t i, size = self.size
        cdef Measures measures = measure(pivots, size)
        cdef double epsilon = self.accuracy.epsilon
        self.plan = Plan(measures.total, exact_capacity(epsilon), INFINITY, 0)
        self.is_exact = not measures.widest and size <= self.plan.most_pivots
        if self.is_exact:
            return 0
        cdef double widest = budget_for(measures, epsilon, excess_of(measures, epsilon))
        self.plan = Plan(finite_weight(pivots, size, measures.total), MORE_PIVOTS * size + 16,
                         MORE_ROWS * self.count, GAP_SHARE * widest)
        cdef uint8_t* codes = <uint8_t*>reserve(&self.codes, size)
        cdef double* above = <double*>reserve(&self.spare, size * sizeof(double))
        cdef double budget = widest, below = 0, later = 0
        for i in reversed(range(size if self.accuracy.tails else 0)):
            above[i] = later + pivots[i].weight
            later += pivots[i].weight + pivots[i].between
        codes[0] = CLOSED
        for i in range(1, size):
            if self.accuracy.tails:
                below += pivots[i - 1].between + pivots[i - 1].weight
                budget = min(widest, tail_budget(self.accuracy, below, above[i] - pivots[i].doubt))
            codes[i] = code_of((GAP_SHARE * budget - pivots[i].doubt) / self.plan.scale)
        return heed_after(size)

    cdef int measure_pivots(self) except -1 nogil:
        """An exact summary's moments are those of its pivots. Unknown ones stay so."""
        if self.moments.std == self.moments.std:
            self.moments = moments_of_pivots(self.pivots, self.size)
        return heed_after(self.size)

    cdef Py_ssize_t plan_size(self) noexcept nogil:
        return 0 if self.is_exact else sizeof(Plan) + self.size

    cdef void write_plan(self, uint8_t* out) noexcept nogil:
        if not self.is_exact:
            memcpy(out, &self.plan, sizeof(Plan))
            memcpy(out + sizeof(Plan), self.codes.data, self.size)


def of_distinct(const double[::1] values):
    """Check rising values from outside, and return the summary of one row of each."""
    cdef Py_ssize_t i, size = values.shape[0]
    cdef Summary summary = Summary()
    summary.pivots, summary.size = <Pivot*>allocate(size * sizeof(Pivot)), size
    for i in range(size):
        summary.pivots[i] = Pivot(values[i], 1, 0, 0)
    summary.count, summary.measures = size, measure(summary.pivots, size)
    summary.moments = moments_of_pivots(summary.pivots, size)
    check_summary(summary.pivots, size, summary.measures, summary.moments)
    return summary


cdef inline void* grow(Scratch* scratch, size_t n_used, size_t n_more) except NULL nogil:
    """Make room for more bytes, and keep those in use."""
    if n_used + n_more > scratch.size:
        scratch.data = reallocate(scratch.data, 2 * (n_used + n_more))
        scratch.size = 2 * (n_used + n_more)
    return scratch.data


cdef inline Py_ssize_t batch_of(const int64_t* ends, Py_ssize_t count, int64_t row) noexcept nogil:
    cdef Py_ssize_t half, found = 0
    while count:
        half = (count + 1) // 2
        found += half & -<Py_ssize_t>(ends[found + half - 1] <= row)
        count //= 2
    return found


cdef Moments moments_of_pivots(const Pivot* pivots, Py_ssize_t size) noexcept nogil:
    cdef double[STRIP] values, weights
    cdef Weighed total = no_rows()
    cdef Py_ssize_t i, count
    cdef double heaviest = 0
    for i in range(size):
        heaviest = max(heaviest, pivots[i].weight)
    while count := min(size, <Py_ssize_t>STRIP):
        for i in range(count):
            values[i] = pivots[i].value
            weights[i] = 0 if is_forgotten(pivots[i].weight, heaviest) else pivots[i].weight
        total = combined(total, measure_rows(values, True, weights, count))
        pivots, size = pivots + count, size - count
    return total.moments


cdef inline Weighed moments_of(Rows rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef double value = value_at(rows, start)
    if stop - start == 1 and isfinite(value):
        return Weighed(Moments(value + 0.0, 0, 0), weight_at(rows, start))
    return measure_rows(address_of(rows, start), rows.wide,
                        rows.weights + start if rows.weights else NULL, stop - start)
