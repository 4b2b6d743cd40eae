/* How kernels order their stores for others. docs/design-ordering.md has the rules. */
#ifndef SMIPC_GPU_CUDA_KERNELS_KERNEL_SYNC_CUH
#define SMIPC_GPU_CUDA_KERNELS_KERNEL_SYNC_CUH

#include "gpu/cuda/kernels/kernel_memory.cuh"
#include "gpu/kernel_args.h"

__device__ __forceinline__ void smipc_fence_as(cuda::std::memory_order order, uint64_t scope)
{
    if (scope == SMIPC_SCOPE_GPU) {
        cuda::atomic_thread_fence(order, cuda::thread_scope_device);
    } else if (scope != SMIPC_SCOPE_NONE) {
        cuda::atomic_thread_fence(order, cuda::thread_scope_system);
    }
}

/* Releases this thread's stores and those before the block's last barrier, and acquires. */
__device__ __forceinline__ void smipc_fence(uint64_t scope)
{
    smipc_fence_as(cuda::std::memory_order_acq_rel, scope);
}

/* The same, and no later load passes an earlier store. Two sides that each write a word and then
 * read the other's need this. */
__device__ __forceinline__ void smipc_full_fence(uint64_t scope)
{
    smipc_fence_as(cuda::std::memory_order_seq_cst, scope);
}

/* Writes a word that others poll, but that announces no data. */
__device__ __forceinline__ void smipc_store(uint64_t address, uint64_t value)
{
    smipc_shared_word(address).store(value, cuda::std::memory_order_relaxed);
}

/* Raises a flag behind the data that it announces. The scope is that of the data, not of the flag,
 * which a store with release order could not express. */
__device__ __forceinline__ void smipc_publish(uint64_t flag, uint64_t value, uint64_t scope)
{
    smipc_fence(scope);
    smipc_before_flag(flag);
    smipc_store(flag, value);
}

/* Reads a flag, and orders nothing, so several such loads can be on their way at once. */
__device__ __forceinline__ uint64_t smipc_peek(uint64_t flag)
{
    return smipc_shared_word(flag).load(cuda::std::memory_order_relaxed);
}

/* After such loads: no later load is served from what was cached before. */
__device__ __forceinline__ void smipc_acquire()
{
    smipc_fence_as(cuda::std::memory_order_acquire, SMIPC_SCOPE_SYSTEM);
}

/* Adds to a counter, and orders nothing. Returns what it was. It must lie on this GPU, since not
 * every link carries atomics. */
__device__ __forceinline__ uint64_t smipc_add(uint64_t counter, uint64_t amount)
{
    return smipc_shared_word(counter).fetch_add(amount, cuda::std::memory_order_relaxed);
}

/* Reads a flag. No later load is served from what was cached before. */
__device__ __forceinline__ uint64_t smipc_poll(uint64_t flag)
{
    return smipc_shared_word(flag).load(cuda::std::memory_order_acquire);
}

#endif
