/* Skips the cuts of a column that cannot beat the best split so far, four at a time.
 *
 * Let one child have the gradient g and, with the penalty l2, the hessian L; and the other child
 * G - g and R. With S = L + R and m = G / S, their scores add up to
 *     G^2 / S + S (g - m L)^2 / (L R).
 * So a cut can reach a given score only if (g - m L)^2 > threshold * L * R: no division is needed.
 * The test is the same for either child, so the bins are summed from both ends at once. l1 and
 * constraints only lower a score: where they apply, the cuts that pass take a second test. */
#ifndef OGIVE_CUTS_H
#define OGIVE_CUTS_H

#include "growing/sums.h"

/* What the second test knows. */
typedef struct {
    double gradient, hessian; /* the node's */
    double l1, low, high;     /* the bounds on a step are finite */
    double direction, score;  /* that the two children must reach */
} ogive_limits;

typedef struct {
    const double *bins;
    int width;
    ptrdiff_t low, high;    /* the cuts still to try are those between these two bins */
    ogive_sums left, right; /* of all below `low`, and of all above `high`, without the squares */
    double mean, threshold, l2;
    double most; /* R plus the other child's hessian; a little less, to allow for rounding */
    const ogive_limits *limits; /* NULL if there is no second test */
} ogive_scan;

/* Moves on by `count` bins from each end, to the given gradients and hessians. */
OGIVE_INLINE void ogive_advance(ogive_scan *s, ptrdiff_t count, ogive_two left, ogive_two right) {
    *(ogive_two *)&s->left = left;
    *(ogive_two *)&s->right = right;
    for (ptrdiff_t i = 0; s->width == 4 && i < count; i++) {
        s->left.rows += s->bins[4 * (s->low + i) + 2];
        s->right.rows += s->bins[4 * (s->high - i) + 2];
    }
    s->low += count;
    s->high -= count;
}

typedef int64_t ogive_four_bits __attribute__((vector_size(32)));
#define OGIVE_ABOVE_0(x) (0.5 * ((x) + (ogive_four)((ogive_four_bits)(x) & INT64_MAX)))

/* Takes the sums of two left children and then two right ones. Sets each cut's margin below 0 if it
 * cannot reach the score. A child whose gradient l1 leaves a pull p scores (p^2 - e^2) / L, where e
 * is how far p lies outside L times the bounds. */
OGIVE_INLINE void ogive_test_limits(const ogive_scan *s, const ogive_four *g, const ogive_four *h,
                                    ogive_four *margins) {
    const ogive_limits *limits = s->limits;
    const ogive_four gradients[2] = {*g, limits->gradient - *g};
    const ogive_four scales[2] = {*h + s->l2, limits->hessian - *h + s->l2};
    ogive_four pulls[2], squares[2];
    for (int k = 0; k < 2; k++) {
        pulls[k] = OGIVE_ABOVE_0(-limits->l1 - gradients[k]) -
                   OGIVE_ABOVE_0(gradients[k] - limits->l1);
        const ogive_four excess = OGIVE_ABOVE_0(pulls[k] - limits->high * scales[k]) +
                                  OGIVE_ABOVE_0(limits->low * scales[k] - pulls[k]);
        squares[k] = pulls[k] * pulls[k] * (1 + 1e-13) - excess * excess * (1 - 1e-13);
    }
    const ogive_four rises = (pulls[1] * scales[0] - pulls[0] * scales[1]) *
                             ((ogive_four){1, 1, -1, -1} * limits->direction) + 0.0;
    const ogive_four surplus =
        squares[0] * scales[1] + squares[1] * scales[0] - limits->score * scales[0] * scales[1];
    *margins = (ogive_four)((ogive_four_bits)surplus | ((ogive_four_bits)rises & INT64_MIN));
}

OGIVE_INLINE int ogive_test_two(const ogive_scan *s, ogive_two first, ogive_two second) {
    const ogive_two g = {first[0], second[0]}, h = {first[1], second[1]};
    const ogive_two scale = h + s->l2, excess = g - s->mean * scale;
    const __auto_type passes = excess * excess > s->threshold * scale * (s->most - h);
    return (passes[0] & 1) | (passes[1] & 2);
}

static int ogive_skip_cuts_portable(ogive_scan *s) {
    const ogive_two *low = (const ogive_two *)(s->bins + s->width * s->low);
    const ogive_two *high = (const ogive_two *)(s->bins + s->width * s->high);
    const ptrdiff_t next = s->width / 2;
    ogive_two left = *(ogive_two *)&s->left, right = *(ogive_two *)&s->right;
    for (ptrdiff_t count = 0; low < high; low += 2 * next, high -= 2 * next, count += 2) {
        const ogive_two to_left = left + (low[0] + low[next]);
        const ogive_two to_right = right + (high[0] + high[-next]);
        const ogive_two near_left = left + low[0], near_right = right + high[0];
        int flags = ogive_test_two(s, near_left, to_left);
        flags |= ogive_test_two(s, near_right, to_right) << 2;
        if (flags && s->limits) {
            const ogive_four g = {near_left[0], to_left[0], near_right[0], to_right[0]};
            const ogive_four h = {near_left[1], to_left[1], near_right[1], to_right[1]};
            ogive_four margins;
            ogive_test_limits(s, &g, &h, &margins);
            for (int k = 0; k < 4; k++) flags &= ~((((ogive_four_bits)margins)[k] < 0) << k);
        }
        if (flags) return ogive_advance(s, count, left, right), flags;
        left = to_left, right = to_right;
    }
    return 0;
}

#ifdef OGIVE_X86
OGIVE_TARGET_AVX2 static int ogive_skip_cuts_avx2(ogive_scan *s) {
    const ptrdiff_t next = s->width;
    const double *low = s->bins + next * s->low, *high = s->bins + next * s->high;
    const double mean = s->mean, threshold = s->threshold, l2 = s->l2, most = s->most;
    __m256d ends = _mm256_loadu2_m128d(&s->right.gradient, &s->left.gradient);
    for (ptrdiff_t count = 0; low < high; low += 2 * next, high -= 2 * next, count += 2) {
        const __m256d outer = _mm256_loadu2_m128d(high, low);
        const __m256d inner = _mm256_loadu2_m128d(high - next, low + next);
        const __m256d first = ends + outer, second = ends + (outer + inner);
        const __m256d g = _mm256_unpacklo_pd(first, second), h = _mm256_unpackhi_pd(first, second);
        const __m256d scale = h + l2, excess = g - mean * scale;
        int flags = _mm256_movemask_pd(
            _mm256_cmp_pd(excess * excess, threshold * scale * (most - h), _CMP_GT_OQ));
        if (__builtin_expect(flags, 0) && s->limits) {
            ogive_four gradients = g, hessians = h, margins;
            ogive_test_limits(s, &gradients, &hessians, &margins);
            flags &= ~_mm256_movemask_pd(margins);
        }
        if (flags) {
            ogive_advance(s, count, _mm256_castpd256_pd128(ends), _mm256_extractf128_pd(ends, 1));
            return flags;
        }
        ends = second;
    }
    return 0;
}
#else
#define ogive_skip_cuts_avx2 ogive_skip_cuts_portable
#endif

/* Stops before the next four cuts of which some pass the test, and returns a flag for each: 1 and 2
 * for one and two more bins on the left, and 4 and 8 on the right. Returns 0 at the end. */
#define ogive_skip_cuts(tier, scan) OGIVE_CALL(ogive_skip_cuts, tier, scan)

#endif
