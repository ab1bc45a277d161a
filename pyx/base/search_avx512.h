/* A search tree of 255 float32 edges held in registers: no table lookups, 16 values a step. */
#ifndef OGIVE_SEARCH_AVX512_H
#define OGIVE_SEARCH_AVX512_H

#include "base/simd.h"

enum { OGIVE_TREE_STEP = 64 }; /* values searched together, since each level waits for the last */

/* The top four levels find one of 16 subtrees, and each has a table of 16 entries, in which a
   subtree's number finds its ancestor. Then come the subtrees' own 15 nodes, level by level, a
   table each; bit k of a node's number is its turn at level k. NaN, which is below nothing, stands
   for the edges that are absent. */
static inline void ogive_plant_tree(float *tables, const float *edges, ptrdiff_t count) {
    const int size = count < 16 ? 1 : 16; /* of a subtree, with the edge that follows it */
    for (int subtree = 0; subtree < 16; subtree++)
        for (int level = 0; level < 4; level++) {
            const int half = 8 >> level, top = ((subtree & -2 * half) + half) * size - 1;
            tables[16 * level + subtree] = top < count ? edges[top] : __builtin_nanf("");
            for (int node = 0; node < 1 << level; node++) {
                const int skipped = 8 * (node & 1) + 2 * (node & 2) + (node & 4) / 2;
                const int rank = 16 * subtree + skipped + half - 1;
                tables[16 * (3 + (1 << level) + node) + subtree] =
                    rank < count ? edges[rank] : __builtin_nanf("");
            }
        }
}

#ifdef OGIVE_X86
OGIVE_TARGET_AVX512 OGIVE_INLINE __m512i ogive_add_if(__m512i sum, __mmask16 where, int term) {
    return _mm512_mask_add_epi32(sum, where, sum, _mm512_set1_epi32(term));
}

/* One permutation reads two tables: this node's, and by bit 4 of the index its sibling's. */
OGIVE_TARGET_AVX512 OGIVE_INLINE __m512 ogive_pick(const float *tables, int node, __m512i index) {
    return _mm512_permutex2var_ps(_mm512_loadu_ps(tables + 16 * (3 + node)), index,
                                  _mm512_loadu_ps(tables + 16 * (4 + node)));
}

#define OGIVE_EACH _Pragma("GCC unroll 4") for (int k = 0; k < OGIVE_TREE_STEP / 16; k++)

/* Whether each edge is below its value. Where it is not, it is the least such edge so far. */
OGIVE_TARGET_AVX512 OGIVE_INLINE __mmask16 ogive_below(__m512 edge, __m512 x, __m512 *next) {
    const __mmask16 below = _mm512_cmp_ps_mask(edge, x, _CMP_LT_OQ);
    *next = _mm512_mask_blend_ps(below, edge, *next);
    return below;
}

#define OGIVE_BELOW(edge) ogive_below(edge, x[k], next + k)

/* Searches one step's values. If it `finds_ties`, it returns a bit for each that equals an edge. */
OGIVE_TARGET_AVX512 OGIVE_INLINE uint64_t ogive_descend(const float *tables, ptrdiff_t n_edges,
                                                        const __m512 x[4], int32_t missing,
                                                        __m512i found[4], const int finds_ties) {
    __m512 next[4];
    __m512i index[4];
    __mmask16 first[4], second[4], third[4];
    uint64_t ties = 0;
    OGIVE_EACH {
        next[k] = _mm512_loadu_ps(tables);
        found[k] = _mm512_maskz_mov_epi32(OGIVE_BELOW(next[k]), _mm512_set1_epi32(8));
    }
    for (int level = 1; level < 4; level++) OGIVE_EACH {
        const __m512 edge = _mm512_permutexvar_ps(found[k], _mm512_loadu_ps(tables + 16 * level));
        found[k] = ogive_add_if(found[k], OGIVE_BELOW(edge), 8 >> level);
    }
    if (n_edges >= 16) {
        OGIVE_EACH {
            first[k] = OGIVE_BELOW(_mm512_permutexvar_ps(found[k], _mm512_loadu_ps(tables + 64)));
            index[k] = ogive_add_if(found[k], first[k], 16);
            found[k] = ogive_add_if(_mm512_slli_epi32(found[k], 4), first[k], 8);
        }
        OGIVE_EACH {
            second[k] = OGIVE_BELOW(ogive_pick(tables, 2, index[k]));
            found[k] = ogive_add_if(found[k], second[k], 4);
        }
        OGIVE_EACH {
            third[k] = OGIVE_BELOW(_mm512_mask_blend_ps(second[k], ogive_pick(tables, 4, index[k]),
                                                        ogive_pick(tables, 6, index[k])));
            found[k] = ogive_add_if(found[k], third[k], 2);
        }
        OGIVE_EACH {
            __m512 edge[2];
            for (int turn = 0; turn < 2; turn++)
                edge[turn] =
                    _mm512_mask_blend_ps(second[k], ogive_pick(tables, 8 + 4 * turn, index[k]),
                                         ogive_pick(tables, 10 + 4 * turn, index[k]));
            found[k] = ogive_add_if(found[k],
                                    OGIVE_BELOW(_mm512_mask_blend_ps(third[k], edge[0], edge[1])), 1);
        }
    }
    OGIVE_EACH {
        found[k] = _mm512_mask_blend_epi32(_mm512_cmp_ps_mask(x[k], x[k], _CMP_UNORD_Q), found[k],
                                           _mm512_set1_epi32(missing));
        if (finds_ties) ties |= (uint64_t)_mm512_cmp_ps_mask(next[k], x[k], _CMP_EQ_OQ) << 16 * k;
    }
    return ties;
}

/* `count` is a multiple of OGIVE_TREE_STEP. The results are bytes, or else int32. Meanwhile as much
   memory as the values take is fetched from `coming`, a line at a time so that nothing waits. */
OGIVE_TARGET_AVX512 static void ogive_search_tree_avx512(const float *tables, ptrdiff_t n_edges,
                                                         const float *values, ptrdiff_t count,
                                                         int32_t missing, void *out, int as_bytes,
                                                         const char *coming) {
    for (ptrdiff_t i = 0; i < count; i += OGIVE_TREE_STEP) {
        __m512 x[4];
        __m512i found[4];
        OGIVE_EACH {
            __builtin_prefetch(coming + 4 * i + 64 * k, 0, 2);
            x[k] = _mm512_loadu_ps(values + i + 16 * k);
        }
        ogive_descend(tables, n_edges, x, missing, found, 0);
        if (as_bytes)
            OGIVE_EACH _mm_storeu_si128((__m128i *)((uint8_t *)out + i) + k,
                                        _mm512_cvtepi32_epi8(found[k]));
        else OGIVE_EACH _mm512_storeu_si512((int32_t *)out + i + 16 * k, found[k]);
    }
}
#else
#define ogive_search_tree_avx512(...) ((void)0)
#endif

#endif
