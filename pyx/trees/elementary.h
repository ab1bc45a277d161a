/* exp and log over arrays. libm's versions round differently from one processor to the next,
 * which would change a model's bytes; these use only operations that IEEE 754 defines. */
#ifndef OGIVE_ELEMENTARY_H
#define OGIVE_ELEMENTARY_H

#include "base/simd.h"

#define OGIVE_LN2 0.6931471805599453

typedef union {
    double value;
    uint64_t bits;
} ogive_word;

/* For values <= 700. Those below -700 count as -700. The relative error is under 1e-13. */
OGIVE_INLINE void ogive_exp(double *values, ptrdiff_t count) {
    const double shift = 0x1.8p52; /* adding it rounds to an integer, kept in the low bits */
    for (ptrdiff_t i = 0; i < count; i++) values[i] = values[i] > -700 ? values[i] : -700;
    for (ptrdiff_t i = 0; i < count; i++) {
        ogive_word power = {values[i] * (1 / OGIVE_LN2) + shift};
        double r = values[i] - (power.value - shift) * OGIVE_LN2, r2 = r * r, r4 = r2 * r2;
        double low = 1 + r + r2 * (1. / 2 + r * (1. / 6));
        double middle = 1. / 24 + r * (1. / 120) + r2 * (1. / 720 + r * (1. / 5040));
        double high = 1. / 40320 + r * (1. / 362880) + r2 * (1. / 3628800 + r * (1. / 39916800));
        power.bits = (power.bits + 1023) << 52;
        values[i] = (low + r4 * (middle + r4 * high)) * power.value;
    }
}

/* For positive normal values: log(m 2^e) = e log 2 + 2 atanh((m - 1) / (m + 1)). */
OGIVE_INLINE void ogive_log(double *values, ptrdiff_t count) {
    const ogive_word one = {1}, root_half = {0.7071067811865476}, shift = {0x1p52};
    for (ptrdiff_t i = 0; i < count; i++) {
        ogive_word m = {values[i]}, e;
        uint64_t biased = (m.bits + one.bits - root_half.bits) >> 52;
        m.bits += one.bits - (biased << 52);
        e.bits = shift.bits | biased;
        double s = (m.value - 1) / (m.value + 1), s2 = s * s, s4 = s2 * s2;
        double low = 2 + s2 * (2. / 3) + s4 * (2. / 5 + s2 * (2. / 7));
        double high = 2. / 9 + s2 * (2. / 11) + s4 * (2. / 13 + s2 * (2. / 15));
        values[i] = (e.value - (shift.value + 1023)) * OGIVE_LN2 + s * (low + s4 * s4 * high);
    }
}

#endif
