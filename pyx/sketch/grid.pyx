"""Summarizes many rows of a column in one pass, on a grid that a sample of them lays out.

Where the sample's values differ, a row's cell is computed, with no search. Each cell keeps its
weight and its least value, which is a pivot of exact rank. One usual value among them, such as 0,
is tallied apart. Whole numbers in a short range each have a computed cell, and other values that
repeat have one that is searched for. The top cell's rows are kept whole: the two ends (see
ends.pyx), or the values that the sample missed. The bound never rests on the sample: cells that
turn out too heavy give no summary, and the caller folds those rows.

A weight and a least value together cost twice what a weight does. So where weighted cells will get
many distinct values, only the rows in a cell's lowest part, its lip, are compared. If it has any,
the least of them is the least of the cell. If not, the cell has no pivot, and widens the gap below.
"""
cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memmove, memset

from ogive._kernels.base.common cimport allocate, real
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.search cimport STRIP, Guide, list_marked
from ogive._kernels.base.simd cimport current_tier
from ogive._kernels.base.sorting cimport Entry, add_repeats, key_of, sort_entries, value_of
from ogive._kernels.base.transpose cimport Panel, copy_columns, cut_panel, share_ahead, view_panel
from ogive._kernels.sketch.ends cimport Ends, Kept, Row, choose_ends, make_room, summarize_kept
from ogive._kernels.sketch.grid_maps cimport Map, choose_lip, choose_map, choose_wholes
from ogive._kernels.sketch.moments cimport Weighed, combined, measure_rows, no_rows
from ogive._kernels.sketch.summary cimport (
    Accuracy, Excess, Measures, Pivot, Summary, as_accuracy, budget_for, exact_capacity, gap_share,
    holds_tails, measure, prune, unite,
)
from ogive._kernels.sketch.tally cimport add_weights, join_lanes, room_for

cdef extern from "sketch/grid.h" nogil:
    ctypedef struct Findings "ogive_findings":
        int32_t n_absent
        int32_t has_kept
    Findings find_cells "ogive_find_cells"(int tier, const Map* map, const void* values, int wide,
                                           Py_ssize_t count, int32_t* cells, int32_t* marks,
                                           const char* coming)

cdef extern from "sketch/cells.h" nogil:
    ctypedef struct CellKind "ogive_cell_kind":
        Py_ssize_t cell_size
        void (*clear)(void* cells, Py_ssize_t count) noexcept nogil
        void (*fill)(const int32_t* places, const void* values, const double* weights,
                     Py_ssize_t count, void* cells) noexcept nogil
        void (*gather)(const void* cells, Py_ssize_t count, double* least,
                       double* weights) noexcept nogil
    const CellKind* cells_for "ogive_cells_for"(int wide, int weighted)

cdef enum:
    TILE_ROWS = 4096
    TILE_STRIDE = TILE_ROWS + 16  # a power of two would put every column in the same cache sets
    TILE_COLUMNS = 32
    USUAL = 8  # times in the sample, for a value that would overfill a cell
    RARE = 32  # one row in so many may be of a value that the sample missed

# Of the widest gap allowed: what a cell is sized for, and the most that it may turn out to take.
cdef double AIMED = 0.35, ALLOWED = 0.7
cdef double CHANCE = 4  # a cell sized for n distinct values may get so many times sqrt(n) more
cdef double FEWEST = 2  # of those; this also keeps a map's places within int32

# What one thread has found in one run of rows.
cdef struct Part:
    void* cells  # of a CellKind, unless the values repeat
    double* tallies  # unless the cells count the weight
    Kept kept
    Py_ssize_t most_kept  # beyond which the grid would not pay
    int64_t n_absent  # rows that are missing, or have no weight
    Weighed moments
    const char* coming  # memory to fetch meanwhile


