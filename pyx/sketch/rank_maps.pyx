"""Piecewise linear maps from a column's values to their shares of its weight, and back.

The rows of a pivot take up a range of shares, from the middle of the first to the middle of the
last. A row is taken to weigh 1, or the mean weight if that is less. The ranges are scaled to reach
from 0 to 1, and lines join them. So a whole weight acts as so many rows, and equal weights up to 1
give NumPy's "linear" quantiles.
"""
cimport cython
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport M_SQRT1_2, NAN, copysign, erfc, isfinite
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate, real
from ogive._kernels.base.floats cimport bits_of, from_bits
from ogive._kernels.base.search cimport STRIP, Guide
from ogive._kernels.base.transpose cimport Panel, copy_columns, view_panel
from ogive._kernels.sketch.summary cimport Pivot, Summary

from statistics import NormalDist

# Where a map may bend or jump: its value just before `x`, on it, and just after it.
cdef struct Knot:
    double x, before, on, after

# min(y + (value - x) * slope, top), or `top` if that is NaN. So a level segment has NaN for x.
cdef struct Segment:
    double x, slope, y, top

cdef enum:
    # The normal quantile function is 64 cubics for each power of two from 2^-24 to 1/2.
    PIECE_SHIFT = 52 - 6
    N_PIECES = 23 * 64 + 1

cdef double LEAST_SHARE = 1e-7  # a normal score stops there, as in scikit-learn
cdef double LAST_SCORE = 5.199337  # just short of that share's, also in float32
cdef uint64_t FIRST_PIECE = bits_of(2.0 ** -24) >> PIECE_SHIFT
cdef double[N_PIECES][4] CUBICS


@cython.final
cdef class RankMap:
    """A value on a pivot goes to the middle of its range, but the least to 0 and the greatest to 1.

    The `inverse` takes any share in that range back to the pivot.
    """

    cdef Guide guide
    cdef Segment* segments  # the n + 1 around the knots, the n on them, and one for NaN
    cdef int32_t n_knots
    cdef bint inverse

    def __cinit__(self, Summary summary not None, bint inverse):
        cdef Py_ssize_t size = summary.size
        cdef double row_weight = min(summary.measures.total / max(summary.count, 1), 1.0)
        cdef Knot* knots = <Knot*>allocate(3 * size * sizeof(Knot))
        cdef Knot* used = knots + size if inverse else knots
        self.guide, self.inverse = Guide(), inverse
        try:
            with nogil:
                write_knots(summary.pivots, size, row_weight, knots)
                if inverse:
                    size = invert(knots, size, used)
                self.guide.build(<const double*>used, 4, size, True)
                self.segments = <Segment*>allocate((2 * size + 2) * sizeof(Segment))
                write_segments(used, size, self.segments)
            self.n_knots = size
        finally:
            free(knots)

    def __dealloc__(self):
        free(self.segments)

    cdef void apply(self, double* values, Py_ssize_t count, bint normal) noexcept nogil:
        """Map up to STRIP values in place."""
        cdef int32_t[STRIP] found
        cdef const Segment* segments = self.segments
        cdef const Segment* segment
        cdef Py_ssize_t i
        cdef double y
        if normal and self.inverse:
            scores_to_shares(values, count)
        self.guide.locate(values, count, self.n_knots + 1, 2 * self.n_knots + 1, found)
        for i in range(count):
            segment = segments + found[i]
            y = segment.y + (values[i] - segment.x) * segment.slope
            values[i] = y if y < segment.top else segment.top
        if normal and not self.inverse:
            shares_to_scores(values, count)


def map_columns(tuple maps, table, real[:, :] out, bint normal):
    """Set out[row, column] to that column's map of table[row, column]. NaN stays NaN.

    With `normal`, shares are given or taken as normal scores. Column-major `out` is the fastest.
    """
    cdef Panel panel = view_panel(table)
    if table.shape != (out.shape[0], out.shape[1]) or len(maps) != panel.n_columns:
        raise ValueError("the maps, the table and out differ in shape")
    cdef PyObject** each = PySequence_Fast_ITEMS(maps)
    cdef Py_ssize_t column, top, count, i, size = 8 if panel.wide else 4
    cdef Py_ssize_t stride = panel.column_stride
    cdef const char* columns = panel.data
    cdef char* copy = NULL
    cdef double[STRIP] values
    with nogil:
        if panel.row_stride != 1:
            stride = panel.n_rows + 16  # a power of two would put all in the same cache sets
            columns = copy = <char*>allocate(panel.n_columns * stride * size)
            copy_columns(panel, copy, stride)
        for column in range(panel.n_columns):
            top = 0
            while top < panel.n_rows:
                count = min(panel.n_rows - top, <Py_ssize_t>STRIP)
                if panel.wide:
                    for i in range(count):
                        values[i] = (<const double*>columns)[column * stride + top + i]
                else:
                    for i in range(count):
                        values[i] = (<const float*>columns)[column * stride + top + i]
                (<RankMap>each[column]).apply(values, count, normal)
                for i in range(count):
                    out[top + i, column] = <real>values[i]
                top += count
    free(copy)


