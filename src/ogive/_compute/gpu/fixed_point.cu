// Before and after the passes that sum in fixed point.
#include "fixed_point.cuh"

// Lower bounds[0] to the lowest bit that any term has set, and raise bounds[1] to the highest.
// A row whose node is negative is skipped. Null nodes are all 0.
template <typename Value>
__global__ void find_bits(const Value* terms, int64 count, const int* nodes, int* bounds) {
    int lowest = 0x7fffffff, highest = -1;
    for_rows(count, [&](int64 row, auto rows) {
        constexpr int N = decltype(rows)::COUNT;
        Value term[N];
        int node[N] = {};
        load(terms, 1, row, term);
        if (nodes) load(nodes, 1, row, node);
        for (int k = 0; k < N; k++) {
            const Bits bits(widen(term[k]));
            if (node[k] < 0 || !bits.significand) continue;
            lowest = min(lowest, bits.position + __ffsll(bits.significand) - 1);
            highest = max(highest, bits.position + 63 - __clzll(bits.significand));
        }
    });
    atomicMin(bounds, lowest);
    atomicMax(bounds + 1, highest);
}

// Add each term to the sum of its group.
__global__ void sum_groups(const double* terms, const int64* groups, int64 count, int64 window,
                           unsigned* sums) {
    for_rows(count, [&](int64 row, auto rows) {
        for (int k = 0; k < decltype(rows)::COUNT; k++, row += blockDim.y)
            to_fixed_point(terms[row], window).add_to(sums + 4 * groups[row], 1);
    });
}

// Move each of a pass's sums into its total, and leave it 0 for the next pass.
__global__ void settle(unsigned* sums, int64 count, int64 window, double* totals) {
    for_rows(count, [&](int64 row, auto rows) {
        for (int k = 0; k < decltype(rows)::COUNT; k++, row += blockDim.y) {
            FixedPoint& sum = ((FixedPoint*)sums)[row];
            totals[row] += to_double(sum, window);
            sum = {};
        }
    });
}
