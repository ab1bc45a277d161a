"""Trains on a sparse table at the cost of its entries, without histograms.

An entry is a cell whose code is not that of 0. A column's entries go by falling code, so one pass
over them lists each node's few occupied bins in order. The bin of 0 has the rest of the node.
"""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.trees.splits cimport Node, Rules, Search, Split, Sums, node_at, score

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    AHEAD = 24  # entries whose rows are on their way from memory

# Mirrored by CELL and ENTRY in _boosting/data/entries.py.
cdef struct Cell:
    uint32_t row, slot  # a slot is a code, counted on through all columns

cdef struct Entry:
    uint32_t row
    int32_t code

# An occupied bin of a node. Link 0 ends every list.
cdef struct Link:
    double gradient, hessian, rows
    int32_t code, following


def code_cells(const int64_t[::1] row_starts, const int32_t[::1] columns, const double[::1] values,
               const double[::1] edges, const int64_t[::1] first_edges,
               const int32_t[::1] zero_codes, Py_ssize_t first_row, Cell[::1] cells):
    """Fill `cells` from checked compressed rows, and return how many are entries.

    `edges` are those of all columns. A column has two more slots than edges.
    """
    cdef Py_ssize_t row, i, column, low, high, middle, count = 0
    with nogil:
        for row in range(row_starts.shape[0] - 1):
            for i in range(row_starts[row], row_starts[row + 1]):
                column = columns[i]
                low, high = first_edges[column], first_edges[column + 1]
                if values[i] != values[i]:
                    low = high + 1
                while low < high:
                    middle = (low + high) // 2
                    if edges[middle] < values[i]:
                        low = middle + 1
                    else:
                        high = middle
                if low - first_edges[column] != zero_codes[column]:
                    cells[count] = Cell(first_row + row, low + 2 * column)
                    count += 1
    return count


