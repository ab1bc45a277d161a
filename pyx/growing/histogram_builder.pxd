cimport cython
from libc.stdint cimport int32_t, int64_t

from ogive._kernels.growing.layout cimport ColumnGroup
from ogive._kernels.growing.partition cimport Partition

# A node whose rows are summed.
cdef struct Target:
    int32_t node
    int64_t n_rows


@cython.final
cdef class HistogramBuilder:
    cdef Partition blocks
    cdef int tier
    cdef const float[:, ::1] pairs
    cdef float[:, ::1] gathered  # the pairs of the rows being summed, in the order of their lists
    cdef Py_ssize_t[::1] n_gathered  # in each block
    # The present batch, which the backend fills in.
    cdef double square_shift
    cdef bint sums_every_row  # then nothing needs to be gathered
    cdef Target* targets
    cdef Py_ssize_t n_targets
    cdef Py_ssize_t n_parts  # of the blocks
    cdef double** histograms  # [parts, targets]

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t n_targets) noexcept nogil
    cdef void gather(self, Py_ssize_t block) noexcept nogil
    cdef void sum_rows(self, const ColumnGroup* group, Py_ssize_t first, Py_ssize_t last,
                       Py_ssize_t part, char* scratch) noexcept nogil
    cdef void join_parts(self, const ColumnGroup* group, Py_ssize_t target) noexcept nogil
    cdef bint repays_joint_codes(self, const ColumnGroup* group, Py_ssize_t first,
                                 Py_ssize_t last) noexcept nogil
    cdef void sweep_columns(self, const ColumnGroup* group, Py_ssize_t start, Py_ssize_t stop,
                            Py_ssize_t first, Py_ssize_t last, Py_ssize_t part,
                            char* scratch) noexcept nogil
