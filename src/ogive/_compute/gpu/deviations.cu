// Weighted sums of distances from a center, from which deviations.py finds each column's moments.
//
// A thread sums a tile of rows as floats. The rows' numbers alone fix the tiles, and the tiles' sums
// are added as whole numbers, so no result depends on the threads or their order.
#include "fixed_point.cuh"

// A tile takes every 32nd row of a span, so that a warp reads consecutive rows.
constexpr int SPAN_ROWS = 8192, SPAN_TILES = 32;
constexpr int ACCUMULATOR_SIZE = 68;

// Add to an accumulator of exact_sums.pyx, whose entry i counts units of the bit 32 i.
__device__ inline void add_exactly(uint64* digits, double term) {
    const int first = Bits(term).position / 32;
    const FixedPoint size = to_fixed_point(fabs(term), 32 * first);
    for (int k = 0; k < 3; k++) {
        const uint64 digit = size.words[k];
        if (digit) atomicAdd(digits + first + k, term < 0 ? -digit : digit);
    }
}

// `frames` holds for each column a power of two for its values, its scaled center, and one for the
// weights. `sums` gets accumulators of the weight, the distances and their squares, of the finite
// values.
template <typename Value>
__global__ void sum_deviations(const Value* values, int64 row_stride, int64 column_stride,
                               int64 n_rows, int64 n_columns, const double* weights,
                               const double* frames, uint64* sums) {
    const double infinity = __longlong_as_double(Order<double>::INFINITE);
    const int64 column = own_column();
    if (column >= n_columns) return;
    const double scale = frames[3 * column], center = frames[3 * column + 1];
    const double unit = frames[3 * column + 2];
    values += column * column_stride;

    const Stripe tiles((n_rows + SPAN_ROWS - 1) / SPAN_ROWS * SPAN_TILES);
    for (int64 tile = tiles.start + threadIdx.y; tile < tiles.stop; tile += blockDim.y) {
        const int64 span = tile / SPAN_TILES * SPAN_ROWS, stop = min(span + SPAN_ROWS, n_rows);
        double own[3] = {0, 0, 0};
        for (int64 top = span + tile % SPAN_TILES; top < stop; top += BATCH * SPAN_TILES) {
            Value value[BATCH];
            double weight[BATCH];
            for (int k = 0; k < BATCH; k++) {
                const int64 row = top + k * SPAN_TILES;
                value[k] = values[min(row, stop - 1) * row_stride];
                weight[k] = row >= stop ? 0 : weights ? weights[row] : 1;
            }
            for (int k = 0; k < BATCH; k++) {
                const double x = widen(value[k]), w = weight[k] * unit;
                if (!(fabs(x) < infinity && w > 0)) continue;
                const double distance = x * scale - center;
                own[0] += w, own[1] += w * distance, own[2] += w * distance * distance;
            }
        }
        for (int k = 0; k < 3; k++) add_exactly(sums + (3 * column + k) * ACCUMULATOR_SIZE, own[k]);
    }
}
