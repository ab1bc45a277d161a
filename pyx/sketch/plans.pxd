# A plan says what a summary does with the small batches that come before it is next pruned.
#
# It is bytes: a `Plan`, and then a code for the gap before each pivot. A summary has none while it
# is exact, nor until its first small batch.
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from ogive._kernels.base.floats cimport bits_of, from_bits

cdef struct Plan:
    double weight  # that of the moments, which is summed step by step
    double most_pivots, most_rows  # beyond either, the summary is pruned and gets a new plan
    double scale  # the largest limit

# Any other code gives the most weight that the gap may hold.
cdef enum:
    CLOSED = 0  # the gap's rows become pivots
    INSERTED = 1  # the same, and the pivot itself is one of them


cdef inline uint8_t code_of(double share) noexcept nogil:
    """A share of at most 1, rounded down to a float with four bits of exponent and four more."""
    if not share >= 2.0 ** -15:
        return CLOSED
    return min((bits_of(share) >> 48) + 255 - 0x3FF0, 255)


cdef inline double limit_of(uint8_t code, double scale) noexcept nogil:
    cdef double share = from_bits(<uint64_t>(code + 0x3FF0 - 255) << 48)
    return scale * share if code > INSERTED else -1


cdef inline int check_plan(const uint8_t* data, Py_ssize_t n_bytes, Py_ssize_t size) except -1:
    """For bytes from outside, and a summary of this size."""
    cdef Plan plan = Plan(0, 0, 0, 0)
    if not n_bytes:
        return 0
    if not size or n_bytes != <Py_ssize_t>sizeof(Plan) + size:
        raise ValueError("a plan does not fit its summary")
    memcpy(&plan, data, sizeof(Plan))
    if not (0 <= plan.weight < INFINITY and 0 <= plan.scale < INFINITY
            and plan.most_pivots >= 0 and plan.most_rows >= 0):
        raise ValueError("a plan is out of range")
    if data[sizeof(Plan)] > INSERTED:
        raise ValueError("a plan puts weight below the minimum")
    return 0
