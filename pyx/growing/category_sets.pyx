"""Finds the best set of categories to send right. docs/trees.md gives the rules for users.

It sorts the categories by their smoothed step, and tries each end of that order. Chance alone
offers more gain the more sets there are of a size, so a set pays for the logarithm of their number,
in units of the node's noise. Categories with too few rows to judge stay left, as does the code that
rare and unseen ones share. Of two mirror images, the one with the heavier left child wins.

That price would leave each category short of its effect by about its standard error. So at the
root, where a category has all its rows, it is divided by the ratio of the column's variance to what
chance gives. Effects then shrink as in an empirical Bayes estimate.
"""
from libc.math cimport sqrt
from libc.string cimport memset

from ogive._kernels.base.sorting cimport key_of, sort_entries
from ogive._kernels.growing.splits cimport beats, gain_of, is_allowed, less, min_gain, more

cdef enum:
    FEW_CATEGORIES = 32  # among more, even the best few are mostly noise, and no choice is free
    AMPLE_ROWS = 500  # with more in a category, its standard error is not worth a tree's root
    MANY_CATEGORIES = 255  # more are sorted only where they differ by more than chance
    PRIOR_ROWS = 10  # rows' worth of the node's mean in each category, when they are sorted

cdef double SET_COST = 1.5  # times the logarithm of the number of sets that chance could choose
cdef double FREE_CHOICE = 5.5  # of that logarithm: a column of numbers has 254 cuts for nothing


cdef void find_set(const Rules* rules, const Sums* bins, int32_t column, const NodeStats* node,
                   Entry* entries, Split* best, uint8_t* members) noexcept nogil:
    cdef int32_t i, n_edges = rules.n_edges[column]
    if n_edges <= FEW_CATEGORIES and highest_score(bins, n_edges + 2) < node.score + best.gain:
        return
    cdef Sums own, total = Sums(0, 0, 0, 0)  # the node's own lacks the rows and the squares
    for i in range(n_edges + 2):
        total = more(total, bins[i])
    cdef int32_t count = list_judged(rules, bins, n_edges, entries)
    cdef double mean = total.gradient / total.hessian
    cdef double prior = PRIOR_ROWS * total.hessian / (total.rows * rules.copies)
    cdef double noise = (max(total.squares - total.gradient * total.gradient / total.rows, 0.0)
                         / (total.hessian * rules.copies))
    cdef double cost = SET_COST * noise
    cdef const double* log_factorials = rules.log_factorials
    cdef bint is_sorted = True
    if (node.is_root and n_edges > FEW_CATEGORIES and total.rows < AMPLE_ROWS * count
            and rules.explained[column] > 0 and noise > 0):
        cost /= 1 + rules.explained[column] / (count * noise)
    elif n_edges > MANY_CATEGORIES and count > FEW_CATEGORIES:
        is_sorted = differ(bins, entries, count, mean, noise,
                           cost * (log_factorials[count] - log_factorials[count - 1]))
    cdef const Entry* order = entries
    if is_sorted:
        for i in range(count):
            own = bins[<int32_t>entries[i].weight]
            entries[i].key = key_of((own.gradient - mean * own.hessian) / (own.hessian + prior))
        order = sort_entries(entries, entries + count, count)
    try_sets(rules, bins, column, node, order, count, is_sorted, cost, best, members)


