cdef extern from "base/simd.h" nogil:
    enum:
        PORTABLE "OGIVE_PORTABLE"
        AVX2 "OGIVE_AVX2"
        AVX512 "OGIVE_AVX512"
    int best_tier "ogive_best_tier"()

cdef int current_tier() noexcept nogil
