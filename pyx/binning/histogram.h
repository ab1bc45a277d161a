/* The histogram's inner loop: one vector addition per row and column. */
#ifndef OGIVE_HISTOGRAM_H
#define OGIVE_HISTOGRAM_H

#include "base/simd.h"

/* A cell is (gradient, hessian, count, unused); a float64 counts exactly up to 2^53. */
typedef double ogive_cell4 __attribute__((vector_size(32), may_alias));
typedef double ogive_cell2 __attribute__((vector_size(16), may_alias));

typedef struct {
    const char *codes; /* the first of `width` columns */
    ptrdiff_t row_stride, column_stride; /* in bytes */
    ptrdiff_t n_rows;
    double *cells[4]; /* node 0 of each column; node -1 lies before it and is never read */
    ptrdiff_t node_cells;
    int width, wide_codes;
    const void *gradients, *hessians;
    const int32_t *nodes; /* NULL puts every row in node 0 */
    int wide_gradients;
} ogive_sweep;

/* Callers pass constants from `is_wide` on, so each combination compiles to a loop without tests.
 * `is_wide` says that a whole cell fits one vector. */
OGIVE_INLINE void ogive_sweep_rows(ogive_sweep s, int is_wide, int wide_codes, int width) {
    const char *codes[4];
    ogive_cell4 *cells[4];
    for (int k = 0; k < width; k++) {
        codes[k] = s.codes + k * s.column_stride;
        cells[k] = (ogive_cell4 *)s.cells[k];
        /* Hiding how the pointers are related stops gcc from deriving them anew for each row. */
        __asm__("" : "+r"(codes[k]), "+r"(cells[k]));
    }
    for (ptrdiff_t i = 0; i < s.n_rows; i++) {
        ptrdiff_t at = i * s.row_stride, node = s.nodes ? s.nodes[i] * s.node_cells : 0;
        ogive_cell2 pair;
        if (s.wide_gradients)
            pair = (ogive_cell2){((const double *)s.gradients)[i], ((const double *)s.hessians)[i]};
        else pair = (ogive_cell2){((const float *)s.gradients)[i], ((const float *)s.hessians)[i]};
        for (int k = 0; k < width; k++) {
            size_t code = wide_codes ? *(const uint16_t *)(codes[k] + at) : (uint8_t)codes[k][at];
            ogive_cell4 *cell = cells[k] + node + code;
            if (is_wide) {
                *cell += (ogive_cell4){pair[0], pair[1], 1, 0};
            } else {
                *(ogive_cell2 *)cell += pair;
                ((double *)cell)[2] += 1;
            }
        }
    }
}

OGIVE_INLINE void ogive_sweep_columns(const ogive_sweep *s, int is_wide, int wide_codes) {
    if (s->width == 4) ogive_sweep_rows(*s, is_wide, wide_codes, 4);
    else if (s->width == 3) ogive_sweep_rows(*s, is_wide, wide_codes, 3);
    else if (s->width == 2) ogive_sweep_rows(*s, is_wide, wide_codes, 2);
    else ogive_sweep_rows(*s, is_wide, wide_codes, 1);
}

OGIVE_INLINE void ogive_sweep_any(const ogive_sweep *s, int is_wide) {
    if (s->wide_codes) ogive_sweep_columns(s, is_wide, 1);
    else ogive_sweep_columns(s, is_wide, 0);
}

static inline void ogive_sweep_portable(const ogive_sweep *s) { ogive_sweep_any(s, 0); }

#ifdef OGIVE_X86
/* The usual sweep, of float32 rows and contiguous byte codes, with all else in registers. */
OGIVE_TARGET_AVX2 OGIVE_INLINE void ogive_sweep_usual(const ogive_sweep *s, const int32_t *nodes,
                                                      int width) {
    const float *gradients = s->gradients, *hessians = s->hessians;
    const ptrdiff_t n_rows = s->n_rows, node_cells = s->node_cells;
    const uint8_t *codes[4];
    ogive_cell4 *cells[4];
    for (int k = 0; k < width; k++) {
        codes[k] = (const uint8_t *)s->codes + k * s->column_stride;
        cells[k] = (ogive_cell4 *)s->cells[k];
        __asm__("" : "+r"(codes[k]), "+r"(cells[k]));
    }
    ptrdiff_t i = 0;
    for (; i + 4 <= n_rows; i += 4) {
        const __m128 g = _mm_loadu_ps(gradients + i), h = _mm_loadu_ps(hessians + i);
        const __m256d one = {1, 0, 1, 0}, pairs[2] = {_mm256_cvtps_pd(_mm_unpacklo_ps(g, h)),
                                                      _mm256_cvtps_pd(_mm_unpackhi_ps(g, h))};
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) {
            const __m256d row = j % 2 ? _mm256_permute2f128_pd(pairs[j / 2], one, 0x21)
                                      : _mm256_blend_pd(pairs[j / 2], one, 12);
            const ptrdiff_t node = nodes ? nodes[i + j] * node_cells : 0;
            for (int k = 0; k < width; k++) {
                ptrdiff_t place = 4 * (node + codes[k][i + j]);
                __asm__("" : "+r"(place));
                *(ogive_cell4 *)((double *)cells[k] + place) += row;
            }
        }
    }
    for (; i < n_rows; i++)
        for (int k = 0; k < width; k++)
            cells[k][(nodes ? nodes[i] * node_cells : 0) + codes[k][i]] +=
                (ogive_cell4){gradients[i], hessians[i], 1, 0};
}
#endif

OGIVE_TARGET_AVX2 static inline void ogive_sweep_avx2(const ogive_sweep *s) {
#ifdef OGIVE_X86
    if (!s->wide_codes && !s->wide_gradients && s->row_stride == 1) {
        if (s->width == 4 && !s->nodes) return ogive_sweep_usual(s, NULL, 4);
        if (s->width == 4) return ogive_sweep_usual(s, s->nodes, 4);
        if (s->width == 2 && s->nodes) return ogive_sweep_usual(s, s->nodes, 2);
    }
#endif
    ogive_sweep_any(s, 1);
}

#endif
