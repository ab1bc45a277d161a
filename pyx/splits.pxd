from libc.stdint cimport int32_t

# Codes up to `code` go left. Mirrored by SPLIT in _boosting/grower.py.
cdef struct Split:
    double gain  # 0 if the node is best left whole
    double gradient, hessian  # of the left child
    int32_t column, code
    int32_t missing_left
