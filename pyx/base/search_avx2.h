/* Guide-table lookups, eight values at a time. Plain loads beat the gather instructions here. */
#ifndef OGIVE_SEARCH_AVX2_H
#define OGIVE_SEARCH_AVX2_H

#include "base/search.h"

#ifdef OGIVE_X86
/* ogive_cell, as offsets in units of 8 bytes, which an address can scale for free. */
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_store_cells(ogive_map map, __m256 distance, int doublings,
                                                      int32_t *out) {
    const __m256 unsign = _mm256_castsi256_ps(_mm256_set1_epi32(0x7FFFFFFF));
    __m256 magnitude = _mm256_add_ps(_mm256_and_ps(distance, unsign), _mm256_set1_ps(1.0f));
    __m256i cell = _mm256_xor_si256(
        _mm256_sub_epi32(_mm256_castps_si256(magnitude), _mm256_set1_epi32(OGIVE_ONE_BITS)),
        _mm256_srai_epi32(_mm256_castps_si256(distance), 31));
    cell = _mm256_add_epi32(_mm256_srav_epi32(cell, _mm256_set1_epi32(map.shift)),
                            _mm256_set1_epi32(map.offset));
    cell = _mm256_min_epi32(_mm256_max_epi32(cell, _mm256_setzero_si256()),
                            _mm256_set1_epi32(map.last));
    _mm256_storeu_si256((__m256i *)out, _mm256_slli_epi32(cell, doublings));
}

/* Both take a multiple of 8 values, and return a negative number if any fell in a crowded cell. */
OGIVE_TARGET_AVX2 static int32_t ogive_search_floats_avx2(const ogive_lookup *lookup,
                                                          const float *values, ptrdiff_t count,
                                                          int32_t *out) {
    const ogive_map map = lookup->map;
    const uint64_t *cells = (const uint64_t *)lookup->cells;
    const int matching = lookup->bonus != 0;
    const __m256 center = _mm256_set1_ps((float)map.center);
    const __m256 scale = _mm256_set1_ps((float)map.scale);
    const __m256i bonus = _mm256_set1_epi32(lookup->bonus);
    const __m256 missing = _mm256_castsi256_ps(_mm256_set1_epi32(lookup->missing));
    __m256 seen = _mm256_setzero_ps();
    for (ptrdiff_t i = 0; i < count; i += 8) {
        __m256 distance = _mm256_mul_ps(_mm256_sub_ps(_mm256_loadu_ps(values + i), center), scale);
        ogive_store_cells(map, distance, 1, out + i);
    }
    for (ptrdiff_t i = 0; i < count; i += 8) {
        const uint32_t *at = (const uint32_t *)out + i;
        __m256 x = _mm256_loadu_ps(values + i), v[4], equal = _mm256_setzero_ps();
        for (int k = 0; k < 4; k++) v[k] = ogive_load_halves(cells + at[k], cells + at[k + 4]);
        ogive_transpose_halves(v);
        __m256i found = _mm256_castps_si256(v[3]);
        for (int k = 0; k < 3; k++)
            found = _mm256_sub_epi32(found, _mm256_castps_si256(_mm256_cmp_ps(v[k], x, _CMP_LT_OQ)));
        if (matching) {
            for (int k = 0; k < 3; k++)
                equal = _mm256_or_ps(equal, _mm256_cmp_ps(v[k], x, _CMP_EQ_OQ));
            found = _mm256_add_epi32(found, _mm256_and_si256(_mm256_castps_si256(equal), bonus));
        }
        __m256 result = _mm256_blendv_ps(_mm256_castsi256_ps(found), missing,
                                         _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
        seen = _mm256_or_ps(seen, result);
        _mm256_storeu_ps((float *)(out + i), result);
    }
    return -_mm256_movemask_ps(seen);
}

OGIVE_TARGET_AVX2 static int32_t ogive_search_doubles_avx2(const ogive_lookup *lookup,
                                                           const double *values, ptrdiff_t count,
                                                           int32_t *out) {
    const ogive_map map = lookup->map;
    const uint64_t *cells = (const uint64_t *)lookup->cells;
    const int matching = lookup->bonus != 0;
    const __m256d center = _mm256_set1_pd(map.center), scale = _mm256_set1_pd(map.scale);
    const __m256i bonus = _mm256_set1_epi64x(lookup->bonus);
    const __m256d missing = _mm256_castsi256_pd(_mm256_set1_epi64x(lookup->missing));
    const __m256i low_words = _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6);
    __m128i seen = _mm_setzero_si128();
    for (ptrdiff_t i = 0; i < count; i += 8) {
        __m128 half[2];
        for (int k = 0; k < 2; k++)
            half[k] = _mm256_cvtpd_ps(
                _mm256_mul_pd(_mm256_sub_pd(_mm256_loadu_pd(values + i + 4 * k), center), scale));
        ogive_store_cells(map, _mm256_set_m128(half[1], half[0]), 2, out + i);
    }
    for (ptrdiff_t i = 0; i < count; i += 4) {
        const uint32_t *at = (const uint32_t *)out + i;
        __m256d x = _mm256_loadu_pd(values + i), v[4], equal = _mm256_setzero_pd();
        for (int k = 0; k < 4; k += 2) {
            __m256d even = _mm256_castps_pd(ogive_load_halves(cells + at[0] + k, cells + at[2] + k));
            __m256d odd = _mm256_castps_pd(ogive_load_halves(cells + at[1] + k, cells + at[3] + k));
            v[k] = _mm256_unpacklo_pd(even, odd);
            v[k + 1] = _mm256_unpackhi_pd(even, odd);
        }
        __m256i found = _mm256_castpd_si256(v[3]);
        for (int k = 0; k < 3; k++)
            found = _mm256_sub_epi64(found, _mm256_castpd_si256(_mm256_cmp_pd(v[k], x, _CMP_LT_OQ)));
        if (matching) {
            for (int k = 0; k < 3; k++)
                equal = _mm256_or_pd(equal, _mm256_cmp_pd(v[k], x, _CMP_EQ_OQ));
            found = _mm256_add_epi64(found, _mm256_and_si256(_mm256_castpd_si256(equal), bonus));
        }
        found = _mm256_castpd_si256(_mm256_blendv_pd(_mm256_castsi256_pd(found), missing,
                                                     _mm256_cmp_pd(x, x, _CMP_UNORD_Q)));
        __m128i result = _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(found, low_words));
        seen = _mm_or_si128(seen, result);
        _mm_storeu_si128((__m128i *)(out + i), result);
    }
    return -_mm_movemask_ps(_mm_castsi128_ps(seen));
}
#else
#define ogive_search_floats_avx2(lookup, values, count, out) 0
#define ogive_search_doubles_avx2(lookup, values, count, out) 0
#endif

#endif
