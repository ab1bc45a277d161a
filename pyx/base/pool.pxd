# The process's native thread pool, for kernels that have too many parallel regions to return to
# Python between them.

ctypedef void (*Task)(void* context, Py_ssize_t index) noexcept nogil

# Calls task(context, 0) to task(context, n_tasks - 1) in any order, on this thread and at most
# n_threads - 1 others, and returns when all are done. One thread may run them all, so a task must
# not wait for another. Any thread may call it, also from within a task.
cdef void parallel_for(Task task, void* context, Py_ssize_t n_tasks, int n_threads) noexcept nogil
