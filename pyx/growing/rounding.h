/* The two passes that put rows' pairs, each a gradient and a hessian, on a grid. */
#ifndef OGIVE_ROUNDING_H
#define OGIVE_ROUNDING_H

#include <math.h>

#include "growing/sums.h"

enum { OGIVE_PAIR_LANES = 16 }; /* the even lanes take gradients, and the odd ones hessians */

/* The sums of |gradient|, of hessian and of gradient^2, to within 1e-12 of each. */
OGIVE_INLINE ogive_sums ogive_measure_pairs_any(const float *pairs, ptrdiff_t n_rows) {
    double sizes[OGIVE_PAIR_LANES] = {0}, squares[OGIVE_PAIR_LANES] = {0};
    ptrdiff_t i = 0;
    for (; i + OGIVE_PAIR_LANES <= 2 * n_rows; i += OGIVE_PAIR_LANES)
#pragma GCC unroll 2
        for (int k = 0; k < OGIVE_PAIR_LANES; k++) {
            const double size = fabsf(pairs[i + k]);
            sizes[k] += size, squares[k] += size * size;
        }
    ogive_sums total = {0};
    for (int k = 0; k < OGIVE_PAIR_LANES; k += 2) {
        total.gradient += sizes[k], total.hessian += sizes[k + 1], total.squares += squares[k];
    }
    for (; i < 2 * n_rows; i += 2) {
        const double size = fabsf(pairs[i]);
        total.gradient += size, total.hessian += fabsf(pairs[i + 1]), total.squares += size * size;
    }
    return total;
}

/* Rounds the pairs in place, by adding and removing the shifts. Returns their exact sums. */
OGIVE_INLINE ogive_sums ogive_round_pairs_any(float *pairs, ptrdiff_t n_rows, ogive_sums shift) {
    double shifts[OGIVE_PAIR_LANES], sums[OGIVE_PAIR_LANES] = {0};
    for (int k = 0; k < OGIVE_PAIR_LANES; k++) shifts[k] = k % 2 ? shift.hessian : shift.gradient;
    ptrdiff_t i = 0;
    for (; i + OGIVE_PAIR_LANES <= 2 * n_rows; i += OGIVE_PAIR_LANES)
#pragma GCC unroll 2
        for (int k = 0; k < OGIVE_PAIR_LANES; k++) {
            const double rounded = pairs[i + k] + shifts[k] - shifts[k];
            pairs[i + k] = rounded, sums[k] += rounded;
        }
    for (int k = 0; i + k < 2 * n_rows; k++)
        sums[k] += pairs[i + k] = pairs[i + k] + shifts[k] - shifts[k];
    ogive_sums total = {0};
    for (int k = 0; k < OGIVE_PAIR_LANES; k += 2)
        total.gradient += sums[k], total.hessian += sums[k + 1];
    return total;
}

OGIVE_FOR_TIERS(ogive_sums, ogive_measure_pairs, (const float *pairs, ptrdiff_t n), pairs, n)
OGIVE_FOR_TIERS(ogive_sums, ogive_round_pairs, (float *pairs, ptrdiff_t n, ogive_sums shift), pairs,
                n, shift)
#define ogive_measure_pairs(...) OGIVE_CALL(ogive_measure_pairs, __VA_ARGS__)
#define ogive_round_pairs(...) OGIVE_CALL(ogive_round_pairs, __VA_ARGS__)

#endif
