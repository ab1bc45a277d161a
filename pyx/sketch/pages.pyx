"""The summaries of one column for many keys, packed: a key costs no object, and a value 8 bytes."""
cimport cython
from cpython.ref cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.base.common cimport Scratch, allocate, reserve
from ogive._kernels.base.memory cimport reallocate
from ogive._kernels.sketch.moments cimport Moments, mean_and_std
from ogive._kernels.sketch.plans cimport check_plan
from ogive._kernels.sketch.queries cimport quantiles_of
from ogive._kernels.sketch.summary cimport (
    Measures, Pivot, Summary, check, fade, measure, remembered, write_middles,
)

import numpy as np

PAGE_KEYS = KEYS
PROPERTIES = "total_weight", "error_bound", "min", "max", "mean", "std"


@cython.final
cdef class Page:
    """It never changes, so states and threads may share it. A new one has no rows."""

    def __dealloc__(self):
        free(self.numbers)

    cdef Pivot* unpack(self, Py_ssize_t key, Scratch* room) except NULL nogil:
        cdef Py_ssize_t i, size = self.heads[key].size, width = self.heads[key].width
        cdef const double* numbers = self.numbers + self.heads[key].start if size else NULL
        cdef Pivot* pivots = <Pivot*>reserve(room, size * sizeof(Pivot))
        if width == 4:
            memcpy(pivots, numbers, size * sizeof(Pivot))
        else:
            for i in range(size):
                pivots[i] = Pivot(numbers[i * width], numbers[2 * i + 1] if width == 2 else 1, 0, 0)
        return pivots

    cdef const Pivot* pivots(self, Py_ssize_t key, Scratch* room) except NULL nogil:
        """To read only, so in place if they are whole."""
        if self.heads[key].width == 4:
            return <const Pivot*>(self.numbers + self.heads[key].start)
        return self.unpack(key, room)

    cdef const uint8_t* plan(self, Py_ssize_t key) noexcept nogil:
        cdef const Head* head = self.heads + key
        if not head.has_plan:
            return NULL
        return <const uint8_t*>(self.numbers + head.start + <Py_ssize_t>head.size * head.width)

    @staticmethod
    def from_arrays(const int64_t[:, :] counts, const double[:, :] moments,
                    const double[:, ::1] pivots, const int64_t[::1] plan_sizes,
                    const uint8_t[::1] plans):
        """Check what `counts`, `moments`, `field` and `plans` gave, from outside."""
        cdef Py_ssize_t key, size, n_bytes, start = 0, used = 0
        cdef const uint8_t* plan
        cdef Writer writer = Writer()
        cdef Head head
        cdef const Pivot* own
        if not (counts.shape[0] == moments.shape[0] == plan_sizes.shape[0] <= KEYS
                and counts.shape[1] == moments.shape[1] == 3 and pivots.shape[1] == 4):
            raise ValueError("the summaries' arrays differ in shape")
        cdef Page page = Page()
        writer.begin(page)
        for key in range(counts.shape[0]):
            size = counts[key, 0]
            head = Head(counts[key, 1], counts[key, 2],
                        Moments(moments[key, 0], moments[key, 1], moments[key, 2]), 0, 0, 0, 0)
            if not 0 <= size <= min(pivots.shape[0] - start, head.count) or head.missing < 0:
                raise ValueError("a count is out of range")
            own = <const Pivot*>&pivots[start, 0] if size else NULL
            check(own, size, measure(own, size), head.moments)
            if not 0 <= (n_bytes := plan_sizes[key]) <= plans.shape[0] - used:
                raise ValueError("a plan's size is out of range")
            if n_bytes:
                check_plan(plan := &plans[used], n_bytes, size)
                memcpy(writer.write_planned(head, own, size, True), plan, n_bytes)
            else:
                writer.write(head, own, size)
            start, used = start + size, used + n_bytes
        writer.finish()
        return page

    def counts(self):
        """Each key's pivots, counted rows and missing rows."""
        cdef int64_t[:, ::1] out = np.empty((KEYS, 3), np.int64)
        cdef Py_ssize_t key
        for key in range(KEYS):
            out[key, 0] = self.heads[key].size
            out[key, 1], out[key, 2] = self.heads[key].count, self.heads[key].missing
        return np.asarray(out)

    def moments(self):
        cdef double[:, ::1] out = np.empty((KEYS, 3))
        cdef Py_ssize_t key
        for key in range(KEYS):
            memcpy(&out[key, 0], &self.heads[key].moments, sizeof(Moments))
        return np.asarray(out)

    def field(self, int place):
        """One of a pivot's four numbers, for all pivots, key after key."""
        cdef double[::1] out = np.empty(self.n_pivots)
        cdef Py_ssize_t key, i, used = 0
        cdef Head head
        with nogil:
            for key in range(KEYS):
                head = self.heads[key]
                for i in range(head.size):
                    out[used + i] = (self.numbers[head.start + i * head.width + place]
                                     if 0 <= place < head.width else place == 1)
                used += head.size
        return np.asarray(out)

    def plans(self):
        """The size of each key's plan, and all their bytes."""
        cdef int64_t[::1] sizes = np.empty(KEYS, np.int64)
        cdef Py_ssize_t key
        parts = []
        for key in range(KEYS):
            sizes[key] = plan_size(self.heads[key])
            if sizes[key]:
                parts.append((<const char*>self.plan(key))[:sizes[key]])
        return np.asarray(sizes), b"".join(parts)

    def summary(self, Py_ssize_t key):
        if not 0 <= key < KEYS:
            raise IndexError("the key is not on the page")
        cdef Summary summary = Summary()
        cdef Scratch room = Scratch(NULL, 0)
        cdef Head head = self.heads[key]
        summary.pivots, summary.size = self.unpack(key, &room), head.size
        summary.count, summary.missing, summary.moments = head.count, head.missing, head.moments
        summary.measures = measure(summary.pivots, summary.size)
        return summary

    def all_missing(self):
        """The page of a column that is missing in all these keys' rows."""
        cdef Page page = Page()
        cdef Py_ssize_t key
        for key in range(KEYS):
            page.heads[key].missing = self.heads[key].count + self.heads[key].missing
        return page

    def scaled(self, double factor):
        """As `Summary.scaled`, for each key."""
        cdef Writer writer = Writer()
        cdef Scratch room = Scratch(NULL, 0)
        cdef Py_ssize_t key
        cdef Pivot* pivots
        cdef Page page = Page()
        writer.begin(page)
        try:
            with nogil:
                for key in range(KEYS):
                    pivots = self.unpack(key, &room)
                    writer.write(self.heads[key], pivots,
                                 fade(pivots, self.heads[key].size, factor))
        finally:
            free(room.data)
        writer.finish()
        return page

    cdef int read_properties(self, Py_ssize_t key, Scratch* room, double* out) except -1 nogil:
        cdef const Pivot* pivots = self.pivots(key, room)
        cdef Py_ssize_t size = self.heads[key].size
        cdef Measures found = measure(pivots, size)
        out[0] = found.total
        out[1] = found.widest / found.total / 2 if size else 0
        out[2] = pivots[0].value if size else NAN
        out[3] = pivots[size - 1].value if size else NAN
        out[4], out[5] = mean_and_std(
            self.heads[key].moments, remembered(pivots, found.total) if size else NAN,
            remembered(pivots + size - 1, found.total) if size else NAN)
        return 0

    cdef int read_quantiles(self, Py_ssize_t key, const double* shares, Py_ssize_t count,
                            Scratch* rooms, double* out) except -1 nogil:
        """It uses two rooms."""
        cdef Py_ssize_t i, size = self.heads[key].size
        if self.heads[key].width == 1 and size:
            for i in range(count):
                out[i] = self.numbers[self.heads[key].start + place_of(shares[i], size)]
            return 0
        cdef const Pivot* pivots = self.pivots(key, rooms)
        cdef double* middles = <double*>reserve(rooms + 1, (size + 1) * sizeof(double))
        write_middles(pivots, size, middles)
        quantiles_of(pivots, size, middles, shares, count, out)
        return 0