cdef void write_knots(const Pivot* pivots, Py_ssize_t size, double row_weight,
                      Knot* knots) noexcept nogil:
    cdef double known = 0, reached = 0, below, row, first, span
    cdef Py_ssize_t i
    if not size:
        return
    for i in range(size):
        known += pivots[i].between
        below, row = known + pivots[i].doubt / 2, min(pivots[i].weight, row_weight)
        known += pivots[i].weight
        first = max(reached, below + row / 2)
        reached = first + (pivots[i].weight - row)
        knots[i] = Knot(pivots[i].value, first, 0, reached)
    first = knots[0].before
    span = reached - first if reached > first else 1
    for i in range(size):
        knots[i].before = (knots[i].before - first) / span
        knots[i].after = (knots[i].after - first) / span
        knots[i].on = (knots[i].before + knots[i].after) / 2
    knots[size - 1].on = knots[size - 1].after = 1
    knots[0].on = 0


cdef Py_ssize_t invert(const Knot* knots, Py_ssize_t size, Knot* out) noexcept nogil:
    """Write a knot for each distinct share, at most two for each of these, and count them."""
    cdef Py_ssize_t i, count = 0
    cdef double share, value
    for i in range(2 * size):
        share, value = knots[i // 2].after if i % 2 else knots[i // 2].before, knots[i // 2].x
        if count and out[count - 1].x == share:
            out[count - 1].after = value
        else:
            out[count] = Knot(share, value, value, value)
            count += 1
    if count:
        out[count - 1].on = out[count - 1].after
    return count


cdef void write_segments(const Knot* knots, Py_ssize_t size, Segment* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef double low, high, width, slope
    out[0] = level(knots[0].before if size else NAN)
    for i in range(1, size):
        low, high, width = knots[i - 1].after, knots[i].before, knots[i].x - knots[i - 1].x
        slope = (high - low) / width
        if isfinite(width) and isfinite(slope):
            out[i] = Segment(knots[i - 1].x, slope, low, high)
        else:  # no line reaches an infinity
            out[i] = level(low if isfinite(low) else high)
    if size:
        out[size] = level(knots[size - 1].after)
    for i in range(size):
        out[size + 1 + i] = level(knots[i].on)
    out[2 * size + 1] = level(NAN)


cdef inline Segment level(double y) noexcept nogil:
    return Segment(NAN, 0, 0, y)


cdef void shares_to_scores(double* values, Py_ssize_t count) noexcept nogil:
    """The standard normal's quantiles, to within 1e-9."""
    cdef Py_ssize_t i
    cdef double share, tail, t, least = LEAST_SHARE
    cdef uint64_t piece
    cdef const double* c
    for i in range(count):
        share = values[i]
        tail = min(share, 1 - share)
        tail = tail if tail > least else least  # also for NaN, which the last line restores
        piece = bits_of(tail) >> PIECE_SHIFT
        c, t = CUBICS[piece - FIRST_PIECE], tail - from_bits(piece << PIECE_SHIFT)
        values[i] = copysign(c[0] + t * (c[1] + t * (c[2] + t * c[3])), share - 0.5) + 0 * share


cdef void scores_to_shares(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if values[i] <= -LAST_SCORE or values[i] >= LAST_SCORE:
            values[i] = values[i] > 0
        else:
            values[i] = erfc(-values[i] * M_SQRT1_2) / 2


cdef fit_cubics():
    """Hermite's interpolation: each piece has the true value and slope at both of its ends."""
    cdef double width, chord, start, end
    normal = NormalDist()
    shares = [from_bits((FIRST_PIECE + <uint64_t>i) << PIECE_SHIFT) for i in range(N_PIECES + 1)]
    scores = [*map(normal.inv_cdf, shares)]
    for i in range(N_PIECES):
        width = shares[i + 1] - shares[i]
        chord = (scores[i + 1] - scores[i]) / width
        start, end = 1 / normal.pdf(scores[i]), 1 / normal.pdf(scores[i + 1])
        CUBICS[i][0], CUBICS[i][1] = scores[i], start
        CUBICS[i][2] = (3 * chord - 2 * start - end) / width
        CUBICS[i][3] = (start + end - 2 * chord) / (width * width)


fit_cubics()
