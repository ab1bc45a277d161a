// Sums of floats as whole numbers, which do not depend on the order in which threads add them.
//
// Bits are numbered from 0, which is worth 2^-1074. A pass over the rows sums one window of each
// term's bits, exactly. Terms whose bits span more than a window take a pass for each.
#pragma once
#include "common.cuh"

[[maybe_unused]] constexpr int WINDOW_BITS = 92;  // which leaves room for a sign and 2^35 terms

// A two's complement integer, lowest word first. Shared memory adds only 32 bits natively.
template <int WORDS> struct Whole {
    unsigned words[WORDS] = {};

    // In memory, its words lie `stride` apart.
    static __device__ Whole read(const unsigned* from, int stride) {
        Whole found;
        for (int k = 0; k < WORDS; k++) found.words[k] = from[k * stride];
        return found;
    }

    __device__ void operator+=(const Whole& other) {
        uint64 sum = 0;
        for (int k = 0; k < WORDS; k++, sum >>= 32) words[k] = sum += (uint64)words[k] + other.words[k];
    }

    // Each word is added atomically, and whichever thread makes one wrap carries into the next.
    __device__ void add_to(unsigned* total, int stride) const {
        uint64 sum = 0;
        for (int k = 0; k < WORDS; k++) {
            const unsigned term = sum += words[k];
            sum >>= 32;
            if (term) sum += atomicAdd(total + k * stride, term) > ~term;
        }
    }
};

typedef Whole<4> FixedPoint;

// A magnitude is `significand`, moved up to the bit `position`. If it is not finite, that reaches
// beyond the bits of any number.
struct Bits {
    uint64 significand;
    int position;
    bool is_negative;

    __device__ Bits(double value) {
        const uint64 bits = __double_as_longlong(value);
        const int exponent = bits >> 52 & 0x7ff, is_normal = exponent != 0;
        significand = (bits << 12 >> 12) | (uint64)is_normal << 52;
        position = exponent - is_normal;
        is_negative = bits >> 63;
    }
};

__device__ inline void negate(uint64& low, uint64& high) { low = -low, high = ~high + !low; }

// The bits of a term that lie in the window that begins at this bit.
__device__ inline FixedPoint to_fixed_point(double term, int window) {
    const Bits bits(term);
    const int shift = bits.position - window;
    uint64 low = 0, high = 0;
    if (-64 < shift && shift <= 0) low = bits.significand >> -shift;
    if (0 < shift && shift < 64) low = bits.significand << shift, high = bits.significand >> (64 - shift);
    if (64 <= shift && shift < WINDOW_BITS) high = bits.significand << (shift - 64);
    high &= (1ULL << (WINDOW_BITS - 64)) - 1;
    if (bits.is_negative) negate(low, high);
    return {{(unsigned)low, (unsigned)(low >> 32), (unsigned)high, (unsigned)(high >> 32)}};
}

// The nearest double to a sum of that window's bits.
__device__ inline double to_double(const FixedPoint& sum, int window) {
    uint64 low = sum.words[0] | (uint64)sum.words[1] << 32;
    uint64 high = sum.words[2] | (uint64)sum.words[3] << 32;
    const bool is_negative = high >> 63;
    if (is_negative) negate(low, high);
    // Keep the leading 64 bits. The last of them tells the rounding whether any dropped one was set.
    const int dropped = 64 - __clzll(high);
    if (dropped) low = high << (64 - dropped) | low >> dropped | (low << (64 - dropped) != 0);
    const double size = ldexp((double)low, window + dropped - 1074);
    return is_negative ? -size : size;
}
