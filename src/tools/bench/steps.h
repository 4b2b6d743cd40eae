/* How a solver's steps communicate: by ordinary calls after a wait for the GPU, or, once a queue is
 * open, by MPIX calls in the order of the stream. A step is written once for both. */
#ifndef SMIPC_BENCH_STEPS_H
#define SMIPC_BENCH_STEPS_H

#include "tools/bench/test.h"

enum {
    SMIPC_QUEUED_STEPS = 100, /* between two waits for the stream */
    SMIPC_HALO_COUNT = 2
};

typedef void smipc_step_fn(struct smipc_trial *trial);

/* Two messages of the trial's count and datatype. */
struct smipc_halo {
    const void *outgoing;
    int destination;
    void *incoming;
    int source;
};

/* Call it before MPI_Init, if any test opens a queue. */
void smipc_steps_reserve(void);

/* Opens the queue, and captures the steps if the test says so. */
void smipc_steps_open(struct smipc_trial *trial, smipc_step_fn *step);
void smipc_steps_iterate(struct smipc_trial *trial);
void smipc_steps_close(struct smipc_trial *trial);

/* Whether the synchronized loop, from `restart`, leaves the same bytes in both of the trial's
 * buffers as all the queued steps have. */
bool smipc_steps_match_synchronized(const struct smipc_trial *trial,
                                    void (*restart)(const struct smipc_trial *trial));

void smipc_steps_exchange(const struct smipc_trial *trial,
                          const struct smipc_halo halos[SMIPC_HALO_COUNT]);
void smipc_steps_sum(const struct smipc_trial *trial, const double *own, double *total);

#endif
