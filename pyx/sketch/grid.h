/* Finds the cells of a grid. Each tier compiles the same source, so all give the same bits. */
#ifndef OGIVE_GRID_H
#define OGIVE_GRID_H

#include "base/simd.h"

/* The last two segments are one cell each. */
enum { OGIVE_SEGMENTS = 16, OGIVE_TOP_SEGMENT = OGIVE_SEGMENTS - 2, OGIVE_NAN_SEGMENT };
enum { OGIVE_DEPTH_BITS = 8, OGIVE_DEPTHS = 1 << OGIVE_DEPTH_BITS };

/* A monotone map onto the cells below `top`, which is for values beyond them on either side. The cell
   after that is for NaN.

   A value's position is linear within `width` of the center, and logarithmic beyond. Positions from
   `low` to `high`, times `slope`, are points t in segments (int)t. Each segment stretches its points
   to places: a cell, with the depth in that cell as the low bits. The least depths are its `lip`. */
typedef struct {
    double center, lowest, highest; /* the last two lie just beyond the cells */
    float width, slope;
    int32_t low, high, top, lip;
    float stretches[OGIVE_SEGMENTS];
    int32_t bases[OGIVE_SEGMENTS];
} ogive_grid;

/* What a strip holds, besides rows that are only tallied. Padding, which differs between tiers, may
   set `has_kept` too, so that only says whether the marks are worth reading. */
typedef struct {
    int32_t n_absent, has_kept;
} ogive_findings;

/* float32 and float64 give a number the same position, as the center is one of the column's. */
static inline int32_t ogive_grid_position(const ogive_grid *grid, double value) {
    const union { float real; int32_t bits; } distance = {value - grid->center + 0},
        far = {__builtin_fabsf(distance.real) + grid->width}, near = {grid->width};
    return (far.bits - near.bits) ^ (distance.bits >> 31);
}

/* Subtracting a center of -0.0 makes the two zeros one. */
#define OGIVE_MAP_STEP(N)                                                                          \
    const floats width = (floats){0} + grid.width;                                                 \
    const counts span = (counts){0} + (uint32_t)(grid.high - grid.low);                            \
    const ints beyond = (ints)(span + span / 9); /* in the segment for NaN */                      \
    const floats apart = __builtin_convertvector(x - center, floats);                              \
    const ints far = (ints)((floats)((ints)apart & 0x7FFFFFFF) + width), absent = apart != apart;  \
    const counts position = (counts)((far - (ints)width) ^ ((ints)apart >> 31));                   \
    ints offset = (ints)OGIVE_LESSER_##N(position - (uint32_t)grid.low, span);                     \
    offset = (offset & ~absent) | (beyond & absent);                                               \
    const floats point = __builtin_convertvector(offset, floats) * grid.slope;                     \
    const ints segment = __builtin_convertvector(point, ints);                                     \
    const floats stretched = point * (floats)OGIVE_LOOK_UP_##N(grid.stretches, segment);           \
    const ints place =                                                                             \
        __builtin_convertvector(stretched, ints) + (ints)OGIVE_LOOK_UP_##N(grid.bases, segment);   \
    const ints cell = place >> OGIVE_DEPTH_BITS, mark = (place & (OGIVE_DEPTHS - 1)) - grid.lip;   \
    const ints is_kept = segment == OGIVE_TOP_SEGMENT

/* Here cell k is the whole number `low` + k, and the top cell is for every other value. What float32
   loses of a value is magnified, or it might vanish too. */
#define OGIVE_WHOLE_STEP(N)                                                                        \
    const floats narrow = __builtin_convertvector(x, floats);                                      \
    const ints absent = narrow != narrow;                                                          \
    ints is_own = (narrow >= (float)grid.low) & (narrow <= (float)grid.high);                      \
    const ints whole = __builtin_convertvector((floats)((ints)narrow & is_own), ints);             \
    is_own &= __builtin_convertvector(whole, floats) == narrow;                                    \
    if (sizeof x > sizeof narrow) {                                                                \
        const reals lost = x - __builtin_convertvector(whole, reals);                              \
        is_own &= __builtin_convertvector(lost * (__typeof__(center))0x1p1000, floats) == 0;       \
    }                                                                                              \
    const ints cell = ((whole - grid.low) & is_own) | ((grid.top - absent) & ~is_own);             \
    const ints mark = ~(is_own | absent), is_kept = mark

