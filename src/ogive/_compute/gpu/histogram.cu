// Sums gradients, hessians and counts by node, column and code.
#include "common.cuh"

// Add to three contiguous outputs of [n_nodes, n_columns, n_slots]. The caller has checked that
// codes are below n_slots and nodes are from -1 to the last. Null nodes are all 0.
// SHARED needs 20 bytes for each cell of blockDim.x columns, which it interleaves.
template <typename Code, typename Value, bool SHARED>
__global__ void accumulate(const Code* codes, int64 row_stride, int64 column_stride, int64 n_rows,
                           int64 n_columns, const Value* gradients, const Value* hessians,
                           const int* nodes, int64 n_nodes, int64 n_slots, double* gradient,
                           double* hessian, uint64* count) {
    const int64 column = own_column(), step = row_step();
    const int width = blockDim.x, n_cells = SHARED ? n_nodes * n_slots * width : 0;
    const int first_cell = threadIdx.y * width + threadIdx.x, n_threads = width * blockDim.y;
    double* own_gradient = shared_memory;
    double* own_hessian = own_gradient + n_cells;
    unsigned* own_count = (unsigned*)(own_hessian + n_cells);
    if (SHARED) {
        for (int cell = first_cell; cell < n_cells; cell += n_threads)
            own_gradient[cell] = own_hessian[cell] = 0, own_count[cell] = 0;
        __syncthreads();
    }

    for (int64 row = first_row(); row < n_rows && column < n_columns; row += BATCH * step) {
        int node[BATCH], code[BATCH];
        Value slope[BATCH], curvature[BATCH];
        for (int k = 0; k < BATCH; k++) {
            bool inside = row + k * step < n_rows;
            int64 at = inside ? row + k * step : row;
            node[k] = !inside ? -1 : nodes ? nodes[at] : 0;
            code[k] = codes[at * row_stride + column * column_stride];
            slope[k] = gradients[at], curvature[k] = hessians[at];
        }
        for (int k = 0; k < BATCH; k++) {
            if (node[k] < 0) continue;
            if (SHARED) {
                int cell = (node[k] * (int)n_slots + code[k]) * width + threadIdx.x;
                atomicAdd(own_gradient + cell, widen(slope[k]));
                atomicAdd(own_hessian + cell, widen(curvature[k]));
                atomicAdd(own_count + cell, 1U);
            } else {
                int64 cell = (node[k] * n_columns + column) * n_slots + code[k];
                atomicAdd(gradient + cell, widen(slope[k]));
                atomicAdd(hessian + cell, widen(curvature[k]));
                atomicAdd(count + cell, 1ULL);
            }
        }
    }

    if (SHARED) {
        __syncthreads();
        for (int cell = first_cell; cell < n_cells; cell += n_threads) {
            if (!own_count[cell]) continue;
            int64 node = cell / width / (int)n_slots, code = cell / width % (int)n_slots;
            int64 target = (node * n_columns + column) * n_slots + code;
            atomicAdd(gradient + target, own_gradient[cell]);
            atomicAdd(hessian + target, own_hessian[cell]);
            atomicAdd(count + target, (uint64)own_count[cell]);
        }
    }
}