def sort_cells(const Cell[::1] cells, const uint16_t[::1] codes, int64_t[::1] places,
               Entry[::1] entries):
    """Write each cell at its slot's next place. `codes` has each slot's."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(cells.shape[0]):
            entries[places[cells[i].slot]] = Entry(cells[i].row, codes[cells[i].slot])
            places[cells[i].slot] += 1


cdef class Columns:
    """`owners` and `staged` are working memory, with a place for each row.

    Spans and `order` are those of `Partition`, whose blocks have `block_rows` rows.
    """

    cdef const Entry[::1] entries
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] zero_codes
    cdef const uint16_t[::1] order
    cdef const float[:, ::1] pairs
    cdef int32_t[::1] owners
    cdef uint16_t[::1] staged
    cdef Py_ssize_t block_rows, n_blocks

    def __init__(self, entries, starts, zero_codes, pairs, order, owners, staged, block_rows):
        self.entries, self.starts, self.zero_codes = entries, starts, zero_codes
        self.pairs, self.order, self.owners, self.staged = pairs, order, owners, staged
        self.block_rows, self.n_blocks = block_rows, (len(pairs) + block_rows - 1) // block_rows

    def mark(self, const int32_t[:, :, ::1] spans):
        """Note each row's place among these nodes, or -1."""
        cdef Py_ssize_t lane, node, i, first
        with nogil:
            memset(&self.owners[0], -1, self.owners.shape[0] * sizeof(int32_t))
            for lane in range(spans.shape[0]):
                first = lane % self.n_blocks * self.block_rows
                for node in range(spans.shape[1]):
                    for i in range(spans[lane, node, 0], spans[lane, node, 1]):
                        self.owners[first + self.order[first + i]] = node

    def stage(self, const Split[::1] splits):
        """Give each marked row its code in the column that its node splits."""
        cdef Py_ssize_t node, i, column
        with nogil:
            for i in range(self.owners.shape[0]):
                if self.owners[i] >= 0:
                    self.staged[i] = self.zero_codes[splits[self.owners[i]].column]
            for node in range(splits.shape[0]):
                column = splits[node].column
                if not splits[node].gain:
                    continue
                for i in range(self.starts[column], self.starts[column + 1]):
                    if self.owners[self.entries[i].row] == node:
                        self.staged[self.entries[i].row] = self.entries[i].code

    def total(self):
        """The sums over all marked rows. Only categories would need the squares."""
        cdef double gradient = 0, hessian = 0, rows = 0
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.owners.shape[0]):
                if self.owners[i] >= 0:
                    gradient += self.pairs[i, 0]
                    hessian += self.pairs[i, 1]
                    rows += self.pairs[i, 1] > 0
        return gradient, hessian, rows, 0.0

    def search(self, Search search not None, const int32_t[::1] columns,
               const double[:, ::1] totals, const double[:, ::1] bounds, Split[::1] best):
        """As `Search.search` would in the marked nodes' histograms, with four sums a cell."""
        cdef Py_ssize_t i, k, column, longest = 0, widest = 0, n_nodes = totals.shape[0]
        for i in range(columns.shape[0]):
            longest = max(longest, self.starts[columns[i] + 1] - self.starts[columns[i]])
            widest = max(widest, search.n_edges[columns[i]] + 2)
        cdef Py_ssize_t n_links = min(longest, widest * n_nodes) + 2
        cdef Sums* cells = <Sums*>allocate(widest * (sizeof(Sums) + 4) + n_links * sizeof(Link)
                                           + 8 * n_nodes + 4)
        cdef Link* links = <Link*>(cells + widest)
        cdef int32_t* codes = <int32_t*>(links + n_links)
        cdef int32_t* heads = codes + widest
        cdef int32_t* met = heads + n_nodes
        cdef int32_t owner
        cdef Node node
        with nogil:
            memset(heads, 0, n_nodes * sizeof(int32_t))
            links[0].code = -1
            for k in range(columns.shape[0]):
                column = columns[k]
                for i in range(self.link(column, links, heads, met)):
                    owner = met[i]
                    node = node_at(totals, bounds, owner)
                    if may_gain(links, heads[owner], &node, &search.rules, best[owner].gain):
                        self.search_node(search, column, links, heads[owner], &node, cells, codes,
                                         &best[owner])
                    heads[owner] = 0
        free(cells)

    cdef Py_ssize_t link(self, Py_ssize_t column, Link* links, int32_t* heads,
                         int32_t* met) noexcept nogil:
        """List each node's bins from its head, and return how many nodes were `met`.

        Whether an entry begins a bin cannot be predicted, so it takes no branch.
        """
        cdef const Entry* entries = &self.entries[0]
        cdef const int32_t* owners = &self.owners[0]
        cdef const float* pairs = &self.pairs[0, 0]
        cdef const float* pair
        cdef Py_ssize_t i, ahead, n_met = 0, last = self.entries.shape[0] - 1
        cdef int32_t owner, head, is_new, spare = 1
        for i in range(self.starts[column], self.starts[column + 1]):
            ahead = entries[min(i + AHEAD, last)].row
            prefetch(owners + ahead)
            prefetch(pairs + 2 * ahead)
            owner, pair = owners[entries[i].row], pairs + 2 * <size_t>entries[i].row
            if owner < 0:
                continue
            head, met[n_met] = heads[owner], owner
            n_met += head == 0
            is_new = links[head].code != entries[i].code
            links[spare] = Link(0, 0, 0, entries[i].code, head)
            head += (spare - head) & -is_new
            heads[owner], spare = head, spare + is_new
            links[head].gradient += pair[0]
            links[head].hessian += pair[1]
            links[head].rows += pair[1] > 0
        return n_met

    cdef void search_node(self, Search search, int32_t column, const Link* links, int32_t link,
                          const Node* node, Sums* cells, int32_t* codes,
                          Split* best) noexcept nogil:
        """List the occupied bins. The first and the last are there even if they are empty,
        since cutting there parts the missing values from all others."""
        cdef int32_t zero = self.zero_codes[column], last = search.n_edges[column]
        cdef int32_t code = 0, following, size = 0, zero_place = 0
        cdef Sums rest = node.total
        while code <= last + 1:
            cells[size], codes[size] = Sums(0, 0, 0, 0), code
            if code == zero:
                zero_place = size
            elif code == links[link].code:
                cells[size] = Sums(links[link].gradient, links[link].hessian, links[link].rows, 0)
                rest.gradient -= links[link].gradient
                rest.hessian -= links[link].hessian
                rest.rows -= links[link].rows
                link = links[link].following
            size += 1
            following = zero if code < zero else max(last, code + 1)
            code = min(following, links[link].code) if link else following
        cells[zero_place] = rest
        cdef double before = best.gain
        search.cut(<double*>cells, 4, column, size - 2, zero_place, node, best)
        if best.gain > before:
            best.code = codes[best.code]


cdef inline bint may_gain(const Link* links, int32_t link, const Node* node, const Rules* rules,
                          double rival) noexcept nogil:
    """False only if no split beats the rival's gain, as most rare columns' cannot.

    One child holds nothing but entries. Its gradient lies between the sums of their negative and
    of their positive bins, and the scores are convex in it. Constraints and l1 only lower them.
    """
    cdef double gradient = 0, size = 0, hessian = 0, lightest = node.total.hessian
    while link:
        gradient += links[link].gradient
        size += fabs(links[link].gradient)
        hessian += links[link].hessian
        lightest = min(lightest, links[link].hessian)
        link = links[link].following
    if hessian < rules.min_child_weight:
        return False
    cdef double high = (gradient + size) / 2, low = (gradient - size) / 2
    cdef double own = max(lightest, rules.min_child_weight) + rules.l2
    cdef double other = max(node.total.hessian - hessian, rules.min_child_weight) + rules.l2
    cdef double whole = node.total.gradient
    cdef double most = max(high * high / own + (whole - high) * (whole - high) / other,
                           low * low / own + (whole - low) * (whole - low) / other)
    return not most * (1 + 1e-9) < rival + score(whole, node.total.hessian, node[0], rules[0])
