from libc.stdint cimport int32_t, int64_t

# Codes up to `code` go left. Mirrored by SPLIT in _boosting/splitter.py.
cdef struct Split:
    double gain  # 0 if the node is best left whole
    double gradient, hessian  # of the left child
    int32_t column, code
    int32_t missing_left


cdef inline Py_ssize_t histogram_at(const int64_t* starts, Py_ssize_t n_nodes, Py_ssize_t column,
                                    Py_ssize_t node) noexcept nogil:
    """Where a histogram begins among the cells. `Histograms` in _boosting/pool.py is the layout."""
    return 2 * (n_nodes * starts[column] + node * (starts[column + 1] - starts[column]))
