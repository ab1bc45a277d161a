/* Columns of few bins are summed under joint codes, which are made a block at a time.
 *
 * Two such columns share one code, and so one addition for each row. The code also deals the rows
 * out among copies of the bins: an addition to the bin that the row before has just changed waits
 * about ten cycles, and with few bins that is the rule. */
#ifndef OGIVE_JOINT_CODES_H
#define OGIVE_JOINT_CODES_H

#include "growing/sums.h"

/* The joint code is (copy * n_first + first) * n_second + second, and fits a byte. A lone column is
 * the first, and `n_second` is then 1. */
typedef struct {
    int n_first, n_second;
    int n_copies; /* 1, 2 or 4; 0 for a column that is summed under its own codes */
} ogive_joint;

OGIVE_INLINE void ogive_join_codes_any(ogive_joint joint, const uint8_t *first,
                                       const uint8_t *second, ptrdiff_t n_rows, uint8_t *out) {
    /* No byte overflows, so a lane of 16 bits computes two codes. */
    typedef uint16_t lanes __attribute__((vector_size(32), aligned(1), may_alias));
    const uint16_t scale = joint.n_second, mask = scale > 1 ? 0xFFFF : 0;
    uint8_t offsets[32];
    for (int i = 0; i < 32; i++) offsets[i] = (i & (joint.n_copies - 1)) * joint.n_first * scale;
    const lanes copies = *(const lanes *)offsets;
    ptrdiff_t i = 0;
    for (; i + 32 <= n_rows; i += 32)
        *(lanes *)(out + i) =
            *(const lanes *)(first + i) * scale + (*(const lanes *)(second + i) & mask) + copies;
    for (; i < n_rows; i++) out[i] = first[i] * scale + (second[i] & mask);
}

/* Adds the joint bins to those of the two columns. */
OGIVE_INLINE void ogive_split_bins(ogive_joint joint, const double *bins, int width, double *first,
                                   double *second) {
    const ptrdiff_t copy_size = joint.n_first * joint.n_second * width;
    for (int i = 0; i < joint.n_first; i++)
        for (int j = 0; j < joint.n_second; j++)
            for (int k = 0; k < width; k += 2, bins += 2) {
                ogive_two sum = *(const ogive_two *)bins;
                for (int copy = 1; copy < joint.n_copies; copy++)
                    sum += *(const ogive_two *)(bins + copy * copy_size);
                *(ogive_two *)(first + i * width + k) += sum;
                if (joint.n_second > 1) *(ogive_two *)(second + j * width + k) += sum;
            }
}

OGIVE_FOR_TIERS(void, ogive_join_codes,
                (ogive_joint joint, const uint8_t *first, const uint8_t *second, ptrdiff_t n_rows,
                 uint8_t *out),
                joint, first, second, n_rows, out)
#define ogive_join_codes(...) OGIVE_CALL(ogive_join_codes, __VA_ARGS__)

#endif
