/* How a copy kernel starts and ends: through its stream's gate, and by raising its own flag. */
#ifndef SMIPC_DEVICE_GATE_CUH
#define SMIPC_DEVICE_GATE_CUH

#include "device/kernel_args.h"
#include "device/kernel_memory.cuh"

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

static __device__ void await_stores(uint64_t scope)
{
    if (scope == SMIPC_SCOPE_GPU) {
        __threadfence();
    } else {
        __threadfence_system();
    }
}

static __device__ void raise_flag(const smipc_signal_t &signal)
{
    await_stores(signal.scope);
    smipc_publish(signal.flag, signal.sequence);
}

/* True for the launch's last block, unless one was turned away. */
static __device__ bool completes_launch(const smipc_list_head_t &head, bool is_admitted)
{
    const uint64_t counter = head.pass.gate + offsetof(smipc_gate_t, finished);
    const uint64_t own = is_admitted ? 1 : 1 + ((uint64_t)1 << 32);

    if (gridDim.x == 1) {
        return is_admitted;
    }
    __threadfence();

    const uint64_t all = add_atomically(counter, own) + own;

    if ((uint32_t)all == gridDim.x) {
        add_atomically(counter, 0 - all);
    }
    return all == gridDim.x;
}

static __device__ void finish_block(const smipc_list_head_t &head, bool is_admitted)
{
    if (head.signal.flag == 0) {
        await_stores(head.signal.scope);
    } else if (completes_launch(head, is_admitted)) {
        raise_flag(head.signal);
        __threadfence_system(); /* a host that finds the gate empty must find the flag raised */
    }
    leave_gate(head.pass);
}

#endif
