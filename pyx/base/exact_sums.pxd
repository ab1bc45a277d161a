from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from "base/exact_sums.h" nogil:
    double ogive_sum_magnitudes(const double*, Py_ssize_t)
    double ogive_take_leading_bits(double*, Py_ssize_t, double*)

cdef enum:
    N_DIGITS = 67  # of 32 bits: float64's whole range, and one more for carries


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


cdef inline void add_many(int64_t* digits, double* values, Py_ssize_t count) noexcept nogil:
    """Add values, and overwrite them. It is quickest for a few hundred of about one magnitude."""
    cdef Py_ssize_t i, n_vectorized = count // 8 * 8
    cdef double size = ogive_sum_magnitudes(values, n_vectorized)
    if size < 1e300:
        while size:
            add(digits, ogive_take_leading_bits(values, n_vectorized, &size))
    else:
        n_vectorized = 0
    for i in range(n_vectorized, count):
        add(digits, values[i])