/* A short last vector is padded. */
#define OGIVE_FINDER(name, target, real, N, step)                                                  \
    target static ogive_findings name(const ogive_grid *given, const void *data, ptrdiff_t count,  \
                                      int32_t *cells, int32_t *marks, const char *coming) {        \
        typedef real reals __attribute__((vector_size(sizeof(real) * N), aligned(4), may_alias));  \
        typedef float floats __attribute__((vector_size(4 * N)));                                  \
        typedef int32_t ints __attribute__((vector_size(4 * N), aligned(4), may_alias));           \
        typedef uint32_t counts __attribute__((vector_size(4 * N), unused));                       \
        const ogive_grid grid = *given;                                                            \
        const real *values = data, center = grid.center ? grid.center : -0.0;                      \
        ints n_absent = {0}, has_kept = {0};                                                       \
        real padded[N];                                                                            \
        for (ptrdiff_t i = 0; i < count; i += N, values += N) {                                    \
            if (__builtin_expect(i + N > count, 0)) {                                              \
                for (int k = 0; k < N; k++) padded[k] = i + k < count ? values[k] : center;        \
                values = padded;                                                                   \
            }                                                                                      \
            for (size_t line = 0; line < sizeof(reals); line += 64)                                \
                __builtin_prefetch(coming + i * sizeof(real) + line, 0, 2);                        \
            const reals x = *(const reals *)values;                                                \
            step(N);                                                                               \
            *(ints *)(cells + i) = cell, *(ints *)(marks + i) = mark;                              \
            n_absent -= absent, has_kept |= is_kept;                                               \
        }                                                                                          \
        ogive_findings found = {0, 0};                                                             \
        for (int k = 0; k < N; k++) found.n_absent += n_absent[k];                                 \
        for (int k = 0; k < N; k++) found.has_kept |= has_kept[k];                                 \
        return found;                                                                              \
    }

typedef ogive_findings (*ogive_finder)(const ogive_grid *, const void *, ptrdiff_t, int32_t *,
                                       int32_t *, const char *);

#define OGIVE_FINDERS(name, target, N)                                                             \
    OGIVE_FINDER(name##_float_cells, target, float, N, OGIVE_MAP_STEP)                             \
    OGIVE_FINDER(name##_double_cells, target, double, N, OGIVE_MAP_STEP)                           \
    OGIVE_FINDER(name##_float_wholes, target, float, N, OGIVE_WHOLE_STEP)                          \
    OGIVE_FINDER(name##_double_wholes, target, double, N, OGIVE_WHOLE_STEP)                        \
    static const ogive_finder name[2][2] = {{name##_float_cells, name##_double_cells},             \
                                            {name##_float_wholes, name##_double_wholes}};

#ifdef __AARCH64EL__
#include <arm_neon.h>
#define OGIVE_LESSER_4(a, b) vminq_u32((uint32x4_t)(a), (uint32x4_t)b)
#define OGIVE_LOOK_UP_4(table, k)                                                                  \
    vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), (uint8x16_t)(k * 0x04040404 + 0x03020100))
#else
#define OGIVE_LESSER_4(a, b) (b ^ (((a) ^ b) & (counts)((a) < b)))
#define OGIVE_LOOK_UP_4(table, k)                                                                  \
    (__typeof__(table[0] + 0) __attribute__((vector_size(16)))){table[k[0]], table[k[1]],          \
                                                                table[k[2]], table[k[3]]}
#endif
OGIVE_FINDERS(ogive_portable, , 4)

#ifdef OGIVE_X86
#define OGIVE_LESSER_8(a, b) _mm256_min_epu32((__m256i)(a), (__m256i)b)
#define OGIVE_HALF(table, k)                                                                       \
    _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)(table)), (__m256i)k)
#define OGIVE_LOOK_UP_8(table, k)                                                                  \
    _mm256_blendv_ps(OGIVE_HALF(table, k), OGIVE_HALF(table + 8, k), (__m256)(k << 28))
OGIVE_FINDERS(ogive_avx2, OGIVE_TARGET_AVX2, 8)

#define OGIVE_LESSER_16(a, b) _mm512_min_epu32((__m512i)(a), (__m512i)b)
#define OGIVE_LOOK_UP_16(table, k) _mm512_permutexvar_ps((__m512i)k, _mm512_loadu_ps(table))
OGIVE_FINDERS(ogive_avx512, OGIVE_TARGET_AVX512, 16)
#endif

/* Writes each value's cell, and a mark that is negative in a lip or the top cell. Both arrays have
   room for a multiple of 16. A grid of no slope is one of whole numbers. Meanwhile as much memory as
   the values take is fetched from `coming`. */
static inline ogive_findings ogive_find_cells(int tier, const ogive_grid *grid, const void *values,
                                              int wide, ptrdiff_t count, int32_t *cells,
                                              int32_t *marks, const char *coming) {
    const ogive_finder(*finders)[2] = ogive_portable;
#ifdef OGIVE_X86
    if (tier != OGIVE_PORTABLE) finders = tier == OGIVE_AVX2 ? ogive_avx2 : ogive_avx512;
#endif
    return finders[!grid->slope][wide](grid, values, count, cells, marks, coming);
}

#endif
