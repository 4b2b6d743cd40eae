/* How the calls of smipc_device.h reach memory, the clock and each other's threads. Nothing here is
 * public. It is written in PTX, since NVRTC cannot count on finding libcu++. */
#ifndef SMIPC_DEVICE_SYNC_H
#define SMIPC_DEVICE_SYNC_H

#include "smipc_prequest.h"

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
#define SMIPC_PTX_PEEK "ld.relaxed.sys.global.u64 %0, [%1];"
#define SMIPC_PTX_POLL "ld.acquire.sys.global.u64 %0, [%1];"
#define SMIPC_PTX_STORE "st.relaxed.sys.global.u64 [%0], %1;"
#define SMIPC_PTX_NEAR_FENCE "fence.acq_rel.gpu;"
#define SMIPC_PTX_FAR_FENCE "fence.acq_rel.sys;"
#else
#define SMIPC_PTX_PEEK "ld.volatile.global.u64 %0, [%1];"
#define SMIPC_PTX_POLL "ld.volatile.global.u64 %0, [%1]; membar.sys;"
#define SMIPC_PTX_STORE "st.volatile.global.u64 [%0], %1;"
#define SMIPC_PTX_NEAR_FENCE "membar.gl;"
#define SMIPC_PTX_FAR_FENCE "membar.sys;"
#endif

namespace smipc_device
{

template <typename T> __device__ __forceinline__ T *at(smipc_word_t address)
{
    return reinterpret_cast<T *>(address);
}

/* Reads a word and orders nothing, so several such loads can be on their way at once. */
__device__ __forceinline__ smipc_word_t peek(smipc_word_t address)
{
    smipc_word_t value;

    asm volatile(SMIPC_PTX_PEEK : "=l"(value) : "l"(address) : "memory");
    return value;
}

/* Reads a flag. No later load is served from what was cached before. */
__device__ __forceinline__ smipc_word_t poll(smipc_word_t address)
{
    smipc_word_t value;

    asm volatile(SMIPC_PTX_POLL : "=l"(value) : "l"(address) : "memory");
    return value;
}

/* Writes a word that announces no data. */
__device__ __forceinline__ void store(smipc_word_t address, smipc_word_t value)
{
    asm volatile(SMIPC_PTX_STORE : : "l"(address), "l"(value) : "memory");
}

/* Writes a word that announces what the last fence has released. */
__device__ __forceinline__ void raise(smipc_word_t address, smipc_word_t value)
{
    store(address, value);
}

/* The word must lie on this GPU. */
__device__ __forceinline__ smipc_word_t exchange(smipc_word_t address, smipc_word_t value)
{
    return atomicExch(at<smipc_word_t>(address), value);
}

/* Releases this thread's accesses, and those that its group made before their last barrier. */
__device__ __forceinline__ void fence(bool is_far)
{
    if (is_far) {
        asm volatile(SMIPC_PTX_FAR_FENCE : : : "memory");
    } else {
        asm volatile(SMIPC_PTX_NEAR_FENCE : : : "memory");
    }
}

__device__ __forceinline__ smipc_word_t nanoseconds()
{
    smipc_word_t time;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

/* In a loop that polls. A build for the CPU lets other work run here. */
__device__ __forceinline__ void pause()
{
}

__device__ __forceinline__ unsigned thread_in_block()
{
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ __forceinline__ unsigned threads_in_block()
{
    return blockDim.x * blockDim.y * blockDim.z;
}

} // namespace smipc_device

#endif
