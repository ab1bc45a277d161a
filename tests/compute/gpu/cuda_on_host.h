// Just enough of CUDA to run the kernels on the host. Blocks run one after another, and a block's
// threads are fibers that share memory, a barrier and atomics. A seed shuffles the order of the
// blocks, the order of the threads after each barrier, and where they overtake each other.
#define _XOPEN_SOURCE 700
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__

using std::max;
using std::min;

struct Index {
    unsigned x, y;
};

static Index threadIdx, blockIdx, blockDim, gridDim;
double shared_memory[1 << 15];

enum State { READY, AT_BARRIER, DONE };

static std::minstd_rand chance;
static std::function<void()> kernel_call;
static ucontext_t scheduler, fibers[1024], *running;
static State left_as;

static void give_way(State state) {
    left_as = state;
    swapcontext(running, &scheduler);
}

static void __syncthreads() { give_way(AT_BARRIER); }

// Return whether all threads came to the same barriers.
static bool run_block() {
    static char stacks[1024][1 << 15];
    const size_t n_threads = blockDim.x * blockDim.y;
    std::vector<unsigned> ready(n_threads), waiting;
    std::iota(ready.begin(), ready.end(), 0);
    for (unsigned thread : ready) {
        getcontext(fibers + thread);
        fibers[thread].uc_stack.ss_sp = stacks[thread];
        fibers[thread].uc_stack.ss_size = sizeof stacks[thread];
        makecontext(fibers + thread, [] { kernel_call(), give_way(DONE); }, 0);
    }
    while (!ready.empty()) {
        std::swap(ready[chance() % ready.size()], ready.back());
        const unsigned thread = ready.back();
        threadIdx = {thread % blockDim.x, thread / blockDim.x};
        swapcontext(&scheduler, running = fibers + thread);
        if (left_as != READY) ready.pop_back();
        if (left_as == AT_BARRIER) waiting.push_back(thread);
        if (waiting.size() == n_threads) ready.swap(waiting);
    }
    return waiting.empty();
}

template <typename Number> Number exchange(Number* address, Number value) {
    const Number seen = std::exchange(*address, value);
    if (chance() % 16 == 0) give_way(READY);
    return seen;
}

// A float's atomic sum would depend on the order, so there is none.
template <typename Number> Number atomicAdd(Number* address, Number term) {
    static_assert(std::is_integral_v<Number>);
    return exchange(address, *address + term);
}

static int atomicMin(int* address, int value) { return exchange(address, min(*address, value)); }
static int atomicMax(int* address, int value) { return exchange(address, max(*address, value)); }

template <typename To, typename From> To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

static int __float_as_int(float value) { return same_bits<int>(value); }
static float __int_as_float(int bits) { return same_bits<float>(bits); }
static long long __double_as_longlong(double value) { return same_bits<long long>(value); }
static double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
static int __ffsll(long long bits) { return __builtin_ffsll(bits); }
static int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
static int __popc(unsigned bits) { return __builtin_popcount(bits); }

// A parameter as NumPy spells its type, after a star if it is a pointer.
template <typename Parameter> std::string spell() {
    using Item = std::remove_pointer_t<Parameter>;
    return std::string(std::is_pointer_v<Parameter> ? "*" : "") +
           (std::is_floating_point_v<Item> ? "f" : std::is_signed_v<Item> ? "i" : "u") +
           std::to_string(sizeof(Item)) + " ";
}

template <typename... Parameters> const char* signature(void (*)(Parameters...)) {
    static const std::string text = (spell<Parameters>() + ...);
    return text.c_str();
}

template <typename... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), const long long* words, std::index_sequence<I...>) {
    kernel(same_bits<Parameters>(words[I])...);
}

// `shape` is the grid, the block, the shared bytes and a seed. Return whether every block kept
// within those bytes, and its threads to the same barriers.
template <typename... Parameters>
bool run(void (*kernel)(Parameters...), const unsigned* shape, const long long* words) {
    constexpr unsigned char POISON = 0x5a;  // huge as a key, a count or a sum
    unsigned char* bytes = (unsigned char*)shared_memory;
    const size_t used = shape[4], checked = min(2 * used + 4096, sizeof shared_memory);
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], shape[3]};
    chance.seed(shape[5]);
    kernel_call = [&] { call(kernel, words, std::index_sequence_for<Parameters...>()); };
    std::memset(bytes, POISON, checked);

    std::vector<unsigned> blocks(gridDim.x * gridDim.y);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), chance);
    for (unsigned block : blocks) {
        blockIdx = {block % gridDim.x, block / gridDim.x};
        std::memset(bytes, POISON, used);
        if (!run_block()) return false;
    }
    return std::all_of(bytes + used, bytes + checked, [](int byte) { return byte == POISON; });
}
