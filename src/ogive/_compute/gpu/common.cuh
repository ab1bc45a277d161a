// What every kernel shares. Strides are in elements, and may be zero or negative.
//
// CuPy compiles with -ftz=true, under which every float32 instruction reads a subnormal as 0.
// So float32 is only ever handled as bits here. float64 is not affected.
#pragma once

typedef long long int64;
typedef unsigned long long uint64;

extern __shared__ double shared_memory[];

// Rows that a thread has in flight, so that their loads overlap.
constexpr int BATCH = 4;

// A key is an integer that sorts as the value does. Both zeros have the key 0.
template <typename Value> struct Order;

template <> struct Order<float> {
    typedef int Key;
    static constexpr Key INFINITE = 0x7f800000, MAGNITUDE = 0x7fffffff;
    static __device__ Key bits(float value) { return __float_as_int(value); }
};

template <> struct Order<double> {
    typedef int64 Key;
    static constexpr Key INFINITE = 0x7ff0000000000000, MAGNITUDE = 0x7fffffffffffffff;
    static __device__ Key bits(double value) { return __double_as_longlong(value); }
};

template <typename Value> using Key = typename Order<Value>::Key;

template <typename Value> __device__ Key<Value> key_of(Value value) {
    Key<Value> bits = Order<Value>::bits(value);
    return bits < 0 ? -(bits & Order<Value>::MAGNITUDE) : bits;
}

template <typename Value> __device__ bool is_missing(Key<Value> key) {
    return key > Order<Value>::INFINITE || key < -Order<Value>::INFINITE;
}

template <typename Value> __device__ double widen(Value value) { return (double)value; }

template <> __device__ inline double widen(float value) {
    int bits = __float_as_int(value), exponent = (bits >> 23) & 0xff;
    int64 fraction = bits & 0x7fffff;
    int64 wide_exponent = exponent == 0xff ? 0x7ff : exponent + (1023 - 127);
    double magnitude = exponent ? __longlong_as_double(wide_exponent << 52 | fraction << 29)
                                : (int)fraction * 0x1p-149;
    return bits < 0 ? -magnitude : magnitude;
}

// Search a tree of 2^depth keys, laid out breadth first from index 1. That layout spreads the
// upper levels over the banks of shared memory, where sorted order would put them all in one.
template <typename Key>
__device__ void locate(const Key* tree, int64 stride, int depth, const Key (&keys)[BATCH],
                       int (&below)[BATCH], bool (&equal)[BATCH]) {
    for (int k = 0; k < BATCH; k++) below[k] = 1, equal[k] = false;
    for (int level = 0; level < depth; level++) {
        for (int k = 0; k < BATCH; k++) {
            Key node = tree[below[k] * stride];
            equal[k] |= node == keys[k];
            below[k] = 2 * below[k] + (node < keys[k]);
        }
    }
    for (int k = 0; k < BATCH; k++) below[k] -= 1 << depth;
}

// In every kernel, x runs across columns and y down rows, whatever the layout in memory.
__device__ inline int64 own_column() { return (int64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int64 first_row() { return (int64)blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline int64 row_step() { return (int64)gridDim.y * blockDim.y; }
