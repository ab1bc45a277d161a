"""The one search kernel: how many of some sorted edges lie below each value.

A monotone map sends a value to a cell. The cell holds the number of edges in earlier cells and the
next three edges, so one load and three comparisons finish the search. Edges and values go through
the same map, so its rounding costs nothing in exactness. A cell with more than three edges is
crowded, and its values take a branch-free binary search whose depth is bounded per guide.
"""
cimport cython
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, NAN, fabs, isinf, nextafterf
from libc.stdint cimport int32_t, uint8_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport real, reserve
from ogive._kernels.base.simd cimport AVX2, AVX512, current_tier

cdef extern from "base/search.h" nogil:
    ctypedef struct Lookup "ogive_lookup":
        Map map
        const char* cells
        int32_t bonus
        int32_t missing
    int32_t ogive_position(float distance)
    int32_t ogive_cell(Map map, float distance)
    int32_t ogive_lookup_floats(const Lookup*, const float*, Py_ssize_t, int32_t*)

cdef extern from "base/search_avx2.h" nogil:
    int32_t ogive_search_avx2(const Lookup*, const void*, bint, Py_ssize_t, int32_t*)

cdef extern from "base/search_bytes.h" nogil:
    void ogive_search_few_avx2(const float*, Py_ssize_t, const float*, Py_ssize_t, uint8_t,
                               uint8_t*, const char*)
    void ogive_search_bytes_avx2(Map, const void*, const void*, bint, Py_ssize_t, uint8_t, uint8_t*,
                                 const char*)

cdef extern from "base/search_wide.h" nogil:
    void ogive_search_wide_avx512(const float*, Py_ssize_t, const double*, const double*,
                                  Py_ssize_t, int32_t, uint8_t*, const char*)
    bint ogive_rounds_up()
    void ogive_plant_tree(float*, const float*, Py_ssize_t)
    void ogive_search_tree_avx512(const float*, Py_ssize_t, const float*, Py_ssize_t, int32_t,
                                  void*, bint, const char*)
    enum:
        TREE_STEP "OGIVE_TREE_STEP"

cdef enum:
    CELL_EDGES = 3
    TREE_EDGES = 255
    PROBES = 32  # stretches of edges on which a map is judged
    SAMPLED = 64  # values, which show where the others lie
    MOST_CELLS = 1 << 22
    MOST_EDGES = 1 << 29  # a result, with its bonus, must fit int32


@cython.final
cdef class Guide:
    """A search index over non-decreasing edges, for float64 (`wide`) or float32 values."""

    def __dealloc__(self):
        free(self.edges.data)
        free(self.cells.data)
        free(self.counts.data)

    cdef int build(self, const double* edges, Py_ssize_t stride, Py_ssize_t n_edges,
                   bint wide) except -1 nogil:
        return self.build_for(edges, stride, n_edges, wide, NULL, 0)

    cdef int build_for(self, const double* edges, Py_ssize_t stride, Py_ssize_t n_edges, bint wide,
                       const void* values, Py_ssize_t count) except -1 nogil:
        """Favour the edges among which these values lie. Only speed depends on them."""
        if n_edges > MOST_EDGES:
            with gil:
                raise ValueError(f"a column holds more than {MOST_EDGES} values; raise epsilon")
        self.n_edges = n_edges
        self.wide = wide
        # The binary search may look as far past the last edge as there are edges.
        cdef void* own = reserve(&self.edges, (2 * n_edges + 8) * (8 if wide else 4))
        self.has_tree = n_edges <= TREE_EDGES
        if wide:
            index_edges(self, edges, stride, <double*>own, <const double*>values, count)
            if self.has_tree:
                self.plant_wide_tree(<const double*>own)
        else:
            index_edges(self, edges, stride, <float*>own, <const float*>values, count)
            if self.has_tree:
                ogive_plant_tree(self.tree, <float*>own, n_edges)
        return 0

    cdef void plant_wide_tree(self, const double* edges) noexcept nogil:
        cdef float[TREE_EDGES] rounded
        cdef Py_ssize_t i
        self.has_tree, self.is_rounded = ogive_rounds_up(), False
        for i in range(self.n_edges):
            rounded[i] = <float>edges[i]
            if rounded[i] < edges[i]:
                rounded[i] = nextafterf(rounded[i], INFINITY)
            self.is_rounded |= rounded[i] != edges[i]
            self.has_tree &= i == 0 or rounded[i - 1] < rounded[i]
        ogive_plant_tree(self.tree, rounded, self.n_edges)

    cdef void locate(self, const void* values, Py_ssize_t count, int32_t bonus, int32_t missing,
                     int32_t* out) noexcept nogil:
        """For up to STRIP values: the edges below, plus `bonus` on an edge; `missing` for NaN."""
        cdef Lookup lookup
        lookup.map = self.map
        lookup.cells = self.first_cell
        lookup.bonus, lookup.missing = bonus, missing
        if self.wide:
            search(self, &lookup, <const double*>values, count, out)
        else:
            search(self, &lookup, <const float*>values, count, out)

    cdef Py_ssize_t locate_bytes(self, const void* values, Py_ssize_t count, uint8_t missing,
                                 uint8_t* out, const char* coming) noexcept nogil:
        """A quicker `locate` for as many of any number of values as it can take, which it returns.
        It fetches the memory at `coming` meanwhile."""
        cdef int tier = current_tier()
        count &= -TREE_STEP
        if not count or tier < AVX2 or missing < self.n_edges:
            return 0
        if tier == AVX512 and self.has_tree and self.wide and ogive_rounds_up():
            ogive_search_wide_avx512(self.tree, self.n_edges,
                                     <const double*>self.edges.data if self.is_rounded else NULL,
                                     <const double*>values, count, missing, out, coming)
        elif tier == AVX512 and self.has_tree and not self.wide:
            ogive_search_tree_avx512(self.tree, self.n_edges, <const float*>values, count, missing,
                                     out, True, coming)
        elif self.n_edges < 16 and not self.wide:
            ogive_search_few_avx2(<const float*>self.edges.data, self.n_edges, <const float*>values,
                                  count, missing, out, coming)
        elif self.first_step == 1:
            ogive_search_bytes_avx2(self.map, self.first_cell, values, self.wide, count, missing,
                                    out, coming)
        else:
            return 0
        return count


