"""Turns values into bin codes, a cache-sized tile at a time."""
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.memory cimport prefetch
from ogive._kernels.base.search cimport Guide
from ogive._kernels.base.simd cimport AVX2, current_tier
from ogive._kernels.base.transpose cimport Panel, copy_columns, cut_panel, share_ahead, view_panel

ctypedef fused result:
    uint8_t
    uint16_t
    int32_t
    float

cdef extern from "binning/narrow.h" nogil:
    void ogive_narrow_avx2(const int32_t* codes, Py_ssize_t count, uint8_t* out)

cdef enum:
    PIECE = 256  # values searched between two rounds of prefetching; at most a guide's strip
    TILE_ROWS = 2048
    TILE_COLUMNS = 32
    TILE_STRIDE = TILE_ROWS + 16  # a power of two would put every column in the same cache sets


def make_guide(const double[::1] edges, bint wide):
    """Index non-decreasing edges without NaN, for float64 (`wide`) or float32 values."""
    cdef Guide guide = Guide()
    cdef const double* first = &edges[0] if edges.shape[0] else NULL
    with nogil:
        guide.build(first, 1, edges.shape[0], wide)
    return guide


def bucketize(list guides, table, result[:, :] out, int32_t missing):
    """Set out[row, column] to the number of that column's edges that are < table[row, column].

    NaN gets `missing`, or NaN if `out` is float32. Column-major `out` is the fastest.
    """
    cdef Panel panel = view_panel(table), band, tile
    if table.shape != (out.shape[0], out.shape[1]) or len(guides) != panel.n_columns:
        raise ValueError("the guides, the table and out differ in shape")
    cdef Guide guide
    for guide in guides:
        if guide is None or guide.wide != panel.wide:
            raise ValueError("a guide was made for another dtype")

    cdef Py_ssize_t size = 8 if panel.wide else 4
    cdef Py_ssize_t top = 0, group, k, stride
    cdef const char* columns
    # Columns that need no copying are read whole.
    cdef Py_ssize_t height = TILE_ROWS if panel.row_stride != 1 else panel.n_rows
    cdef tuple held = tuple(guides)
    cdef PyObject** each = PySequence_Fast_ITEMS(held)
    cdef char* copy = <char*>allocate(min(panel.n_columns, TILE_COLUMNS) * TILE_STRIDE * size + 64)
    with nogil:
        while top < panel.n_rows:
            band = cut_panel(panel, top, height, 0, panel.n_columns)
            for group in range((panel.n_columns + TILE_COLUMNS - 1) // TILE_COLUMNS):
                tile = cut_panel(band, 0, height, group * TILE_COLUMNS, TILE_COLUMNS)
                columns, stride = tile.data, tile.column_stride
                if tile.row_stride != 1:
                    columns, stride = copy + -<size_t>copy % 64, TILE_STRIDE
                    copy_columns(tile, <void*>columns, stride)
                for k in range(group * TILE_COLUMNS, group * TILE_COLUMNS + tile.n_columns):
                    encode(<Guide>each[k], columns, tile.n_rows, missing, &out[top, k],
                           out.strides[0] // <Py_ssize_t>sizeof(result),
                           share_ahead(band, k) or columns)
                    columns += stride * size
            top += height
    free(copy)


cdef inline void encode(Guide guide, const char* values, Py_ssize_t count, int32_t missing,
                        result* out, Py_ssize_t stride, const char* coming) noexcept nogil:
    """Search one column of a tile, while as much memory is fetched from `coming`."""
    cdef int32_t[PIECE] found
    cdef Py_ssize_t i, length, done, size = 8 if guide.wide else 4
    if result is uint8_t:
        if stride == 1:
            done = guide.locate_bytes(values, count, missing, out, coming)
            values, coming = values + size * done, coming + size * done
            out, count = out + done, count - done
    while count:
        length = min(count, <Py_ssize_t>PIECE)
        for _ in range(length * size // 64):
            prefetch(coming)
            coming += 64
        guide.locate(values, length, 0, missing, found)
        if result is float:
            for i in range(length):
                out[i * stride] = NAN if found[i] == missing else <float>found[i]
        elif stride == 1:
            done = 0
            if result is uint8_t:
                if current_tier() >= AVX2:
                    done = length & ~31
                    ogive_narrow_avx2(found, done, out)
            for i in range(done, length):
                out[i] = <result>found[i]
        else:
            for i in range(length):
                out[i * stride] = <result>found[i]
        values += length * size
        out += length * stride
        count -= length
