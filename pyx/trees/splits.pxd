from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t

from ogive._kernels.base.sorting cimport Entry

# A histogram's cell holds the first two of these sums, or all four.
cdef struct Sums:
    double gradient, hessian, rows, squares

# Codes up to `code` go left, unless they are in the node's set. Mirrored by SPLIT in
# _boosting/nodes.py.
cdef struct Split:
    double gain  # 0 if the node is best left whole
    double[4] left  # the left child's Sums
    int32_t column, code
    int32_t missing_left, has_set

cdef struct Rules:
    double l1, l2, min_child_weight, min_child_rows, random_cuts
    double smoothing, set_cost, free_choice, rows_to_judge  # see `choose_set`
    double total_weight, mean_weight  # of all rows
    double copies  # the rows that one sums up: the mean weight in an aggregated table, or else 1

cdef struct Node:
    Sums total
    double low, high  # monotone constraints keep its Newton step, and all below it, between these


cdef class Search:
    cdef public uint64_t key  # of the present tree's random cuts
    cdef public const double[::1] explained  # by column: its sets' gains in earlier trees
    cdef Rules rules
    cdef const int32_t[::1] n_edges, zero_codes
    cdef const int8_t[::1] directions
    cdef const uint8_t[::1] is_category
    cdef const double[::1] log_factorials

    cdef void cut(self, const double* cells, int width, int32_t column, int32_t n_edges,
                  int32_t zero_code, const Node* node, Split* best) noexcept nogil
    cdef void choose_set(self, const Sums* cells, int32_t column, const Node* node, bint is_root,
                         Entry* entries, Split* best, uint8_t* members) noexcept nogil


cdef inline Node node_at(const double[:, ::1] totals, const double[:, ::1] bounds,
                         Py_ssize_t i) noexcept nogil:
    cdef Node node = Node(Sums(totals[i, 0], totals[i, 1], 0, 0), bounds[i, 0], bounds[i, 1])
    if totals.shape[1] == 4:
        node.total.rows, node.total.squares = totals[i, 2], totals[i, 3]
    return node


cdef inline double step(double gradient, double hessian, Node node, Rules rules) noexcept nogil:
    cdef double pull = copysign(max(fabs(gradient) - rules.l1, 0.0), -gradient)
    return min(max(pull / (hessian + rules.l2), node.low), node.high)


cdef inline double score(double gradient, double hessian, Node node, Rules rules) noexcept nogil:
    """Twice the fall in the penalized loss, for the best step within the node's bounds."""
    if node.low == -INFINITY and node.high == INFINITY:
        return shrunk_square(gradient, rules.l1) / (hessian + rules.l2)
    cdef double size = step(gradient, hessian, node, rules)
    return -(2 * (gradient * size + rules.l1 * fabs(size)) + (hessian + rules.l2) * size * size)


cdef inline double shrunk_square(double gradient, double l1) noexcept nogil:
    cdef double excess = fabs(gradient) - l1
    excess = 0.5 * (excess + fabs(excess))  # max(excess, 0) without a branch
    return excess * excess
