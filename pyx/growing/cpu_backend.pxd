from libc.stdint cimport int32_t, int64_t, uint8_t

from ogive._kernels.base.common cimport Scratch
from ogive._kernels.base.pool cimport Task
from ogive._kernels.growing.backend cimport Backend
from ogive._kernels.growing.partition cimport Partition
from ogive._kernels.growing.splits cimport Split, Sums

# Work is counted in additions to a histogram, of which a core does about two in a nanosecond.
cdef enum:
    LONGEST_WAIT = 1 << 28  # a thread's work between two looks for Ctrl-C, where that can be had
    CACHE_LINE = 64


cdef class CpuBackend(Backend):
    cdef public const int32_t[::1] columns
    cdef public const uint8_t[::1] drawn
    cdef public double[::1] scores
    cdef object scored_rows
    cdef bint is_alone  # no other machine has rows
    cdef int n_threads
    cdef int64_t unheeded_work
    cdef Partition blocks
    cdef float[:, ::1] pairs
    cdef Sums shifts  # that round a gradient, a hessian and a squared gradient to their grids
    cdef Sums* block_sums
    cdef const uint8_t* sample  # `drawn`, or NULL if the tree takes every row
    # The arguments of the tasks under way.
    cdef const int32_t* task_nodes
    cdef const double* task_values
    cdef Py_ssize_t n_task_nodes
    # Each task's best split of each node, and their sets.
    cdef Scratch candidates
    cdef Py_ssize_t n_searchers, n_searched, searcher_bytes

    cdef int threads_for(self, int64_t work) noexcept nogil
    cdef int share(self, Task task, Py_ssize_t n_tasks, int64_t work) except -1 nogil
    cdef int add_other_machines(self, double** parts, Py_ssize_t n_parts,
                                Py_ssize_t size) except -1 with gil
    cdef int begin_search(self, Py_ssize_t n_searchers, Py_ssize_t n_searched) except -1 nogil
    cdef void keep_best(self, Py_ssize_t index, int32_t node) noexcept nogil
    cdef int choose_grids(self) except -1 nogil
    cdef int measure_exactly(self, Sums* sizes) except -1 with gil
    cdef int add_blocks(self, Sums* total) except -1 nogil

    cdef inline Split* candidate(self, Py_ssize_t searcher, Py_ssize_t index) noexcept nogil:
        return <Split*>(<char*>self.candidates.data + searcher * self.searcher_bytes) + index

    cdef inline uint8_t* candidate_set(self, Py_ssize_t searcher, Py_ssize_t index) noexcept nogil:
        return (<uint8_t*>(<Split*>self.candidates.data + self.n_searched)
                + searcher * self.searcher_bytes + index * self.rules.set_bytes)
