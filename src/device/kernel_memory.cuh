/* The one way in which kernels reach memory and the clock, so that a CPU build of them can check
 * every access. */
#ifndef SMIPC_DEVICE_KERNEL_MEMORY_CUH
#define SMIPC_DEVICE_KERNEL_MEMORY_CUH

#include <stdint.h>

template <typename T> __device__ __forceinline__ T *smipc_global(uint64_t address)
{
    return reinterpret_cast<T *>(address);
}

/* Reads a word that the CPU writes. No later load is served from what was cached before. */
__device__ __forceinline__ uint64_t smipc_poll(uint64_t address)
{
    uint64_t value = 0;

#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
#else
    value = *smipc_global<volatile uint64_t>(address);
    __threadfence_system();
#endif
    return value;
}

/* Writes a word that the CPU polls. */
__device__ __forceinline__ void smipc_publish(uint64_t address, uint64_t value)
{
    *smipc_global<volatile uint64_t>(address) = value;
}

/* Enough before a flag or after one. Unlike __threadfence it lets a later load pass a store. */
__device__ __forceinline__ void smipc_fence(bool is_for_system)
{
#if __CUDA_ARCH__ >= 700
    if (is_for_system) {
        asm volatile("fence.acq_rel.sys;" : : : "memory");
    } else {
        asm volatile("fence.acq_rel.gpu;" : : : "memory");
    }
#else
    is_for_system ? __threadfence_system() : __threadfence();
#endif
}

/* In a loop that polls. A CPU build lets the other streams run here. */
__device__ __forceinline__ void smipc_pause()
{
}

__device__ __forceinline__ uint64_t smipc_nanoseconds()
{
    uint64_t time = 0;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

#endif
