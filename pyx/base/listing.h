/* Lists the few rows of a strip that need a second look. */
#ifndef OGIVE_LISTING_H
#define OGIVE_LISTING_H

#include "base/simd.h"

/* Bit k is set if marks[k] is negative, for 16 marks. */
OGIVE_INLINE uint64_t ogive_signs(const int32_t *marks) {
    const ogive_ints *four = (const ogive_ints *)marks;
#ifdef OGIVE_X86
    return _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32((__m128i)four[0], (__m128i)four[1]),
                                             _mm_packs_epi32((__m128i)four[2], (__m128i)four[3])));
#else
    ogive_ints bits = {0};
    for (int k = 0; k < 4; k++) bits |= four[k] >> 31 & (ogive_ints){1, 2, 4, 8} << 4 * k;
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/* Writes the rows whose mark is negative, in order, and returns how many. It may write one more. */
static inline ptrdiff_t ogive_list_marked(const int32_t *marks, ptrdiff_t count, int32_t *rows) {
    ptrdiff_t start = 0, found = 0;
    for (; start + 64 <= count; start += 64) {
        uint64_t bits = 0;
        for (int k = 0; k < 64; k += 16) bits |= ogive_signs(marks + start + k) << k;
        do { /* in fours, so that the processor can foresee the number of turns */
            for (int k = 0; k < 4; k++, bits &= bits - 1) {
                rows[found] = start + __builtin_ctzll(bits | 1ull << 63);
                found += bits != 0;
            }
        } while (bits);
    }
    for (; start < count; start++) rows[found] = start, found += marks[start] < 0;
    return found;
}

#endif
