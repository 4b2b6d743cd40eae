/* How a copy kernel starts and ends: through its stream's gate, and by raising its own flag. */
#ifndef SMIPC_GPU_CUDA_KERNELS_GATE_CUH
#define SMIPC_GPU_CUDA_KERNELS_GATE_CUH

#include "gpu/cuda/kernels/kernel_sync.cuh"

#include <stddef.h>

extern "C" {
__device__ smipc_gate_t smipc_gates[SMIPC_GATES];
}

static __device__ __forceinline__ uint64_t add_atomically(uint64_t address, uint64_t amount)
{
    return atomicAdd(smipc_global<unsigned long long>(address), (unsigned long long)amount);
}

/* For the whole block. False if the launch has been withdrawn, and its buffers may be gone. */
static __device__ bool enter_gate(const smipc_pass_t &pass)
{
    __shared__ bool is_admitted;

    if (threadIdx.x == 0) {
        is_admitted = !SMIPC_IS_WITHDRAWN(pass.ticket, add_atomically(pass.gate, 1) >> 32);
    }
    __syncthreads();
    return is_admitted;
}

/* The rest are for one thread of a block, once the others have done their stores. */

static __device__ void leave_gate(const smipc_pass_t &pass)
{
    add_atomically(pass.gate, UINT64_MAX);
}

static __device__ void raise_flag(const smipc_signal_t &signal)
{
    smipc_publish(signal.flag, signal.sequence, signal.scope);
}

/* True for the launch's last block, unless one was turned away. */
static __device__ bool completes_launch(const smipc_pass_t &pass, bool is_admitted)
{
    const uint64_t counter = pass.gate + offsetof(smipc_gate_t, finished);
    const uint64_t own = is_admitted ? 1 : 1 + ((uint64_t)1 << 32);

    if (gridDim.x == 1) {
        return is_admitted;
    }
    smipc_full_fence(SMIPC_SCOPE_GPU);

    const uint64_t all = add_atomically(counter, own) + own;

    if ((uint32_t)all == gridDim.x) {
        add_atomically(counter, 0 - all);
    }
    return all == gridDim.x;
}

static __device__ void finish_block(const smipc_list_head_t &head, bool is_admitted)
{
    if (head.signal.flag == 0) {
        smipc_fence(head.signal.scope);
    } else if (completes_launch(head.pass, is_admitted)) {
        raise_flag(head.signal);
        smipc_full_fence(
            SMIPC_SCOPE_SYSTEM); /* a host that finds the gate empty must find the flag raised */
    }
    leave_gate(head.pass);
}

/* Work that cannot be done twice, such as a reduction in place, is admitted whole or not at all.
 * The first block decides, and its place at the gate is given up by the last. Where one block has
 * found room, so will the others. */
enum : uint64_t {
    ADMITTED = 1,
    REFUSED
};

static __device__ __forceinline__ unsigned long long *verdict_of(const smipc_pass_t &pass)
{
    return smipc_global<unsigned long long>(pass.gate + offsetof(smipc_gate_t, verdict));
}

static __device__ bool enter_gate_together(const smipc_pass_t &pass)
{
    __shared__ uint64_t verdict;

    if (threadIdx.x == 0) {
        const uint64_t own = SMIPC_IS_WITHDRAWN(pass.ticket, add_atomically(pass.gate, 1) >> 32)
                                 ? REFUSED
                                 : ADMITTED;
        const uint64_t earlier = gridDim.x == 1 ? 0 : atomicCAS(verdict_of(pass), 0, own);

        if (earlier != 0 || own == REFUSED) {
            leave_gate(pass);
        }
        verdict = earlier != 0 ? earlier : own;
    }
    __syncthreads();
    return verdict == ADMITTED;
}

/* For one thread of each block. */
static __device__ void finish_together(const smipc_pass_t &pass, const smipc_signal_t &signal,
                                       bool is_admitted)
{
    if (!completes_launch(pass, true)) {
        return;
    }
    if (is_admitted && signal.flag != 0) {
        raise_flag(signal);
    }
    *verdict_of(pass) = 0;
    smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    if (is_admitted) {
        leave_gate(pass);
    }
}

#endif
