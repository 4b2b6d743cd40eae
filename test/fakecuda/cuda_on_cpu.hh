/* What CUDA C needs to compile for the CPU and run with one thread a block. The includer defines
 * BLOCK_STORAGE, the storage class of what a block has for itself. */
#ifndef SMIPC_FAKECUDA_CUDA_ON_CPU_HH
#define SMIPC_FAKECUDA_CUDA_ON_CPU_HH

#include "fakecuda/kernel.h"

#include <cinttypes>
#include <cstring>
#include <type_traits> /* ahead of the macros below, some of which it uses in their own sense */

#define __device__
#define __host__
#define __global__
#define __grid_constant__
#define __shared__ BLOCK_STORAGE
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
BLOCK_STORAGE dimensions blockIdx;
BLOCK_STORAGE dimensions gridDim;

static inline void __syncthreads()
{
}

static inline void __threadfence()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static inline void __threadfence_system()
{
    __threadfence();
}

template <typename T> static inline T atomicAdd(T *word, typename std::common_type<T>::type amount)
{
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

static inline unsigned long long atomicCAS(unsigned long long *word, unsigned long long expected,
                                           unsigned long long value)
{
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

static inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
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

static inline uint64_t smipc_poll(uint64_t address)
{
    return __atomic_load_n(smipc_global<uint64_t>(address), __ATOMIC_ACQUIRE);
}

static inline void smipc_publish(uint64_t address, uint64_t value)
{
    __atomic_store_n(smipc_global<uint64_t>(address), value, __ATOMIC_RELEASE);
}

static inline void smipc_fence(bool)
{
    __threadfence();
}

static inline void smipc_pause()
{
    fake_kernel_pause();
}

static inline uint64_t smipc_nanoseconds()
{
    return fake_now_ns();
}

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

#endif
