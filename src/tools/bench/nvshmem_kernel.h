/* The parts of the NVSHMEM peer that need nvcc. Each returns NULL, or what went wrong. */
#ifndef SMIPC_BENCH_NVSHMEM_KERNEL_H
#define SMIPC_BENCH_NVSHMEM_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SMIPC_NVSHMEM_PATIENCE_SECONDS = 3
};

struct smipc_nvshmem_link {
    void *stream;
    uint64_t *signal;           /* symmetric; counts the blocks whose shares have arrived */
    volatile uint32_t *gave_up; /* in pinned memory; once it is set, no kernel waits long */
};

/* Collective. `comm` points to an MPI communicator. */
const char *smipc_nvshmem_init(void *comm);

/* Each starts a kernel. A rank must not put again before its partner's wait has ended. */
const char *smipc_nvshmem_put(const struct smipc_nvshmem_link *link, char *target,
                              const char *source, size_t bytes, int partner);
const char *smipc_nvshmem_wait(const struct smipc_nvshmem_link *link, size_t bytes);
/* Round trips by the two halves of the buffers in turn, each of `bytes`. */
const char *smipc_nvshmem_rally(const struct smipc_nvshmem_link *link, char *target,
                                const char *source, size_t bytes, int partner, uint32_t rounds,
                                int leads);

#ifdef __cplusplus
}
#endif

#endif
