/* Searches float64 values in the float32 tree.

   Values and edges are both rounded up, which keeps their order unless it makes them equal. If no two
   edges become equal, a value is then at most one short, and only if it ties with a rounded edge. */
#ifndef OGIVE_SEARCH_WIDE_H
#define OGIVE_SEARCH_WIDE_H

#include "base/search_avx512.h"

#ifdef OGIVE_X86
/* Some libraries have the processor take subnormals for zero, and then tiny values round down. */
#define ogive_rounds_up() (!(_mm_getcsr() & 0x8040))

/* As ogive_search_tree_avx512, into bytes. `edges` is null if rounding changed none of them. */
OGIVE_TARGET_AVX512 static void ogive_search_wide_avx512(const float *tables, ptrdiff_t n_edges,
                                                         const double *edges, const double *values,
                                                         ptrdiff_t count, int32_t missing,
                                                         uint8_t *out, const char *coming) {
    for (; count; count -= OGIVE_TREE_STEP, values += OGIVE_TREE_STEP, out += OGIVE_TREE_STEP) {
        __m512 x[4];
        __m512i found[4];
        OGIVE_EACH {
            __m256d halves[2];
            for (int half = 0; half < 2; half++, coming += 64) {
                __builtin_prefetch(coming, 0, 2);
                halves[half] = (__m256d)_mm512_cvt_roundpd_ps(
                    _mm512_loadu_pd(values + 16 * k + 8 * half),
                    _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
            }
            x[k] = (__m512)_mm512_insertf64x4(_mm512_castpd256_pd512(halves[0]), halves[1], 1);
        }
        uint64_t ties = edges ? ogive_descend(tables, n_edges, x, missing, found, 1)
                              : ogive_descend(tables, n_edges, x, missing, found, 0);
        OGIVE_EACH _mm_storeu_si128((__m128i *)out + k, _mm512_cvtepi32_epi8(found[k]));
        for (; ties; ties &= ties - 1) {
            const int row = __builtin_ctzll(ties);
            out[row] += edges[out[row]] < values[row];
        }
    }
}
#else
#define ogive_rounds_up() 0
#define ogive_search_wide_avx512(...) ((void)0)
#endif

#endif
