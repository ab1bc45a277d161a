/* The inner loops over rows' (gradient, hessian) pairs and their leaves. */
#ifndef OGIVE_LEAVES_H
#define OGIVE_LEAVES_H

#include <stddef.h>
#include <stdint.h>

typedef double ogive_leaf_pair __attribute__((vector_size(16), aligned(8), may_alias));

/* These loops read a group of rows before they write, so that fewer loads wait for stores. */
#define OGIVE_LEAF_GROUP 8

/* Rows take turns among four copies of the sums, `lane_stride` pairs apart. Neighbouring rows often
 * share a leaf, and would otherwise wait for each other's additions. */
static inline void ogive_add_pairs(const uint32_t *leaves, const void *rows, ptrdiff_t count,
                                   void *lanes, ptrdiff_t lane_stride) {
    const ogive_leaf_pair *pairs = (const ogive_leaf_pair *)rows;
    ogive_leaf_pair *sums = (ogive_leaf_pair *)lanes;
    ptrdiff_t i = 0;
    for (; i + OGIVE_LEAF_GROUP <= count; i += OGIVE_LEAF_GROUP) {
        ogive_leaf_pair *targets[OGIVE_LEAF_GROUP], totals[4];
        for (int k = 0; k < OGIVE_LEAF_GROUP; k++)
            targets[k] = sums + k % 4 * lane_stride + leaves[i + k];
        if (!lane_stride) {
            for (int k = 0; k < OGIVE_LEAF_GROUP; k++) *targets[k] += pairs[i + k];
            continue;
        }
        for (int half = 0; half < OGIVE_LEAF_GROUP; half += 4) {
            for (int k = 0; k < 4; k++) totals[k] = *targets[half + k] + pairs[i + half + k];
            for (int k = 0; k < 4; k++) *targets[half + k] = totals[k];
        }
    }
    for (; i < count; i++) sums[leaves[i]] += pairs[i];
}

/* Moves each gradient by its hessian times its leaf's step. */
static inline void ogive_follow_steps(const uint32_t *leaves, const double *steps, void *rows,
                                      ptrdiff_t count) {
    double *pairs = (double *)rows;
    ptrdiff_t i = 0;
    for (; i + OGIVE_LEAF_GROUP <= count; i += OGIVE_LEAF_GROUP) {
        double moved[OGIVE_LEAF_GROUP];
        for (int k = 0; k < OGIVE_LEAF_GROUP; k++)
            moved[k] = pairs[2 * (i + k)] + pairs[2 * (i + k) + 1] * steps[leaves[i + k]];
        for (int k = 0; k < OGIVE_LEAF_GROUP; k++) pairs[2 * (i + k)] = moved[k];
    }
    for (; i < count; i++) pairs[2 * i] += pairs[2 * i + 1] * steps[leaves[i]];
}

#endif
