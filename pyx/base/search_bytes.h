/* AVX2 searches into byte codes, none of which is above `missing`. Each takes a multiple of 32 values,
   and meanwhile fetches as much memory as they take from `coming`. */
#ifndef OGIVE_SEARCH_BYTES_H
#define OGIVE_SEARCH_BYTES_H

#include "base/search_avx2.h"

#ifdef OGIVE_X86
#define OGIVE_FOUR _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++)

/* NaN's code is negative, and becomes `missing`. */
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_store_bytes(const __m256i codes[4], uint8_t missing,
                                                      uint8_t *out) {
    __m256i words[2];
    for (int k = 0; k < 2; k++)
        words[k] = _mm256_min_epu16(_mm256_packs_epi32(codes[2 * k], codes[2 * k + 1]),
                                    _mm256_set1_epi16(missing));
    _mm256_storeu_si256((__m256i *)out,
                        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words[0], words[1]),
                                                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

/* Under 16 float32 edges make a tree whose levels each fit a register. */
OGIVE_TARGET_AVX2 static void ogive_search_few_avx2(const float *edges, ptrdiff_t n_edges,
                                                    const float *values, ptrdiff_t count,
                                                    uint8_t missing, uint8_t *out,
                                                    const char *coming) {
    __m256 levels[4];
    for (int level = 0; level < 4; level++)
        for (int node = 0; node < 8; node++) {
            const int rank = (2 * node + 1) * (8 >> level) - 1;
            levels[level][node] = rank < n_edges ? edges[rank] : __builtin_nanf("");
        }
    const __m256 root = _mm256_set1_ps(levels[0][0]);
    for (ptrdiff_t i = 0; i < count; i += 32) {
        __m256i codes[4];
        for (int line = 0; line < 128; line += 64) __builtin_prefetch(coming + 4 * i + line, 0, 2);
        OGIVE_FOUR {
            const __m256 x = _mm256_loadu_ps(values + i + 8 * k);
            __m256i node = _mm256_abs_epi32((__m256i)(root < x));
            for (int level = 1; level < 4; level++)
                node = _mm256_sub_epi32(
                    _mm256_add_epi32(node, node),
                    (__m256i)(_mm256_permutevar8x32_ps(levels[level], node) < x));
            codes[k] = node | (__m256i)(x != x);
        }
        ogive_store_bytes(codes, missing, out + i);
    }
}

/* Cells are found a step early, so that their loads need not wait. */
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_search_steps(ogive_map map, const void *cells,
                                                       const char *values, int wide,
                                                       ptrdiff_t count, uint8_t missing,
                                                       uint8_t *out, const char *coming) {
    const int size = 4 << wide;
    uint32_t places[2][32];
    OGIVE_FOUR ogive_store_cells(map, values + size * 8 * k, wide, places[0] + 8 * k);
    for (ptrdiff_t i = 0; i < count; i += 32) {
        const uint32_t *these = places[i >> 5 & 1];
        uint32_t *next = places[~i >> 5 & 1];
        __m256i codes[4];
        if (i + 32 < count)
            OGIVE_FOUR ogive_store_cells(map, values + size * (i + 32 + 8 * k), wide, next + 8 * k);
        for (int line = 0; line < 32 * size; line += 64)
            __builtin_prefetch(coming + size * i + line, 0, 2);
        OGIVE_FOUR {
            const ogive_eight found =
                ogive_read_cells(cells, these + 8 * k, values + size * (i + 8 * k), wide);
            codes[k] = found.below | found.is_nan;
        }
        ogive_store_bytes(codes, missing, out + i);
    }
}

/* For a guide that has no crowded cell. */
OGIVE_TARGET_AVX2 static void ogive_search_bytes_avx2(ogive_map map, const void *cells,
                                                      const void *values, int wide, ptrdiff_t count,
                                                      uint8_t missing, uint8_t *out,
                                                      const char *coming) {
    if (wide) ogive_search_steps(map, cells, values, 1, count, missing, out, coming);
    else ogive_search_steps(map, cells, values, 0, count, missing, out, coming);
}
#else
#define ogive_search_few_avx2(...) ((void)0)
#define ogive_search_bytes_avx2(...) ((void)0)
#endif

#endif
