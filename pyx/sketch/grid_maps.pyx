"""Chooses a grid's cells from a sample, so that none should hold over a share of the weight."""
from libc.math cimport INFINITY, fabs, isinf
from libc.stdint cimport int32_t

from ogive._kernels.base.sorting cimport Entry, value_of

cdef enum:
    STRETCHES = 32  # of the sample, in each of which its density is judged
    MOST_WASTE = 6  # cells, over what an even density would need
    MARGIN = 16  # whole numbers on either side of the sample's
    MOST_WHOLES = 8192
    LIP_ROWS = 16  # expected in the lip of a full cell, so that it is hardly ever empty


cdef bint choose_map(const Entry* sample, Py_ssize_t count, double share, Map* out) noexcept nogil:
    """The sample is sorted and distinct. Return whether some map will do."""
    cdef double total = 0, heaviest = 0, cells, fewest = MOST_WASTE / share
    cdef double[STRETCHES] shares
    cdef double[STRETCHES + 1] cuts
    cdef Py_ssize_t i, k
    while count and isinf(value_of(sample[count - 1].key)):
        count -= 1
    while count and isinf(value_of(sample[0].key)):
        sample, count = sample + 1, count - 1
    for i in range(count):
        total, heaviest = total + sample[i].weight, max(heaviest, sample[i].weight)
    if count < 8 * STRETCHES or heaviest > 16 * total / count:
        return False
    for k in range(STRETCHES + 1):
        cuts[k] = value_of(sample[k * (count - 1) // STRETCHES].key)
    for k in range(STRETCHES):
        shares[k] = 0
        for i in range(k * (count - 1) // STRETCHES, (k + 1) * (count - 1) // STRETCHES):
            shares[k] += sample[i].weight / total

    # Maps that suit bell-shaped, flat, heavy-tailed and one-sided data.
    cdef double low = cuts[0], middle = cuts[STRETCHES // 2], high = cuts[STRETCHES]
    cdef double spread = cuts[3 * STRETCHES // 4] - cuts[STRETCHES // 4]
    cdef double[10] centers = [middle, middle, middle, middle, low, low, high, high, 0, 0]
    cdef double[10] widths = [
        spread / 16, spread / 2, spread, 8 * spread, cuts[1] - low, middle - low,
        high - cuts[STRETCHES - 1], high - middle, fabs(middle) / 4096, spread / 256,
    ]
    cdef Map map
    cdef double span
    cdef double[TOP_SEGMENT] densities
    cdef bint is_found = False
    map.lowest, map.highest = low, high
    for i in range(10):
        if not 1e-30 < widths[i] < 1e30:
            continue
        map.center, map.width = centers[i], <float>widths[i]
        map.low, map.high = position(&map, low) + 1, position(&map, high)
        if not 1024 < (span := <double>map.high - map.low) < 2.0 ** 29:
            continue
        map.slope = <float>(TOP_SEGMENT * (1 + 1e-6) / span)  # so the largest is in the top cell
        if (cells := judge(&map, cuts, shares, densities) / share) < fewest:
            bend(&map, densities, share)
            out[0], fewest, is_found = map, cells, True
    return is_found


cdef double judge(const Map* map, const double* cuts, const double* shares,
                  double* densities) noexcept nogil:
    """Set the most weight that each segment seems to have in a unit of length. Return their sum.

    A sparse stretch may have all its weight at one end. So its neighbour's density is taken to go
    on for that neighbour's own length, and then to fall no faster than the distance grows.
    """
    cdef double start = 0, stop, total = 0
    cdef Py_ssize_t k, segment
    for segment in range(TOP_SEGMENT):
        densities[segment] = 0
    for k in range(STRETCHES):
        stop = (position(map, cuts[k + 1]) - map.low) * <double>map.slope
        if stop <= start:
            return INFINITY
        for segment in range(TOP_SEGMENT):
            densities[segment] = max(densities[segment], shares[k] / max(
                stop - start, segment - stop, start - segment - 1))
        start = stop
    for segment in range(TOP_SEGMENT):
        total += densities[segment]
    return total


cdef void bend(Map* map, const double* densities, double share) noexcept nogil:
    """Each segment starts at the place where the last one ends, so the map never falls."""
    cdef int32_t segment, place = 0
    cdef float slope
    for segment in range(TOP_SEGMENT):
        map.stretches[segment] = slope = <float>(densities[segment] / share * DEPTHS)
        map.bases[segment] = place - <int32_t>(<float>segment * slope)
        place = map.bases[segment] + <int32_t>(<float>(segment + 1) * slope)
    map.top, map.lip = place // DEPTHS + 1, 1
    map.stretches[TOP_SEGMENT] = map.stretches[NAN_SEGMENT] = 0
    map.bases[TOP_SEGMENT] = map.top * DEPTHS  # in the lip
    map.bases[NAN_SEGMENT] = (map.top + 2) * DEPTHS - 1  # not in it


cdef int32_t choose_lip(double n_values) noexcept nogil:
    """For so many distinct values in a full cell. 1 if listing a lip's rows would not pay."""
    return 1 + <int32_t>(DEPTHS * LIP_ROWS / n_values) if n_values > 6 * LIP_ROWS else 1


cdef bint choose_wholes(const Entry* sample, Py_ssize_t count, Map* out) noexcept nogil:
    """Give a cell to each whole number in the sample's range, if that is all that it holds."""
    cdef Py_ssize_t i
    for i in range(count):
        if not fabs(value_of(sample[i].key)) < 2 ** 23 or (
                value_of(sample[i].key) != <int32_t>value_of(sample[i].key)):
            return False
    if not count:
        return False
    out.low = <int32_t>value_of(sample[0].key) - MARGIN
    out.high = <int32_t>value_of(sample[count - 1].key) + MARGIN
    out.top = out.high - out.low + 1
    return out.top <= MOST_WHOLES
