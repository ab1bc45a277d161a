/* The histogram's inner loop: one vector addition for each row and column. */
#ifndef OGIVE_SWEEP_H
#define OGIVE_SWEEP_H

#include "growing/sums.h"

enum {
    OGIVE_SWEEP_COLUMNS = 4,  /* their histograms fit the first-level cache together */
    OGIVE_PREFETCH_ROWS = 32, /* from one prefetch of each column to the next */
};

/* One node's rows within one block, and a few columns whose bins have the same width. */
typedef struct {
    const char *codes[OGIVE_SWEEP_COLUMNS];
    double *bins[OGIVE_SWEEP_COLUMNS];
    int n_columns, width, wide_codes;
    const uint16_t *rows; /* NULL lists every row */
    const float *pairs;   /* a gradient and a hessian for each listed row */
    ptrdiff_t n_rows;
    ptrdiff_t ahead, ahead_step; /* where to prefetch next, in bytes from `codes`; and its step */
    double square_shift;
} ogive_row_sweep;

OGIVE_INLINE ogive_two ogive_load_pair(const float *pair) {
#ifdef OGIVE_X86 /* gcc would convert the two floats one by one */
    return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)pair)));
#else
    return (ogive_two){pair[0], pair[1]};
#endif
}

/* Callers pass constants from `is_listed` on, so each combination gets a loop without tests. */
OGIVE_INLINE void ogive_add_row(const ogive_row_sweep *s, ptrdiff_t i, int is_listed, int width,
                                int wide_codes, int n_columns) {
    const ptrdiff_t row = is_listed ? s->rows[i] : i;
    const ogive_two pair = ogive_load_pair(s->pairs + 2 * i);
    const double square = pair[0] * pair[0] + s->square_shift - s->square_shift;
    const ogive_four four = {pair[0], pair[1], pair[1] > 0, square};
    /* Reading all codes and bins before any bin is written is quicker than a column at a time.
     * Hiding where each place came from leaves the scaling by 8 to the address, which is free. */
    size_t places[OGIVE_SWEEP_COLUMNS];
    for (int k = 0; k < n_columns; k++) {
        places[k] = width * ogive_code(s->codes[k], row, wide_codes);
        __asm__("" : "+r"(places[k]));
    }
    if (width == 4) {
        for (int k = 0; k < n_columns; k++) *(ogive_four *)(s->bins[k] + places[k]) += four;
        return;
    }
    ogive_two sums[OGIVE_SWEEP_COLUMNS];
    for (int k = 0; k < n_columns; k++) sums[k] = *(ogive_two *)(s->bins[k] + places[k]) + pair;
    for (int k = 0; k < n_columns; k++) {
        __asm__("" : "+r"(places[k]));
        *(ogive_two *)(s->bins[k] + places[k]) = sums[k];
    }
}

/* Adds rows i to i + 7, of one-byte codes, to bins of width 2. One load brings each column's eight
 * codes, with the first in the lowest byte. */
OGIVE_INLINE void ogive_add_eight_rows(const ogive_row_sweep *s, ptrdiff_t i, int n_columns) {
    uint64_t codes[OGIVE_SWEEP_COLUMNS];
    for (int k = 0; k < n_columns; k++) memcpy(codes + k, s->codes[k] + i, 8);
#pragma GCC unroll 8
    for (int j = 0; j < 8; j++) {
        const ogive_two pair = ogive_load_pair(s->pairs + 2 * (i + j));
        for (int k = 0; k < n_columns; k++) {
            size_t place = (j ? codes[k] >> (8 * j - 1) : codes[k] << 1) & 2 * 255;
            __asm__("" : "+r"(place));
            *(ogive_two *)(s->bins[k] + place) += pair;
        }
    }
}

OGIVE_INLINE void ogive_sweep_rows(ogive_row_sweep *sweep, int is_listed, int width, int wide_codes,
                                   int n_columns) {
    ogive_row_sweep s = *sweep;
    /* Hiding how the pointers are related stops gcc from deriving them anew for each row. */
    for (int k = 0; k < n_columns; k++) __asm__("" : "+r"(s.codes[k]), "+r"(s.bins[k]));
    ptrdiff_t i = 0; /* a list moves its pointers on instead, as no register is left for an index */
    const int by_eights = !is_listed && !wide_codes && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    const size_t step = by_eights ? 8 : 4;
    for (size_t n_left = s.n_rows; n_left >= step; n_left -= step) {
        if (n_left % OGIVE_PREFETCH_ROWS < step) {
            for (int k = 0; k < n_columns; k++) __builtin_prefetch(s.codes[k] + sweep->ahead, 0, 2);
            sweep->ahead += sweep->ahead_step;
        }
        if (by_eights) {
            ogive_add_eight_rows(&s, i, n_columns);
            i += 8;
            continue;
        }
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            ogive_add_row(&s, i + j, is_listed, width, wide_codes, n_columns);
        if (is_listed) {
            s.rows += 4, s.pairs += 8;
            __asm__("" : "+r"(s.rows), "+r"(s.pairs));
        } else {
            i += 4;
        }
    }
    for (size_t j = 0; j < s.n_rows % step; j++)
        ogive_add_row(&s, i + j, is_listed, width, wide_codes, n_columns);
}

OGIVE_INLINE void ogive_sweep_columns(ogive_row_sweep *s, int is_listed, int width,
                                      int wide_codes) {
    if (s->n_columns == 4) ogive_sweep_rows(s, is_listed, width, wide_codes, 4);
    else if (s->n_columns == 3) ogive_sweep_rows(s, is_listed, width, wide_codes, 3);
    else if (s->n_columns == 2) ogive_sweep_rows(s, is_listed, width, wide_codes, 2);
    else ogive_sweep_rows(s, is_listed, width, wide_codes, 1);
}

OGIVE_INLINE void ogive_sweep_codes(ogive_row_sweep *s, int is_listed, int width) {
    if (s->wide_codes) ogive_sweep_columns(s, is_listed, width, 1);
    else ogive_sweep_columns(s, is_listed, width, 0);
}

/* Adds the rows to the bins, and moves `ahead` on. Bins of width 4 need a list of rows. */
OGIVE_INLINE void ogive_sweep_any(ogive_row_sweep *s) {
    if (s->width == 4) ogive_sweep_codes(s, 1, 4);
    else if (s->rows) ogive_sweep_codes(s, 1, 2);
    else ogive_sweep_codes(s, 0, 2);
}

/* Adds `part`, times 1 or -1, to `whole`. */
OGIVE_INLINE void ogive_combine_any(double *restrict whole, const double *restrict part,
                                    ptrdiff_t size, int sign) {
    if (sign > 0) for (ptrdiff_t i = 0; i < size; i++) whole[i] += part[i];
    else for (ptrdiff_t i = 0; i < size; i++) whole[i] -= part[i];
}

OGIVE_FOR_TIERS(void, ogive_sweep, (ogive_row_sweep *s), s)
OGIVE_FOR_TIERS(void, ogive_combine, (double *whole, const double *part, ptrdiff_t size, int sign),
                whole, part, size, sign)
#define ogive_sweep(...) OGIVE_CALL(ogive_sweep, __VA_ARGS__)
#define ogive_combine(...) OGIVE_CALL(ogive_combine, __VA_ARGS__)

#endif
