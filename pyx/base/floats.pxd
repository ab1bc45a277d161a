# Single floats: their bits, reading one of either width, and a sum that keeps its rounding error.
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef struct CompensatedSum:
    double rounded
    double error  # `rounded` + `error` is the sum, to about twice the precision


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &value, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double value = 0
    memcpy(&value, &bits, 8)
    return value


cdef inline double float_at(const void* values, bint wide, Py_ssize_t index) noexcept nogil:
    """An item of an array of float64 if `wide`, and else of float32."""
    return (<const double*>values)[index] if wide else (<const float*>values)[index]


cdef inline void add_compensated(CompensatedSum* total, double term) noexcept nogil:
    """Knuth's two-sum. It suits a total that is later subtracted from one almost as large."""
    cdef double rounded = total.rounded + term
    cdef double taken = rounded - total.rounded
    total.error += (total.rounded - (rounded - taken)) + (term - taken)
    total.rounded = rounded