def read_properties(tuple pages not None, double[:, ::1] out):
    """Write [keys, PROPERTIES], for as many of the pages' keys as there is room for."""
    if out.shape[0] > KEYS * len(pages) or out.shape[1] != len(PROPERTIES):
        raise ValueError("out has the wrong shape")
    cdef Scratch room = Scratch(NULL, 0)
    cdef Py_ssize_t key
    try:
        with nogil:
            for key in range(out.shape[0]):
                (<Page>page_at(pages, key // KEYS)).read_properties(key % KEYS, &room, &out[key, 0])
    finally:
        free(room.data)


def read_quantiles(const double[::1] shares, tuple pages not None, double[:, ::1] out):
    """Write [keys, shares], for as many of the pages' keys as there is room for."""
    if out.shape[0] > KEYS * len(pages) or not out.shape[1] == shares.shape[0] > 0:
        raise ValueError("out has the wrong shape")
    cdef Scratch[2] rooms = [Scratch(NULL, 0), Scratch(NULL, 0)]
    cdef Py_ssize_t key
    try:
        with nogil:
            for key in range(out.shape[0]):
                (<Page>page_at(pages, key // KEYS)).read_quantiles(
                    key % KEYS, &shares[0], shares.shape[0], rooms, &out[key, 0])
    finally:
        free(rooms[0].data)
        free(rooms[1].data)


cdef inline Py_ssize_t n_numbers(Head head) noexcept nogil:
    return <Py_ssize_t>head.size * head.width + (plan_size(head) + 7) // 8


cdef inline Py_ssize_t place_of(double share, Py_ssize_t size) noexcept nogil:
    """The first of so many equal weights that has this share at or below it."""
    cdef Py_ssize_t count = <Py_ssize_t>(max(0.0, min(share, 1.0)) * size)
    return min(max(count - (count / <double>size >= share), 0), size - 1)


@cython.final
cdef class Writer:
    """Fills pages, a key at a time. Reusable, by one thread at a time."""

    def __dealloc__(self):
        free(self.numbers)

    cdef void begin(self, Page page) noexcept nogil:
        """The page is new, and nobody reads it until `finish`."""
        self.page, self.n_keys, self.used = <PyObject*>page, 0, 0

    cdef double* add(self, Head head) except NULL nogil:
        """Return where the next key's numbers go."""
        cdef Py_ssize_t needed = self.used + n_numbers(head) + 1
        if needed > self.room:
            self.numbers = <double*>reallocate(self.numbers, 2 * needed * sizeof(double))
            self.room = 2 * needed
        head.start, self.used = self.used, needed - 1
        (<Page>self.page).heads[self.n_keys] = head
        (<Page>self.page).n_pivots = (<Page>self.page).n_pivots + head.size
        self.n_keys += 1
        return self.numbers + head.start

    cdef int write(self, Head head, const Pivot* pivots, Py_ssize_t size) except -1 nogil:
        self.write_planned(head, pivots, size, False)
        return 0

    cdef uint8_t* write_planned(self, Head head, const Pivot* pivots, Py_ssize_t size,
                                bint has_plan) except NULL nogil:
        """Return where its plan goes."""
        cdef Py_ssize_t i
        if size > INT32_MAX:
            with gil:
                raise ValueError("a key has too many distinct values")
        head.size, head.width, head.has_plan = <int32_t>size, 1, has_plan
        for i in range(size):
            if pivots[i].between + pivots[i].doubt:
                head.width = 4
                break
            head.width = max(head.width, 1 + (pivots[i].weight != 1))
        cdef double* numbers = self.add(head)
        if head.width == 4:
            memcpy(numbers, pivots, size * sizeof(Pivot))
        elif head.width == 2:
            for i in range(size):
                numbers[2 * i], numbers[2 * i + 1] = pivots[i].value, pivots[i].weight
        else:
            for i in range(size):
                numbers[i] = pivots[i].value
        return <uint8_t*>(numbers + size * head.width)

    cdef int copy(self, Page page, Py_ssize_t key) except -1 nogil:
        cdef Head head = page.heads[key]
        cdef double* numbers = self.add(head)
        if head.size:
            memcpy(numbers, page.numbers + head.start, sizeof(double) * n_numbers(head))
        return 0

    cdef int finish(self) except -1 nogil:
        (<Page>self.page).numbers = <double*>allocate(self.used * sizeof(double))
        if self.used:
            memcpy((<Page>self.page).numbers, self.numbers, self.used * sizeof(double))
        return 0
