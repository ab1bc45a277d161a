/* Takes a tile of rows through a tree, with a byte for each row. See coded_trees.pyx. */
#ifndef OGIVE_CODED_TREES_H
#define OGIVE_CODED_TREES_H

#include "base/simd.h"

#define OGIVE_TILE_ROWS 256
#define OGIVE_EIGHT _Pragma("GCC unroll 8") for (int k = 0; k < 8; k++)

/* Mirrored by SPLIT in _boosting/model/coded_trees.py. `node`, `left` and `threshold` hold their
   byte four times, since spreading 32 bits over a vector is a plain load. */
typedef struct {
    int32_t input; /* its place in the tile, which is [inputs, OGIVE_TILE_ROWS] */
    int32_t set;   /* -1 for a split by threshold */
    uint32_t node, left, threshold;
} ogive_split;

typedef int8_t ogive_bytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint8_t ogive_unsigned_bytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t ogive_words __attribute__((vector_size(16)));

/* Only for splits by threshold. */
static void ogive_route_portable(const ogive_split *splits, ptrdiff_t n_splits, const int8_t *tile,
                                 uint8_t *leaves) {
    for (int first = 0; first < OGIVE_TILE_ROWS; first += 8 * 16) {
        ogive_unsigned_bytes nodes[8] = {{0}};
        for (const ogive_split *split = splits; split < splits + n_splits; split++) {
            const ogive_bytes *codes =
                (const ogive_bytes *)(tile + (ptrdiff_t)split->input * OGIVE_TILE_ROWS + first);
            const ogive_bytes threshold = (ogive_bytes)((ogive_words){0} + split->threshold);
            const ogive_unsigned_bytes node = (ogive_unsigned_bytes)((ogive_words){0} + split->node);
            const ogive_unsigned_bytes to_left =
                (ogive_unsigned_bytes)((ogive_words){0} + split->left) - node;
            /* A comparison gives -1 where it holds. */
            OGIVE_EIGHT nodes[k] += (to_left - (ogive_unsigned_bytes)(codes[k] > threshold)) &
                                    (ogive_unsigned_bytes)(nodes[k] == node);
        }
        OGIVE_EIGHT ((ogive_unsigned_bytes *)(leaves + first))[k] = nodes[k];
    }
}

#ifdef OGIVE_X86
/* -1 for the codes that are in a set. Code c is bit c / 16 % 8 of byte c / 128 * 16 + c % 16. */
OGIVE_TARGET_AVX2 OGIVE_INLINE __m256i ogive_are_members(const uint8_t *set, __m256i codes) {
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set));
    const __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set + 1));
    /* A shuffle gives 0 where the index has its top bit set, so only one half answers. */
    const __m256i byte = _mm256_shuffle_epi8(low, codes) |
                         _mm256_shuffle_epi8(high, codes ^ _mm256_set1_epi8(-128));
    const __m256i bit = _mm256_shuffle_epi8(_mm256_set1_epi64x((int64_t)0x8040201008040201),
                                            _mm256_srli_epi16(codes, 4) & _mm256_set1_epi8(7));
    return _mm256_cmpeq_epi8(byte & bit, bit);
}

OGIVE_TARGET_AVX2 OGIVE_INLINE __m256i ogive_descend(__m256i nodes, const ogive_split *split,
                                                     __m256i goes_right) {
    return _mm256_blendv_epi8(nodes, _mm256_sub_epi8(_mm256_set1_epi32(split->left), goes_right),
                              _mm256_cmpeq_epi8(nodes, _mm256_set1_epi32(split->node)));
}

OGIVE_TARGET_AVX2 static void ogive_route_avx2(const ogive_split *splits, ptrdiff_t n_splits,
                                               const uint8_t *sets, const int8_t *tile,
                                               uint8_t *leaves) {
    __m256i nodes[8] = {{0}};
    for (const ogive_split *split = splits; split < splits + n_splits; split++) {
        const __m256i *codes = (const __m256i *)(tile + (ptrdiff_t)split->input * OGIVE_TILE_ROWS);
        if (__builtin_expect(split->set < 0, 1)) {
            const __m256i threshold = _mm256_set1_epi32(split->threshold);
            OGIVE_EIGHT nodes[k] = ogive_descend(
                nodes[k], split, _mm256_cmpgt_epi8(_mm256_loadu_si256(codes + k), threshold));
        } else {
            /* Without this barrier gcc hoists what the branches share, and runs out of registers. */
            __asm__ volatile("" ::: "memory");
            const uint8_t *set = sets + 32 * (ptrdiff_t)split->set;
            OGIVE_EIGHT nodes[k] = ogive_descend(
                nodes[k], split, ogive_are_members(set, _mm256_loadu_si256(codes + k)));
        }
    }
    OGIVE_EIGHT _mm256_storeu_si256((__m256i *)leaves + k, nodes[k]);
}
#else
#define ogive_route_avx2(...) ((void)0)
#endif

#endif
