// Counts, extremes and moments of a long array, reading it once.
//
// The length alone fixes each thread's rows and the tree that merges them, so every run agrees.
#include "common.cuh"

constexpr int N_LIMITS = 4;

// A record, as moments.py reads it. From `finite` on, only the finite values count.
struct Record {
    double minus_infinite, plus_infinite, finite, least, greatest, sum;
    double center, distances, squares;  // the sums of distances from `center`, and of their squares
    double at_most[N_LIMITS];
};

// Move the center to the mean, as nearly as float64 can: `distances` keeps what is left over.
__device__ inline void recenter(Record& record) {
    if (!record.finite) return;
    double step = (record.center + record.distances / record.finite) - record.center;
    record.center += step;
    record.squares -= step * (2 * record.distances - record.finite * step);
    record.distances -= record.finite * step;
}

__device__ inline void merge(Record& record, const Record& other) {
    record.minus_infinite += other.minus_infinite;
    record.plus_infinite += other.plus_infinite;
    if (!other.finite) return;
    if (!record.finite) record.center = other.center;
    double step = other.center - record.center;
    record.squares += other.squares + step * (2 * other.distances + other.finite * step);
    record.distances += other.distances + other.finite * step;
    record.finite += other.finite;
    record.least = fmin(record.least, other.least);
    record.greatest = fmax(record.greatest, other.greatest);
    record.sum += other.sum;
    for (int k = 0; k < N_LIMITS; k++) record.at_most[k] += other.at_most[k];
    recenter(record);
}

// Write one record for each block, which needs shared memory for one a thread.
template <typename Value>
__global__ void describe(const Value* values, int64 count, const double* limits, double* records) {
    const double infinity = __longlong_as_double(Order<double>::INFINITE);
    Record own = {0, 0, 0, infinity, -infinity};
    double limit[N_LIMITS];
    for (int k = 0; k < N_LIMITS; k++) limit[k] = limits[k];

    for_rows(count, [&](int64 row, auto rows) {
        constexpr int N = decltype(rows)::COUNT;
        Value batch[N];
        load(values, 1, row, batch);
        for (int i = 0; i < N; i++) {
            double value = widen(batch[i]);
            if (!(fabs(value) < infinity)) {
                own.minus_infinite += value < 0, own.plus_infinite += value > 0;
                continue;
            }
            if (!own.finite) own.center = value;  // so a large offset costs no precision
            double distance = value - own.center;
            own.finite += 1, own.sum += value;
            own.distances += distance, own.squares += distance * distance;
            own.least = fmin(own.least, value), own.greatest = fmax(own.greatest, value);
            for (int k = 0; k < N_LIMITS; k++) own.at_most[k] += value <= limit[k];
        }
    });
    recenter(own);

    Record* all = (Record*)shared_memory;
    const int thread = threadIdx.y;
    all[thread] = own;
    for (int reach = 1; reach < blockDim.y; reach *= 2) {
        __syncthreads();
        if (thread % (2 * reach) == 0 && thread + reach < blockDim.y)
            merge(all[thread], all[thread + reach]);
    }
    if (thread == 0) ((Record*)records)[blockIdx.y] = all[0];
}
