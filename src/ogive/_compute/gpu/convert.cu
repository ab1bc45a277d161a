// Converts between float32 and float64 and keeps subnormals, which CuPy's `astype` turns to 0.
#include "common.cuh"

__device__ inline double converted(float value) { return widen(value); }

// Round to nearest, ties to even.
__device__ inline float converted(double value) {
    int64 bits = __double_as_longlong(value), magnitude = bits & Order<double>::MAGNITUDE;
    double size = __longlong_as_double(magnitude);
    int narrow;
    if (size < 0x1p-126) {
        narrow = __double2int_rn(size * 0x1p149);
    } else if (size < 0x1p128) {
        int64 rounded = magnitude + 0xfffffff + ((magnitude >> 29) & 1);
        narrow = (rounded >> 29) - ((int64)(1023 - 127) << 23);
    } else {
        narrow = size == size ? Order<float>::INFINITE : 0x7fc00000;
    }
    return __int_as_float(bits < 0 ? narrow | ~Order<float>::MAGNITUDE : narrow);
}

template <typename From, typename To>
__global__ void convert(const From* values, int64 count, To* out) {
    for (int64 row = first_row(); row < count; row += row_step()) out[row] = converted(values[row]);
}
