"""The memory of a growing tree's histograms, reused from tree to tree: fresh pages are slow."""
cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.memory cimport reallocate
from ogive._kernels.growing.backend cimport NONE


@cython.final
cdef class HistogramPool:
    def __init__(self, Py_ssize_t size, Py_ssize_t capacity):
        """A slot holds `size` sums. `make_room` keeps the taken slots within `capacity`."""
        self.size, self.capacity, self.first_free = size, capacity, NONE

    def __dealloc__(self):
        for slot in range(self.n_slots):
            free(self.slots[slot].memory)
        free(self.slots)

    cdef void clear(self) noexcept nogil:
        cdef int32_t slot
        self.first_free, self.n_taken = NONE, self.n_slots
        for slot in range(self.n_slots - 1, -1, -1):
            self.give_back(slot)

    cdef int32_t take(self) except -1 nogil:
        """The slot that was given back last, which is the likeliest to be in the cache."""
        cdef int32_t slot = self.first_free
        cdef void* memory
        if slot == NONE:
            slot = self.n_slots
            if slot & (slot - 1) == 0:
                self.slots = <Slot*>reallocate(self.slots, (2 * slot + 1) * sizeof(Slot))
            memory = allocate(self.size * sizeof(double) + 63)
            self.slots[slot] = Slot(memory, <double*>((<uintptr_t>memory + 63) & ~<uintptr_t>63),
                                    NONE, NONE)
            self.n_slots += 1
        self.first_free = self.slots[slot].next_free
        self.n_taken += 1
        return slot

    cdef void give_back(self, int32_t slot) noexcept nogil:
        self.slots[slot].owner, self.slots[slot].next_free = NONE, self.first_free
        self.first_free = slot
        self.n_taken -= 1

    cdef void release(self, Node* node) noexcept nogil:
        if node.histogram != NONE:
            self.give_back(node.histogram)
            node.histogram = NONE

    cdef void make_room(self, Py_ssize_t count, Node* nodes) noexcept nogil:
        """For `count` more, at the cost of the waiting nodes that gain least.

        If such a node is split after all, both its children are summed from their rows. The choice
        does not depend on the slots, so that all machines of a cluster make the same one.
        """
        cdef Py_ssize_t slot
        cdef Node* worst
        cdef Node* node
        while self.n_taken + count > self.capacity:
            worst = NULL
            for slot in range(self.n_slots):
                if self.slots[slot].owner != NONE:
                    node = &nodes[self.slots[slot].owner]
                    if not worst or node.split.gain < worst.split.gain or (
                            node.split.gain == worst.split.gain and node > worst):
                        worst = node
            if not worst:
                return
            self.release(worst)
