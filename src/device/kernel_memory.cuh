/* The one way in which kernels reach memory, so that a CPU build of them can check every access. */
#ifndef SMIPC_DEVICE_KERNEL_MEMORY_CUH
#define SMIPC_DEVICE_KERNEL_MEMORY_CUH

#include <stdint.h>

template <typename T> __device__ __forceinline__ T *smipc_global(uint64_t address)
{
    return reinterpret_cast<T *>(address);
}

#endif