cdef inline float distance(Map map, real value) noexcept nogil:
    return <float>((value - <real>map.center) * <real>map.scale)


cdef int index_edges(Guide guide, const double* source, Py_ssize_t stride, real* edges,
                     const real* values, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t i, n_edges = guide.n_edges
    cdef double edge
    for i in range(n_edges):
        edge = source[i * stride]
        edges[i] = <real>edge
        if real is float:
            # A float32 is above an edge exactly when it is above that edge rounded down.
            if edges[i] > edge:
                edges[i] = nextafterf(edges[i], -INFINITY)
        edges[i] += <real>0  # -0.0 would map below 0.0

    cdef (Py_ssize_t, Py_ssize_t) busy = busy_edges(edges, n_edges, values, count)
    cdef Map map = choose_map(edges + busy[0], busy[1] - busy[0])
    cdef Py_ssize_t n_cells = map.last + 1
    cdef int32_t* counts = <int32_t*>reserve(&guide.counts, (n_cells + n_edges) * 4)
    cdef int32_t* homes = counts + n_cells
    memset(counts, 0, n_cells * 4)
    for i in range(n_edges):
        homes[i] = ogive_cell(map, distance(map, edges[i]))
    for i in range(n_edges):
        counts[homes[i]] += 1

    cdef uintptr_t address = <uintptr_t>reserve(&guide.cells, n_cells * 4 * sizeof(real) + 64)
    cdef real* cell = <real*>((address + 63) & ~<uintptr_t>63)
    cdef int32_t first = 0, marked, most = 1
    guide.map = map
    guide.first_cell = <char*>cell
    for i in range(4):
        edges[n_edges + i] = NAN  # compares false with everything
    for i in range(n_cells):
        memcpy(cell, edges + first, 4 * sizeof(real))
        marked = first
        if counts[i] > CELL_EDGES:
            cell[0] = cell[1] = cell[2] = NAN
            marked = ~first
            most = max(most, counts[i])
        memcpy(cell + CELL_EDGES, &marked, 4)
        first += counts[i]
        cell += 4

    guide.first_step = 1
    while 2 * guide.first_step <= most:
        guide.first_step *= 2
    for i in range(guide.first_step):
        edges[n_edges + i] = NAN
    return 0


cdef (Py_ssize_t, Py_ssize_t) busy_edges(const real* edges, Py_ssize_t n_edges, const real* values,
                                         Py_ssize_t count) noexcept nogil:
    """The range of edges near the values, if it is a small part of them, and otherwise all.

    A drifting stream's latest values may lie where a map of all the edges is crowded.
    """
    if count < max(n_edges, <Py_ssize_t>SAMPLED):
        return 0, n_edges
    cdef double value, low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, start = 0, stop = n_edges
    for i in range(SAMPLED):
        value = values[i * (count - 1) // (SAMPLED - 1)]
        low, high = value if value < low else low, value if value > high else high
    low, high = low - (high - low), high + (high - low)
    while start < stop and edges[start] < low:
        start += 1
    while start < stop and edges[stop - 1] > high:
        stop -= 1
    if CELL_EDGES < stop - start < n_edges // 4:
        return start, stop
    return 0, n_edges


cdef Map choose_map(const real* edges, Py_ssize_t count) noexcept nogil:
    """Try maps that suit bell-shaped, heavy-tailed and one-sided data; keep the least crowded."""
    while count and isinf(edges[0]):
        edges += 1
        count -= 1
    while count and isinf(edges[count - 1]):
        count -= 1
    cdef Map best = Map(0, 1, 30, 0, 0), map
    if count <= CELL_EDGES:
        return best

    cdef double low = edges[0], middle = edges[count // 2], high = edges[count - 1]
    cdef double spread = <double>edges[3 * count // 4] - edges[count // 4]
    cdef double[6] centers = [middle, middle, middle, low, high, 0]
    cdef double[6] widths = [
        spread, 8 * spread, spread / 32, edges[count // 16 + 1] - low,
        high - edges[count - 2 - count // 16], fabs(middle) / 4096,
    ]
    cdef double score, least = INFINITY
    cdef int i
    for i in range(6):
        map = fit_map(edges, count, centers[i], widths[i])
        score = crowding(map, edges, count)
        if score < least:
            best, least = map, score
    return best


cdef Map fit_map(const real* edges, Py_ssize_t count, double center, double width) noexcept nogil:
    cdef double largest = FLT_MAX if real is float else DBL_MAX
    cdef Map map = Map(center, min(max(1 / fabs(width), 4 / largest), largest), 1, 0, 0)
    cdef Py_ssize_t low = ogive_position(distance(map, edges[0]))
    cdef Py_ssize_t high = ogive_position(distance(map, edges[count - 1]))
    while (high - low) >> map.shift > min(5 * count // 2 + 32, <Py_ssize_t>MOST_CELLS):
        map.shift += 1
    # An empty cell at each end takes the values beyond the edges.
    map.offset = 1 - (low >> map.shift)
    map.last = (high >> map.shift) + map.offset + 1
    return map


cdef double crowding(Map map, const real* edges, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t start = 0, stop, probes = min(count - 1, <Py_ssize_t>PROBES)
    cdef int32_t cell, previous = ogive_cell(map, distance(map, edges[0]))
    cdef double density, score = 0
    cdef Py_ssize_t probe
    for probe in range(1, probes + 1):
        stop = probe * (count - 1) // probes
        cell = ogive_cell(map, distance(map, edges[stop]))
        density = min((stop - start) / (cell - previous + 0.25), 4.0)
        score += density * density * density
        start, previous = stop, cell
    return score


cdef void search(Guide guide, const Lookup* lookup, const real* values, Py_ssize_t count,
                 int32_t* out) noexcept nogil:
    cdef int tier = current_tier()
    cdef Py_ssize_t done = 0
    cdef int32_t seen = 0
    if tier == AVX512 and guide.has_tree and not guide.wide and lookup.bonus == 0:
        done = count & -TREE_STEP
        ogive_search_tree_avx512(guide.tree, guide.n_edges, <const float*>values, done,
                                 lookup.missing, out, False, <const char*>values)
    elif tier >= AVX2:
        done = count & ~7
        seen = ogive_search_avx2(lookup, values, guide.wide, done, out)
    if done < count:
        seen |= search_portable(lookup[0], values + done, count - done, out + done)
    if seen < 0:
        search_crowded(<const real*>guide.edges.data, guide.first_step, lookup.bonus, values,
                       count, out)


cdef int32_t search_portable(Lookup lookup, const real* values, Py_ssize_t count,
                             int32_t* out) noexcept nogil:
    cdef Py_ssize_t i, done = 0
    cdef int32_t found = 0, seen = 0
    cdef const real* cell
    cdef real value
    for i in range(count):
        out[i] = ogive_cell(lookup.map, distance(lookup.map, values[i]))
    if real is float:
        done = count & ~3
        seen = ogive_lookup_floats(&lookup, values, done, out)
    for i in range(done, count):
        value = values[i]
        cell = <const real*>lookup.cells + 4 * out[i]
        memcpy(&found, cell + CELL_EDGES, 4)
        done = <int>(cell[0] < value) + <int>(cell[1] < value) + <int>(cell[2] < value)
        found += done
        if lookup.bonus:
            found += lookup.bonus & -<int32_t>(cell[min(done, 2)] == value)
        out[i] = found if value == value else lookup.missing
        seen |= out[i]
    return seen


cdef void search_crowded(const real* edges, int32_t step, int32_t bonus, const real* values,
                         Py_ssize_t count, int32_t* out) noexcept nogil:
    """Finish the values whose result is the complement of their cell's first edge."""
    cdef int32_t[STRIP + 1] rows, found
    cdef real[STRIP] keys
    cdef Py_ssize_t i, n_keys = list_marked(out, count, rows)
    for i in range(n_keys):
        keys[i] = values[rows[i]]
        found[i] = ~out[rows[i]]
    # All keys take each step together, so their loads overlap.
    while step:
        for i in range(n_keys):
            found[i] += step & -<int32_t>(edges[found[i] + step - 1] < keys[i])
        step >>= 1
    for i in range(n_keys):
        out[rows[i]] = found[i] + (bonus & -<int32_t>(edges[found[i]] == keys[i]))
