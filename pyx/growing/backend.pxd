from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ogive._kernels.growing.splits cimport NodeStats, Rules, Split, SplitRules

cdef enum:
    NONE = -1

# The fields are narrow, as a tree can have millions of nodes.
cdef struct Node:
    NodeStats stats
    Split split  # its best one, once it has been searched
    uint64_t path  # 1 at the root; a node's children have twice its own, and that plus 1
    int32_t left  # its left child, which the right one follows; 0 until it has children
    uint8_t depth
    uint8_t can_split  # neither the limit on depth nor those on a child's size forbid it
    uint8_t is_split  # the tree has taken its split
    # These two are the backend's.
    int32_t histogram  # where it keeps the node's histogram, or NONE
    int64_t n_rows  # of this machine's rows that the tree is fitted to

# A growing tree. Its nodes are numbered as they were made, and the root is 0.
cdef struct Tree:
    Node* nodes
    uint8_t* sets  # `set_bytes` for each node: the categories that its split sends right
    Py_ssize_t n_nodes, capacity


# Python calls one more method before each tree: `gradients`, in backend.pyx.
cdef class Backend:
    cdef SplitRules split_rules
    cdef const Rules* rules
    cdef Tree* tree
    cdef Py_ssize_t max_batch  # the most parents whose children it can search at once
    cdef bint looks_ahead  # a batch costs so much that it should also hold nodes that may be needed

    # Put every row in the root. If the tree is to be fitted to these rows, set the root's total.
    cdef int begin_tree(self, Tree* tree, bint is_fitted) except -1 nogil
    # Send these nodes' rows on to their children.
    cdef int partition(self, const int32_t* parents, Py_ssize_t count) except -1 nogil
    # Sum this machine's rows, for each child that `can_split`. No parents at all means the root.
    # With no other machine to wait for, it may leave the summing to `best_splits`.
    cdef int build_histograms(self, const int32_t* parents, Py_ssize_t count) except -1 nogil
    # Add the other machines' sums to those histograms.
    cdef int allreduce(self) except -1 nogil
    # Set those nodes' `split`.
    cdef int best_splits(self) except -1 nogil
    # This node's children will not be searched, so its histogram can go.
    cdef void discard(self, int32_t node) noexcept nogil
    # Add to each row's score the value of its leaf.
    cdef int apply_leaves(self, const int32_t* leaves, const double* values,
                          Py_ssize_t count) except -1 nogil
