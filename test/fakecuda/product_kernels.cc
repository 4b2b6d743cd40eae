/* The product's kernels, compiled for the CPU and run with one thread a block. */
#include "fakecuda/kernel.h"

#include <cinttypes>
#include <cstring>
#include <type_traits> /* ahead of the macros below, some of which it uses in their own sense */

#define __device__
#define __host__
#define __global__
#define __grid_constant__
#define __shared__ static
#define __noinline__
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))

struct dimensions {
    unsigned x;
    unsigned y;
    unsigned z;
};

static constexpr dimensions threadIdx = {0, 0, 0};
static constexpr dimensions blockDim = {1, 1, 1};
static dimensions blockIdx;
static dimensions gridDim;

[[maybe_unused]] static void __syncthreads()
{
}

static void __threadfence()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void __threadfence_system()
{
    __threadfence();
}

static unsigned long long atomicAdd(unsigned long long *word, unsigned long long amount)
{
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

static unsigned long long atomicCAS(unsigned long long *word, unsigned long long expected,
                                    unsigned long long value)
{
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

/* Takes the place of device/kernel_memory.cuh. */
#define SMIPC_DEVICE_KERNEL_MEMORY_CUH
template <typename T> static __forceinline__ T *smipc_global(uint64_t address)
{
    if (address % alignof(T) != 0) {
        fake_abort("a kernel's access at %#" PRIx64 " is not aligned to %zu", address, alignof(T));
    }
    for (const fake_window &window : fake_windows) {
        if (address >= window.begin && address < window.end && sizeof(T) <= window.end - address) {
            *(std::is_const_v<T> ? window.bytes_loaded : window.bytes_stored) += sizeof(T);
            return reinterpret_cast<T *>(address + window.cpu_offset);
        }
    }
    return static_cast<T *>(fake_kernel_reach(address, sizeof(T), std::is_const_v<T>));
}

static uint64_t smipc_poll(uint64_t address)
{
    return __atomic_load_n(smipc_global<uint64_t>(address), __ATOMIC_ACQUIRE);
}

static void smipc_publish(uint64_t address, uint64_t value)
{
    __atomic_store_n(smipc_global<uint64_t>(address), value, __ATOMIC_RELEASE);
}

static uint64_t smipc_nanoseconds()
{
    return fake_now_ns();
}

#include "device/kernels.cu"
#include "tools/bench/stencil_kernel.cu"

/* The last block goes first, since a GPU promises no order. */
template <typename Argument, void (*Kernel)(Argument)>
static fake_kernel_result run_blocks(const void *argument, const unsigned grid[3])
{
    gridDim = {grid[0], grid[1], grid[2]};
    for (blockIdx.z = gridDim.z; blockIdx.z-- > 0;) {
        for (blockIdx.y = gridDim.y; blockIdx.y-- > 0;) {
            for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
                Kernel(*static_cast<const Argument *>(argument));
            }
        }
    }
    return FAKE_KERNEL_DONE;
}

#define LIST_KERNEL(name, type) {#name, sizeof(type), run_blocks<type, name>, false},

const fake_kernel fake_product_kernels[] = {
    SMIPC_KERNELS(LIST_KERNEL)       //
    SMIPC_BENCH_KERNELS(LIST_KERNEL) //
    {nullptr, 0, nullptr, false},
};
