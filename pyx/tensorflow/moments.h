/* Reductions over a strip of float64 that sits in the first-level cache. moments.pyx drives them. */
#ifndef OGIVE_MOMENTS_H
#define OGIVE_MOMENTS_H

#include "base/simd.h"

/* Every tier runs these same vectors in the same order, so the sums round alike everywhere. */
typedef double ogive_pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef int64_t ogive_pair_mask __attribute__((vector_size(16)));

enum { OGIVE_PAIRS = 4, OGIVE_STEP = 2 * OGIVE_PAIRS }; /* enough to hide an addition's latency */

#ifdef OGIVE_X86
#define ogive_lesser _mm_min_pd
#define ogive_greater _mm_max_pd
#else
OGIVE_INLINE ogive_pair ogive_choose(ogive_pair_mask first, ogive_pair a, ogive_pair b) {
    return (ogive_pair)(((ogive_pair_mask)a & first) | ((ogive_pair_mask)b & ~first));
}
#define ogive_lesser(a, b) ogive_choose((ogive_pair_mask)((a) < (b)), a, b)
#define ogive_greater(a, b) ogive_choose((ogive_pair_mask)((a) > (b)), a, b)
#endif

/* out = least, greatest, sum. A NaN or an infinity shows in the sum. `count` is at least 1. */
static void ogive_extent(const double *values, ptrdiff_t count, double *out) {
    ogive_pair low[OGIVE_PAIRS], high[OGIVE_PAIRS], sums[OGIVE_PAIRS] = {{0}};
    double least = values[0], greatest = values[0], sum = 0;
    ptrdiff_t i = 0;
    for (int k = 0; k < OGIVE_PAIRS; k++) low[k] = high[k] = (ogive_pair){least, least};
    for (; i + OGIVE_STEP <= count; i += OGIVE_STEP)
        for (int k = 0; k < OGIVE_PAIRS; k++) {
            ogive_pair x = *(const ogive_pair *)(values + i + 2 * k);
            low[k] = ogive_lesser(low[k], x);
            high[k] = ogive_greater(high[k], x);
            sums[k] += x;
        }
    for (int k = 0; k < OGIVE_PAIRS; k++) {
        low[0] = ogive_lesser(low[0], low[k]);
        high[0] = ogive_greater(high[0], high[k]);
        sum += sums[k][0] + sums[k][1];
    }
    least = low[0][0] < low[0][1] ? low[0][0] : low[0][1];
    greatest = high[0][0] > high[0][1] ? high[0][0] : high[0][1];
    for (; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        greatest = values[i] > greatest ? values[i] : greatest;
        sum += values[i];
    }
    out[0] = least, out[1] = greatest, out[2] = sum;
}

/* out = the sums of the distances from `center`, and of their squares. */
static void ogive_deviations(const double *values, ptrdiff_t count, double center, double *out) {
    ogive_pair sums[OGIVE_PAIRS] = {{0}}, squares[OGIVE_PAIRS] = {{0}};
    double sum = 0, square = 0;
    ptrdiff_t i = 0;
    for (; i + OGIVE_STEP <= count; i += OGIVE_STEP)
        for (int k = 0; k < OGIVE_PAIRS; k++) {
            ogive_pair distance = *(const ogive_pair *)(values + i + 2 * k) - center;
            sums[k] += distance;
            squares[k] += distance * distance;
        }
    for (int k = 0; k < OGIVE_PAIRS; k++) {
        sum += sums[k][0] + sums[k][1];
        square += squares[k][0] + squares[k][1];
    }
    for (; i < count; i++) {
        sum += values[i] - center;
        square += (values[i] - center) * (values[i] - center);
    }
    out[0] = sum, out[1] = square;
}

static ptrdiff_t ogive_count_at_most(const double *values, ptrdiff_t count, double limit) {
    ogive_pair_mask counts[OGIVE_PAIRS] = {{0}};
    ptrdiff_t i = 0, total = 0;
    for (; i + OGIVE_STEP <= count; i += OGIVE_STEP)
        for (int k = 0; k < OGIVE_PAIRS; k++)
            counts[k] -= (ogive_pair_mask)(*(const ogive_pair *)(values + i + 2 * k) <= limit);
    for (int k = 0; k < OGIVE_PAIRS; k++) total += counts[k][0] + counts[k][1];
    for (; i < count; i++) total += values[i] <= limit;
    return total;
}

#endif
