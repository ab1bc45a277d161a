# Where a small batch's rows are added. A slot is a gap, a pivot or the missing values, numbered as
# the tallies of refine.pyx are.
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t

cdef extern from * nogil:
    bint likely(bint condition)

cdef enum:
    UNROLLED = 8

cdef struct Slot:
    double weight
    double limit  # negative if the slot is closed


cdef inline Py_ssize_t add_until_refused(Slot* slots, const int32_t* places, const double* weights,
                                         Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Return the first row for which its slot has no room, or `stop`."""
    cdef uint32_t[UNROLLED] ahead
    cdef Py_ssize_t k
    while start + UNROLLED <= stop:
        for k in range(UNROLLED):  # read first, so that they wait for no store
            ahead[k] = places[start + k]
        for k in range(UNROLLED):
            if not likely(takes(slots + ahead[k], weights[start + k])):
                return start + k
        start += UNROLLED
    while start < stop and takes(slots + places[start], weights[start]):
        start += 1
    return start


cdef inline bint takes(Slot* slot, double weight) noexcept nogil:
    cdef double total = slot.weight + weight
    if not likely(total <= slot.limit):
        return False
    slot.weight = total
    return True


# Where slots hold whole numbers, rows of weight 1 only count down the rows that each has room for.
# That gives the same sums from a quarter of the memory, in under half the time.

cdef inline bint start_counting(const Slot* slots, Py_ssize_t n_slots,
                                int32_t* rooms) noexcept nogil:
    """Write each slot's room twice, `n_slots` apart. Return whether counting would be exact."""
    cdef Py_ssize_t i
    cdef double weight, room
    for i in range(n_slots):
        weight = slots[i].weight
        if not (weight < 2.0 ** 52 and <int64_t>weight == weight):
            return False
        room = min(slots[i].limit - weight, <double>INT32_MAX)
        rooms[i] = rooms[n_slots + i] = max(<int32_t>max(room, -1.0), 0)
    return True


cdef inline Py_ssize_t count_until_refused(int32_t* rooms, const int32_t* places, Py_ssize_t start,
                                           Py_ssize_t stop) noexcept nogil:
    """As `add_until_refused`. A refusal leaves the slot's room negative."""
    cdef Py_ssize_t k
    while start + UNROLLED <= stop:
        for k in range(UNROLLED):
            if not likely(takes_one(rooms + <uint32_t>places[start + k])):
                return start + k
        start += UNROLLED
    while start < stop and takes_one(rooms + places[start]):
        start += 1
    return start


cdef inline bint takes_one(int32_t* room) noexcept nogil:
    room[0] -= 1
    return room[0] >= 0


cdef inline void end_counting(Slot* slots, Py_ssize_t n_slots, const int32_t* rooms) noexcept nogil:
    """Add what was counted to the slots' weights."""
    cdef Py_ssize_t i
    for i in range(n_slots):
        slots[i].weight += rooms[n_slots + i] - max(rooms[i], 0)