cdef inline void try_sets(const Rules* rules, const Sums* bins, int32_t column,
                          const NodeStats* node, const Entry* order, int32_t count, bint is_sorted,
                          double cost, Split* best, uint8_t* members) noexcept nogil:
    """Try each end of the order as the set. Without an order, try only none and all of them."""
    cdef int32_t end, size, missing_left, code, best_end = -1, best_size = 0
    cdef int32_t n_edges = rules.n_edges[column]
    cdef double gain, choice, free_choice = FREE_CHOICE if n_edges <= FEW_CATEGORIES else 0
    cdef Sums left, missing = bins[n_edges + 1]
    cdef bint any_missing = missing.rows > 0
    for missing_left in range(1 + any_missing):
        for end in range(1 + is_sorted):
            left = node.total if missing_left else less(node.total, missing)
            for size in range(count + 1):
                if size:
                    code = <int32_t>order[count - size if end else size - 1].weight
                    left = less(left, bins[code])
                if (0 < size < count and not is_sorted) or not is_allowed(left, node, rules):
                    continue
                choice = rules.log_factorials[count] - (
                    rules.log_factorials[size] + rules.log_factorials[count - size])
                gain = gain_of(left, 0, node, rules) - cost * max(choice - free_choice, 0.0)
                if gain > min_gain(node) and (beats(gain, column, best) or (
                        best_end >= 0 and gain == best.gain and left.hessian > best.left.hessian)):
                    best[0] = Split(
                        gain, left, column, n_edges,
                        missing_left if any_missing else 2 * left.hessian > node.total.hessian,
                        size > 0)
                    best_end, best_size = end, size
    if best_size:
        memset(members, 0, rules.set_bytes)
        for size in range(best_size):
            code = <int32_t>order[count - 1 - size if best_end else size].weight
            members[code // 8] |= 1 << code % 8


cdef inline double highest_score(const Sums* bins, int32_t n_bins) noexcept nogil:
    """No split scores as much: a little more than a leaf for each bin would, unpenalized."""
    cdef double total = 0
    cdef int32_t i
    for i in range(n_bins):
        total += bins[i].gradient * bins[i].gradient / (bins[i].hessian + 1e-300)
    return total * (1 + 1e-9)


cdef inline int32_t list_judged(const Rules* rules, const Sums* bins, int32_t n_edges,
                                Entry* entries) noexcept nogil:
    """List the categories that have enough rows to judge, and return how many there are.

    An entry's `weight` is its code.
    """
    cdef int32_t code, count = 0, n_present = 0
    for code in range(n_edges):
        n_present += bins[code].rows > 0
        if n_present >= 4 * rules.rows_to_judge:
            break
    # Among many categories of a few rows, some stand out by an outlier alone.
    cdef double fewest = min(max(n_present / 4.0, 1.0), rules.rows_to_judge)
    # Weight makes up for rows if it counts them, or if a category's rows bear each other out.
    # That alone must do in a column whose categories have too few rows even at the root.
    cdef bint is_thin = rules.total_weight < rules.rows_to_judge * n_edges
    if rules.copies > 1:
        fewest /= rules.copies
    elif (is_thin or rules.mean_weight > 1) and fewest > 2 and rows_agree(bins, n_edges):
        fewest = 2 if is_thin else max(fewest / rules.mean_weight, 2.0)
    for code in range(n_edges):
        entries[count].weight = code
        count += bins[code].rows >= fewest
    return count


cdef bint rows_agree(const Sums* bins, int32_t n_edges) noexcept nogil:
    """Whether gradients vary clearly less within categories than over all of them.

    An outlier adds as much to both variances, as categories of one row are left out.
    """
    cdef Sums own, total = Sums(0, 0, 0, 0)
    cdef double within = 0, count = 0
    cdef int32_t code
    for code in range(n_edges):
        own = bins[code]
        if own.rows > 1:
            total, count = more(total, own), count + 1
            within += own.squares - own.gradient * own.gradient / own.rows
    if count < 2:
        return False
    cdef double overall = total.squares - total.gradient * total.gradient / total.rows
    return within / (total.rows - count) < 0.75 * overall / (total.rows - 1)


cdef bint differ(const Sums* bins, const Entry* entries, int32_t count, double mean, double noise,
                 double single_cost) noexcept nogil:
    """Whether the listed categories' chi-square is 3 standard deviations above chance, or one of
    them alone could pay `single_cost`."""
    cdef double excess, term, chi_square = 0, largest = 0
    cdef Sums own
    cdef int32_t i
    for i in range(count):
        own = bins[<int32_t>entries[i].weight]
        if own.hessian > 0:
            excess = own.gradient - mean * own.hessian
            term = excess * excess / own.hessian
            chi_square += term
            largest = max(largest, term)
    return largest > single_cost or chi_square > noise * (count + 3 * sqrt(2.0 * count))
