"""Sums gradients, hessians and counts by node, column and code."""
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memset

from ogive._kernels.base.common cimport allocate, code, real
from ogive._kernels.base.simd cimport AVX2, current_tier

cdef extern from "binning/histogram.h" nogil:
    ctypedef struct Sweep "ogive_sweep":
        const char* codes
        Py_ssize_t row_stride, column_stride
        const void* gradients
        const void* hessians
        const int32_t* nodes
        Py_ssize_t n_rows
        double* cells[4]
        Py_ssize_t node_cells
        int width, wide_codes, wide_gradients
    void ogive_sweep_portable(const Sweep*)
    void ogive_sweep_avx2(const Sweep*)

cdef enum:
    CACHED_CELLS = 20000  # about what the second-level cache holds


cdef inline void run_sweep(const Sweep* sweep) noexcept nogil:
    if current_tier() >= AVX2:
        ogive_sweep_avx2(sweep)
    else:
        ogive_sweep_portable(sweep)


def accumulate(const code[:, :] codes, const real[::1] gradients, const real[::1] hessians,
               const int32_t[::1] nodes, double[:, :, :] gradient, double[:, :, :] hessian,
               int64_t[:, :, :] count):
    """Overwrite the three outputs, each [nodes, columns, slots], with the sums of these rows.

    The caller has checked that codes are below the slots, and nodes are from -1 to the last.
    Each cell adds its rows in order, so the sums do not depend on how columns are shared out.
    """
    cdef Py_ssize_t n_nodes = count.shape[0], n_columns = count.shape[1], n_slots = count.shape[2]
    cdef Py_ssize_t first = 0, node, k, slot
    cdef const double* cell
    cdef Sweep sweep
    sweep.n_rows = codes.shape[0]
    if (not sweep.n_rows or codes.shape[1] != n_columns or gradients.shape[0] != sweep.n_rows
            or hessians.shape[0] != sweep.n_rows
            or (nodes is not None and nodes.shape[0] != sweep.n_rows)):
        raise ValueError("the inputs are empty or differ in shape")
    sweep.row_stride, sweep.column_stride = codes.strides[0], codes.strides[1]
    sweep.gradients, sweep.hessians = &gradients[0], &hessians[0]
    sweep.nodes = NULL
    if nodes is not None:
        sweep.nodes = &nodes[0]
    sweep.wide_codes, sweep.wide_gradients = sizeof(code) == 2, sizeof(real) == 8
    # Strides that are a power of two would send equal codes to the same cache set.
    sweep.node_cells = n_slots + 2
    cdef Py_ssize_t column_cells = (n_nodes + 1) * sweep.node_cells + 6

    cdef int widest = 4
    while widest > 1 and widest * column_cells > CACHED_CELLS:
        widest //= 2
    cdef void* memory = allocate(widest * column_cells * 32 + 64)
    cdef double* cells = <double*>((<uintptr_t>memory + 63) & ~<uintptr_t>63)
    for k in range(widest):
        sweep.cells[k] = cells + 4 * (k * column_cells + sweep.node_cells)
    sweep.width = widest
    with nogil:
        while first < n_columns:
            while sweep.width > n_columns - first:
                sweep.width //= 2
            sweep.codes = <const char*>&codes[0, first]
            memset(cells, 0, sweep.width * column_cells * 32)
            run_sweep(&sweep)
            for k in range(sweep.width):
                for node in range(n_nodes):
                    cell = sweep.cells[k] + 4 * node * sweep.node_cells
                    for slot in range(n_slots):
                        gradient[node, first + k, slot] = cell[4 * slot]
                        hessian[node, first + k, slot] = cell[4 * slot + 1]
                        count[node, first + k, slot] = <int64_t>cell[4 * slot + 2]
            first += sweep.width
    free(memory)
