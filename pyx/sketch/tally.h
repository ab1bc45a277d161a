/* Adds each row's weight to its slot. The order of additions is the same on every processor. */
#ifndef OGIVE_TALLY_H
#define OGIVE_TALLY_H

#include "base/simd.h"

enum { OGIVE_LANES = 4, OGIVE_RUN = 16 };
enum { OGIVE_FEW_SLOTS = 512 }; /* up to here, repeats are common and the tallies get lanes */

OGIVE_INLINE int ogive_is_run(const int32_t *slots) {
    const ogive_ints *four = (const ogive_ints *)slots;
    ogive_ints differing = (four[0] ^ slots[0]) | (four[1] ^ slots[0]) | (four[2] ^ slots[0]) |
                           (four[3] ^ slots[0]);
    uint64_t halves[2];
    memcpy(halves, &differing, 16);
    return !(halves[0] | halves[1]);
}

/* How many float64 the tallies take. */
OGIVE_INLINE ptrdiff_t ogive_tally_room(ptrdiff_t n_slots) {
    return n_slots <= OGIVE_FEW_SLOTS ? OGIVE_LANES * n_slots : n_slots;
}

/* An addition waits for the last one to the same slot. So a run of one slot, as sorted rows give,
   is summed in registers; and rows take turns among copies of the tallies, `lane_stride` apart. */
OGIVE_INLINE void ogive_add_in_lanes(const int32_t *slots, const double *weights, ptrdiff_t step,
                                     ptrdiff_t count, double *tallies, ptrdiff_t lane_stride) {
    double *lanes[OGIVE_LANES];
    for (int k = 0; k < OGIVE_LANES; k++) {
        lanes[k] = tallies + k * lane_stride;
        __asm__("" : "+r"(lanes[k])); /* or gcc recomputes each lane's address for every row */
    }
    for (; count >= OGIVE_RUN; count -= OGIVE_RUN, slots += OGIVE_RUN, weights += step * OGIVE_RUN) {
        if ((lane_stride || slots[0] == slots[OGIVE_RUN - 1]) && ogive_is_run(slots)) {
            double sums[4];
            for (int k = 0; k < 4; k++)
                sums[k] = (weights[step * k] + weights[step * (k + 4)]) +
                          (weights[step * (k + 8)] + weights[step * (k + 12)]);
            tallies[slots[0]] += (sums[0] + sums[2]) + (sums[1] + sums[3]);
        } else {
            for (int k = 0; k < OGIVE_RUN; k++) lanes[k % OGIVE_LANES][slots[k]] += weights[step * k];
        }
    }
    for (ptrdiff_t k = 0; k < count; k++) tallies[slots[k]] += weights[step * k];
}

/* Null weights are all 1. */
static __attribute__((noinline)) void ogive_add_weights(const int32_t *slots, const double *weights,
                                                        ptrdiff_t count, double *tallies,
                                                        ptrdiff_t n_slots) {
    const double one = 1;
    const ptrdiff_t lane_stride = n_slots <= OGIVE_FEW_SLOTS ? n_slots : 0;
    if (!weights) ogive_add_in_lanes(slots, &one, 0, count, tallies, lane_stride);
    else if (lane_stride) ogive_add_in_lanes(slots, weights, 1, count, tallies, lane_stride);
    else ogive_add_in_lanes(slots, weights, 1, count, tallies, 0);
}

/* Leaves each slot's whole weight in the first lane. */
static inline void ogive_join_lanes(double *tallies, ptrdiff_t n_slots) {
    for (ptrdiff_t lane = n_slots; lane < ogive_tally_room(n_slots); lane += n_slots)
        for (ptrdiff_t slot = 0; slot < n_slots; slot++) tallies[slot] += tallies[lane + slot];
}

#endif
