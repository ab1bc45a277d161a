/* Included first, this has SIMDe stand in for AVX-512, and claims that tier. Needs -mavx2. */
#define _GNU_SOURCE 1 /* as Python.h would */
#define ogive_best_tier ogive_real_tier
#include "base/simd.h"
#undef ogive_best_tier
#define ogive_best_tier() OGIVE_AVX512
#undef OGIVE_TARGET_AVX512
#define OGIVE_TARGET_AVX512

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <math.h>

static inline float rounded_up(double x) { return (float)x < x ? nextafterf(x, INFINITY) : x; }

static inline __m256 each_rounded_up(__m512d vector) {
    __m256 rounded;
    for (int k = 0; k < 8; k++) rounded[k] = rounded_up(vector[k]);
    return rounded;
}

/* SIMDe lacks these. */
typedef int8_t sixteen_bytes __attribute__((vector_size(16)));
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(x) (__m128i) __builtin_convertvector((__v16si)(x), sixteen_bytes)
#undef _mm512_cvtps_pd
#define _mm512_cvtps_pd(x) __builtin_convertvector(x, __m512d)
#undef _mm512_cvt_roundpd_ps
#define _mm512_cvt_roundpd_ps(x, upwards) each_rounded_up(x)
