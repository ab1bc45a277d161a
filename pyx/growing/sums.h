/* What a bin of a histogram holds. */
#ifndef OGIVE_SUMS_H
#define OGIVE_SUMS_H

#include "base/simd.h"

/* A bin's `width` is 2 if it holds only the first two of these, and else 4. A row counts only if it
 * has a hessian. `squares` are those of the gradients. */
typedef struct {
    double gradient, hessian, rows, squares;
} ogive_sums;

typedef double ogive_two __attribute__((vector_size(16), aligned(8), may_alias));
typedef double ogive_four __attribute__((vector_size(32), aligned(8), may_alias));

OGIVE_INLINE size_t ogive_code(const void *codes, size_t row, int wide) {
    return wide ? ((const uint16_t *)codes)[row] : ((const uint8_t *)codes)[row];
}

/* Defines NAME_avx2 and NAME_portable, which each inline NAME_any. Its arguments may name the
 * constant `tier`. OGIVE_CALL picks one of the two. */
#define OGIVE_FOR_TIERS(type, name, parameters, ...)              \
    OGIVE_TARGET_AVX2 static inline type name##_avx2 parameters { \
        enum { tier = OGIVE_AVX2 };                               \
        return name##_any(__VA_ARGS__);                           \
    }                                                             \
    static inline type name##_portable parameters {               \
        enum { tier = OGIVE_PORTABLE };                           \
        return name##_any(__VA_ARGS__);                           \
    }
#define OGIVE_CALL(name, tier, ...) \
    ((tier) >= OGIVE_AVX2 ? name##_avx2 : name##_portable)(__VA_ARGS__)

#endif
