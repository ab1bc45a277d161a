"""The interface between the grower and the device that holds the rows. backend.pxd describes it."""


cdef class Backend:
    """Owns rows, scores and histograms, and is spoken to in node numbers."""

    def gradients(self, int output):
        """Compute each row's gradient and hessian for this output's next tree.

        Output 0 begins a round, and returns the mean loss of the present scores. Others return NaN.
        """
        raise NotImplementedError

    cdef int begin_tree(self, Tree* tree, bint is_fitted) except -1 nogil:
        raise NotImplementedError

    cdef int partition(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        raise NotImplementedError

    cdef int build_histograms(self, const int32_t* parents, Py_ssize_t count) except -1 nogil:
        raise NotImplementedError

    cdef int allreduce(self) except -1 nogil:
        raise NotImplementedError

    cdef int best_splits(self) except -1 nogil:
        raise NotImplementedError

    cdef void discard(self, int32_t node) noexcept nogil:
        pass

    cdef int apply_leaves(self, const int32_t* leaves, const double* values,
                          Py_ssize_t count) except -1 nogil:
        raise NotImplementedError
