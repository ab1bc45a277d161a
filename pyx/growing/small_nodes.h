/* A node with far fewer rows than a column has bins keeps no histogram. Clearing, subtracting and
 * scanning its empty bins would cost more than going back to its rows for each column. */
#ifndef OGIVE_SMALL_NODES_H
#define OGIVE_SMALL_NODES_H

#include "growing/sums.h"

enum { OGIVE_SMALL_ROWS = 63 }; /* one less than a multiple of 32 */

typedef struct {
    ptrdiff_t n_rows;
    int wide_codes;
    ptrdiff_t offsets[OGIVE_SMALL_ROWS]; /* of each row's code, in bytes from a column's start */
    ogive_sums sums[OGIVE_SMALL_ROWS];
} ogive_small_node;

OGIVE_INLINE size_t ogive_small_code(const ogive_small_node *node, const char *codes, ptrdiff_t i,
                                     int wide_codes) {
    return ogive_code(codes + node->offsets[i], 0, wide_codes);
}

OGIVE_INLINE void ogive_add_to_bin(double *bins, size_t bin, int width, const ogive_sums *sums,
                                   double sign) {
    if (width == 2) ((ogive_two *)bins)[bin] += sign * *(const ogive_two *)sums;
    else ((ogive_four *)bins)[bin] += sign * *(const ogive_four *)sums;
}

/* Adds the node's rows, times 1 or -1, to a histogram that has a bin for every code. */
OGIVE_INLINE void ogive_add_small_any(const ogive_small_node *node, const char *codes, double *bins,
                                      int width, double sign) {
    const int wide_codes = node->wide_codes;
    for (ptrdiff_t i = 0, n_rows = node->n_rows; i < n_rows; i++)
        ogive_add_to_bin(bins, ogive_small_code(node, codes, i, wide_codes), width, node->sums + i,
                         sign);
}

/* Sets each key's rank, which is the count of lower keys, two vectors at a time. */
#define OGIVE_RANK_KEYS(n_lanes)                                                                \
    for (ptrdiff_t first = 0; first <= n_rows; first += 2 * n_lanes) {                          \
        typedef int16_t lanes __attribute__((vector_size(2 * n_lanes), aligned(2), may_alias)); \
        const lanes *own = (const lanes *)(keys + first), some = own[0], others = own[1];       \
        lanes counts[2] = {{0}, {0}}, *out = (lanes *)(ranks + first);                          \
        for (ptrdiff_t i = 0; i < n_rows; i++)                                                  \
            counts[0] -= some > keys[i], counts[1] -= others > keys[i];                         \
        out[0] = counts[0], out[1] = counts[1];                                                 \
    }

/* Makes a histogram with one bin for each row, and returns the number of the missing values' bin.
 * A row goes to the bin whose number is the count of lower codes, so ties leave some bins empty. */
OGIVE_INLINE int ogive_compress_any(const ogive_small_node *node, const char *codes,
                                    uint16_t missing_code, double *bins, int width,
                                    uint16_t *bin_codes, int tier) {
    const ptrdiff_t n_rows = node->n_rows;
    const int wide_codes = node->wide_codes;
    /* Codes as signed numbers of the same order, which vectors can compare. */
    int16_t keys[OGIVE_SMALL_ROWS + 1] = {0}, ranks[OGIVE_SMALL_ROWS + 1];
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < n_rows; i++)
        keys[i] = ogive_small_code(node, codes, i, wide_codes) ^ 0x8000;
    keys[n_rows] = missing_code ^ 0x8000;
    memset(bins, 0, (n_rows + 1) * width * sizeof(double));
    if (tier >= OGIVE_AVX2) OGIVE_RANK_KEYS(16)
    else OGIVE_RANK_KEYS(8)
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        const size_t rank = (uint16_t)ranks[i];
        ogive_add_to_bin(bins, rank, width, node->sums + i, 1);
        bin_codes[rank] = keys[i] ^ 0x8000;
    }
    return ranks[n_rows];
}

OGIVE_FOR_TIERS(void, ogive_add_small,
                (const ogive_small_node *node, const char *codes, double *bins, int width,
                 double sign),
                node, codes, bins, width, sign)
OGIVE_FOR_TIERS(int, ogive_compress,
                (const ogive_small_node *node, const char *codes, uint16_t missing_code,
                 double *bins, int width, uint16_t *bin_codes),
                node, codes, missing_code, bins, width, bin_codes, tier)
#define ogive_add_small(...) OGIVE_CALL(ogive_add_small, __VA_ARGS__)
#define ogive_compress(...) OGIVE_CALL(ogive_compress, __VA_ARGS__)

#endif
