// The sketch's passes over rows: tallying them, and keeping those of some gaps.
//
// `plan` holds, for each column, its rows, its pivots, and where its slots start. Null weights are
// all 1, and a row of weight 0 is skipped. With m pivots there are 2m + 2 slots, as in refine.pyx:
// the gaps, the pivots, NaN.
#include "fixed_point.cuh"

struct Plan {
    int64 n_rows, size, first_slot;
};

// The threads past the last column have no rows.
__device__ inline Plan read_plan(const int64* plans, int64 n_columns) {
    return own_column() < n_columns ? ((const Plan*)plans)[own_column()] : Plan{0, 0, 0};
}

template <typename Value, bool SHARED, int N>
__device__ void find_slots(const Tree<Key<Value>, SHARED>& tree, int size, const Value (&values)[N],
                           int (&slots)[N]) {
    Key<Value> keys[N];
    for (int k = 0; k < N; k++) keys[k] = key_of(values[k]);
    tree.locate(keys, slots);
    for (int k = 0; k < N; k++) {
        slots[k] += tree.after(slots[k]) == keys[k] ? size + 1 : 0;
        if (is_missing<Value>(keys[k])) slots[k] = 2 * size + 1;
    }
}

// Add each row to its slot: 1 to a tally of one word or, if WEIGHTED, a window of its weight's bits
// to one of four words. `missing` then counts each column's rows that fall in the last slot.
// SHARED needs room for `lanes` trees, and then for `n_cells` tallies in each lane.
template <typename Value, bool WEIGHTED, bool SHARED>
__global__ void tally(const Value* values, int64 row_stride, int64 column_stride,
                      const double* weights, int64 weight_stride, const int64* plans,
                      int64 n_columns, const Key<Value>* trees, int64 depth, int64 lanes,
                      int64 n_cells, int64 window, unsigned* tallies, unsigned* missing) {
    constexpr int WORDS = WEIGHTED ? 4 : 1;
    typedef Whole<WORDS> Tally;
    const Plan plan = read_plan(plans, n_columns);
    const int64 column = plan.n_rows ? own_column() : 0;
    const int n_slots = 2 * plan.size + 2, width = blockDim.x;
    const Tree<Key<Value>, SHARED> tree(trees + (column << depth), depth, lanes);
    values += column * column_stride, weights += column * weight_stride;
    tallies += WORDS * plan.first_slot;

    // A column of few distinct values gets many copies, so that its atomics do not queue.
    unsigned* cells = (unsigned*)((Key<Value>*)shared_memory + (lanes << depth)) + threadIdx.x;
    int copies = 1;
    if (SHARED) {
        while (copies < 128 && 2 * copies * n_slots <= n_cells) copies *= 2;
        for (int cell = threadIdx.y; cell < WORDS * copies * n_slots; cell += blockDim.y)
            cells[cell * width] = 0;
        __syncthreads();
    }
    unsigned* sums = SHARED ? cells + threadIdx.y % copies * width : tallies;
    const typename Offsets<SHARED>::Type slot_stride = SHARED ? copies * width : WORDS;
    const int word_stride = SHARED ? n_slots * slot_stride : 1;

    // Sorted rows and dominant values repeat a slot: such a run costs one addition.
    int last = 0;
    unsigned n_missing = 0;
    Tally pending;
    for_rows(plan.n_rows, [&](int64 row, auto rows) {
        constexpr int N = decltype(rows)::COUNT;
        Value value[N];
        double weight[N];
        int slots[N];
        load(values, row_stride, row, value);
        if (WEIGHTED) load(weights, 1, row, weight);
        find_slots(tree, plan.size, value, slots);
#pragma unroll
        for (int k = 0; k < N; k++) {
            if (slots[k] != last) {
                pending.add_to(sums + last * slot_stride, word_stride);
                last = slots[k], pending = {};
            }
            if constexpr (!WEIGHTED) pending.words[0]++;
            else if (last == n_slots - 1) n_missing += weight[k] > 0;
            else pending += to_fixed_point(weight[k], window);
        }
    });
    pending.add_to(sums + last * slot_stride, word_stride);
    if (n_missing) atomicAdd(missing + column, n_missing);

    if (SHARED) {
        __syncthreads();
        for (int slot = threadIdx.y; slot < n_slots; slot += blockDim.y) {
            Tally sum;
            for (int copy = 0; copy < copies; copy++)
                sum += Tally::read(cells + slot * slot_stride + copy * width, word_stride);
            sum.add_to(tallies + WORDS * slot, 1);
        }
    }
}

// Mark the rows that fall in a refused gap. Each column has `n_marks` marks, one for each 32 rows:
// its low half has a bit for each row, and its high half counts those bits.
// SHARED needs room for `lanes` trees.
template <typename Value, bool SHARED>
__global__ void mark_refused(const Value* values, int64 row_stride, int64 column_stride,
                             const double* weights, int64 weight_stride, const int64* plans,
                             int64 n_columns, const Key<Value>* trees, int64 depth, int64 lanes,
                             const unsigned char* refused, uint64* marks, int64 n_marks) {
    const Plan plan = read_plan(plans, n_columns);
    const int64 column = plan.n_rows ? own_column() : 0;
    const Tree<Key<Value>, SHARED> tree(trees + (column << depth), depth, lanes);
    values += column * column_stride, weights += column * weight_stride;
    refused += column << depth, marks += column * n_marks;
    __syncthreads();

    for_rows(plan.n_rows, [&](int64 row, auto rows) {
        constexpr int N = decltype(rows)::COUNT;
        Value value[N];
        int slots[N];
        load(values, row_stride, row, value);
        find_slots(tree, plan.size, value, slots);
        for (int k = 0; k < N; k++, row += blockDim.y)
            if (slots[k] <= plan.size && refused[slots[k]] && (!weights || weights[row] > 0))
                atomicAdd(marks + row / 32, 1ULL << 32 | 1ULL << row % 32);
    });
}

// Copy the marked rows, in their order, to `capacity` places for each column. `through` is the
// running sum of the marks' counts, over all columns.
template <typename Value>
__global__ void pack_marked(const Value* values, int64 row_stride, int64 column_stride,
                            const double* weights, int64 weight_stride, const int64* plans,
                            int64 n_columns, const uint64* marks, const int64* through,
                            int64 n_marks, Value* kept_values, double* kept_weights, int64 capacity) {
    const Plan plan = read_plan(plans, n_columns);
    const int64 column = plan.n_rows ? own_column() : 0;
    values += column * column_stride, weights += column * weight_stride;
    marks += column * n_marks, through += column * n_marks;
    const int64 start = column * capacity - (column ? through[-1] : 0);

    for_rows(plan.n_rows, [&](int64 row, auto rows) {
        for (int k = 0; k < decltype(rows)::COUNT; k++, row += blockDim.y) {
            const unsigned onward = (unsigned)marks[row / 32] >> row % 32;
            if (!(onward & 1)) continue;
            const int64 place = start + through[row / 32] - __popc(onward);
            kept_values[place] = values[row * row_stride];
            if (weights) kept_weights[place] = weights[row];
        }
    });
}
