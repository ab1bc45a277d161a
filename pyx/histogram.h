/* The histogram's inner loop: one vector addition per row and column. */
#ifndef OGIVE_HISTOGRAM_H
#define OGIVE_HISTOGRAM_H

#include "simd.h"

/* A cell is (gradient, hessian, count, unused). A float64 counts exactly up to 2^53. */
typedef double ogive_cell4 __attribute__((vector_size(32), may_alias));
typedef double ogive_cell2 __attribute__((vector_size(16), may_alias));

typedef struct {
    const char *codes; /* the first of `width` columns */
    ptrdiff_t row_stride, column_stride; /* in bytes */
    const void *gradients, *hessians;
    const int32_t *nodes; /* NULL puts every row in node 0 */
    ptrdiff_t n_rows;
    double *cells; /* node 0 of the first column; node -1 lies before it and is never read */
    ptrdiff_t node_cells, column_cells;
    int width, wide_codes, wide_gradients;
} ogive_sweep;

OGIVE_INLINE void ogive_sweep_rows(ogive_sweep s, int width, int vector) {
    for (ptrdiff_t row = 0; row < s.n_rows; row++) {
        double gradient = s.wide_gradients ? ((const double *)s.gradients)[row]
                                           : ((const float *)s.gradients)[row];
        double hessian = s.wide_gradients ? ((const double *)s.hessians)[row]
                                          : ((const float *)s.hessians)[row];
        double *cells = s.nodes ? s.cells + 4 * s.nodes[row] * s.node_cells : s.cells;
        for (int k = 0; k < width; k++) {
            const char *at = s.codes + row * s.row_stride + k * s.column_stride;
            size_t code = s.wide_codes ? *(const uint16_t *)at : *(const uint8_t *)at;
            double *cell = cells + 4 * k * s.column_cells + 4 * code;
            if (vector) {
                *(ogive_cell4 *)cell += (ogive_cell4){gradient, hessian, 1, 0};
            } else {
                *(ogive_cell2 *)cell += (ogive_cell2){gradient, hessian};
                cell[2] += 1;
            }
        }
    }
}

/* A constant width lets the compiler unroll the columns. */
OGIVE_INLINE void ogive_sweep_any(const ogive_sweep *s, int vector) {
    if (s->width == 4) ogive_sweep_rows(*s, 4, vector);
    else if (s->width == 2) ogive_sweep_rows(*s, 2, vector);
    else ogive_sweep_rows(*s, 1, vector);
}

static void ogive_sweep_portable(const ogive_sweep *s) { ogive_sweep_any(s, 0); }

OGIVE_TARGET_AVX2 static void ogive_sweep_avx2(const ogive_sweep *s) { ogive_sweep_any(s, 1); }

#endif
