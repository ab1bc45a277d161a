cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from ogive._kernels.growing.backend cimport Tree
from ogive._kernels.growing.splits cimport Rules

# Where a node's rows start and stop in a block's list.
cdef struct Span:
    uint16_t start, stop

# The numbers of the borders at which a node's rows start and stop, in every block.
cdef struct Extent:
    int32_t start, stop

cdef enum:
    BLOCK = 32768  # the most rows in a block: their numbers take 16 bits, and codes fit the cache


@cython.final
cdef class Partition:
    cdef const uint8_t[::1] table
    cdef const char* codes
    cdef bint has_wide_codes
    cdef Py_ssize_t block_stride, column_stride  # in bytes
    cdef Py_ssize_t n_rows, n_blocks, block_rows
    cdef uint16_t[::1] lists
    cdef uint16_t* rows  # the blocks' lists, one after another
    cdef uint16_t* borders  # [groups, blocks, capacity]: places in a block's list
    cdef Py_ssize_t capacity
    cdef Extent* extents  # one for each node
    cdef int n_groups  # 1, or 2 if some rows are left out of the sample

    cdef int prepare(self, const Tree* tree, const int32_t* parents,
                     Py_ssize_t count) except -1 nogil
    cdef int reserve(self, Py_ssize_t n_nodes) except -1 nogil
    cdef void restart(self, Py_ssize_t block, const uint8_t* drawn, int tier) noexcept nogil
    cdef void split(self, Py_ssize_t block, const Tree* tree, const Rules* rules,
                    const int32_t* parents, Py_ssize_t count) noexcept nogil
    cdef void add_values(self, Py_ssize_t block, const int32_t* leaves, const double* values,
                         Py_ssize_t count, double* scores) noexcept nogil
    cdef int64_t count_rows(self, int32_t node) noexcept nogil

    cdef inline Py_ssize_t length(self, Py_ssize_t block) noexcept nogil:
        return min(self.n_rows - block * self.block_rows, self.block_rows)

    cdef inline const char* codes_of(self, Py_ssize_t block, Py_ssize_t column) noexcept nogil:
        return self.codes + block * self.block_stride + column * self.column_stride

    cdef inline uint16_t* borders_of(self, Py_ssize_t block, int group) noexcept nogil:
        return self.borders + (group * self.n_blocks + block) * self.capacity

    cdef inline Span span_of(self, Py_ssize_t block, int group, int32_t node) noexcept nogil:
        cdef const uint16_t* borders = self.borders_of(block, group)
        return Span(borders[self.extents[node].start], borders[self.extents[node].stop])


cdef extern from * nogil:
    void prefetch_to_level "__builtin_prefetch"(const void*, int, int)


cdef inline void prefetch_all(const void* data, Py_ssize_t size) noexcept nogil:
    """Bring memory in as one stream, which is quicker than waiting for it in scattered reads."""
    cdef Py_ssize_t line
    for line in range(size // 64):
        prefetch_to_level(<const char*>data + 64 * line, 0, 2)
