/* How a solver's steps communicate: by ordinary calls after a wait for the GPU, or, once a queue is
 * open, by MPIX calls in the order of the stream. A step is written once for both. */
#ifndef SMIPC_BENCH_STEPS_H
#define SMIPC_BENCH_STEPS_H

#include "tools/bench/test.h"

enum {
    SMIPC_QUEUED_STEPS = 100, /* between two waits for the stream, unless they are fitted */
    SMIPC_MAX_HALOS = 512     /* in one exchange */
};

#define SMIPC_QUEUED_TEST                                                                          \
    .gpu_memory = true, .iterate = smipc_steps_iterate, .close = smipc_steps_close

typedef void smipc_step_fn(struct smipc_trial *trial);

struct smipc_message {
    void *data;
    MPI_Datatype datatype;
    int rank; /* at its other end */
};

/* Two messages of the trial's count. */
struct smipc_halo {
    struct smipc_message outgoing;
    struct smipc_message incoming;
};

/* Call it before MPI_Init, if any test opens a queue. */
void smipc_steps_reserve(void);

/* Opens the queue, and captures the steps if the test says so. */
void smipc_steps_open(struct smipc_trial *trial, smipc_step_fn *step);
/* The same, but it first times a few steps, and then queues or captures as many as fill a sample.
 */
void smipc_steps_open_fitted(struct smipc_trial *trial, smipc_step_fn *step);
void smipc_steps_iterate(struct smipc_trial *trial);
void smipc_steps_close(struct smipc_trial *trial);

/* Whether the synchronized loop, from `restart`, leaves the same bytes in both of the trial's
 * buffers as all the queued steps have. */
bool smipc_steps_match_synchronized(const struct smipc_trial *trial,
                                    void (*restart)(const struct smipc_trial *trial));

/* All the exchanges of a trial have the same count. */
void smipc_steps_exchange(const struct smipc_trial *trial, const struct smipc_halo *halos,
                          size_t count);
void smipc_steps_sum(const struct smipc_trial *trial, const double *own, double *total);

/* These go from the trial's send buffer to its receive buffer, and a peer can make them in MPI's
 * place. All but the allreduce move bytes, and need a queue. */
void smipc_steps_allreduce(struct smipc_trial *trial);
void smipc_steps_alltoall(struct smipc_trial *trial);
void smipc_steps_send(const struct smipc_trial *trial);
void smipc_steps_receive(const struct smipc_trial *trial);

#endif
