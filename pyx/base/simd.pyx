"""The choice of instruction set, made once at import."""
import os

TIERS = ("portable", "avx2", "avx512")

cdef int tier = best_tier()


cdef int current_tier() noexcept nogil:
    return tier


def available_tiers():
    return TIERS[:best_tier() + 1]


def kernel_tier():
    """Name the CPU kernels in use: "portable", "avx2" or "avx512"."""
    return TIERS[tier]


def use_tier(name):
    """Use the named tier, or the best below it that the processor has."""
    global tier
    if name not in TIERS:
        raise ValueError(f"OGIVE_SIMD must be one of {', '.join(TIERS)}, not {name!r}")
    tier = min(TIERS.index(name), best_tier())


use_tier(os.environ.get("OGIVE_SIMD", "").lower() or TIERS[best_tier()])
