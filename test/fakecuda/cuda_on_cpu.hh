/* What CUDA C needs to compile for the CPU. The includer defines
 * BLOCK_STORAGE, the storage class of what a block has for itself. */
#ifndef SMIPC_FAKECUDA_CUDA_ON_CPU_HH
#define SMIPC_FAKECUDA_CUDA_ON_CPU_HH

#include "fakecuda/kernel.h"

#include <atomic>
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

struct dimension {
    unsigned x;
};

#define threadIdx (dimension{fake_thread_index})
#define blockIdx (dimension{fake_block_index})
#define blockDim (dimension{fake_running->threads})
#define gridDim (dimension{fake_running->blocks})
#define __syncthreads() fake_barrier(__LINE__)

/* As much of libcu++ as the kernels use. */
namespace cuda
{
namespace std = ::std;

enum thread_scope {
    thread_scope_system,
    thread_scope_device
};

static inline void atomic_thread_fence(std::memory_order order, thread_scope scope)
{
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (order != std::memory_order_acquire) {
        fake_fence(scope == thread_scope_system);
    }
}
} // namespace cuda

static inline void __threadfence()
{
    cuda::atomic_thread_fence(std::memory_order_seq_cst, cuda::thread_scope_device);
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

/* Takes the place of gpu/cuda/kernels/kernel_memory.cuh. */
#define SMIPC_GPU_CUDA_KERNELS_KERNEL_MEMORY_CUH
template <typename T> static __forceinline__ const fake_window &window_of(uint64_t address)
{
    if (address % alignof(T) != 0) {
        fake_abort("a kernel's access at %#" PRIx64 " is not aligned to %zu", address, alignof(T));
    }
    for (const fake_window &window : fake_windows) {
        if (address >= window.begin && address < window.end && sizeof(T) <= window.end - address) {
            return window;
        }
    }
    return *fake_kernel_reach(address, sizeof(T));
}

/* An access that is not const counts as a store. */
template <typename T> static __forceinline__ T *smipc_global(uint64_t address)
{
    const fake_window &window = window_of<T>(address);

    *(std::is_const_v<T> ? window.bytes_loaded : window.bytes_stored) += sizeof(T);
    fake_ordering.by_thread |= std::is_const_v<T> ? 0 : window.place;
    return reinterpret_cast<T *>(address + window.cpu_offset);
}

struct shared_word : std::atomic<uint64_t> {
    /* Where a caller adds the amount to the result, GCC 12 can add the old value instead. */
    __attribute__((noinline)) uint64_t fetch_add(uint64_t amount, std::memory_order order)
    {
        return std::atomic<uint64_t>::fetch_add(amount, order);
    }
};

static inline shared_word &smipc_shared_word(uint64_t address)
{
    return *reinterpret_cast<shared_word *>(address +
                                                      window_of<uint64_t>(address).cpu_offset);
}

static inline void smipc_before_flag(uint64_t flag)
{
    fake_check_flag(window_of<uint64_t>(flag).place);
}

static inline void smipc_pause()
{
    fake_kernel_pause();
}

static inline void smipc_nap()
{
    fake_kernel_nap();
}

static inline uint64_t smipc_nanoseconds()
{
    return fake_now_ns();
}

template <typename Argument, void (*Kernel)(Argument)> static void run_thread(const void *argument)
{
    Kernel(*static_cast<const Argument *>(argument));
}

#define FAKE_KERNEL(name, type, spins)                                                             \
    {#name, sizeof(type), run_thread<type, name>, nullptr, spins},

#endif
