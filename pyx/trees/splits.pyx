"""Finds the best split of each node in its histograms."""
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.sorting cimport Entry, key_of, sort_entries
from ogive._kernels.trees.sampling cimport scrambled

cdef enum:
    FEW_CATEGORIES = 32  # among more, even the best few are mostly noise, and no choice is free
    AMPLE_ROWS = 500  # with more in a category, its standard error is not worth a tree's root
    MANY_CATEGORIES = 255  # more are sorted only where they differ by more than chance


def combine(double[:, ::1] cells, const int32_t[::1] wholes, const int32_t[::1] parts, double sign,
            Py_ssize_t start, Py_ssize_t stop):
    """Add the histograms `parts`, times 1 or -1, to `wholes` in turn, in cells[:, start:stop]."""
    cdef Py_ssize_t pair, i
    cdef const double* part
    cdef double* whole
    with nogil:
        for pair in range(parts.shape[0]):
            whole, part = &cells[wholes[pair % wholes.shape[0]], 0], &cells[parts[pair], 0]
            for i in range(start, stop):
                whole[i] += sign * part[i]


cdef class Search:
    """A table's columns, and the rules for splitting them. Threads may share it.

    The sums must be exact, so that an empty bin or child is recognized by its zeros.
    """

    def __init__(self, Rules rules, n_edges, zero_codes, directions, is_category, log_factorials):
        """`log_factorials` go from 0 up to the most edges in a column of categories."""
        self.rules, self.directions = rules, directions
        self.n_edges, self.zero_codes = n_edges, zero_codes
        self.is_category, self.log_factorials = is_category, log_factorials

    def search(self, const int32_t[::1] columns, const int64_t[::1] starts,
               const double[:, ::1] cells, const int32_t[::1] places, const double[:, ::1] totals,
               const double[:, ::1] bounds, Split[::1] best, uint8_t[:, ::1] members,
               Py_ssize_t first, Py_ssize_t last):
        """Replace each node's `best` where one of columns[first:last] gains more.

        `HistogramPool` in _boosting/growing/pool.py gives the layout. Cells have as many sums as `totals`,
        and categories need all four. A split that has a set flags it in `members` [nodes, codes].
        A lone node is the root.
        """
        cdef Py_ssize_t place, i
        cdef int32_t column
        cdef const double* own
        cdef Node node
        cdef Entry* entries = <Entry*>allocate(2 * members.shape[1] * sizeof(Entry))
        with nogil:
            for place in range(first, last):
                column = columns[place]
                for i in range(places.shape[0]):
                    own = &cells[places[i], starts[place]]
                    node = node_at(totals, bounds, i)
                    if self.is_category[column]:
                        self.choose_set(<const Sums*>own, column, &node, places.shape[0] == 1,
                                        entries, &best[i], &members[i, 0])
                    else:
                        self.cut(own, totals.shape[1], column, self.n_edges[column],
                                 self.zero_codes[column], &node, &best[i])
        free(entries)

    cdef void cut(self, const double* cells, int width, int32_t column, int32_t n_edges,
                  int32_t zero_code, const Node* node, Split* best) noexcept nogil:
        """Try every threshold, or a random one, with the missing values on either side.

        If the node has none, they go the way of 0: XGBoost reads absent cells as missing.
        """
        cdef int direction = self.directions[column]
        cdef uint64_t key
        if self.rules.random_cuts:
            key = key_of_draws(self.key, node.total, column)
            if scrambled(key, 0) < self.rules.random_cuts * 2.0 ** 53:
                try_one_cut(cells, width, column, n_edges, zero_code, direction, node[0],
                            self.rules, (scrambled(key, 1) + 1) * 2.0 ** -53, best)
                return
        if width == 2:
            try_cuts(cells, 2, column, n_edges, zero_code, direction, node[0], self.rules, best)
        else:
            try_cuts(cells, 4, column, n_edges, zero_code, direction, node[0], self.rules, best)

    cdef void choose_set(self, const Sums* cells, int32_t column, const Node* node, bint is_root,
                         Entry* entries, Split* best, uint8_t* members) noexcept nogil:
        """Sort the categories by their smoothed step, and try to send each end of that order right.

        Chance alone offers more gain the more sets there are of a size, so a set pays for the
        logarithm of their number, less `free_choice`, in units of the node's noise. Categories with
        too few rows to judge stay left, as does the code that rare and unseen ones share. Of two
        mirror images, the one with the heavier left child wins.

        That price would leave each category short of its effect by about its standard error. So at
        the root, where a category has all its rows, it is divided by the ratio of the column's
        variance to what chance gives. Effects then shrink as in an empirical Bayes estimate.
        """
        cdef Rules rules = self.rules
        cdef Sums total = node.total, left, cell
        if total.hessian < 2 * rules.min_child_weight or total.rows < 2 * rules.min_child_rows:
            return
        cdef int32_t code, end, size, missing_left, count = 0, n_edges = self.n_edges[column]
        cdef double mean = total.gradient / total.hessian
        cdef double prior = rules.smoothing * total.hessian / (total.rows * rules.copies)
        cdef double n_present = 0
        for code in range(n_edges):
            n_present += cells[code].rows > 0
            if n_present >= 4 * rules.rows_to_judge:
                break
        # Among many categories of a few rows, some stand out by an outlier alone.
        cdef double fewest = min(max(n_present / 4, 1.0), rules.rows_to_judge)
        # Weight makes up for rows if it counts them, or if a category's rows bear each other out.
        # That alone must do in a column whose categories have too few rows even at the root.
        cdef bint is_thin = rules.total_weight < rules.rows_to_judge * n_edges
        if rules.copies > 1:
            fewest /= rules.copies
        elif (is_thin or rules.mean_weight > 1) and fewest > 2 and rows_agree(cells, n_edges):
            fewest = 2 if is_thin else max(fewest / rules.mean_weight, 2.0)
        for code in range(n_edges):
            entries[count].weight = code
            count += cells[code].rows >= fewest
        cdef double noise = (max(total.squares - total.gradient * total.gradient / total.rows, 0.0)
                             / (total.hessian * rules.copies))
        cdef double gain, choice, cost = rules.set_cost * noise
        cdef bint is_sorted = True
        if (is_root and n_edges > FEW_CATEGORIES and total.rows < AMPLE_ROWS * count
                and self.explained[column] > 0 and noise > 0):
            cost /= 1 + self.explained[column] / (count * noise)
        elif n_edges > MANY_CATEGORIES and count > FEW_CATEGORIES:
            is_sorted = differ(cells, entries, count, mean, noise,
                               cost * (self.log_factorials[count] - self.log_factorials[count - 1]))
        cdef const Entry* order = entries
        if is_sorted:
            for size in range(count):
                cell = cells[<int32_t>entries[size].weight]
                entries[size].key = key_of((cell.gradient - mean * cell.hessian)
                                           / (cell.hessian + prior))
            order = sort_entries(entries, entries + count, count)
        cdef double free_choice = rules.free_choice if n_edges <= FEW_CATEGORIES else 0
        cdef double whole = score(total.gradient, total.hessian, node[0], rules)
        cdef Sums missing = cells[n_edges + 1]
        cdef bint any_missing = missing.rows > 0
        cdef int32_t best_end = -1, best_size = 0
        for missing_left in range(1 + any_missing):
            for end in range(1 + is_sorted):
                left = total if missing_left else less(total, missing)
                for size in range(count + 1):
                    if size:
                        code = <int32_t>order[count - size if end else size - 1].weight
                        left = less(left, cells[code])
                    if 0 < size < count and not is_sorted:
                        continue
                    if not (is_enough(left, rules) and is_enough(less(total, left), rules)):
                        continue
                    choice = self.log_factorials[count] - (
                        self.log_factorials[size] + self.log_factorials[count - size])
                    gain = (both_scores(left, 0, node[0], rules) - whole
                            - cost * max(choice - free_choice, 0.0))
                    if gain > max(best.gain, fabs(whole) * 1e-12) or (
                            best_end >= 0 and gain == best.gain and left.hessian > best.left[1]):
                        note(best, gain, left, column, n_edges,
                             missing_left if any_missing else 2 * left.hessian > total.hessian)
                        best_end, best_size = end, size
        if best_size:
            best.has_set = True
            memset(members, 0, self.log_factorials.shape[0] + 1)
            for size in range(best_size):
                members[<int32_t>order[count - 1 - size if best_end else size].weight] = True


