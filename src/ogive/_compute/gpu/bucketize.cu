// Turns values into bin codes.
#include "common.cuh"

template <typename Code> __device__ Code encode(int code, bool) { return (Code)code; }

template <> __device__ inline float encode(int code, bool missing) {
    return missing ? __int_as_float(0x7fc00000) : (float)code;
}

// Set each code to the number of its column's edges that are below the value.
// SHARED needs room for blockDim.x trees, which it interleaves.
template <typename Value, typename Code, bool SHARED>
__global__ void bucketize(const Value* values, int64 row_stride, int64 column_stride,
                          int64 n_rows, int64 n_columns, const Key<Value>* trees, int64 depth,
                          int64 missing_code, Code* codes, int64 code_row_stride,
                          int64 code_column_stride) {
    const int64 column = own_column(), step = row_step();
    const bool active = column < n_columns;
    const Key<Value>* tree = trees + (active ? column << depth : 0);
    if (SHARED) {
        Key<Value>* copy = (Key<Value>*)shared_memory + threadIdx.x;
        for (int node = threadIdx.y; node < 1 << depth; node += blockDim.y)
            copy[node * blockDim.x] = tree[node];
        tree = copy;
        __syncthreads();
    }
    if (!active) return;
    values += column * column_stride;
    codes += column * code_column_stride;

    for (int64 row = first_row(); row < n_rows; row += BATCH * step) {
        Key<Value> keys[BATCH];
        int below[BATCH];
        bool equal[BATCH];
        for (int k = 0; k < BATCH; k++)
            keys[k] = row + k * step < n_rows ? key_of(values[(row + k * step) * row_stride]) : 0;
        locate(tree, SHARED ? blockDim.x : 1, depth, keys, below, equal);
        for (int k = 0; k < BATCH; k++) {
            bool missing = is_missing<Value>(keys[k]);
            if (row + k * step < n_rows)
                codes[(row + k * step) * code_row_stride] =
                    encode<Code>(missing ? missing_code : below[k], missing);
        }
    }
}
