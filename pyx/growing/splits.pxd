# What a split is, and the arithmetic of its gain. All sums are exact (see cpu_backend.pyx), so an
# empty bin is exactly 0, and equal gains are exactly equal.
from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint64_t

cdef extern from "growing/sums.h" nogil:
    ctypedef struct Sums "ogive_sums":
        double gradient, hessian, rows, squares

# Codes up to `code` go left, unless they are in the node's set.
cdef struct Split:
    double gain  # 0 if the node is best left whole
    Sums left
    int32_t column
    uint16_t code
    uint8_t missing_left, has_set

cdef struct Rules:
    double l1, l2, min_child_weight, random_cuts
    double min_child_rows  # -infinity if rows need not be counted
    uint64_t cut_key  # from which the present tree's random cuts follow
    int tier  # the instruction set
    # By column. Its codes go from 0 to n_edges, and n_edges + 1 is that of missing values.
    const int32_t* n_edges
    const int32_t* zero_codes
    const int8_t* directions  # of monotone constraints: 1, -1 or 0
    const uint8_t* is_category
    # The rest is for categories: see category_sets.pyx.
    const double* explained  # by column: the gains of its sets in earlier trees
    const double* log_factorials
    Py_ssize_t set_bytes  # a set has a bit for each code
    double rows_to_judge, total_weight, mean_weight
    double copies  # the rows that one sums up: the mean weight in an aggregated table, or else 1

# What the search for a split needs to know of a node.
cdef struct NodeStats:
    Sums total
    double low, high  # monotone constraints keep its Newton step, and all below it, between these
    bint is_root
    # Set by `prepare_search`.
    double score  # if it is left whole
    double inverse_scale  # 1 / (hessian + 2 * l2)

# One column's bins in one node, by rising code. The bin of missing values follows the last.
cdef struct Histogram:
    const double* bins
    int width  # sums in a bin
    int32_t column, n_bins
    const uint16_t* codes  # of the bins that are not empty; NULL if there is a bin for every code


cdef class SplitRules:
    cdef Rules rules
    cdef object arrays  # that `rules` points into
    cdef const double[:, ::1] explained


cdef inline void prepare_search(NodeStats* node, const Rules* rules) noexcept nogil:
    node.score = score(node.total.gradient, node.total.hessian, node, rules)
    node.inverse_scale = 1 / (node.total.hessian + 2 * rules.l2)


cdef inline double min_gain(const NodeStats* node) noexcept nogil:
    """Any less is rounding error: the rows all agree."""
    return fabs(node.score) * 1e-12


cdef inline Sums more(Sums some, Sums others) noexcept nogil:
    return Sums(some.gradient + others.gradient, some.hessian + others.hessian,
                some.rows + others.rows, some.squares + others.squares)


cdef inline Sums less(Sums whole, Sums part) noexcept nogil:
    return Sums(whole.gradient - part.gradient, whole.hessian - part.hessian,
                whole.rows - part.rows, whole.squares - part.squares)


cdef inline bint is_enough(Sums child, const Rules* rules) noexcept nogil:
    return child.hessian >= rules.min_child_weight and child.rows >= rules.min_child_rows


cdef inline bint is_allowed(Sums left, const NodeStats* node, const Rules* rules) noexcept nogil:
    return is_enough(left, rules) and is_enough(less(node.total, left), rules)


cdef inline bint beats(double gain, int32_t column, const Split* best) noexcept nogil:
    """Ties go to the first column, so the order in which columns are searched does not matter."""
    return gain > best.gain or (gain == best.gain and column < best.column)


cdef inline bint is_bounded(const NodeStats* node) noexcept nogil:
    return node.low != -INFINITY or node.high != INFINITY


cdef inline double step(double gradient, double hessian, const NodeStats* node,
                        const Rules* rules) noexcept nogil:
    """The Newton step of least penalized loss, within the node's bounds."""
    cdef double pull = copysign(max(fabs(gradient) - rules.l1, 0.0), -gradient)
    return min(max(pull / (hessian + rules.l2), node.low), node.high)


cdef inline double score(double gradient, double hessian, const NodeStats* node,
                         const Rules* rules) noexcept nogil:
    """Twice the fall in the penalized loss that `step` brings."""
    if not is_bounded(node):
        return shrunk_square(gradient, rules.l1) / (hessian + rules.l2)
    cdef double size = step(gradient, hessian, node, rules)
    return -(2 * (gradient * size + rules.l1 * fabs(size)) + (hessian + rules.l2) * size * size)


cdef inline double shrunk_square(double gradient, double l1) noexcept nogil:
    cdef double excess = fabs(gradient) - l1
    excess = 0.5 * (excess + fabs(excess))  # max(excess, 0) without a branch
    return excess * excess


cdef inline double gain_of(Sums left, int direction, const NodeStats* node,
                           const Rules* rules) noexcept nogil:
    """The children's scores less the node's, or -infinity if their steps go the wrong way."""
    cdef Sums right = less(node.total, left)
    if direction and direction * (step(right.gradient, right.hessian, node, rules)
                                  - step(left.gradient, left.hessian, node, rules)) < 0:
        return -INFINITY
    return (score(left.gradient, left.hessian, node, rules)
            + score(right.gradient, right.hessian, node, rules)) - node.score
