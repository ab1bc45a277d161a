/* Packs int32 codes below 256 into bytes. */
#ifndef OGIVE_NARROW_H
#define OGIVE_NARROW_H

#include "base/simd.h"

#ifdef OGIVE_X86
/* `count` is a multiple of 32. */
OGIVE_TARGET_AVX2 static void ogive_narrow_avx2(const int32_t *codes, ptrdiff_t count,
                                                uint8_t *out) {
    const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for (ptrdiff_t i = 0; i < count; i += 32) {
        __m256i v[4];
        for (int k = 0; k < 4; k++) v[k] = _mm256_loadu_si256((const __m256i *)(codes + i) + k);
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(v[0], v[1]),
                                            _mm256_packs_epi32(v[2], v[3]));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_permutevar8x32_epi32(bytes, in_order));
    }
}
#else
#define ogive_narrow_avx2(codes, count, out) ((void)0)
#endif

#endif
