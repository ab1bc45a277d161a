// The sketch's two passes over rows. A block takes one column.
//
// Column c has lengths[c] rows and sizes[c] pivots. Null weights are all 1, and a row of weight 0
// is skipped. With m pivots there are 2m + 2 slots, as in refine.pyx: the gaps, the pivots, NaN.
#include "common.cuh"

// Call visit(slot, value, weight) for this thread's rows.
template <typename Value, typename Visit>
__device__ void visit_rows(const Value* values, int64 stride, const double* weights, int64 n_rows,
                           const Key<Value>* tree, int depth, int size, Visit visit) {
    const int64 step = row_step();
    for (int64 row = first_row(); row < n_rows; row += BATCH * step) {
        Value value[BATCH];
        double weight[BATCH];
        Key<Value> keys[BATCH];
        int below[BATCH];
        bool equal[BATCH];
        for (int k = 0; k < BATCH; k++) {
            int64 at = row + k * step;
            value[k] = values[(at < n_rows ? at : row) * stride];
            weight[k] = at >= n_rows ? 0 : weights ? weights[at] : 1;
            keys[k] = key_of(value[k]);
        }
        locate(tree, 1, depth, keys, below, equal);
        for (int k = 0; k < BATCH; k++) {
            int slot = below[k] + (equal[k] ? size + 1 : 0);
            if (weight[k] > 0)
                visit(is_missing<Value>(keys[k]) ? 2 * size + 1 : slot, value[k], weight[k]);
        }
    }
}

template <typename Key> __device__ const Key* stage(const Key* tree, int depth, void* room) {
    for (int node = threadIdx.y; node < 1 << depth; node += blockDim.y)
        ((Key*)room)[node] = tree[node];
    return (const Key*)room;
}

// Add each row's weight to its slot; the last slot counts rows instead.
// SHARED needs room for `n_cells` sums, at least `tally_stride`, and then the tree.
template <typename Value, bool SHARED>
__global__ void tally(const Value* values, int64 row_stride, int64 column_stride,
                      const double* weights, int64 weight_stride, const int64* lengths,
                      const Key<Value>* trees, int64 depth, const int64* sizes, double* tallies,
                      int64 tally_stride, int64 n_cells) {
    const int64 column = blockIdx.x;
    const int size = sizes[column], n_slots = 2 * size + 2;
    const Key<Value>* tree = trees + (column << depth);
    tallies += column * tally_stride;

    // A column of few distinct values gets up to a table a lane, so that its atomics do not queue.
    int copies = 1;
    if (SHARED) {
        while (copies < 32 && 2 * copies * n_slots <= n_cells) copies *= 2;
        for (int cell = threadIdx.y; cell < copies * n_slots; cell += blockDim.y)
            shared_memory[cell] = 0;
        tree = stage(tree, depth, shared_memory + n_cells);
        __syncthreads();
    }
    double* sums = SHARED ? shared_memory + threadIdx.y % copies : tallies;

    // Sorted rows and dominant values repeat a slot: such a run costs one atomic.
    int last = 0;
    double pending = 0;
    visit_rows(values + column * column_stride, row_stride,
               weights ? weights + column * weight_stride : weights, lengths[column], tree, depth,
               size, [&](int slot, Value, double weight) {
                   if (slot != last) {
                       if (pending > 0) atomicAdd(sums + last * copies, pending);
                       last = slot, pending = 0;
                   }
                   pending += slot == n_slots - 1 ? 1 : weight;
               });
    if (pending > 0) atomicAdd(sums + last * copies, pending);

    if (SHARED) {
        __syncthreads();
        for (int slot = threadIdx.y; slot < n_slots; slot += blockDim.y) {
            double sum = 0;
            for (int copy = 0; copy < copies; copy++) sum += shared_memory[slot * copies + copy];
            if (sum > 0) atomicAdd(tallies + slot, sum);
        }
    }
}

// Pack the rows that fall in a refused gap, in any order. `counts` goes on past `capacity`, so the
// caller can see that it must ask again. SHARED needs room for the tree.
template <typename Value, bool SHARED>
__global__ void keep_refused(const Value* values, int64 row_stride, int64 column_stride,
                             const double* weights, int64 weight_stride, const int64* lengths,
                             const Key<Value>* trees, int64 depth, const int64* sizes,
                             const unsigned char* refused, Value* kept_values,
                             double* kept_weights, int64 capacity, uint64* counts) {
    const int64 column = blockIdx.x;
    const int size = sizes[column];
    const Key<Value>* tree = trees + (column << depth);
    if (SHARED) {
        tree = stage(tree, depth, shared_memory);
        __syncthreads();
    }
    visit_rows(values + column * column_stride, row_stride,
               weights ? weights + column * weight_stride : weights, lengths[column], tree, depth,
               size, [&](int slot, Value value, double weight) {
                   if (slot > size || !refused[(column << depth) + slot]) return;
                   int64 place = atomicAdd(counts + column, 1ULL);
                   if (place >= capacity) return;
                   kept_values[column * capacity + place] = value;
                   kept_weights[column * capacity + place] = weight;
               });
}
