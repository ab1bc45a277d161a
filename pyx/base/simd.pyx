"""The choice of instruction set, made once at import."""
import os

TIERS = ("portable", "avx2", "avx512")

cdef int tier = best_tier()


cdef int current_tier() noexcept nogil:
    return tier


def available_tiers():
    return TIERS[:best_tier() + 1]


def kernel_tier():
    """Name the CPU kernels in use. All tiers give the same results.

    Set the environment variable `OGIVE_SIMD` to a tier before importing ogive, to go no higher.

    Returns
    -------
    {"portable", "avx2", "avx512"}
        By default, the best that the processor has.

    Examples
    --------
    >>> ogive.kernel_tier() in ("portable", "avx2", "avx512")
    True
    """
    return TIERS[tier]


def use_tier(name):
    """Use the named tier, or the best below it that the processor has."""
    global tier
    if name not in TIERS:
        raise ValueError(f"OGIVE_SIMD must be one of {', '.join(TIERS)}, not {name!r}")
    tier = min(TIERS.index(name), best_tier())


use_tier(os.environ.get("OGIVE_SIMD", "").lower() or TIERS[best_tier()])
