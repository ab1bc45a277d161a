"""Finds the best threshold in a column of numbers, with the missing values on either side.

If the node has no missing values, they go the way of 0: XGBoost reads absent entries as missing.
"""
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from ogive._kernels.growing.splits cimport (
    Sums,
    beats,
    gain_of,
    is_allowed,
    is_bounded,
    is_enough,
    less,
    min_gain,
    more,
    shrunk_square,
)
from ogive._kernels.trees.sampling cimport scrambled

cdef extern from "growing/cuts.h" nogil:
    ctypedef struct Limits "ogive_limits":
        double gradient, hessian, l1, low, high, direction, score
    ctypedef struct Scan "ogive_scan":
        const double* bins
        int width
        Py_ssize_t low, high
        Sums left, right
        double mean, threshold, l2, most
        const Limits* limits
    int skip_cuts "ogive_skip_cuts"(int, Scan*)

cdef enum:
    LEAP = 8  # bins that are passed over at once, where no cut among them can matter


cdef void find_cut(const Rules* rules, const Histogram* histogram, const NodeStats* node,
                   Split* best) noexcept nogil:
    cdef uint64_t key
    if rules.random_cuts:
        key = key_of_draws(rules.cut_key, node.total, histogram.column)
        if scrambled(key, 0) < rules.random_cuts * 2.0 ** 53:
            try_one_cut(rules, histogram, node, (scrambled(key, 1) + 1) * 2.0 ** -53, best)
            return
    cdef Sums none = Sums(0, 0, 0, 0), missing = bin_at(histogram, histogram.n_bins)
    if is_empty(missing):
        try_cuts(rules, histogram, node, none, none, best)
        return
    try_cuts(rules, histogram, node, none, missing, best)
    try_cuts(rules, histogram, node, missing, none, best)
    # The missing values alone may go right. They have no order, so no constraint forbids that.
    cdef Sums present = less(node.total, missing)
    try_cut_after(rules, histogram, node, histogram.n_bins - 1, present, False, best)
    if rules.directions[histogram.column]:
        offer(rules, node, present, histogram.column, rules.n_edges[histogram.column], False, best)


cdef inline void try_cuts(const Rules* rules, const Histogram* histogram, const NodeStats* node,
                          Sums left, Sums right, Split* best) noexcept nogil:
    """Try the cuts between all bins. `left` and `right` hold the missing values, or nothing."""
    cdef bint missing_left = not is_empty(left)
    cdef double hessian = node.total.hessian
    cdef Scan scan = Scan(histogram.bins, histogram.width, 0, histogram.n_bins - 1, left, right,
                          node.total.gradient * node.inverse_scale, 0, rules.l2,
                          (hessian + rules.l2) * (1 - 1e-12), NULL)
    cdef Limits limits
    if rules.l1 or rules.directions[histogram.column] or is_bounded(node):
        limits = Limits(node.total.gradient, hessian, rules.l1, max(node.low, -1e100),
                        min(node.high, 1e100), rules.directions[histogram.column], 0)
        scan.limits = &limits
    if (histogram.n_bins * rules.min_child_weight > LEAP * hessian
            or histogram.n_bins * rules.min_child_rows > LEAP * max(node.total.rows, 0.0)):
        skip_small_children(rules, histogram, &scan)
    cdef int flags, k
    cdef double needed
    cdef Sums added
    while True:
        # The slack lets every cut pass that the exact formula would choose, ties included.
        needed = node.score + max(best.gain, min_gain(node))
        # With a score of 0, the many cuts that l1 leaves no gain at all must not pass.
        limits.score = needed = needed - fabs(needed) * 1e-13 if needed else 1e-200
        scan.threshold = max(needed * node.inverse_scale - scan.mean * scan.mean, 0.0)
        flags = skip_cuts(rules.tier, &scan)
        if not flags:
            return
        for k in range(2):
            added = bin_at(histogram, scan.low)
            scan.left = more(scan.left, added)
            if flags & (1 << k) and not is_empty(added):
                try_cut_after(rules, histogram, node, scan.low, scan.left, missing_left, best)
            scan.low += 1
            added = bin_at(histogram, scan.high)
            scan.right = more(scan.right, added)
            scan.high -= 1
            if flags & (4 << k) and not is_empty(added):
                try_cut_after(rules, histogram, node, scan.high, less(node.total, scan.right),
                              missing_left, best)


cdef inline void skip_small_children(const Rules* rules, const Histogram* histogram,
                                     Scan* scan) noexcept nogil:
    """Move both ends of the scan past most of the cuts that leave a child too small."""
    cdef Sums further
    while scan.low + LEAP <= scan.high:
        further = more(scan.left, leap_from(histogram, scan.low))
        if is_enough(further, rules):
            break
        scan.left, scan.low = further, scan.low + LEAP
    while scan.low + LEAP <= scan.high:
        further = more(scan.right, leap_from(histogram, scan.high + 1 - LEAP))
        if is_enough(further, rules):
            break
        scan.right, scan.high = further, scan.high - LEAP


