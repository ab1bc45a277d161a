/* Compiles a Cython function a second time, for AVX2, which Cython itself cannot ask for. */
#ifndef OGIVE_TWINS_H
#define OGIVE_TWINS_H

#include "base/simd.h"

/* For `cdef void f "NAME"(void*) noexcept nogil`, this defines NAME_avx2. The twin has the function
 * and all that it calls inlined, so their loops are vectorized anew and give the same bits. */
#define OGIVE_AVX2_TWIN(name)                                                          \
    static void name(void *);                                                          \
    OGIVE_TARGET_AVX2 __attribute__((flatten)) static void name##_avx2(void *context) { \
        name(context);                                                                 \
    }

#endif
