// Sums gradients, hessians and counts by node, column and code.
#include "fixed_point.cuh"

// Add to three contiguous outputs of [n_nodes, n_columns, n_slots]: one window of the gradients'
// bits, one of the hessians', and the rows. The caller has checked that codes are below n_slots and
// nodes are from -1 to the last. Null nodes are all 0.
// SHARED needs nine words for each node and slot, in each of `lanes` lanes. Without copies, the
// threads would queue at a column of few values.
template <typename Code, typename Value, bool SHARED>
__global__ void accumulate(const Code* codes, int64 row_stride, int64 column_stride, int64 n_rows,
                           int64 n_columns, const Value* gradients, const Value* hessians,
                           const int* nodes, int64 n_nodes, int64 n_slots, int64 lanes,
                           int64 gradient_window, int64 hessian_window, unsigned* gradient,
                           unsigned* hessian, uint64* count) {
    typedef typename Offsets<SHARED>::Type Cell;
    const int64 column = own_column();
    // Each of the nine words has a plane of its own, so a thread keeps to its lane's bank.
    const int n_cells = SHARED ? n_nodes * n_slots : 0, plane = n_cells * lanes;
    const int lane = own_lane(lanes);
    unsigned* own_gradient = (unsigned*)shared_memory;
    unsigned *own_hessian = own_gradient + 4 * plane, *own_count = own_hessian + 4 * plane;
    for (int at = threadIdx.y * blockDim.x + threadIdx.x; at < 9 * plane; at += blockDim.x * blockDim.y)
        own_gradient[at] = 0;
    __syncthreads();

    FixedPoint slopes, curvatures;
    unsigned pending = 0;
    const auto flush = [&](int64 at, bool to_shared) {
        if (!pending) return;
        if (to_shared) {
            const int own = at * lanes + lane;
            slopes.add_to(own_gradient + own, plane);
            curvatures.add_to(own_hessian + own, plane);
            atomicAdd(own_count + own, pending);
        } else {
            at += column * n_slots;
            slopes.add_to(gradient + 4 * at, 1);
            curvatures.add_to(hessian + 4 * at, 1);
            atomicAdd(count + at, (uint64)pending);
        }
        slopes = curvatures = {}, pending = 0;
    };

    // A run of rows in one cell costs one addition.
    const Cell node_stride = SHARED ? n_slots : n_columns * n_slots;
    Cell last = 0;
    for_rows(column < n_columns ? n_rows : 0, [&](int64 row, auto rows) {
        constexpr int N = decltype(rows)::COUNT;
        Code code[N];
        Value slope[N], curvature[N];
        int node[N] = {};
        load(codes + column * column_stride, row_stride, row, code);
        load(gradients, 1, row, slope);
        load(hessians, 1, row, curvature);
        if (nodes) load(nodes, 1, row, node);
#pragma unroll
        for (int k = 0; k < N; k++) {
            if (node[k] < 0) continue;
            const Cell cell = node[k] * node_stride + code[k];
            if (cell != last) flush(last, SHARED);
            last = cell, pending++;
            slopes += to_fixed_point(widen(slope[k]), gradient_window);
            curvatures += to_fixed_point(widen(curvature[k]), hessian_window);
        }
    });
    flush(last, SHARED);

    __syncthreads();
    for (int cell = threadIdx.y; cell < n_cells; cell += blockDim.y) {
        for (int copy = 0; copy < n_copies(lanes); copy++) {
            const int at = cell * lanes + copy * blockDim.x + threadIdx.x;
            slopes += FixedPoint::read(own_gradient + at, plane);
            curvatures += FixedPoint::read(own_hessian + at, plane);
            pending += own_count[at];
        }
        flush(cell / (int)n_slots * n_columns * n_slots + cell % (int)n_slots, false);
    }
}
