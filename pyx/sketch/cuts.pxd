# Turns cuts, which say how a summary's weight is to be parted, into edges that lie between values.
#
# An edge is the last float64 that rounds to some float32, so rounding carries no value across it.
# It is a plain half between small whole numbers, which float32 holds exactly, and a plain float64
# between values that float32 cannot tell apart. Unless the values are that small, no edge is 0 or
# among float32's subnormal numbers, which TensorFlow and JAX read as 0.
from libc.float cimport DBL_MAX, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, fabs, floor, isinf, nextafter, nextafterf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ogive._kernels.sketch.summary cimport Pivot, gap_before

cdef enum:
    EXACT_HALVES = 1 << 23  # float32 holds every half below this

cdef struct Cut:
    Py_ssize_t gap  # the number of pivots on its left
    double share  # of the weight in that gap, on its left


cdef inline bint is_copy(const Pivot* pivots, Py_ssize_t size, Py_ssize_t i) noexcept nogil:
    """Whether pivots i - 1 and i are one value, which came both as float64 and as float32.

    They must be alone in their float32, and it must not be a round number, such as 0.5 or 1e9.
    """
    cdef float value = <float>pivots[i].value
    if <float>pivots[i - 1].value != value:
        return False
    cdef int32_t bits
    memcpy(&bits, &value, sizeof(bits))
    return ((pivots[i].value == value or pivots[i - 1].value == value)
            and floor(value) != value and (bits & 0xFFF) != 0
            and (i < 2 or <float>pivots[i - 2].value != value)
            and (i + 1 == size or <float>pivots[i + 1].value != value))


cdef inline void place_edges(const Pivot* pivots, Py_ssize_t size, const Cut* cuts,
                             Py_ssize_t n_cuts, double leeway, double* edges) noexcept nogil:
    """The cuts lie in different gaps, in order. To suit float32, each may pass `leeway` weight."""
    cdef bint is_whole = True
    cdef Py_ssize_t i, before = 0
    cdef Cut cut
    for i in range(size):
        if not (is_whole := floor(pivots[i].value) == pivots[i].value):
            break
    for i in range(n_cuts):
        cut = cuts[i]
        if gap_before(pivots + cut.gap) == 0:
            cut.share = 0.5
        edges[i] = plain_edge(pivots + cut.gap, cut.share, is_whole)
        if not (is_whole and fabs(edges[i]) < EXACT_HALVES):
            move_between_floats(pivots, cut, before, cuts[i + 1].gap if i + 1 < n_cuts else size,
                                leeway, edges + i)
        while pivots[before].value <= edges[i]:
            before += 1


cdef inline double plain_edge(const Pivot* pivot, double share, bint is_whole) noexcept nogil:
    """An edge that far through the gap before the pivot."""
    cdef double low = (pivot - 1).value, high = pivot.value
    cdef double inset = 0.5 if is_whole else 0
    cdef double edge = ((max(low, -DBL_MAX) + inset) * (1 - share)
                        + (min(high, DBL_MAX) - inset) * share)
    if is_whole and (gap_before(pivot) > 0 or edge == 0):
        edge = floor(edge) + 0.5
    return max(edge, low) if edge < high else nextafter(high, -INFINITY)


cdef inline void move_between_floats(const Pivot* pivots, Cut cut, Py_ssize_t before,
                                     Py_ssize_t after, double leeway, double* edge) noexcept nogil:
    """Move the edge to where rounding to float32 changes, if that passes little enough weight.

    It stays between the gaps `before` and `after`, which hold its neighbours, so no bin is empty.
    """
    cdef float low = <float>pivots[cut.gap - 1].value, high = <float>pivots[cut.gap].value, last
    cdef double[2] choices
    cdef double middle, passed, start = edge[0]
    if low < high:  # only rounded values are used, so that a float32 copy gets the same edge
        middle = max(low, -FLT_MAX) * (1 - cut.share) + min(high, FLT_MAX) * cut.share
        last = <float>middle
        if last > middle or last == high:
            last = next_float(last, -1)
        if fabs(last) < FLT_MIN:  # step out of the subnormal numbers, on a side that has room
            if high >= FLT_MIN:
                last = min(FLT_MIN, next_float(high, -1))
            elif low <= -FLT_MIN:
                last = next_float(-FLT_MIN, -1)
        choices[0] = last_rounding_to(max(last, low))
    else:
        choices[0] = last_rounding_to(next_float(low, -1))
        choices[1] = last_rounding_to(low)
    cdef int side
    for side in range(1 + (low == high)):
        if pivots[before].value <= choices[side] < pivots[after - 1].value:
            passed = weight_passed(pivots, cut.gap, start, choices[side])
            if passed <= leeway:
                edge[0], leeway = choices[side], passed


cdef inline double last_rounding_to(float value) noexcept nogil:
    """The largest float64 whose nearest float32 is this one."""
    if value == INFINITY:
        return INFINITY
    cdef double beyond = 2.0 ** 128  # where the float32 after the largest would be
    cdef double middle = (max(<double>value, -beyond)
                          + min(<double>next_float(value, 1), beyond)) / 2
    cdef int64_t bits
    memcpy(&bits, &middle, sizeof(bits))
    bits -= (<float>middle != value) * (1 if middle > 0 else -1)  # a tie may round up
    memcpy(&middle, &bits, sizeof(bits))
    return middle


cdef inline float next_float(float value, int32_t direction) noexcept nogil:
    """The next float32 up (1) or down (-1). Stepping the bits spares a call for each edge."""
    if value == 0 or isinf(value):
        return nextafterf(value, direction * INFINITY)
    cdef int32_t bits
    memcpy(&bits, &value, sizeof(bits))
    bits += direction if value > 0 else -direction
    memcpy(&value, &bits, sizeof(bits))
    return value


cdef inline double weight_passed(const Pivot* pivots, Py_ssize_t gap, double start,
                                 double stop) noexcept nogil:
    """About how much weight lies between `start`, in this gap, and `stop`, in any."""
    cdef double passed = -weight_in_gap(pivots + gap, start)
    while pivots[gap].value <= stop:
        passed += gap_weight(pivots + gap) + pivots[gap].weight
        gap += 1
    while pivots[gap - 1].value > stop:
        gap -= 1
        passed -= gap_weight(pivots + gap) + pivots[gap].weight
    return fabs(passed + weight_in_gap(pivots + gap, stop))


cdef inline double weight_in_gap(const Pivot* pivot, double edge) noexcept nogil:
    """What the gap before the pivot has below the edge, if its weight is spread evenly."""
    cdef double low = (pivot - 1).value, width = pivot.value - low
    return 0 if isinf(width) else gap_weight(pivot) * ((edge - low) / width)


cdef inline double gap_weight(const Pivot* pivot) noexcept nogil:
    """The likeliest weight in the gap before the pivot: each rank is taken at its middle."""
    return max(pivot.between + (pivot.doubt - (pivot - 1).doubt) / 2, 0.0)
