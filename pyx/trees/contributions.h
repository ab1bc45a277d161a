/* The arithmetic of one split, for four rows at a time. contributions.pyx derives it. */
#ifndef OGIVE_CONTRIBUTIONS_H
#define OGIVE_CONTRIBUTIONS_H

#include "base/simd.h"

#define OGIVE_LANES 4

typedef double ogive_lanes __attribute__((vector_size(8 * OGIVE_LANES), aligned(8), may_alias));
typedef int64_t ogive_masks __attribute__((vector_size(8 * OGIVE_LANES), aligned(8), may_alias));

/* Vector i of an array of doubles. Arrays with a value for each point are [vectors, points, lanes]. */
#define OGIVE_AT(array, i) (((ogive_lanes *)(array))[i])

/* Fills each child's `agrees`, and the split's `pulls`. */
OGIVE_INLINE void ogive_compare(ptrdiff_t n_vectors, const double *values, double threshold,
                                double share, const double *agrees, double *left, double *right,
                                double *pulls) {
    for (ptrdiff_t v = 0; v < n_vectors; v++) {
        const ogive_lanes before = OGIVE_AT(agrees, v);
        const ogive_masks goes_left = (ogive_masks)(OGIVE_AT(values, v) <= threshold);
        const ogive_lanes after = (ogive_lanes)(goes_left & (ogive_masks)before);
        OGIVE_AT(left, v) = after;
        OGIVE_AT(right, v) = before - after;
        OGIVE_AT(pulls, v) = after - share * before;
    }
}

/* Divides the chance of reaching a split between its children. */
OGIVE_INLINE void ogive_pass_down(ptrdiff_t n_vectors, int n_points, double share,
                                  const double *restrict known, const double *pulls,
                                  const double *reach, double *left, double *right) {
    for (ptrdiff_t v = 0; v < n_vectors; v++) {
        const ogive_lanes pull = OGIVE_AT(pulls, v);
        for (ptrdiff_t q = 0, i = v * n_points; q < n_points; q++, i++) {
            const ogive_lanes both = OGIVE_AT(reach, i);
            const ogive_lanes first = both * (share + pull * known[q]);
            OGIVE_AT(left, i) = first;
            OGIVE_AT(right, i) = both - first;
        }
    }
}

/* Adds a split's term to `sums`, and replaces the chance of reaching it, in `own`, by its expected
   value. A child that is a leaf has one value, and any other one for each row and point. */
OGIVE_INLINE void ogive_pass_up(ptrdiff_t n_vectors, int n_points, double share,
                                const double *restrict known, const double *restrict slopes,
                                const double *pulls, const double *left, int is_left_leaf,
                                const double *right, int is_right_leaf, double *own, double *sums) {
    const ogive_lanes left_leaf = {*left, *left, *left, *left};
    const ogive_lanes right_leaf = {*right, *right, *right, *right};
    for (ptrdiff_t v = 0; v < n_vectors; v++) {
        const ogive_lanes pull = OGIVE_AT(pulls, v);
        ogive_lanes integral = {0};
        for (ptrdiff_t q = 0, i = v * n_points; q < n_points; q++, i++) {
            ogive_lanes first = left_leaf, second = right_leaf;
            if (!is_left_leaf) first = OGIVE_AT(left, i);
            if (!is_right_leaf) second = OGIVE_AT(right, i);
            const ogive_lanes gap = first - second;
            const ogive_lanes term = OGIVE_AT(own, i) * (slopes[q] * gap);
            if (q) integral += term;
            else integral = term;
            OGIVE_AT(own, i) = (second + share * gap) + pull * (known[q] * gap);
        }
        OGIVE_AT(sums, v) += pull * integral;
    }
}

#endif
