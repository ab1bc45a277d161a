"""Sums of float64 values without any rounding, which therefore do not depend on their order.

An accumulator is one long fixed-point number, in int64 entries. Entry i counts units of
2 ** (32 * i - 1074), and the last entry counts the terms that were not finite. Accumulators can be
added to each other as integer arrays.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    N_DIGITS = 67  # of 32 bits: float64's whole range, and one more for carries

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


cdef inline void add(int64_t* digits, double value) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &value, 8)
    cdef uint64_t exponent = bits >> 52 & 0x7FF, is_normal = exponent != 0
    if exponent == 0x7FF:
        digits[N_DIGITS] += 1
        return
    cdef uint64_t significand = (bits << 12 >> 12) | is_normal << 52
    cdef uint64_t position = exponent - is_normal, shift = position % 32
    cdef uint64_t upper = significand >> (32 - shift)
    cdef int64_t sign = <int64_t>bits >> 63 | 1
    digits += position // 32
    digits[0] += sign * <uint32_t>(significand << shift)
    digits[1] += sign * <uint32_t>upper
    digits[2] += sign * <int64_t>(upper >> 32)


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
