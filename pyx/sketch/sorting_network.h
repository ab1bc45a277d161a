/* Sorts several short runs side by side, one in each lane, by Batcher's merge exchange.
 * It needs only minima and maxima of whole vectors, and has no branch on a value. */
#ifndef OGIVE_SORTING_NETWORK_H
#define OGIVE_SORTING_NETWORK_H

#include <math.h>

#include "base/simd.h"

enum { OGIVE_RUNS = 8, OGIVE_LONGEST_RUN = 1024 };

OGIVE_INLINE void ogive_exchange_portable(double *restrict low, double *restrict high) {
    for (int lane = 0; lane < OGIVE_RUNS; lane++) {
        const double a = low[lane], b = high[lane];
        low[lane] = a < b ? a : b, high[lane] = b < a ? a : b;
    }
}

/* A pass compares each row whose index has `bit` equal to `wanted` with the row `apart` later. */
#define OGIVE_NETWORK(name, target, exchange)                                                      \
    target static void name(double (*rows)[OGIVE_RUNS], ptrdiff_t count) {                         \
        ptrdiff_t top = 1;                                                                         \
        while (2 * top < count) top *= 2;                                                          \
        for (ptrdiff_t bit = top; bit; bit /= 2)                                                   \
            for (ptrdiff_t span = 2 * top; span > bit; span /= 2) {                                \
                const ptrdiff_t wanted = span > top ? 0 : bit, apart = wanted ? span - bit : bit;  \
                for (ptrdiff_t i = 0; i + wanted + apart < count; i = (i + bit + 1) & ~bit)        \
                    exchange(rows[i + wanted], rows[i + wanted + apart]);                          \
            }                                                                                      \
    }

OGIVE_NETWORK(ogive_network_portable, , ogive_exchange_portable)

#ifdef OGIVE_X86
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_exchange_avx2(double *low, double *high) {
    for (int lane = 0; lane < OGIVE_RUNS; lane += 4) {
        const __m256d a = _mm256_load_pd(low + lane), b = _mm256_load_pd(high + lane);
        _mm256_store_pd(low + lane, _mm256_min_pd(a, b));
        _mm256_store_pd(high + lane, _mm256_max_pd(a, b));
    }
}

OGIVE_NETWORK(ogive_network_avx2, OGIVE_TARGET_AVX2, ogive_exchange_avx2)
#endif

/* Sorts each of OGIVE_RUNS runs in place. They hold no NaN, and -0.0 becomes 0.0. */
static void ogive_sort_runs(int tier, double *const *runs, const ptrdiff_t *sizes) {
    double rows[OGIVE_LONGEST_RUN][OGIVE_RUNS] __attribute__((aligned(64)));
    ptrdiff_t count = 0;
    for (int lane = 0; lane < OGIVE_RUNS; lane++) count = sizes[lane] > count ? sizes[lane] : count;
    for (int lane = 0; lane < OGIVE_RUNS; lane++) {
        for (ptrdiff_t i = 0; i < sizes[lane]; i++) rows[i][lane] = runs[lane][i] + 0.0;
        for (ptrdiff_t i = sizes[lane]; i < count; i++) rows[i][lane] = INFINITY;
    }
    void (*network)(double (*)[OGIVE_RUNS], ptrdiff_t) = ogive_network_portable;
#ifdef OGIVE_X86
    if (tier != OGIVE_PORTABLE) network = ogive_network_avx2;
#endif
    network(rows, count);
    for (int lane = 0; lane < OGIVE_RUNS; lane++)
        for (ptrdiff_t i = 0; i < sizes[lane]; i++) runs[lane][i] = rows[i][lane];
}

#endif
