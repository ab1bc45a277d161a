/* Which vector instructions this build and this processor have. */
#ifndef OGIVE_SIMD_H
#define OGIVE_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { OGIVE_PORTABLE, OGIVE_AVX2, OGIVE_AVX512 };

#define OGIVE_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)
#include <immintrin.h>
#define OGIVE_X86 1
#define OGIVE_TARGET_AVX2 __attribute__((target("avx2")))
#define OGIVE_TARGET_AVX512 __attribute__((target("avx512f")))
#else
#define OGIVE_TARGET_AVX2
#endif

static inline int ogive_best_tier(void) {
#ifdef OGIVE_X86
    if (__builtin_cpu_supports("avx2"))
        return __builtin_cpu_supports("avx512f") ? OGIVE_AVX512 : OGIVE_AVX2;
#endif
    return OGIVE_PORTABLE;
}

/* The portable tier's vectors: SSE2 on x86-64, NEON on Arm. They may sit at any address. */
typedef float ogive_floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t ogive_ints __attribute__((vector_size(16), aligned(4), may_alias));

#ifdef __clang__
#define OGIVE_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define OGIVE_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ogive_ints){__VA_ARGS__})
#endif

OGIVE_INLINE void ogive_transpose_floats(ogive_floats v[4]) {
    ogive_floats a = OGIVE_SHUFFLE(v[0], v[1], 0, 4, 1, 5);
    ogive_floats b = OGIVE_SHUFFLE(v[2], v[3], 0, 4, 1, 5);
    ogive_floats c = OGIVE_SHUFFLE(v[0], v[1], 2, 6, 3, 7);
    ogive_floats d = OGIVE_SHUFFLE(v[2], v[3], 2, 6, 3, 7);
    v[0] = OGIVE_SHUFFLE(a, b, 0, 1, 4, 5);
    v[1] = OGIVE_SHUFFLE(a, b, 2, 3, 6, 7);
    v[2] = OGIVE_SHUFFLE(c, d, 0, 1, 4, 5);
    v[3] = OGIVE_SHUFFLE(c, d, 2, 3, 6, 7);
}

#ifdef OGIVE_X86
/* Two 4 x 4 transpositions side by side, one in each half of the registers. */
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_transpose_halves(__m256 v[4]) {
    __m256 a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpacklo_ps(v[2], v[3]);
    __m256 c = _mm256_unpackhi_ps(v[0], v[1]), d = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(a, b, 0x44);
    v[1] = _mm256_shuffle_ps(a, b, 0xEE);
    v[2] = _mm256_shuffle_ps(c, d, 0x44);
    v[3] = _mm256_shuffle_ps(c, d, 0xEE);
}

OGIVE_TARGET_AVX2 OGIVE_INLINE __m256 ogive_load_halves(const void *low, const void *high) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps((const float *)low)),
                                _mm_loadu_ps((const float *)high), 1);
}
#endif

#endif
