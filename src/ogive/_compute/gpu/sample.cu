// Chooses candidate pivots: sorts a sample of a column, and takes evenly spaced values from it.
// They leave far more even gaps than as many random values would.
#include "common.cuh"

// A bitonic sort, of a power of two of keys.
template <typename Key> __device__ void sort_keys(Key* keys, int count) {
    for (int run = 2; run <= count; run *= 2) {
        for (int reach = run / 2; reach; reach /= 2) {
            __syncthreads();
            for (int pair = threadIdx.y; pair < count / 2; pair += blockDim.y) {
                const int low = 2 * pair - (pair & (reach - 1));
                const Key first = keys[low], second = keys[low + reach];
                if ((first > second) == !(low & run)) keys[low] = second, keys[low + reach] = first;
            }
        }
    }
    __syncthreads();
}

// Call visit(key) for this thread's share of the distinct keys among `n_picks` evenly spaced ones.
template <typename Key, typename Visit>
__device__ void visit_picks(const Key* keys, int count, int n_picks, Visit visit) {
    const auto pick = [&](int64 index) {
        return keys[n_picks > 1 ? index * (count - 1) / (n_picks - 1) : 0];
    };
    const int share = (n_picks + blockDim.y - 1) / blockDim.y, first = threadIdx.y * share;
    for (int index = first; index < first + share && index < n_picks; index++)
        if (!index || pick(index) != pick(index - 1)) visit(pick(index));
}

// Return how many of those picks are distinct, and set `before` to those of the earlier threads.
template <typename Key>
__device__ int count_picks(const Key* keys, int count, int n_picks, int* counts, int& before) {
    int own = 0;
    visit_picks(keys, count, n_picks, [&](Key) { own++; });
    int through = own;
    for (int reach = 1;; reach *= 2) {
        __syncthreads();
        counts[threadIdx.y] = through;
        __syncthreads();
        if (reach >= blockDim.y) break;
        if (threadIdx.y >= reach) through += counts[threadIdx.y - reach];
    }
    before = through - own;
    return counts[blockDim.y - 1];
}

// A block takes one stripe of a column. `plans` holds each column's rows, the most values that a
// stripe gives, and where the column's values start in `out`; NaN fills what a stripe leaves.
// It needs shared memory for `room` keys, a power of two, and then for an int a thread. Without
// SHARED, each block has its keys in `scratch` instead, so that every device takes the same sample.
template <typename Value, bool SHARED>
__global__ void sample(const Value* values, int64 row_stride, int64 column_stride,
                       const double* weights, int64 weight_stride, const int64* plans, int64 room,
                       int64 oversampling, Key<Value>* scratch, Value* out) {
    constexpr Key<Value> NONE = Order<Value>::MAGNITUDE;
    const int64 column = blockIdx.x;
    const int wanted = plans[3 * column + 1];
    if (!wanted) return;
    const Stripe stripe(plans[3 * column]);
    const int64 n_rows = stripe.stop - stripe.start;
    out += plans[3 * column + 2] + blockIdx.y * (int64)wanted;
    Key<Value>* keys =
        SHARED ? (Key<Value>*)shared_memory : scratch + (column * gridDim.y + blockIdx.y) * room;
    int* counts = (int*)((Key<Value>*)shared_memory + SHARED * room);

    int size = 1;
    while (size < room && size < n_rows && size < oversampling * wanted) size *= 2;
    const int64 n_drawn = size < n_rows ? size : n_rows;
    for (int index = threadIdx.y; index < size; index += blockDim.y) {
        keys[index] = NONE;
        if (index >= n_drawn) continue;
        // One row from each stretch, placed so as to miss any period.
        uint64 noise = (index + 1) * 0x9e3779b97f4a7c15ULL;
        noise = (noise ^ noise >> 31) * 0xbf58476d1ce4e5b9ULL >> 32;
        const int64 row = stripe.start + (index * n_rows + (noise * n_rows >> 32)) / n_drawn;
        const Key<Value> key = key_of(values[row * row_stride + column * column_stride]);
        if (!is_missing<Value>(key) && (!weights || weights[column * weight_stride + row] > 0))
            keys[index] = key;
    }
    sort_keys(keys, size);
    int count = 0;
    for (int reach = size; reach; reach /= 2)
        if (count + reach <= size && keys[count + reach - 1] != NONE) count += reach;

    // Repeated values use up picks, so pick more finely while there is room for what that finds.
    int n_picks = wanted < count ? wanted : count, before;
    int n_found = count_picks(keys, count, n_picks, counts, before);
    while (n_picks < count && n_found < 0.85 * wanted) {
        const double aim = 0.95 * wanted / n_found * n_picks + 1;
        int finer = aim < count ? (int)aim : count, finer_before;
        const int finer_found = count_picks(keys, count, finer, counts, finer_before);
        if (finer_found > wanted) break;
        n_picks = finer, n_found = finer_found, before = finer_before;
    }
    visit_picks(keys, count, n_picks, [&](Key<Value> key) { out[before++] = value_of<Value>(key); });
    for (int place = n_found + threadIdx.y; place < wanted; place += blockDim.y)
        out[place] = value_of<Value>(NONE);
}
