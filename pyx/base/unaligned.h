/* Numbers that may lie at any address. */
#ifndef OGIVE_UNALIGNED_H
#define OGIVE_UNALIGNED_H

#include <stdint.h>

typedef int16_t unaligned_int16 __attribute__((aligned(1)));
typedef uint16_t unaligned_uint16 __attribute__((aligned(1)));
typedef int32_t unaligned_int32 __attribute__((aligned(1)));
typedef uint32_t unaligned_uint32 __attribute__((aligned(1)));
typedef int64_t unaligned_int64 __attribute__((aligned(1)));
typedef uint64_t unaligned_uint64 __attribute__((aligned(1)));
typedef float unaligned_float __attribute__((aligned(1)));
typedef double unaligned_double __attribute__((aligned(1)));

#endif
