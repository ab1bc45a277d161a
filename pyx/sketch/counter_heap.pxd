# The counters of a Misra-Gries table as a binary heap, with the least first.
from libc.stdint cimport int32_t

cdef struct CounterHeap:
    double* counters
    int32_t* owners  # the number of each counter's key
    int32_t* places  # in the heap, of each key's counter, or -1 if it has none
    Py_ssize_t size


cdef inline void add_to_counter(CounterHeap* heap, int32_t owner, double weight) noexcept nogil:
    """A key that has no counter gets one."""
    cdef Py_ssize_t parent, place = heap.places[owner]
    if place >= 0:
        sift_down(heap, place, owner, heap.counters[place] + weight)
        return
    place, heap.size = heap.size, heap.size + 1
    while place and heap.counters[(parent := (place - 1) // 2)] > weight:
        put(heap, place, heap.owners[parent], heap.counters[parent])
        place = parent
    put(heap, place, owner, weight)


cdef inline double cut_least(CounterHeap* heap) noexcept nogil:
    """Take the least counter from them all, which keeps their order, and return it."""
    cdef double cut = heap.counters[0]
    cdef Py_ssize_t place
    cdef int32_t owner
    while heap.size and heap.counters[0] <= cut:
        owner, heap.size = heap.owners[0], heap.size - 1
        sift_down(heap, 0, heap.owners[heap.size], heap.counters[heap.size])
        heap.places[owner] = -1
    cdef double* counters = heap.counters
    for place in range(heap.size):
        counters[place] -= cut
    return cut


cdef inline void sift_down(CounterHeap* heap, Py_ssize_t place, int32_t owner,
                           double counter) noexcept nogil:
    cdef Py_ssize_t child
    while (child := 2 * place + 1) < heap.size:
        child += child + 1 < heap.size and heap.counters[child + 1] < heap.counters[child]
        if counter <= heap.counters[child]:
            break
        put(heap, place, heap.owners[child], heap.counters[child])
        place = child
    put(heap, place, owner, counter)


cdef inline void put(CounterHeap* heap, Py_ssize_t place, int32_t owner,
                     double counter) noexcept nogil:
    heap.counters[place], heap.owners[place], heap.places[owner] = counter, owner, <int32_t>place
