from libc.stdint cimport int32_t, uint8_t

from ogive._kernels.base.sorting cimport Entry
from ogive._kernels.growing.splits cimport NodeStats, Rules, Split, Sums

# Replaces `best`, and its set `members`, if a split of this column of categories beats it. There is
# a bin for every code. `entries` is working memory, with two for each category.
cdef void find_set(const Rules* rules, const Sums* bins, int32_t column, const NodeStats* node,
                   Entry* entries, Split* best, uint8_t* members) noexcept nogil
