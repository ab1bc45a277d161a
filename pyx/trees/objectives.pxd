cpdef enum Formula:
    SQUARED_ERROR
    LOGISTIC
    SOFTMAX
    ABSOLUTE_ERROR
    QUANTILE
    POISSON
    HUBER
    GAMMA
    TWEEDIE
    GIVEN  # a function's gradients and hessians are passed as the scores and the labels

# A formula with its constants.
cdef struct Objective:
    Formula formula
    double shape  # the quantile, Huber's delta, or Tweedie's power
    double factor  # on the gradients and hessians of Huber, gamma and Tweedie, but not their losses

# Fills `pairs` [rows, 2] with one output's gradients and hessians, on this thread. `weights` may be
# NULL. Only softmax reads `normalizers` and `output`.
cdef void differentiate_rows(Objective objective, const double* scores, const double* labels,
                             const double* weights, const double* normalizers, int output,
                             Py_ssize_t n_rows, float* pairs) noexcept nogil

# Sets each row's normalizer to log(sum(exp(scores))). `class_stride` counts doubles.
cdef void normalize_rows(const double* scores, Py_ssize_t class_stride, Py_ssize_t n_classes,
                         Py_ssize_t n_rows, double* normalizers) noexcept nogil
