"""Sums of float64 values without any rounding, which therefore do not depend on their order.

An accumulator is one long fixed-point number, in int64 entries. Entry i counts units of
2 ** (32 * i - 1074), and the last entry counts the terms that were not finite. Accumulators can be
added to each other as integer arrays.
"""
from libc.stdint cimport int32_t, int64_t

ACCUMULATOR_SIZE = N_DIGITS + 1


def accumulate(const double[:] values, const double[:] weights, const int32_t[::1] groups,
               int64_t[:, ::1] accumulators):
    """Add each value, times any weight, to the accumulator of its group, or else to the first.

    The caller checks the groups, and gives under 2 ** 31 values at a time.
    """
    cdef Py_ssize_t i, group, count = values.shape[0]
    cdef bint has_weights = weights is not None, has_groups = groups is not None
    if (accumulators.shape[1] != N_DIGITS + 1 or (has_weights and weights.shape[0] != count)
            or (has_groups and groups.shape[0] != count)):
        raise ValueError("the inputs differ in shape")
    with nogil:
        for i in range(count):
            add(&accumulators[groups[i] if has_groups else 0, 0],
                values[i] * weights[i] if has_weights else values[i])
        for group in range(accumulators.shape[0]):
            carry(&accumulators[group, 0])


cdef inline void carry(int64_t* digits) noexcept nogil:
    """Bring each digit within 2 ** 31 of 0, which makes room for more terms."""
    cdef Py_ssize_t i
    cdef int64_t excess
    for i in range(N_DIGITS - 1):
        excess = (digits[i] + (<int64_t>1 << 31)) >> 32
        digits[i] -= excess * (<int64_t>1 << 32)
        digits[i + 1] += excess


def rounded(const int64_t[::1] accumulator):
    """The nearest float64 to the sum, which may be infinite; NaN if a term was not finite."""
    cdef Py_ssize_t i
    if accumulator[N_DIGITS]:
        return float("nan")
    total = 0
    for i in range(N_DIGITS):
        if accumulator[i]:
            total += <object>accumulator[i] << 32 * i
    try:
        return total / (<object>1 << 1074)  # Python rounds a quotient of integers correctly
    except OverflowError:
        return float("inf" if total > 0 else "-inf")