cdef bint rows_agree(const Sums* cells, int32_t n_edges) noexcept nogil:
    """Whether gradients vary clearly less within categories than over all of them.

    An outlier adds as much to both variances, as categories of one row are left out.
    """
    cdef Sums cell, total = Sums(0, 0, 0, 0)
    cdef double within = 0, count = 0
    cdef int32_t code
    for code in range(n_edges):
        cell = cells[code]
        if cell.rows > 1:
            total, count = more(total, cell), count + 1
            within += cell.squares - cell.gradient * cell.gradient / cell.rows
    if count < 2:
        return False
    cdef double overall = total.squares - total.gradient * total.gradient / total.rows
    return within / (total.rows - count) < 0.75 * overall / (total.rows - 1)


cdef bint differ(const Sums* cells, const Entry* entries, int32_t count, double mean, double noise,
                 double single_cost) noexcept nogil:
    """Whether the listed categories' chi-square is 3 standard deviations above chance, or one of
    them alone could pay `single_cost`."""
    cdef double excess, term, chi_square = 0, largest = 0
    cdef Sums cell
    cdef int32_t i
    for i in range(count):
        cell = cells[<int32_t>entries[i].weight]
        if cell.hessian > 0:
            excess = cell.gradient - mean * cell.hessian
            term = excess * excess / cell.hessian
            chi_square += term
            largest = max(largest, term)
    return largest > single_cost or chi_square > noise * (count + 3 * sqrt(2.0 * count))


