/* The kernels that use smipc_device.h: the engine's, the benchmark's and the tests'. */
#define BLOCK_STORAGE static thread_local
#include "fakecuda/cuda_on_cpu.hh"

#include "part/device/smipc_prequest.h"

/* A block that makes a warp's calls must be one warp. */
static inline void __syncwarp(unsigned mask)
{
    if (static_cast<unsigned>(__builtin_popcount(mask)) != blockDim.x) {
        fake_abort("a warp's barrier must cover its whole block");
    }
    __syncthreads();
}

static inline int __shfl_sync(unsigned mask, int value, unsigned lane)
{
    __shared__ int shared;

    if (threadIdx.x == lane) {
        shared = value;
    }
    __syncwarp(mask);
    value = shared;
    __syncwarp(mask);
    return value;
}

/* Takes the place of part/device/smipc_device_sync.h. */
#define SMIPC_DEVICE_SYNC_H
namespace smipc_device
{

template <typename T> static __forceinline__ T *at(smipc_word_t address)
{
    return smipc_global<T>(address);
}

static inline smipc_word_t peek(smipc_word_t address)
{
    return smipc_shared_word(address).load(std::memory_order_relaxed);
}

static inline smipc_word_t poll(smipc_word_t address)
{
    return smipc_shared_word(address).load(std::memory_order_acquire);
}

static inline void store(smipc_word_t address, smipc_word_t value)
{
    smipc_shared_word(address).store(value, std::memory_order_relaxed);
}

static inline void raise(smipc_word_t address, smipc_word_t value)
{
    smipc_before_flag(address);
    store(address, value);
}

static inline smipc_word_t exchange(smipc_word_t address, smipc_word_t value)
{
    return smipc_shared_word(address).exchange(value, std::memory_order_relaxed);
}

static inline void fence(bool is_far)
{
    cuda::atomic_thread_fence(std::memory_order_acq_rel,
                              is_far ? cuda::thread_scope_system : cuda::thread_scope_device);
}

static inline smipc_word_t nanoseconds()
{
    return smipc_nanoseconds();
}

static inline void pause()
{
    smipc_pause();
}

static inline unsigned thread_in_block()
{
    return threadIdx.x;
}

static inline unsigned threads_in_block()
{
    return blockDim.x;
}

} // namespace smipc_device

#include "part/kernels/round_kernels.cu"
#include "part/test_kernels.cu"
#include "tools/bench/fused_kernel.cu"

#define LIST_KERNEL(name, type) FAKE_KERNEL(name, type, true)

const fake_kernel fake_part_kernels[] = {
    SMIPC_ROUND_KERNELS(LIST_KERNEL) //
    SMIPC_FUSED_KERNELS(LIST_KERNEL) //
    PART_TEST_KERNELS(LIST_KERNEL)   //
    {nullptr, 0, nullptr, nullptr, false},
};
