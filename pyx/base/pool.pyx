"""The native thread pool. base/pool.h implements it, and other kernels reach it by pool.pxd."""
from libc.stdint cimport int64_t


cdef extern from "base/pool.h" nogil:
    int ogive_init_pool()
    void ogive_parallel_for(Task task, void* context, Py_ssize_t n_tasks, int n_threads)
    int64_t pool_now_ns()

if ogive_init_pool():
    raise MemoryError("cannot register the thread pool's handler for forks")

cdef object profiler = None
cdef bint is_profiled = False


cdef void parallel_for(Task task, void* context, Py_ssize_t n_tasks, int n_threads) noexcept nogil:
    if is_profiled and n_tasks > 1 and n_threads > 1:
        time_tasks(task, context, n_tasks, n_threads)
    else:
        ogive_parallel_for(task, context, n_tasks, n_threads)


def set_profiler(callback):
    """Run each parallel region's tasks one after another, then call callback(seconds, n_threads)
    with each task's time. That measures a job's serial share on any machine. None ends it."""
    global profiler, is_profiled
    profiler, is_profiled = callback, callback is not None


cdef void time_tasks(Task task, void* context, Py_ssize_t n_tasks, int n_threads) noexcept with gil:
    cdef Py_ssize_t index
    cdef int64_t start, end = pool_now_ns()
    seconds = []
    for index in range(n_tasks):
        task(context, index)
        start, end = end, pool_now_ns()
        seconds.append((end - start) * 1e-9)
    profiler(seconds, n_threads)