cdef inline void try_cuts(const double* cells, int width, int32_t column, int32_t n_edges,
                          int32_t zero_code, int direction, Node node, Rules rules,
                          Split* best) noexcept nogil:
    cdef double gradient = node.total.gradient, hessian = node.total.hessian
    cdef double least = rules.min_child_weight
    if hessian < 2 * least:
        return
    cdef bint is_free = not direction and node.low == -INFINITY and node.high == INFINITY
    cdef double whole = score(gradient, hessian, node, rules)
    cdef double floor = fabs(whole) * 1e-12  # a gain below it is rounding: the rows all agree
    cdef double top = whole + max(best.gain, floor)
    cdef double left_scale, right_scale, above, below, gain
    cdef const double* missing = cells + width * (n_edges + 1)
    cdef bint any_missing = missing[0] != 0 or missing[1] != 0 or (width == 4 and missing[2] != 0)
    cdef int32_t code, missing_left
    cdef Sums left
    for missing_left in range(1 + any_missing):
        left = Sums(missing_left * missing[0], missing_left * missing[1], 0, 0)
        if width == 4:
            left.rows, left.squares = missing_left * missing[2], missing_left * missing[3]
        for code in range(n_edges + 1):
            left.gradient += cells[width * code]
            left.hessian += cells[width * code + 1]
            if width == 4:
                left.rows += cells[4 * code + 2]
                left.squares += cells[4 * code + 3]
                if left.rows < rules.min_child_rows:
                    continue
                if node.total.rows - left.rows < rules.min_child_rows:
                    break
            if left.hessian < least:
                continue
            if hessian - left.hessian < least:
                break
            left_scale, right_scale = left.hessian + rules.l2, hessian - left.hessian + rules.l2
            above = (shrunk_square(left.gradient, rules.l1) * right_scale
                     + shrunk_square(gradient - left.gradient, rules.l1) * left_scale)
            below = left_scale * right_scale
            # Multiplying spares most divisions. Its slack keeps the answer that dividing gives,
            # and a constraint can only lower that.
            if above > top * (1 - 1e-13) * below:
                if is_free:
                    gain = above / below - whole
                else:  # the last cut parts only the missing values, which have no order
                    gain = both_scores(left, direction * (code < n_edges), node, rules) - whole
                if gain > max(best.gain, floor):
                    top = whole + gain
                    note(best, gain, left, column, code,
                         missing_left if any_missing else code >= zero_code)


