/* The one way in which kernels reach memory and the clock, so that a CPU build of them can check
 * every access. */
#ifndef SMIPC_GPU_CUDA_KERNELS_KERNEL_MEMORY_CUH
#define SMIPC_GPU_CUDA_KERNELS_KERNEL_MEMORY_CUH

#include <cuda/atomic>
#include <stdint.h>

template <typename T> __device__ __forceinline__ T *smipc_global(uint64_t address)
{
    return reinterpret_cast<T *>(address);
}

/* A word that other blocks, other GPUs or the CPU use at the same time. */
__device__ __forceinline__ cuda::atomic_ref<uint64_t, cuda::thread_scope_system>
smipc_shared_word(uint64_t address)
{
    uint64_t *word = smipc_global<uint64_t>(address);

    __builtin_assume(__isGlobal(word)); /* or libcu++ would test for a thread's own memory */
    return cuda::atomic_ref<uint64_t, cuda::thread_scope_system>(*word);
}

/* A CPU build checks here that the stores which a flag announces have been released. */
__device__ __forceinline__ void smipc_before_flag(uint64_t)
{
}

/* In a loop that polls. A CPU build lets the other streams run here. */
__device__ __forceinline__ void smipc_pause()
{
}

/* The same where a block waits for others of its launch. Many may, so they leave the memory system
 * to those that work. */
__device__ __forceinline__ void smipc_nap()
{
#if __CUDA_ARCH__ >= 700
    __nanosleep(40);
#endif
}

__device__ __forceinline__ uint64_t smipc_nanoseconds()
{
    uint64_t time = 0;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

#endif
