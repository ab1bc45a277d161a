"""The rules for splitting a table's columns."""
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t

from ogive._kernels.base.simd cimport current_tier


cdef class SplitRules:
    """Holds the `Rules` of splits.pxd, and keeps their arrays alive."""

    def __init__(self, settings, const int32_t[::1] n_edges, const int32_t[::1] zero_codes,
                 const int8_t[::1] directions, categories, bint has_unit_hessians):
        """`settings` are a booster's, and `categories` are the table's `CategoryPrices`."""
        cdef const uint8_t[::1] is_category = categories.is_category
        cdef const double[::1] log_factorials = categories.log_factorials
        self.arrays = n_edges, zero_codes, directions, is_category, log_factorials
        self.explained = categories.explained
        cdef double least_weight = max(settings.min_child_weight, DBL_MIN)  # no child may be empty
        cdef double least_rows = settings.min_child_rows
        if least_rows == 1:
            least_rows = -INFINITY
        elif has_unit_hessians and least_rows >= least_weight:  # bins then need no count of rows
            least_weight, least_rows = least_rows, -INFINITY
        self.rules = Rules(
            l1=settings.l1,
            l2=settings.l2,
            min_child_weight=least_weight,
            random_cuts=settings.random_cuts,
            min_child_rows=least_rows,
            cut_key=0,
            tier=current_tier(),
            n_edges=&n_edges[0],
            zero_codes=&zero_codes[0],
            directions=&directions[0],
            is_category=&is_category[0],
            explained=NULL,
            log_factorials=&log_factorials[0],
            set_bytes=(log_factorials.shape[0] + 8) // 8,
            rows_to_judge=categories.rows_to_judge,
            total_weight=categories.total_weight,
            mean_weight=categories.mean_weight,
            copies=categories.copies)

    def begin_tree(self, int output, uint64_t cut_key):
        self.rules.cut_key, self.rules.explained = cut_key, &self.explained[output, 0]
