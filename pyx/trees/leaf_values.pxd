# A leaf's value, from the sums of its rows' gradients and hessians.
from libc.math cimport INFINITY


cdef inline double newton_step(double gradient, double hessian, double l1, double l2,
                               double rate) noexcept nogil:
    """The step of least penalized loss, times `rate`. It is finite even without a hessian."""
    return rate * (min(max(gradient, -l1), l1) - gradient) / max(hessian + l2, 1e-200)


cdef inline double safe_step(double size, double hessian, double largest_step) noexcept nogil:
    """Within the loss's limit. Where the loss sets none, a leaf without a hessian stays 0."""
    if largest_step == INFINITY:
        return size if hessian > 0 else 0
    return min(max(size, -largest_step), largest_step)


cdef inline double leaf_value(double gradient, double hessian, double l1, double l2, double rate,
                              double largest_step) noexcept nogil:
    return safe_step(newton_step(gradient, hessian, l1, l2, rate), hessian, largest_step)
