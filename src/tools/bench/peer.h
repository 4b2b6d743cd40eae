/* A library that moves the data in MPI's place, in the order of the benchmark's stream. MPI still
 * starts the ranks and gathers their times. Any failure ends the job. */
#ifndef SMIPC_BENCH_PEER_H
#define SMIPC_BENCH_PEER_H

#include "tools/bench/test.h"

struct smipc_peer {
    const char *name;
    /* Collective. Returns device memory of that size, of the kind that the library is to use. */
    void *(*start)(size_t size, bool gpu_is_shared);
    void (*describe)(char *text, size_t size);
    /* As in steps.h. The two collectives are NULL if the library has none. */
    void (*send)(const struct smipc_trial *trial);
    void (*receive)(const struct smipc_trial *trial);
    void (*allreduce)(const struct smipc_trial *trial);
    void (*alltoall)(const struct smipc_trial *trial);
    /* Starts a kernel that makes the trial's rounds of ping-pong, by the two halves of its buffers
     * in turn. NULL if the library has no calls for kernels. */
    void (*rally)(const struct smipc_trial *trial);
    /* Waits for the stream, but not for ever. */
    void (*synchronize)(void);
};

/* Each is NULL unless the build is for that library. */
extern const struct smipc_peer *const smipc_peer_nccl;
extern const struct smipc_peer *const smipc_peer_nccl_window;
extern const struct smipc_peer *const smipc_peer_nvshmem;

#endif
