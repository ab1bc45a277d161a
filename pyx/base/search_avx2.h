/* Guide-table lookups, eight values at a time. Plain loads beat the gather instructions here. */
#ifndef OGIVE_SEARCH_AVX2_H
#define OGIVE_SEARCH_AVX2_H

#include "base/search.h"

#ifdef OGIVE_X86
/* ogive_cell of eight values, as offsets in units of 8 bytes, which an address can scale for free. */
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_store_cells(ogive_map map, const void *values, int wide,
                                                      uint32_t *out) {
    __m256 distance;
    if (wide) {
        __m128 half[2];
        for (int k = 0; k < 2; k++)
            half[k] = _mm256_cvtpd_ps(
                (_mm256_loadu_pd((const double *)values + 4 * k) - map.center) * map.scale);
        distance = _mm256_set_m128(half[1], half[0]);
    } else {
        distance = (_mm256_loadu_ps(values) - (float)map.center) * (float)map.scale;
    }
    const __m256 magnitude = _mm256_andnot_ps(_mm256_set1_ps(-0.0f), distance) + 1.0f;
    __m256i cell = _mm256_xor_si256(
        _mm256_sub_epi32((__m256i)magnitude, _mm256_set1_epi32(OGIVE_ONE_BITS)),
        _mm256_srai_epi32((__m256i)distance, 31));
    cell = _mm256_add_epi32(_mm256_srav_epi32(cell, _mm256_set1_epi32(map.shift)),
                            _mm256_set1_epi32(map.offset));
    cell = _mm256_min_epi32(_mm256_max_epi32(cell, _mm256_setzero_si256()),
                            _mm256_set1_epi32(map.last));
    _mm256_storeu_si256((__m256i *)out, _mm256_slli_epi32(cell, 1 + wide));
}

/* What eight values find in their cells. Each mask is -1 where it holds. */
typedef struct {
    __m256i below, is_equal, is_nan;
} ogive_eight;

OGIVE_TARGET_AVX2 OGIVE_INLINE ogive_eight ogive_read_floats(const uint64_t *cells,
                                                             const uint32_t *at,
                                                             const float *values) {
    __m256 x = _mm256_loadu_ps(values), v[4];
    for (int k = 0; k < 4; k++) v[k] = ogive_load_halves(cells + at[k], cells + at[k + 4]);
    ogive_transpose_halves(v);
    ogive_eight found = {(__m256i)v[3], {0}, (__m256i)(x != x)};
    for (int k = 0; k < 3; k++) {
        found.below = _mm256_sub_epi32(found.below, (__m256i)(v[k] < x));
        found.is_equal |= (__m256i)(v[k] == x);
    }
    return found;
}

OGIVE_TARGET_AVX2 OGIVE_INLINE __m256i ogive_low_words(const __m256i halves[2]) {
    return _mm256_permute4x64_epi64(
        (__m256i)_mm256_shuffle_ps((__m256)halves[0], (__m256)halves[1], 0x88), 0xD8);
}

OGIVE_TARGET_AVX2 OGIVE_INLINE ogive_eight ogive_read_doubles(const uint64_t *cells,
                                                              const uint32_t *at,
                                                              const double *values) {
    __m256i below[2], is_equal[2] = {{0}}, is_nan[2];
    for (int half = 0; half < 2; half++, at += 4) {
        __m256d x = _mm256_loadu_pd(values + 4 * half), v[4];
        for (int k = 0; k < 4; k += 2) {
            __m256d even = (__m256d)ogive_load_halves(cells + at[0] + k, cells + at[2] + k);
            __m256d odd = (__m256d)ogive_load_halves(cells + at[1] + k, cells + at[3] + k);
            v[k] = _mm256_unpacklo_pd(even, odd);
            v[k + 1] = _mm256_unpackhi_pd(even, odd);
        }
        below[half] = (__m256i)v[3], is_nan[half] = (__m256i)(x != x);
        for (int k = 0; k < 3; k++) {
            below[half] = _mm256_sub_epi32(below[half], (__m256i)(v[k] < x));
            is_equal[half] |= (__m256i)(v[k] == x);
        }
    }
    return (ogive_eight){ogive_low_words(below), ogive_low_words(is_equal), ogive_low_words(is_nan)};
}

OGIVE_TARGET_AVX2 OGIVE_INLINE ogive_eight ogive_read_cells(const void *cells, const uint32_t *at,
                                                            const void *values, int wide) {
    return wide ? ogive_read_doubles(cells, at, values) : ogive_read_floats(cells, at, values);
}

OGIVE_TARGET_AVX2 OGIVE_INLINE int32_t ogive_search_eights(ogive_lookup lookup, const char *values,
                                                           int wide, ptrdiff_t count,
                                                           uint32_t *out) {
    __m256i seen = {0};
    for (ptrdiff_t i = 0; i < count; i += 8)
        ogive_store_cells(lookup.map, values + (4 * i << wide), wide, out + i);
    for (ptrdiff_t i = 0; i < count; i += 8) {
        ogive_eight found = ogive_read_cells(lookup.cells, out + i, values + (4 * i << wide), wide);
        if (lookup.bonus)
            found.below =
                _mm256_add_epi32(found.below, found.is_equal & _mm256_set1_epi32(lookup.bonus));
        const __m256i result = (__m256i)_mm256_blendv_ps(
            (__m256)found.below, (__m256)_mm256_set1_epi32(lookup.missing), (__m256)found.is_nan);
        seen |= result;
        _mm256_storeu_si256((__m256i *)(out + i), result);
    }
    return -_mm256_movemask_ps((__m256)seen);
}

/* Takes a multiple of 8 values, and returns a negative number if any fell in a crowded cell. */
OGIVE_TARGET_AVX2 static int32_t ogive_search_avx2(const ogive_lookup *lookup, const void *values,
                                                   int wide, ptrdiff_t count, int32_t *out) {
    return wide ? ogive_search_eights(*lookup, values, 1, count, (uint32_t *)out)
                : ogive_search_eights(*lookup, values, 0, count, (uint32_t *)out);
}
#else
#define ogive_search_avx2(...) 0
#endif

#endif
