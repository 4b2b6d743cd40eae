#include "gpu/cuda/kernels/kernel_memory.cuh"
#include "tools/bench/nvshmem_kernel.h"

#include <nvshmem.h>
#include <nvshmemx.h>

enum {
    LEAST_SHARE = 16 << 10, /* bytes for a block */
    SHARE_ALIGNMENT = 16,
    MAX_BLOCKS = 256,
    THREADS = 512,
    POLLS_PER_LOOK = 1024 /* at the clock and the flag, which are slower to read than the signal */
};

/* False if it has given up. */
static __device__ bool await_signal(uint64_t *signal, uint64_t value, volatile uint32_t *gave_up)
{
    uint64_t deadline = 0;
    for (uint32_t polls = 1; !nvshmem_uint64_test(signal, NVSHMEM_CMP_GE, value); polls++) {
        if (polls % POLLS_PER_LOOK != 0) {
            continue;
        }
        if (deadline == 0) {
            deadline = smipc_nanoseconds() + SMIPC_NVSHMEM_PATIENCE_SECONDS * 1000000000ULL;
        } else if (*gave_up != 0 || smipc_nanoseconds() > deadline) {
            *gave_up = 1;
            return false;
        }
    }
    return true;
}

/* It clears the signal, so that a graph can be replayed with the same arguments. */
static __device__ void await_shares(uint64_t *signal, uint64_t shares, volatile uint32_t *gave_up)
{
    if (await_signal(signal, shares, gave_up)) {
        *signal = 0;
    }
}

/* The signal holds the round. It is cleared before the partner can send again, which for the rank
 * that does not lead is before its last answer. */
static __global__ void rally(char *target, const char *source, size_t bytes, uint64_t *signal,
                             int partner, uint32_t rounds, int leads, volatile uint32_t *gave_up)
{
    for (uint32_t turn = 0; turn < 2 * rounds; turn++) {
        const uint32_t round = turn / 2 + 1;
        const size_t start = round % 2 * bytes;
        if ((turn % 2 == 0) != (leads != 0)) {
            const bool has_come = threadIdx.x != 0 || await_signal(signal, round, gave_up);
            if (threadIdx.x == 0 && round == rounds) {
                *signal = 0;
            }
            if (__syncthreads_or(!has_come)) {
                return;
            }
        } else if (blockDim.x == 1) {
            nvshmem_putmem_signal(target + start, source + start, bytes, signal, round,
                                  NVSHMEM_SIGNAL_SET, partner);
        } else {
            nvshmemx_putmem_signal_block(target + start, source + start, bytes, signal, round,
                                         NVSHMEM_SIGNAL_SET, partner);
        }
    }
}

/* Puts `bytes`, or else waits for `shares`. With a kernel for each, a put was seen to stall for
 * milliseconds beside the other rank's wait on a shared GPU. */
static __global__ void put_or_await(char *target, const char *source, size_t bytes, size_t share,
                                    uint64_t *signal, int partner, uint64_t shares,
                                    volatile uint32_t *gave_up)
{
    const size_t start = blockIdx.x * share;
    if (shares == 0) {
        nvshmemx_putmem_signal_block(target + start, source + start, min(share, bytes - start),
                                     signal, 1, NVSHMEM_SIGNAL_ADD, partner);
    } else if (threadIdx.x == 0) {
        await_shares(signal, shares, gave_up);
    }
}

static const char *complaint(cudaError_t error)
{
    return error == cudaSuccess ? NULL : cudaGetErrorName(error);
}

static unsigned blocks_for(size_t bytes)
{
    const size_t blocks = bytes / LEAST_SHARE;
    return blocks < 1 ? 1 : blocks > MAX_BLOCKS ? (unsigned)MAX_BLOCKS : (unsigned)blocks;
}

/* NVSHMEM's device library is initialized by a function with C++ linkage. */
const char *smipc_nvshmem_init(void *comm)
{
    int device = 0;
    cudaError_t error = cudaGetDevice(&device);
    error = error == cudaSuccess ? cudaSetDevice(device) : error;
    if (error != cudaSuccess) {
        return complaint(error);
    }
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.mpi_comm = comm;
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes) != 0) {
        return "an error that NVSHMEM_DEBUG=WARN shows";
    }
    /* To load a kernel at its first launch could wait for one that polls. */
    cudaFuncAttributes unused;
    return complaint(cudaFuncGetAttributes(&unused, put_or_await));
}

static const char *launch(const struct smipc_nvshmem_link *link, char *target, const char *source,
                          size_t bytes, int partner, bool waits)
{
    const unsigned blocks = blocks_for(bytes);
    size_t share = ((bytes - 1) / blocks / SHARE_ALIGNMENT + 1) * SHARE_ALIGNMENT;
    uint64_t *signal = link->signal;
    uint64_t shares = waits ? blocks : 0;
    volatile uint32_t *gave_up = link->gave_up;
    void *arguments[] = {&target, &source, &bytes, &share, &signal, &partner, &shares, &gave_up};
    return complaint(cudaLaunchKernel(put_or_await, waits ? 1 : blocks, THREADS, arguments, 0,
                                      static_cast<cudaStream_t>(link->stream)));
}

const char *smipc_nvshmem_put(const struct smipc_nvshmem_link *link, char *target,
                              const char *source, size_t bytes, int partner)
{
    return launch(link, target, source, bytes, partner, false);
}

const char *smipc_nvshmem_wait(const struct smipc_nvshmem_link *link, size_t bytes)
{
    return launch(link, NULL, NULL, bytes, 0, true);
}

const char *smipc_nvshmem_rally(const struct smipc_nvshmem_link *link, char *target,
                                const char *source, size_t bytes, int partner, uint32_t rounds,
                                int leads)
{
    uint64_t *signal = link->signal;
    volatile uint32_t *gave_up = link->gave_up;
    void *arguments[] = {&target, &source, &bytes, &signal, &partner, &rounds, &leads, &gave_up};
    const unsigned threads = bytes > SHARE_ALIGNMENT ? THREADS : 1;
    return complaint(
        cudaLaunchKernel(rally, 1, threads, arguments, 0, static_cast<cudaStream_t>(link->stream)));
}
