/* Weighted sums of distances from a center. Every tier adds in the same lanes and the same order. */
#ifndef OGIVE_DEVIATIONS_H
#define OGIVE_DEVIATIONS_H

#include "base/simd.h"

enum { OGIVE_SUM_LANES = 8 };
/* Stretches of this many rows are taken to be finite, until the sums show that one was not. */
enum { OGIVE_TRUSTED = 512 };

/* The weight, the distances and their squares, of the finite values that have weight. */
typedef struct {
    double weight, distances, squares;
} ogive_sums;

#define OGIVE_DEVIATIONS(name, target, N, widen)                                                   \
    typedef double name##_doubles __attribute__((vector_size(8 * N), aligned(8), may_alias));      \
    typedef int64_t name##_mask __attribute__((vector_size(8 * N)));                               \
    target OGIVE_INLINE void name##_add(name##_doubles sums[3][OGIVE_SUM_LANES / N],               \
                                        const void *values, const int wide, const double *weights, \
                                        const int weighted, ptrdiff_t start, ptrdiff_t stop,       \
                                        double center, const int trusting) {                       \
        const name##_doubles zero = {0};                                                           \
        for (ptrdiff_t row = start; row < stop; row += OGIVE_SUM_LANES)                            \
            for (int k = 0; k < OGIVE_SUM_LANES / N; k++) {                                        \
                const ptrdiff_t at = row + N * k;                                                  \
                name##_doubles x, w = zero + 1;                                                    \
                if (wide) x = *(const name##_doubles *)((const double *)values + at);              \
                else x = widen((const float *)values + at);                                        \
                if (weighted) w = *(const name##_doubles *)(weights + at);                         \
                const name##_mask finite = trusting ? ~(name##_mask)zero                           \
                                                    : (name##_mask)(x - x == zero);                \
                const name##_doubles d = (name##_doubles)((name##_mask)(x - center) & finite);     \
                const name##_doubles moment = w * d;                                               \
                sums[0][k] += (name##_doubles)((name##_mask)w & finite);                           \
                sums[1][k] += moment;                                                              \
                sums[2][k] += moment * d;                                                          \
            }                                                                                      \
    }                                                                                              \
    target OGIVE_INLINE ogive_sums name##_of(const void *values, const int wide,                   \
                                             const double *weights, const int weighted,            \
                                             ptrdiff_t count, double center) {                     \
        name##_doubles sums[3][OGIVE_SUM_LANES / N] = {{{0}}}, tried[3][OGIVE_SUM_LANES / N];      \
        ptrdiff_t row = 0;                                                                         \
        for (; row + OGIVE_TRUSTED <= count; row += OGIVE_TRUSTED) {                               \
            memcpy(tried, sums, sizeof sums);                                                      \
            name##_add(tried, values, wide, weights, weighted, row, row + OGIVE_TRUSTED, center, 1);\
            name##_doubles squares = tried[2][0];                                                  \
            double total = 0;                                                                      \
            for (int k = 1; k < OGIVE_SUM_LANES / N; k++) squares += tried[2][k];                  \
            for (int k = 0; k < N; k++) total += squares[k];                                       \
            if (total - total != 0) break;                                                         \
            memcpy(sums, tried, sizeof sums);                                                      \
        }                                                                                          \
        name##_add(sums, values, wide, weights, weighted, row, count, center, 0);                  \
        double lanes[3][OGIVE_SUM_LANES], totals[3] = {0};                                         \
        memcpy(lanes, sums, sizeof lanes);                                                         \
        for (int k = 0; k < OGIVE_SUM_LANES; k++)                                                  \
            for (int i = 0; i < 3; i++) totals[i] += lanes[i][k];                                  \
        return (ogive_sums){totals[0], totals[1], totals[2]};                                      \
    }                                                                                              \
    target static ogive_sums name(const void *values, int wide, const double *weights,             \
                                  ptrdiff_t count, double center) {                                \
        if (weights)                                                                               \
            return wide ? name##_of(values, 1, weights, 1, count, center)                          \
                        : name##_of(values, 0, weights, 1, count, center);                         \
        return wide ? name##_of(values, 1, weights, 0, count, center)                              \
                    : name##_of(values, 0, weights, 0, count, center);                             \
    }

#define OGIVE_WIDEN_2(floats) (ogive_deviations_portable_doubles){(floats)[0], (floats)[1]}
OGIVE_DEVIATIONS(ogive_deviations_portable, , 2, OGIVE_WIDEN_2)
#ifdef OGIVE_X86
#define OGIVE_WIDEN_4(floats) _mm256_cvtps_pd(_mm_loadu_ps(floats))
#define OGIVE_WIDEN_8(floats) _mm512_cvtps_pd(_mm256_loadu_ps(floats))
OGIVE_DEVIATIONS(ogive_deviations_avx2, OGIVE_TARGET_AVX2, 4, OGIVE_WIDEN_4)
OGIVE_DEVIATIONS(ogive_deviations_avx512, OGIVE_TARGET_AVX512, 8, OGIVE_WIDEN_8)
#endif

/* `values` are float64 if `wide`, and else float32. Null weights are all 1. */
static ogive_sums ogive_deviations(int tier, const void *values, int wide, const double *weights,
                                   ptrdiff_t count, double center) {
    const ptrdiff_t whole = count - count % OGIVE_SUM_LANES;
    ogive_sums (*kernel)(const void *, int, const double *, ptrdiff_t, double);
    kernel = ogive_deviations_portable;
#ifdef OGIVE_X86
    if (tier != OGIVE_PORTABLE)
        kernel = tier == OGIVE_AVX2 ? ogive_deviations_avx2 : ogive_deviations_avx512;
#endif
    ogive_sums sums = kernel(values, wide, weights, whole, center);
    for (ptrdiff_t row = whole; row < count; row++) {
        const double x = wide ? ((const double *)values)[row] : ((const float *)values)[row];
        const double w = weights ? weights[row] : 1, d = x - center;
        if (x - x == 0) sums.weight += w, sums.distances += w * d, sums.squares += w * d * d;
    }
    return sums;
}

#endif