cdef void try_cut_after(const Rules* rules, const Histogram* histogram, const NodeStats* node,
                        Py_ssize_t last, Sums left, bint missing_left, Split* best) noexcept nogil:
    """The left child has the bins up to `last`.

    Of equal gains, the missing values on the right win, and then the lowest threshold.
    """
    if not is_allowed(left, node, rules):
        return
    while last >= 0 and is_empty(bin_at(histogram, last)):
        last -= 1
    if last < 0:
        return
    cdef int32_t column = histogram.column, code = code_at(histogram, last)
    cdef double gain, left_scale, right_scale
    if rules.directions[column] or is_bounded(node):
        gain = gain_of(left, rules.directions[column] * (code < rules.n_edges[column]), node, rules)
    else:  # the same, with one division
        left_scale = left.hessian + rules.l2
        right_scale = node.total.hessian - left.hessian + rules.l2
        gain = (shrunk_square(left.gradient, rules.l1) * right_scale
                + shrunk_square(node.total.gradient - left.gradient, rules.l1) * left_scale
                ) / (left_scale * right_scale) - node.score
    if is_empty(bin_at(histogram, histogram.n_bins)):
        missing_left = code >= rules.zero_codes[column]
    if gain > min_gain(node) and (beats(gain, column, best) or (
            gain == best.gain and column == best.column
            and (missing_left << 16) + code < (best.missing_left << 16) + best.code)):
        best[0] = Split(gain, left, column, code, missing_left, False)


cdef inline uint64_t key_of_draws(uint64_t key, Sums total, int32_t column) noexcept nogil:
    """A node is known by its exact sums, which no order of growth or of rows changes."""
    cdef double[2] sums = [total.gradient + 0.0, total.hessian]  # -0 becomes 0
    cdef uint64_t[2] bits
    memcpy(bits, sums, sizeof(bits))
    return scrambled(scrambled(scrambled(key, bits[0]), bits[1]), column)


cdef void try_one_cut(const Rules* rules, const Histogram* histogram, const NodeStats* node,
                      double share, Split* best) noexcept nogil:
    """Cut after the bin that is a `share` of the way through the rows that could end a left child.

    If that leaves too little after it, cut before it. The missing values may also go apart.
    """
    cdef Sums missing = bin_at(histogram, histogram.n_bins), present = less(node.total, missing)
    cdef bint by_rows = rules.min_child_rows > 0
    cdef double least = rules.min_child_rows if by_rows else rules.min_child_weight
    cdef double goal = least + share * ((present.rows if by_rows else present.hessian) - 2 * least)
    cdef Sums below = Sums(0, 0, 0, 0), left = below, further
    cdef Py_ssize_t i, start = 0, chosen = -1
    while start + LEAP <= histogram.n_bins:
        further = more(left, leap_from(histogram, start))
        if ((further.rows if by_rows else further.hessian) >= goal
                or not is_enough(less(present, further), rules)):
            break
        left, start = further, start + LEAP
    if left.hessian > 0:  # find the last bin passed over that has a hessian
        below, chosen = left, start - 1
        while not bin_at(histogram, chosen).hessian:
            below, chosen = less(below, bin_at(histogram, chosen)), chosen - 1
    for i in range(start, histogram.n_bins):
        left = more(left, bin_at(histogram, i))
        if left.hessian == present.hessian or (
                chosen >= 0 and is_enough(below, rules)
                and not is_enough(less(present, left), rules)):
            break
        if left.hessian > below.hessian:
            below, chosen = left, i
            if (left.rows if by_rows else left.hessian) >= goal:
                break
    cdef int32_t code, column = histogram.column
    if chosen >= 0:
        code = code_at(histogram, chosen)
        offer(rules, node, below, column, code,
              not missing.hessian and code >= rules.zero_codes[column], best)
        if missing.hessian:
            offer(rules, node, more(below, missing), column, code, True, best)
    if missing.hessian:
        offer(rules, node, present, column, rules.n_edges[column], False, best)


cdef inline void offer(const Rules* rules, const NodeStats* node, Sums left, int32_t column,
                       int32_t code, bint missing_left, Split* best) noexcept nogil:
    if not is_allowed(left, node, rules):
        return
    cdef int direction = rules.directions[column] * (code < rules.n_edges[column])
    cdef double gain = gain_of(left, direction, node, rules)
    if gain > min_gain(node) and beats(gain, column, best):
        best[0] = Split(gain, left, column, code, missing_left, False)


cdef inline Sums bin_at(const Histogram* histogram, Py_ssize_t i) noexcept nogil:
    cdef const double* sums = histogram.bins + histogram.width * i
    return Sums(sums[0], sums[1], sums[2] if histogram.width == 4 else 0, 0)


cdef inline Sums leap_from(const Histogram* histogram, Py_ssize_t i) noexcept nogil:
    """The sums of LEAP bins, added in pairs so that the additions overlap."""
    return more(more(more(bin_at(histogram, i), bin_at(histogram, i + 1)),
                     more(bin_at(histogram, i + 2), bin_at(histogram, i + 3))),
                more(more(bin_at(histogram, i + 4), bin_at(histogram, i + 5)),
                     more(bin_at(histogram, i + 6), bin_at(histogram, i + 7))))


cdef inline int32_t code_at(const Histogram* histogram, Py_ssize_t i) noexcept nogil:
    return histogram.codes[i] if histogram.codes else i


cdef inline bint is_empty(Sums sums) noexcept nogil:
    return sums.hessian == 0 and sums.gradient == 0
