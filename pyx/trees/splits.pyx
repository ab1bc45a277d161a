"""Finds the best split of each node in its histograms."""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

cdef struct Rules:
    double l1, l2, min_child_weight


def subtract(const double[::1] parents, Py_ssize_t n_parents, const int32_t[::1] chosen,
             double[::1] cells, const int64_t[::1] starts, Py_ssize_t n_nodes, Py_ssize_t first,
             Py_ssize_t last):
    """In these columns, set the second half of the nodes to their parents less the first half.

    `chosen` is each pair's place among the parents.
    """
    cdef Py_ssize_t column, pair, i, n_pairs = chosen.shape[0]
    cdef const double* whole
    cdef const double* part
    cdef double* rest
    with nogil:
        for column in range(first, last):
            for pair in range(n_pairs):
                whole = &parents[histogram_at(&starts[0], n_parents, column, chosen[pair])]
                part = &cells[histogram_at(&starts[0], n_nodes, column, pair)]
                rest = &cells[histogram_at(&starts[0], n_nodes, column, n_pairs + pair)]
                for i in range(2 * (starts[column + 1] - starts[column])):
                    rest[i] = whole[i] - part[i]


def search(const double[::1] cells, const int64_t[::1] starts, Py_ssize_t n_nodes,
           Py_ssize_t first, Py_ssize_t last, const int32_t[::1] n_edges,
           const double[:, ::1] totals, Rules rules, Split[::1] best):
    """Replace each node's `best` where one of these columns gains more.

    The sums must be exact, so that an empty bin or child is recognized by its zeros.
    """
    cdef Py_ssize_t column, node
    with nogil:
        for column in range(first, last):
            for node in range(n_nodes):
                search_column(&cells[histogram_at(&starts[0], n_nodes, column, node)], column,
                              n_edges[column], totals[node, 0], totals[node, 1], rules, &best[node])


cdef void search_column(const double* cells, int32_t column, int32_t n_edges, double gradient,
                        double hessian, Rules rules, Split* best) noexcept nogil:
    cdef int32_t missing = n_edges + 1
    cdef double least = rules.min_child_weight
    if hessian < 2 * least:
        return
    cdef double whole = shrunk_square(gradient, rules.l1) / (hessian + rules.l2)
    cdef double floor = whole * 1e-12  # a gain below it is rounding: the rows all agree
    cdef double top = whole + max(best.gain, floor)
    cdef double left_gradient, left_hessian, left_scale, right_scale, above, below, gain
    cdef bint any_missing = cells[2 * missing] != 0 or cells[2 * missing + 1] != 0
    cdef int32_t code, missing_left
    for missing_left in range(1 + any_missing):
        left_gradient = missing_left * cells[2 * missing]
        left_hessian = missing_left * cells[2 * missing + 1]
        for code in range(n_edges + 1):
            left_gradient += cells[2 * code]
            left_hessian += cells[2 * code + 1]
            if left_hessian < least:
                continue
            if hessian - left_hessian < least:
                break
            left_scale, right_scale = left_hessian + rules.l2, hessian - left_hessian + rules.l2
            above = (shrunk_square(left_gradient, rules.l1) * right_scale
                     + shrunk_square(gradient - left_gradient, rules.l1) * left_scale)
            below = left_scale * right_scale
            # Multiplying spares most divisions. Its slack keeps the answer that dividing gives.
            if above > top * (1 - 1e-13) * below:
                gain = above / below - whole
                if gain > max(best.gain, floor):
                    top = whole + gain
                    best[0] = Split(gain, left_gradient, left_hessian, column, code,
                                    missing_left if any_missing else 2 * left_hessian > hessian)


cdef inline double shrunk_square(double gradient, double l1) noexcept nogil:
    cdef double excess = fabs(gradient) - l1
    excess = 0.5 * (excess + fabs(excess))  # max(excess, 0) without a branch
    return excess * excess