cdef inline uint64_t key_of_draws(uint64_t key, Sums total, int32_t column) noexcept nogil:
    """A node is known by its exact sums, which no order of growth or of rows changes."""
    cdef double[2] sums = [total.gradient + 0.0, total.hessian]  # -0 becomes 0
    cdef uint64_t[2] bits
    memcpy(bits, sums, sizeof(bits))
    return scrambled(scrambled(scrambled(key, bits[0]), bits[1]), column)


cdef void try_one_cut(const double* cells, int width, int32_t column, int32_t n_edges,
                      int32_t zero_code, int direction, Node node, Rules rules, double share,
                      Split* best) noexcept nogil:
    """Cut after the bin that is a `share` of the way through the rows that could end a left child.

    If that leaves too little after it, cut before it. The missing values may also go apart.
    """
    cdef Sums missing = sums_at(cells, width, n_edges + 1), below = Sums(0, 0, 0, 0), left
    cdef Sums present = less(node.total, missing)
    cdef bint by_rows = rules.min_child_rows > 0
    cdef double least = rules.min_child_rows if by_rows else rules.min_child_weight
    cdef double size = present.rows if by_rows else present.hessian
    cdef double goal = least + share * (size - 2 * least)
    cdef int32_t code, chosen = -1
    left = below
    for code in range(n_edges):
        left = more(left, sums_at(cells, width, code))
        if left.hessian == present.hessian or (
                chosen >= 0 and is_enough(below, rules)
                and not is_enough(less(present, left), rules)):
            break
        if left.hessian > below.hessian:
            below, chosen = left, code
            if (left.rows if by_rows else left.hessian) >= goal:
                break
    if not missing.hessian:
        if chosen >= 0:
            offer(below, column, chosen, chosen >= zero_code, direction, node, rules, best)
        return
    if chosen >= 0:
        offer(below, column, chosen, False, direction, node, rules, best)
        offer(more(below, missing), column, chosen, True, direction, node, rules, best)
    offer(present, column, n_edges, False, 0, node, rules, best)


cdef inline void offer(Sums left, int32_t column, int32_t code, bint missing_left, int direction,
                       Node node, Rules rules, Split* best) noexcept nogil:
    if not (is_enough(left, rules) and is_enough(less(node.total, left), rules)):
        return
    cdef double whole = score(node.total.gradient, node.total.hessian, node, rules)
    cdef double gain = both_scores(left, direction, node, rules) - whole
    if gain > max(best.gain, fabs(whole) * 1e-12):
        note(best, gain, left, column, code, missing_left)


cdef inline Sums sums_at(const double* cells, int width, int32_t code) noexcept nogil:
    if width == 4:
        return (<const Sums*>cells)[code]
    return Sums(cells[2 * code], cells[2 * code + 1], 0, 0)


cdef inline Sums more(Sums some, Sums others) noexcept nogil:
    return Sums(some.gradient + others.gradient, some.hessian + others.hessian,
                some.rows + others.rows, some.squares + others.squares)


cdef inline void note(Split* best, double gain, Sums left, int32_t column, int32_t code,
                      bint missing_left) noexcept nogil:
    best.gain, best.column, best.code = gain, column, code
    best.missing_left, best.has_set = missing_left, False
    memcpy(best.left, &left, sizeof(Sums))


cdef inline Sums less(Sums whole, Sums part) noexcept nogil:
    return Sums(whole.gradient - part.gradient, whole.hessian - part.hessian,
                whole.rows - part.rows, whole.squares - part.squares)


cdef inline bint is_enough(Sums child, Rules rules) noexcept nogil:
    return child.hessian >= rules.min_child_weight and child.rows >= rules.min_child_rows


cdef double both_scores(Sums left, int direction, Node node, Rules rules) noexcept nogil:
    """The two children's scores together, or -infinity if their steps go the wrong way."""
    cdef Sums right = less(node.total, left)
    if direction and direction * (step(right.gradient, right.hessian, node, rules)
                                  - step(left.gradient, left.hessian, node, rules)) < 0:
        return -INFINITY
    return (score(left.gradient, left.hessian, node, rules)
            + score(right.gradient, right.hessian, node, rules))
