/* Splits a list of rows in two by their codes, keeping the order on both sides. */
#ifndef OGIVE_PARTITION_H
#define OGIVE_PARTITION_H

#include "growing/sums.h"

/* A code goes right if 0 <= code - lowest < count: one unsigned comparison, missing or not.
 * So does one whose bit is set among any `members`. */
typedef struct {
    const void *codes;
    int wide;
    size_t lowest, count;
    const uint8_t *members;
} ogive_rule;

OGIVE_INLINE int ogive_goes_right(ogive_rule rule, size_t row) {
    size_t code = ogive_code(rule.codes, row, rule.wide);
    int is_member = rule.members ? rule.members[code / 8] >> code % 8 & 1 : 0;
    return (code - rule.lowest < rule.count) | is_member;
}

/* Go on from row i, with `n_right` rows already in `spare`. Return how many went left. */
OGIVE_INLINE ptrdiff_t ogive_divide_rest(ogive_rule rule, uint16_t *rows, ptrdiff_t count,
                                         uint16_t *spare, ptrdiff_t i, ptrdiff_t n_right) {
    for (; i < count; i++) {
        uint16_t row = rows[i];
        rows[i - n_right] = spare[n_right] = row; /* writing both spares an unpredictable branch */
        n_right += ogive_goes_right(rule, row);
    }
    memcpy(rows + count - n_right, spare, 2 * n_right);
    return count - n_right;
}

/* For each set of eight flags, the byte shuffle that brings the flagged rows to the front. */
static uint16_t ogive_packings[256][8] __attribute__((aligned(16)));

static void ogive_prepare_packings(void) {
    for (int flags = 0; flags < 256; flags++)
        for (int lane = 0, count = 0; lane < 8; lane++)
            if (flags >> lane & 1) ogive_packings[flags][count++] = 0x0100 + 0x0202 * lane;
}

#ifdef OGIVE_X86
OGIVE_TARGET_AVX2 OGIVE_INLINE ptrdiff_t ogive_divide_eights(ogive_rule rule, uint16_t *rows,
                                                             ptrdiff_t count, uint16_t *spare,
                                                             int wide) {
    typedef uint16_t eight __attribute__((vector_size(16)));
    const __m128i *packings = (const __m128i *)ogive_packings;
    ptrdiff_t i = 0, n_right = 0;
    for (; i + 8 <= count; i += 8) {
        eight codes = {0};
        for (int lane = 0; lane < 8; lane++)
            codes[lane] = ogive_code(rule.codes, rows[i + lane], wide);
        __m128i right = (__m128i)(codes - (uint16_t)rule.lowest < (uint16_t)rule.count);
        int flags = _mm_movemask_epi8(_mm_packs_epi16(right, _mm_setzero_si128()));
        __m128i these = _mm_loadu_si128((const __m128i *)(rows + i));
        _mm_storeu_si128((__m128i *)(spare + n_right), _mm_shuffle_epi8(these, packings[flags]));
        _mm_storeu_si128((__m128i *)(rows + i - n_right),
                         _mm_shuffle_epi8(these, packings[flags ^ 255]));
        n_right += __builtin_popcount(flags);
    }
    return ogive_divide_rest(rule, rows, count, spare, i, n_right);
}

OGIVE_TARGET_AVX2 static ptrdiff_t ogive_divide_avx2(ogive_rule rule, uint16_t *rows,
                                                     ptrdiff_t count, uint16_t *spare) {
    return rule.wide ? ogive_divide_eights(rule, rows, count, spare, 1)
                     : ogive_divide_eights(rule, rows, count, spare, 0);
}
#endif

static ptrdiff_t ogive_divide(ogive_rule rule, uint16_t *rows, ptrdiff_t count, uint16_t *spare,
                              int tier) {
#ifdef OGIVE_X86
    if (tier >= OGIVE_AVX2 && !rule.members) return ogive_divide_avx2(rule, rows, count, spare);
#endif
    return ogive_divide_rest(rule, rows, count, spare, 0, 0);
}

#endif
