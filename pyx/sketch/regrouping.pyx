"""Makes pages of new keys, each of which has the rows of one or more old keys."""
cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport Scratch, reserve
from ogive._kernels.base.interrupts cimport STRETCH, heed
from ogive._kernels.sketch.moments cimport Weighed, combined
from ogive._kernels.sketch.pages cimport KEYS, Head, Page, Writer, new_pages, page_at
from ogive._kernels.sketch.summary cimport (
    Accuracy, Excess, Pivot, as_accuracy, finite_weight, measure, prune, unite,
)

cdef enum:
    DEEPEST = 32  # a tree of 2^31 keys
    # A union adds no error, but each pruning spends some of the budget. So only one level of the
    # tree in so many prunes: five for a million keys.
    PRUNED_LEVEL = 4

cdef struct Subtree:
    const Pivot* pivots
    Py_ssize_t size
    int64_t count, missing
    Weighed weighed


@cython.final
cdef class Regrouper:
    """For one column's old pages. Reusable, by one thread at a time."""

    cdef tuple pages
    cdef Accuracy accuracy
    cdef Writer writer
    cdef Scratch[2 * DEEPEST] rooms  # for the left and the right subtree at each depth
    cdef Py_ssize_t n_steps  # since the last look for Ctrl-C

    def __cinit__(self, tuple pages not None, accuracy):
        self.pages, self.accuracy, self.writer = pages, as_accuracy(accuracy), Writer()

    def __dealloc__(self):
        for place in range(2 * DEEPEST):
            free(self.rooms[place].data)

    def regroup(self, const int32_t[::1] sources, const int64_t[::1] starts):
        """New key i merges the old keys sources[starts[i]:starts[i + 1]], of which it has some."""
        cdef Py_ssize_t place, key, n_keys = starts.shape[0] - 1
        cdef Py_ssize_t n_pages = (n_keys + KEYS - 1) // KEYS
        cdef tuple result = new_pages(n_pages)
        with nogil:
            for place in range(n_pages):
                self.writer.begin(<Page>page_at(result, place))
                for key in range(place * KEYS, min((place + 1) * KEYS, n_keys)):
                    self.write_key(&sources[starts[key]], starts[key + 1] - starts[key])
                self.writer.finish()
        return result

    cdef int write_key(self, const int32_t* sources, Py_ssize_t count) except -1 nogil:
        if count == 1:
            return self.writer.copy(<Page>page_at(self.pages, sources[0] // KEYS),
                                    sources[0] % KEYS)
        cdef Subtree whole
        self.merge(sources, count, 0, self.rooms, &whole)
        cdef Head head = Head(whole.count, whole.missing, whole.weighed.moments, 0, 0, 0, 0)
        return self.writer.write(head, whole.pivots, whole.size)

    cdef int merge(self, const int32_t* sources, Py_ssize_t count, int depth, Scratch* room,
                   Subtree* out) except -1 nogil:
        if count == 1:
            return read_leaf(<Page>page_at(self.pages, sources[0] // KEYS), sources[0] % KEYS,
                             room, out)
        cdef Subtree left, right
        cdef Scratch* below = self.rooms + 2 * (depth + 1)
        self.merge(sources, count // 2, depth + 1, below, &left)
        self.merge(sources + count // 2, count - count // 2, depth + 1, below + 1, &right)
        cdef Pivot* both = <Pivot*>reserve(room, (left.size + right.size) * sizeof(Pivot))
        cdef Py_ssize_t size = unite(left.pivots, left.size, right.pivots, right.size, both)
        self.n_steps += size
        if self.n_steps >= 16 * STRETCH:
            self.n_steps = heed()
        if depth % PRUNED_LEVEL == 0:
            size = prune(both, size, self.accuracy, Excess(0, 0), None)
        out[0] = Subtree(both, size, left.count + right.count, left.missing + right.missing,
                         combined(left.weighed, right.weighed))
        return 0


cdef int read_leaf(Page page, Py_ssize_t key, Scratch* room, Subtree* out) except -1 nogil:
    cdef Head head = page.heads[key]
    cdef const Pivot* pivots = page.pivots(key, room)
    cdef double weight = finite_weight(pivots, head.size, measure(pivots, head.size).total)
    out[0] = Subtree(pivots, head.size, head.count, head.missing, Weighed(head.moments, weight))
    return 0
