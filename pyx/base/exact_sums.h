/* The vector loops of `add_many`, in exact_sums.pxd. `count` is a multiple of 8. */
#ifndef OGIVE_EXACT_SUMS_H
#define OGIVE_EXACT_SUMS_H

#include "base/simd.h"

typedef double ogive_terms __attribute__((vector_size(32), aligned(8), may_alias));
typedef int64_t ogive_term_bits __attribute__((vector_size(32)));

#define OGIVE_MAGNITUDES(terms) ((ogive_terms)((ogive_term_bits)(terms) & INT64_MAX))
#define OGIVE_TOTAL(terms) (((terms)[0] + (terms)[1]) + ((terms)[2] + (terms)[3]))

OGIVE_INLINE double ogive_sum_magnitudes(const double *values, ptrdiff_t count) {
    const ogive_terms *terms = (const ogive_terms *)values;
    ogive_terms sizes[2] = {{0}, {0}};
    for (ptrdiff_t i = 0; i < count / 4; i += 2)
        for (int k = 0; k < 2; k++) sizes[k] += OGIVE_MAGNITUDES(terms[i + k]);
    return OGIVE_TOTAL(sizes[0] + sizes[1]);
}

/* Takes from each value its leading bits, down to about 2^-50 of `size`, and returns their sum,
 * which is exact. `size` is the sum of the values' magnitudes, before and after. */
OGIVE_INLINE double ogive_take_leading_bits(double *values, ptrdiff_t count, double *size) {
    const double shift = 4 * *size;
    ogive_terms *terms = (ogive_terms *)values, sums[2] = {{0}, {0}}, sizes[2] = {{0}, {0}};
    for (ptrdiff_t i = 0; i < count / 4; i += 2)
        for (int k = 0; k < 2; k++) {
            const ogive_terms leading = terms[i + k] + shift - shift;
            sums[k] += leading;
            sizes[k] += OGIVE_MAGNITUDES(terms[i + k] -= leading);
        }
    *size = OGIVE_TOTAL(sizes[0] + sizes[1]);
    return OGIVE_TOTAL(sums[0] + sums[1]);
}

#endif
