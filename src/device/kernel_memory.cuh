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

__device__ __forceinline__ uint64_t smipc_nanoseconds()
{
    uint64_t time = 0;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

#endif
