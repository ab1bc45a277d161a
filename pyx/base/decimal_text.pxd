# Numbers as JSON writes them, and their nearest float64. The text must end in a byte that is no
# part of a number, before `end`.
from libc.math cimport ldexp
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, strtod
from libc.string cimport memcpy

from ogive._kernels.base.common cimport allocate

cdef extern from "base/decimal_text.h" nogil:
    ctypedef unsigned long long uint128
    const uint64_t ONES, HIGH_BITS  # the lowest and the highest bit of each byte
    const uint64_t POWERS_OF_FIVE[28]
    const double POWERS_OF_TEN[23]
    int leading_zeros "__builtin_clzll"(uint64_t)
    int trailing_zeros "__builtin_ctzll"(uint64_t)

ctypedef const uint8_t* Cursor

cdef struct Decimal:
    Cursor whole, fraction  # the digits before and after the point
    int64_t n_whole, n_fraction, exponent
    bint is_negative, has_exponent


cdef inline uint64_t word_at(Cursor at) noexcept nogil:
    """Eight bytes, the first in the lowest bits."""
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline int64_t count_digits(Cursor start, Cursor end) noexcept nogil:
    cdef Cursor at = start
    cdef uint64_t word, others
    while end - at >= 8:
        word = word_at(at) ^ (ONES * 0x30)  # a digit becomes its value
        others = (word | (word + ONES * (0x80 - 10))) & HIGH_BITS
        if others:
            return at - start + (trailing_zeros(others) >> 3)
        at += 8
    while c"0" <= at[0] <= c"9":
        at += 1
    return at - start


cdef inline Cursor scan_decimal(Cursor at, Cursor end, Decimal* number) noexcept nogil:
    """The end of the number, or NULL if there is none."""
    cdef bint is_small
    number.is_negative = at[0] == c"-"
    number.whole = at = at + number.is_negative
    # Most numbers with a fraction have one digit before it, which needs no counting.
    number.n_whole = 1 if c"0" <= at[0] <= c"9" and at[1] == c"." else count_digits(at, end)
    if not number.n_whole or (number.n_whole > 1 and at[0] == c"0"):
        return NULL
    at += number.n_whole
    number.fraction, number.n_fraction, number.exponent = at + 1, 0, 0
    if at[0] == c".":
        number.n_fraction = count_digits(at + 1, end)
        if not number.n_fraction:
            return NULL
        at += 1 + number.n_fraction
    number.has_exponent = at[0] | 0x20 == c"e"
    if number.has_exponent:
        is_small = at[1] == c"-"
        at += 1 + (is_small or at[1] == c"+")
        if not c"0" <= at[0] <= c"9":
            return NULL
        while c"0" <= at[0] <= c"9":  # no digits of a line make up for an exponent at the cap
            number.exponent = min(10 * number.exponent + at[0] - 0x30, 2_000_000_000)
            at += 1
        number.exponent *= 1 - 2 * is_small
    return at


cdef inline uint64_t with_digits(
    uint64_t value, Cursor at, int64_t count, Cursor end
) noexcept nogil:
    """The value with these digits after its own, taken up to eight at a time."""
    cdef uint64_t word
    cdef int step
    while count and end - at >= 8:
        step = min(count, 8)
        word = (word_at(at) & ONES * 0x0F) << (64 - 8 * step)
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
        word = (word * 10000 + (word >> 32)) & 0xFFFFFFFFULL
        value = value * (POWERS_OF_FIVE[step] << step) + word
        at, count = at + step, count - step
    for step in range(count):
        value = 10 * value + at[step] - 0x30
    return value


cdef inline int64_t to_integer(const Decimal* number, Cursor end) noexcept nogil:
    """Its whole part, which must fit."""
    cdef uint64_t size = with_digits(0, number.whole, number.n_whole, end)
    return <int64_t>(0 - size if number.is_negative else size)


cdef inline double to_double(const Decimal* number, Cursor end) except? -1e300 nogil:
    """Correctly rounded: each way rounds only once."""
    cdef int64_t power = number.exponent - number.n_fraction
    cdef int64_t n_digits = number.n_whole + number.n_fraction - (number.whole[0] == c"0")
    cdef uint64_t digits = with_digits(0, number.whole, number.n_whole, end)
    cdef double size
    digits = with_digits(digits, number.fraction, number.n_fraction, end)
    if n_digits > 19 or not -27 <= power <= 22:
        size = by_library(number, power)
    elif digits <= 1ULL << 53 and power >= -22:  # both operands are exact
        size = <int64_t>digits
        size = size / POWERS_OF_TEN[-power] if power < 0 else size * POWERS_OF_TEN[power]
    elif digits and power <= 0:
        size = by_long_division(digits, -power)
    else:
        size = by_library(number, power)
    return size * (1 - 2 * number.is_negative)


cdef inline double by_long_division(uint64_t digits, int places) noexcept nogil:
    """digits / 10**places. Any remainder sets the quotient's last bit, which breaks false ties."""
    cdef int up = leading_zeros(digits), down = leading_zeros(POWERS_OF_FIVE[places])
    cdef uint128 dividend = <uint128>(digits << up) << 62
    cdef uint64_t divisor = POWERS_OF_FIVE[places] << down
    cdef uint64_t quotient = dividend // divisor  # of 62 or 63 bits
    quotient |= <uint128>quotient * divisor != dividend
    return ldexp(<double><int64_t>quotient, down - up - 62 - places)


cdef inline double by_library(const Decimal* number, int64_t power) except -1 nogil:
    """The digits go without their point, which `strtod` would read by the locale."""
    cdef int64_t n_digits = number.n_whole + number.n_fraction
    cdef char* text = <char*>allocate(n_digits + 24)
    memcpy(text, number.whole, number.n_whole)
    memcpy(text + number.n_whole, number.fraction, number.n_fraction)
    snprintf(text + n_digits, 24, b"e%lld", <long long>power)
    cdef double size = strtod(text, NULL)
    free(text)
    return size
