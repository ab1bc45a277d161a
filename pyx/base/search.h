/* The guide table's layout, and the portable lookup. search.pyx explains the method. */
#ifndef OGIVE_SEARCH_H
#define OGIVE_SEARCH_H

#include "base/simd.h"

#define OGIVE_ONE_BITS 0x3F800000

/* A monotone map from values to cells: linear within 1/scale of the center, logarithmic beyond. */
typedef struct {
    double center, scale;
    int32_t shift, offset, last;
} ogive_map;

/* One lookup. Each result is the edges below the value, plus `bonus` if it sits on an edge. */
typedef struct {
    ogive_map map;
    const char *cells;
    int32_t bonus, missing;
} ogive_lookup;

/* The signed position of a scaled distance, before it is shifted down to a cell. */
OGIVE_INLINE int32_t ogive_position(float distance) {
    float magnitude = __builtin_fabsf(distance) + 1.0f;
    int32_t bits, sign;
    memcpy(&bits, &magnitude, 4);
    memcpy(&sign, &distance, 4);
    return ((bits & 0x7FFFFFFF) - OGIVE_ONE_BITS) ^ (sign >> 31);
}

OGIVE_INLINE int32_t ogive_cell(ogive_map map, float distance) {
    int32_t cell = (ogive_position(distance) >> map.shift) + map.offset;
    cell = cell < 0 ? 0 : cell;
    return cell > map.last ? map.last : cell;
}

/* Replaces cell numbers by results, four at a time. Returns a negative number if any is crowded. */
static inline int32_t ogive_lookup_floats(const ogive_lookup *lookup, const float *values,
                                          ptrdiff_t count, int32_t *out) {
    const ogive_floats *cells = (const ogive_floats *)lookup->cells;
    const int32_t bonus = lookup->bonus, missing = lookup->missing;
    ogive_ints seen = {0};
    for (ptrdiff_t i = 0; i + 4 <= count; i += 4) {
        ogive_floats x = *(const ogive_floats *)(values + i), v[4];
        for (int k = 0; k < 4; k++) v[k] = cells[out[i + k]];
        ogive_transpose_floats(v);
        ogive_ints found = (ogive_ints)v[3] - (v[0] < x) - (v[1] < x) - (v[2] < x);
        if (bonus) found += ((v[0] == x) | (v[1] == x) | (v[2] == x)) & bonus;
        ogive_ints present = x == x;
        found = (found & present) | (missing & ~present);
        seen |= found;
        *(ogive_ints *)(out + i) = found;
    }
    return seen[0] | seen[1] | seen[2] | seen[3];
}

#endif
