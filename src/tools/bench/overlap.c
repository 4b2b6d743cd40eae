/* An exchange between pairs while each rank's own kernel runs. */
#include "config.h"

#include "tools/bench/gpu.h"
#include "tools/bench/measure.h"
#include "tools/bench/pairs.h"

enum {
    MAX_ROUNDS = 1 << 30,
    MAX_GROWTH = 8,
    CORRECTIONS = 2, /* the second makes up for a clock that the first has woken */
    TIMINGS = 3,
    HEAD_START_PARTS = 80 /* of the kernel's time */
};

static double time_kernel(enum smipc_load load, uint32_t rounds)
{
    double least = 0;
    for (int i = 0; i < TIMINGS; i++) {
        const double start = smipc_now();
        smipc_gpu->occupy(load, rounds);
        smipc_gpu->await_load(load);
        const double seconds = smipc_now() - start;
        least = i == 0 || seconds < least ? seconds : least;
    }
    return least;
}

static uint32_t calibrate(enum smipc_load load, double wanted)
{
    double rounds = 1;
    for (int corrections = 0; corrections < CORRECTIONS;) {
        const double seconds = time_kernel(load, (uint32_t)rounds);
        const bool near = seconds * MAX_GROWTH > wanted;
        rounds *= near ? wanted / seconds : MAX_GROWTH;
        corrections += near;
        if (!(rounds >= 1 && rounds <= MAX_ROUNDS)) {
            return rounds > 1 ? MAX_ROUNDS : 1;
        }
    }
    return (uint32_t)rounds;
}

static enum smipc_load load_of(const struct smipc_trial *trial)
{
    const struct smipc_test *test = trial->point->test;
    if (test == &smipc_test_exchange_default) {
        return SMIPC_LOAD_DEFAULT;
    }
    const bool full = test == &smipc_test_exchange_full || test == &smipc_test_step_full;
    return full ? SMIPC_LOAD_FULL : SMIPC_LOAD_LIGHT;
}

/* Rank 0 calibrates alone, since ranks that share a GPU would slow each other, and once only, so
 * that all points run the same kernel. */
static void open_kernel(struct smipc_trial *trial)
{
    static uint32_t rounds[SMIPC_LOAD_COUNT];
    const enum smipc_load load = load_of(trial);
    if (rounds[load] == 0) {
        if (trial->rank == 0) {
            rounds[load] = calibrate(load, trial->options->compute_seconds);
        }
        MPI_Bcast(&rounds[load], 1, MPI_UINT32_T, 0, MPI_COMM_WORLD);
    }
    trial->rounds = rounds[load];
}

static void open_exchange(struct smipc_trial *trial)
{
    open_kernel(trial);
    smipc_pair_open_buffers(trial, true, true);
}

static void exchange(const struct smipc_trial *trial)
{
    MPI_Request requests[2];
    MPI_Irecv(trial->receive.data, trial->count, trial->datatype, trial->partner, SMIPC_TAG_DATA,
              MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(trial->send.data, trial->count, trial->datatype, trial->partner, SMIPC_TAG_DATA,
              MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void time_exchange(struct smipc_trial *trial)
{
    smipc_pair_meet(trial); /* or the wait for the partner's last kernel would use this one up */
    smipc_gpu->occupy(load_of(trial), trial->rounds);
    /* Without a head start, a small copy could reach the GPU before the kernel does. */
    smipc_compute_for(trial->options->compute_seconds / HEAD_START_PARTS);
    smipc_pair_meet(trial);
    const double start = smipc_now();
    exchange(trial);
    trial->timed += smipc_now() - start;
    smipc_gpu->await_load(load_of(trial));
}

static void step(struct smipc_trial *trial)
{
    smipc_gpu->occupy(load_of(trial), trial->rounds);
    exchange(trial);
    smipc_gpu->await_load(load_of(trial));
}

static void run_kernel(struct smipc_trial *trial)
{
    smipc_gpu->occupy(load_of(trial), trial->rounds);
    smipc_gpu->await_load(load_of(trial));
}

static const struct smipc_test no_exchange = {
    .open = open_kernel,
    .iterate = run_kernel,
};

#define OVERLAP_TEST                                                                               \
    SMIPC_PAIR_TEST, .default_sizes = "8K,16M", .needs_gpu = true, .open = open_exchange

const struct smipc_test smipc_test_exchange_busy = {
    OVERLAP_TEST,
    .name = "exchange-busy",
    .summary = "an exchange while a kernel of 8 blocks runs",
    .self_timed = true,
    .iterate = time_exchange,
};

const struct smipc_test smipc_test_exchange_full = {
    OVERLAP_TEST,
    .name = "exchange-full",
    .summary = "an exchange while a kernel fills the GPU",
    .self_timed = true,
    .iterate = time_exchange,
};

const struct smipc_test smipc_test_exchange_default = {
    OVERLAP_TEST,
    .name = "exchange-default",
    .summary = "exchange-busy with the kernel on the default stream",
    .self_timed = true,
    .iterate = time_exchange,
};

const struct smipc_test smipc_test_step_busy = {
    OVERLAP_TEST,
    .name = "step-busy",
    .summary = "all of exchange-busy, beside the kernel alone",
    .baseline = &no_exchange,
    .iterate = step,
};

const struct smipc_test smipc_test_step_full = {
    OVERLAP_TEST,
    .name = "step-full",
    .summary = "all of exchange-full, beside the kernel alone",
    .baseline = &no_exchange,
    .iterate = step,
};
