"""The weighted mean and standard deviation of finite values, stable at any offset or scale."""
from libc.math cimport NAN, fabs, ilogb, isfinite, ldexp, sqrt

from ogive._kernels.base.floats cimport float_at
from ogive._kernels.base.simd cimport current_tier

cdef extern from "sketch/deviations.h" nogil:
    ctypedef struct Sums "ogive_sums":
        double weight
        double distances
        double squares
    Sums deviations "ogive_deviations"(int tier, const void* values, int wide,
                                       const double* weights, Py_ssize_t count, double center)

cdef enum:
    RUN = 4096  # rows about one center, which a second look still finds in the cache

cdef double TINY = 2.0 ** -400, HUGE = 2.0 ** 400  # squares of what lies between are safe


cdef Weighed measure_rows(const void* values, bint wide, const double* weights,
                          Py_ssize_t count) noexcept nogil:
    """Values are float64 if `wide`, and else float32. Null weights are all 1."""
    cdef Weighed total = no_rows(), run
    cdef Py_ssize_t length
    while count:
        length = min(count, <Py_ssize_t>RUN)
        if not measure_run(values, wide, weights, length, &run):
            run = measure_scaled(values, wide, weights, length)
        total = combined(total, run)
        values = <const char*>values + length * (8 if wide else 4)
        weights = weights + length if weights else NULL
        count -= length
    return total


cdef bint add_few_rows(Moments* moments, double* weight, const void* values, bint wide,
                       const double* weights, Py_ssize_t count) noexcept nogil:
    """Add rows about the mean so far, which spares them a mean of their own. Return whether it did.

    It does if they are finite, of ordinary sizes, and no heavier than the rest: then the mean moves
    too little for the variance to cancel.
    """
    cdef double added = 0, distances = 0, squares = 0, distance, own
    cdef Py_ssize_t row
    for row in range(count):
        distance = (float_at(values, wide, row) - moments.mean) - moments.residue
        own = weights[row] if weights else 1
        added, distances = added + own, distances + own * distance
        squares += own * distance * distance
    cdef double variance = moments.std * moments.std
    if not (TINY < added <= weight[0] < HUGE and TINY < variance < HUGE and squares < HUGE):
        return False
    cdef double total = weight[0] + added, offset = distances / total
    variance += (squares - added * variance) / total - offset * offset
    moments[0], weight[0] = about(moments.mean, moments.residue + offset, sqrt(variance)), total
    return True


cdef Weighed combined(Weighed first, Weighed second) noexcept nogil:
    cdef double weight = first.weight + second.weight
    if first.moments.std != first.moments.std or second.moments.std != second.moments.std:
        return Weighed(Moments(NAN, NAN, NAN), weight)
    if second.weight > first.weight:  # a step from the heavier mean cannot cancel it
        first, second = second, first
    if not second.weight or is_forgotten(second.weight, weight):
        return first
    cdef Moments a = first.moments, b = second.moments
    cdef double size = max(fabs(b.mean - a.mean), a.std, b.std)
    cdef double scale = 1 if TINY < size < HUGE or not size else TINY / 2.0 ** 200
    if 0 < size <= TINY:
        scale = HUGE * 2.0 ** 200
    cdef double apart = ((b.mean - a.mean) * scale if size < HUGE
                         else b.mean * scale - a.mean * scale)
    apart += (b.residue - a.residue) * scale
    cdef double ours = first.weight / weight, theirs = second.weight / weight
    cdef double variance = (ours * (a.std * scale) * (a.std * scale)
                            + theirs * (b.std * scale) * (b.std * scale)
                            + ours * theirs * apart * apart)
    return Weighed(about(a.mean, a.residue + theirs * apart / scale, sqrt(variance) / scale),
                   weight)


cdef inline Moments about(double center, double offset, double std) noexcept nogil:
    cdef double mean = center + offset, taken = mean - center
    return Moments(mean + 0.0, (center - (mean - taken)) + (offset - taken), std)


cdef inline bint counts(const void* values, bint wide, const double* weights,
                        Py_ssize_t row) noexcept nogil:
    return isfinite(float_at(values, wide, row)) and (weights == NULL or weights[row] > 0)


cdef bint measure_run(const void* values, bint wide, const double* weights, Py_ssize_t count,
                      Weighed* out) noexcept nogil:
    """Return whether the sums stayed well within float64's range."""
    cdef Py_ssize_t row = 0
    cdef double center, offset, variance
    cdef Sums sums
    while row < count and not counts(values, wide, weights, row):
        row += 1
        if row == 64 and not deviations(current_tier(), values, wide, weights, count, 0).weight:
            row = count  # a long gap, found sooner
    out[0] = no_rows()
    if row == count:
        return True
    center = float_at(values, wide, row)
    for _ in range(3):
        sums = deviations(current_tier(), values, wide, weights, count, center)
        offset = sums.distances / sums.weight
        variance = sums.squares / sums.weight - offset * offset
        out[0] = Weighed(about(center, offset, sqrt(max(variance, 0.0))), sums.weight)
        if not offset * offset > 64 * variance:  # or the subtraction has cost digits
            break
        center = out.moments.mean
    if not (isfinite(variance) and TINY < sums.weight):
        return False
    if sums.squares or sums.distances:
        return sums.squares > TINY * TINY
    return not (wide and fabs(center) < 2.0 ** -200 and vary(<const double*>values, count, center))


cdef bint vary(const double* values, Py_ssize_t count, double center) noexcept nogil:
    """For values so near 0 that their distances might cancel, and their squares underflow."""
    cdef Py_ssize_t row, found = 0
    for row in range(count):
        found |= (values[row] < center) | (values[row] > center)
    return found != 0


cdef Weighed measure_scaled(const void* values, bint wide, const double* weights,
                            Py_ssize_t count) noexcept nogil:
    """Powers of two bring the largest value and the largest weight near 1."""
    cdef double[RUN] kept_values, kept_weights
    cdef double largest = 2.0 ** -1022, heaviest = 2.0 ** -1022
    cdef Py_ssize_t row, kept = 0
    for row in range(count):
        if counts(values, wide, weights, row):
            kept_values[kept] = float_at(values, wide, row)
            kept_weights[kept] = weights[row] if weights else 1
            largest = max(largest, fabs(kept_values[kept]))
            heaviest = max(heaviest, kept_weights[kept])
            kept += 1
    cdef double size = ldexp(1, ilogb(largest)), unit = ldexp(1, ilogb(heaviest))
    for row in range(kept):
        kept_values[row] /= size
        kept_weights[row] /= unit
    cdef Weighed run
    measure_run(kept_values, True, kept_weights, kept, &run)
    cdef Moments found = run.moments
    return Weighed(Moments(found.mean * size, found.residue * size, found.std * size),
                   run.weight * unit)