@cython.final
cdef class Grid:
    """Make one, pass it to `tally` for each part from any threads, and then `finish` it."""

    cdef Map map
    cdef double* repeated  # each cell's value, if it has only one
    cdef Guide guide  # if those are searched
    cdef const CellKind* kind
    cdef Part* parts
    cdef Py_ssize_t n_parts, n_slots, n_distinct
    cdef int64_t n_rows
    cdef Accuracy accuracy
    cdef Ends ends
    cdef double usual  # a value that has a cell to itself beside the map's, or NaN
    cdef bint wide, weighted, is_searched, has_lips
    cdef readonly bint is_usable

    def __cinit__(self, sample, const double[::1] weights, accuracy, double epsilon,
                  int64_t n_rows, Py_ssize_t n_parts):
        """The rows will have the sample's dtype, and weights if it has. Cells suit `epsilon`."""
        cdef Panel panel = view_panel(sample[:, None])
        self.accuracy = as_accuracy(accuracy)
        self.wide, self.weighted = panel.wide, weights is not None
        if n_parts < 1 or (self.weighted and weights.shape[0] != panel.n_rows):
            raise ValueError("a grid needs parts, and a weight for each sampled value")
        self.parts = <Part*>memset(allocate(n_parts * sizeof(Part)), 0, n_parts * sizeof(Part))
        self.n_rows, self.n_parts, self.guide = n_rows, n_parts, Guide()
        cdef Entry* entries = <Entry*>allocate(2 * panel.n_rows * sizeof(Entry))
        cdef Py_ssize_t i, count = 0
        cdef double value
        try:
            with nogil:
                for i in range(panel.n_rows):
                    value = (<const double*>panel.data)[i * panel.row_stride] if self.wide else (
                        <const float*>panel.data)[i * panel.row_stride]
                    entries[count] = Entry(key_of(value), weights[i] if self.weighted else 1)
                    count += value == value and entries[count].weight > 0
                self.lay_out(sort_entries(entries, entries + count, count), count, panel.n_rows,
                             AIMED * gap_share(epsilon))
        finally:
            free(entries)

    def __dealloc__(self):
        cdef Py_ssize_t part
        for part in range(self.n_parts):
            free(self.parts[part].cells)
            free(self.parts[part].tallies)
            free(self.parts[part].kept.rows)
        free(self.parts)
        free(self.repeated)

    def finish(self, int64_t n_counted):
        """Return the summary of these rows, `n_counted` of positive weight; or None."""
        cdef Summary summary = Summary()
        cdef Py_ssize_t part
        cdef Weighed moments = no_rows()
        summary.count = self.n_rows
        for part in range(self.n_parts):
            if not self.is_usable or self.parts[part].kept.rows == NULL:
                return None
            summary.count -= self.parts[part].n_absent
            moments = combined(moments, self.parts[part].moments)
        summary.missing, summary.moments = n_counted - summary.count, moments.moments
        with nogil:
            self.summarize(summary)
        return summary if self.is_usable else None

    cdef int lay_out(self, Entry* sample, Py_ssize_t count, Py_ssize_t n_drawn,
                     double share) except -1 nogil:
        """`share` is of the weight, for one cell."""
        cdef Py_ssize_t i, size, n_single = 0, start = 0, usual = 0, n_usual = 0
        for i in range(1, count + 1):
            if i == count or sample[i].key != sample[start].key:
                n_single += i - start == 1
                if i - start > n_usual:
                    usual, n_usual = start, i - start
                start = i
        cdef double apart
        cdef bint are_whole = choose_wholes(sample, count, &self.map)
        cdef bint is_mapped = n_single * RARE > n_drawn and not are_whole
        self.usual = NAN
        if is_mapped and n_usual >= USUAL:
            self.usual, count = value_of(sample[usual].key), count - n_usual
            memmove(sample + usual, sample + usual + n_usual, (count - usual) * sizeof(Entry))
        self.n_distinct = size = add_repeats(sample, count)
        if is_mapped:
            # The share of the rows that each distinct value has, judged by the sample's repeats.
            apart = <double>n_drawn / count / self.n_rows + 2.0 * (count - size) / count / count
            self.is_usable = 4 * size > 3 * count and share >= FEWEST * apart
            self.ends = choose_ends(sample, size, n_drawn, share, self.accuracy.tails)
            share /= 1 + CHANCE / sqrt(share / apart)
            self.is_usable = self.is_usable and choose_map(
                sample + self.ends.n_low, size - self.ends.n_low - self.ends.n_high, share,
                &self.map)
            if self.weighted:
                self.map.lip = choose_lip(share / apart)
            self.has_lips = self.map.lip > 1
            self.kind = cells_for(self.wide, self.weighted and not self.has_lips)
        else:
            self.is_usable, self.is_searched = True, not are_whole
            if self.is_searched:
                self.map.top = size
            self.repeated = <double*>allocate(self.map.top * sizeof(double))
            for i in range(self.map.top):
                self.repeated[i] = value_of(sample[i].key) if self.is_searched else self.map.low + i
            if self.is_searched:
                self.guide.build(self.repeated, 1, size, self.wide)
        self.n_slots = self.map.top + 3  # then come those of NaN and of the usual value
        return 0

    cdef int begin(self, Part* part, Py_ssize_t n_rows) except -1 nogil:
        cdef Py_ssize_t size = room_for(self.n_slots) * sizeof(double)
        # Sorted rows bring both ends to one part, or two.
        part.most_kept = STRIP + 4 * n_rows // RARE + <Py_ssize_t>(
            4 * self.ends.share * self.n_rows)
        if self.repeated or self.has_lips:
            part.tallies = <double*>memset(allocate(size), 0, size)
        if not self.repeated:
            part.cells = allocate(self.n_slots * self.kind.cell_size)
            self.kind.clear(part.cells, self.n_slots)
        return make_room(&part.kept, STRIP // 4 + <Py_ssize_t>(2.5 * self.ends.share * n_rows))

    cdef int take(self, Part* part, const void* values, const double* weights, Py_ssize_t count,
                  bint has_zeros) except -1 nogil:
        cdef Py_ssize_t start = 0, length
        part.moments = combined(part.moments, measure_rows(values, self.wide, weights, count))
        while self.is_usable and (length := min(count - start, <Py_ssize_t>STRIP)):
            if self.wide:
                take_strip(self, part, <const double*>values + start,
                           weights + start if weights else NULL, length, has_zeros)
            else:
                take_strip(self, part, <const float*>values + start,
                           weights + start if weights else NULL, length, has_zeros)
            start += length
        return 0

    cdef int summarize(self, Summary summary) except -1 nogil:
        cdef Pivot* cells = <Pivot*>allocate(self.n_slots * (sizeof(Pivot) + 2 * sizeof(double)))
        cdef Pivot* ends = NULL
        cdef Pivot* both = NULL
        cdef const double* tallies = self.join_tallies()
        cdef Row usual = Row(self.usual, 0)
        cdef Py_ssize_t size, n_ends = 0
        try:
            if self.repeated:
                size = self.read_repeated(cells, tallies)
            else:
                size = self.read_cells(cells, tallies, <double*>(cells + self.n_slots),
                                       &usual.weight)
            ends = self.read_kept(usual, measure(cells, size).widest, &n_ends)
            both = <Pivot*>allocate((size + n_ends) * sizeof(Pivot))
            size = unite(cells, size, ends, n_ends, both)
            self.is_usable = self.is_certified(both, size)
            if self.is_usable:
                summary.fill(both, prune(both, size, self.accuracy, Excess(0, 0), None))
        finally:
            free(cells)
            free(ends)
            free(both)
        return 0

    cdef bint is_certified(self, const Pivot* pivots, Py_ssize_t size) except -1 nogil:
        cdef Measures measures = measure(pivots, size)
        cdef double epsilon = self.accuracy.epsilon
        # With fewer pivots, the column might have so few values that it must stay exact.
        return not measures.widest or (
            max(size, self.n_distinct) > exact_capacity(epsilon)
            and measures.widest <= ALLOWED * budget_for(measures, epsilon, Excess(0, 0))
            and holds_tails(pivots, size, self.accuracy, measures.widest))

    cdef Pivot* read_kept(self, Row usual, double widest, Py_ssize_t* size) except NULL nogil:
        cdef Kept* kept = <Kept*>allocate((self.n_parts + 1) * sizeof(Kept))
        cdef Py_ssize_t part
        kept[0] = Kept(&usual, usual.weight > 0, 1)
        for part in range(self.n_parts):
            kept[part + 1] = self.parts[part].kept
        try:
            return summarize_kept(kept, self.n_parts + 1, &self.map, self.ends, widest, size)
        finally:
            free(kept)

    cdef const double* join_tallies(self) noexcept nogil:
        cdef Py_ssize_t k, cell
        cdef double* totals = self.parts[0].tallies
        for k in range(self.n_parts if totals else 0):
            join_lanes(self.parts[k].tallies, self.n_slots)
            for cell in range(self.n_slots if k else 0):
                totals[cell] += self.parts[k].tallies[cell]
        return totals

    cdef Py_ssize_t read_cells(self, Pivot* out, const double* tallies, double* spare,
                               double* usual_weight) noexcept nogil:
        cdef Py_ssize_t cell, k, size = 1, count = self.n_slots
        cdef double before = 0
        cdef double* least = spare
        cdef double* weights = spare + count
        for cell in range(count):
            least[cell], weights[cell] = INFINITY, 0
        for k in range(self.n_parts):
            self.kind.gather(self.parts[k].cells, count, least, weights)
        usual_weight[0] = tallies[count - 1] if tallies else weights[count - 1]
        out[0] = Pivot(self.map.lowest, 0, 0, 0)
        for cell in range(self.map.top):
            if weights[cell]:
                out[size] = Pivot(least[cell] + 0.0, 0, before, 0)
                size, before = size + 1, 0
            before += tallies[cell] if tallies else weights[cell]
        out[size] = Pivot(self.map.highest, 0, before, 0)
        return size + 1

    cdef Py_ssize_t read_repeated(self, Pivot* out, const double* tallies) noexcept nogil:
        cdef Py_ssize_t cell, size = 0
        for cell in range(self.map.top):
            out[size] = Pivot(self.repeated[cell], tallies[cell], 0, 0)
            size += tallies[cell] > 0
        return size


def tally(list grids, table, const double[::1] weights, bint has_zeros, Py_ssize_t part):
    """Take one part of the rows, of any layout, into each column's grid that is usable."""
    cdef Panel panel = view_panel(table), tile
    cdef Py_ssize_t size = 8 if panel.wide else 4, width = panel.n_columns, band, k, stride
    cdef (PyObject*)[TILE_COLUMNS] usable
    cdef Grid grid
    if not width == len(grids) <= TILE_COLUMNS or panel.n_rows >> 32 or (
            weights is not None and weights.shape[0] != panel.n_rows):
        raise ValueError("the grids, the table and the weights differ in shape")
    for k, grid in enumerate(grids):
        if (grid is None or grid.wide != panel.wide or grid.weighted != (weights is not None)
                or not 0 <= part < grid.n_parts or grid.parts[part].kept.room):
            raise ValueError("a grid was laid out for other rows")
        usable[k] = <PyObject*>grid if grid.is_usable else NULL
        if usable[k]:
            grid.begin(grid.parts + part, panel.n_rows)
    cdef const double* first_weight = &weights[0] if weights is not None and panel.n_rows else NULL
    cdef const char* columns
    cdef char* copy = <char*>allocate((panel.row_stride != 1) * width * TILE_STRIDE * size + 64)
    try:
        with nogil:
            for band in range((panel.n_rows + TILE_ROWS - 1) // TILE_ROWS):
                tile = cut_panel(panel, band * TILE_ROWS, TILE_ROWS, 0, width)
                columns, stride = tile.data, tile.column_stride
                if tile.row_stride != 1:
                    columns, stride = copy + -<size_t>copy % 64, TILE_STRIDE
                    copy_columns(tile, <void*>columns, stride)
                for k in range(width):
                    if usable[k]:
                        (<Grid>usable[k]).parts[part].coming = (
                            share_ahead(tile, k) or columns + k * stride * size)
                        (<Grid>usable[k]).take(
                            (<Grid>usable[k]).parts + part, columns + k * stride * size,
                            first_weight + band * TILE_ROWS if first_weight else NULL, tile.n_rows,
                            has_zeros)
    finally:
        free(copy)


cdef int take_strip(Grid grid, Part* part, const real* values, const double* weights,
                    Py_ssize_t count, bint has_zeros) except -1 nogil:
    cdef int32_t[STRIP] cells, marks
    cdef int32_t[STRIP + 1] rows
    cdef real[STRIP] weighed
    cdef Py_ssize_t i, n_marked = 0
    cdef Findings found
    if has_zeros and weights and count > 0:
        for i in range(count):
            weighed[i] = values[i] if weights[i] > 0 else <real>NAN
        values = weighed
    if grid.is_searched:
        found = search_cells(grid.guide, grid.map.top, values, count, cells, marks)
    else:
        found = find_cells(current_tier(), &grid.map, values, grid.wide, count, cells, marks,
                           part.coming)
    part.coming += count * sizeof(real)
    part.n_absent += found.n_absent
    if grid.usual == grid.usual:
        set_apart(<real>grid.usual, grid.n_slots - 1, values, count, cells, marks)
    if found.has_kept or grid.has_lips:
        n_marked = list_marked(marks, count, rows)
    if part.tallies:
        add_weights(cells, weights, count, part.tallies, grid.n_slots)
    if grid.has_lips:
        fill_listed(grid, part, cells, values, rows, n_marked)
    elif part.cells:
        grid.kind.fill(cells, values, weights, count, part.cells)
    if part.kept.size + count > part.most_kept:
        grid.is_usable = False
    elif found.has_kept:
        if part.kept.size + n_marked > part.kept.room:
            make_room(&part.kept, 2 * (part.kept.size + n_marked))
        keep_listed(&part.kept, grid.map.top, cells, values, weights, rows, n_marked)
    return 0


cdef inline void keep_listed(Kept* kept, int32_t top, const int32_t* cells, const real* values,
                             const double* weights, const int32_t* rows,
                             Py_ssize_t count) noexcept nogil:
    cdef Row* out = kept.rows + kept.size
    cdef Py_ssize_t i
    for i in range(count):
        out[0] = Row(values[rows[i]], weights[rows[i]] if weights else 1)
        out += cells[rows[i]] == top
    kept.size = out - kept.rows
    prefetch(out + 8)  # too many columns take turns for the processor to foresee it
    prefetch(out + 12)


cdef void set_apart(real usual, int32_t cell, const real* values, Py_ssize_t count, int32_t* cells,
                    int32_t* marks) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t is_usual
    for i in range(count):
        is_usual = -<int32_t>(values[i] == usual)
        cells[i] = (cells[i] & ~is_usual) | (cell & is_usual)
        marks[i] &= ~is_usual


cdef inline void fill_listed(Grid grid, Part* part, const int32_t* cells, const real* values,
                             const int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef int32_t[STRIP] listed_cells
    cdef real[STRIP] listed_values
    cdef Py_ssize_t i
    for i in range(count):
        listed_cells[i], listed_values[i] = cells[rows[i]], values[rows[i]]
    grid.kind.fill(listed_cells, listed_values, NULL, count, part.cells)


cdef Findings search_cells(Guide guide, int32_t top, const void* values, Py_ssize_t count,
                           int32_t* cells, int32_t* marks) noexcept nogil:
    cdef int32_t cell, n_absent = 0, signs = 0
    cdef Py_ssize_t i
    guide.locate(values, count, top + 1, 2 * top + 2, cells)
    for i in range(count):
        marks[i] = cell = cells[i] - top - 1  # negative between two of the values
        signs |= cell
        n_absent += cell > top
        cells[i] = top if cell < 0 else cell
    return Findings(n_absent, signs < 0)
