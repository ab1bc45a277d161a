from ogive._kernels.growing.splits cimport Histogram, NodeStats, Rules, Split

# Replaces `best` if a cut of this column of numbers beats it.
cdef void find_cut(const Rules* rules, const Histogram* histogram, const NodeStats* node,
                   Split* best) noexcept nogil
