/* Runs the AVX-512 search on any x86-64, with SIMDe standing in for the instructions. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <math.h>
#include <stddef.h>
#include <stdio.h>

/* Take the place of simd.h, which would bring in the real instructions. */
#define OGIVE_SIMD_H
#define OGIVE_X86
#define OGIVE_TARGET_AVX512
#define OGIVE_INLINE static inline
#define __mmask16 simde__mmask16
/* Older SIMDe lacks this one. */
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(x) \
    _mm512_cvtsepi32_epi8(_mm512_sub_epi32(x, _mm512_slli_epi32(_mm512_srli_epi32(x, 7), 8)))
#include "base/search_avx512.h"

enum { VALUES = 576 };

int main(void) {
    int wrong = 0, checked = 0;
    float values[VALUES], tree[19 * 16];
    int32_t codes[VALUES];
    uint8_t bytes[VALUES];
    for (int i = 0; i < VALUES; i++) values[i] = (i * 37 % VALUES) / 2.0f - 3;
    values[5] = NAN, values[6] = INFINITY, values[7] = -INFINITY;
    for (int n_edges = 0; n_edges <= 255; n_edges++) {
        float edges[255];
        for (int i = 0; i < n_edges; i++) edges[i] = i;
        ogive_plant_tree(tree, edges, n_edges);
        ogive_search_tree_avx512(tree, n_edges, values, VALUES, 999, codes, 0, (char *)values);
        ogive_search_tree_avx512(tree, n_edges, values, VALUES, 255, bytes, 1, (char *)values);
        for (int i = 0; i < VALUES; i++, checked++) {
            int below = 0;
            for (int k = 0; k < n_edges; k++) below += edges[k] < values[i];
            wrong += codes[i] != (isnan(values[i]) ? 999 : below);
            wrong += bytes[i] != (isnan(values[i]) ? 255 : below);
        }
    }
    printf("%d wrong of %d\n", wrong, checked);
}
