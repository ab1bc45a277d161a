/* A search tree of 255 float32 edges held in 16 registers: no table lookups, 16 values a step. */
#ifndef OGIVE_SEARCH_AVX512_H
#define OGIVE_SEARCH_AVX512_H

#include "base/simd.h"

/* Lays the edges out breadth first, from index 1. NaN, which is below nothing, fills the rest. */
static inline void ogive_plant_tree(float *nodes, const float *edges, ptrdiff_t count) {
    nodes[0] = __builtin_nanf("");
    for (int level = 0; level < 8; level++)
        for (int node = 0; node < 1 << level; node++) {
            int rank = ((2 * node + 1) << (7 - level)) - 1;
            nodes[(1 << level) + node] = rank < count ? edges[rank] : nodes[0];
        }
}

#ifdef OGIVE_X86
/* Entry `node` of the 32 in two registers. Only the low five bits of `node` are read. */
OGIVE_TARGET_AVX512 OGIVE_INLINE __m512 ogive_pick32(const __m512 *tree, __m512i node) {
    return _mm512_permutex2var_ps(tree[0], node, tree[1]);
}

OGIVE_TARGET_AVX512 OGIVE_INLINE __m512 ogive_pick64(const __m512 *tree, __m512i node) {
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(node, _mm512_set1_epi32(32)),
                                ogive_pick32(tree, node), ogive_pick32(tree + 2, node));
}

OGIVE_TARGET_AVX512 OGIVE_INLINE __m512i ogive_descend(__m512i node, __m512 edge, __m512 x) {
    __m512i left = _mm512_add_epi32(node, node);
    return _mm512_mask_add_epi32(left, _mm512_cmp_ps_mask(edge, x, _CMP_LT_OQ), left,
                                 _mm512_set1_epi32(1));
}

/* `count` is a multiple of 16. */
OGIVE_TARGET_AVX512 static void ogive_search_tree_avx512(const float *nodes, const float *values,
                                                         ptrdiff_t count, int32_t missing,
                                                         int32_t *out) {
    __m512 tree[16];
    for (int k = 0; k < 16; k++) tree[k] = _mm512_loadu_ps(nodes + 16 * k);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        __m512 x = _mm512_loadu_ps(values + i);
        __m512i node = _mm512_set1_epi32(1);
        for (int level = 0; level < 5; level++)
            node = ogive_descend(node, ogive_pick32(tree, node), x);
        node = ogive_descend(node, ogive_pick32(tree + 2, node), x);
        node = ogive_descend(node, ogive_pick64(tree + 4, node), x);
        __m512 edge = _mm512_mask_blend_ps(_mm512_test_epi32_mask(node, _mm512_set1_epi32(64)),
                                           ogive_pick64(tree + 8, node),
                                           ogive_pick64(tree + 12, node));
        node = _mm512_sub_epi32(ogive_descend(node, edge, x), _mm512_set1_epi32(256));
        _mm512_storeu_si512(out + i, _mm512_mask_blend_epi32(_mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q),
                                                             node, _mm512_set1_epi32(missing)));
    }
}
#else
#define ogive_search_tree_avx512(nodes, values, count, missing, out) ((void)0)
#endif

#endif
