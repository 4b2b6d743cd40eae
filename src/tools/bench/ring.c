/* A step of a tiny kernel, then many sends to the next rank and as many receives from the previous
 * one, with one wait. Each message has a slot of its own. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

static int previous_rank(const struct smipc_trial *trial)
{
    return (trial->rank + trial->ranks - 1) % trial->ranks;
}

static void open_ring(struct smipc_trial *trial)
{
    const size_t count = trial->point->buffers;
    trial->window = count;
    trial->slots.count = count;
    smipc_payload_open_send(trial, smipc_payload_sent);
    smipc_payload_open_receive(trial);
    trial->halo_count = count;
    trial->halos = smipc_resize(NULL, count, sizeof(*trial->halos));
    for (size_t i = 0; i < count; i++) {
        const size_t slot = i * trial->slots.pitch;
        trial->halos[i] = (struct smipc_halo){
            .outgoing = {trial->send.data + slot, MPI_BYTE, (trial->rank + 1) % trial->ranks},
            .incoming = {trial->receive.data + slot, MPI_BYTE, previous_rank(trial)},
        };
    }
}

static void step(struct smipc_trial *trial)
{
    smipc_gpu->nudge(trial->send.data);
    smipc_steps_exchange(trial, trial->halos, trial->halo_count);
}

static void open_queued(struct smipc_trial *trial)
{
    open_ring(trial);
    smipc_steps_open_fitted(trial, step);
}

static void from_previous(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, previous_rank(trial), slot, image);
}

static bool verify(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, from_previous);
}

#define RING_TEST                                                                                  \
    .default_sizes = "8-128Mx64", .default_counts = "1,8,26,100", .max_count = SMIPC_MAX_HALOS,    \
    .max_total = (size_t)256 << 20, .erase = smipc_payload_erase, .verify = verify

const struct smipc_test smipc_test_ring = {
    RING_TEST,
    .name = "ring",
    .summary = "a tiny kernel, then COUNTS sends and receives",
    .gpu_memory = true,
    .open = open_ring,
    .iterate = step,
};

#define QUEUED_TEST RING_TEST, SMIPC_QUEUED_TEST, .baseline = &smipc_test_ring, .open = open_queued

const struct smipc_test smipc_test_ring_enqueue = {
    QUEUED_TEST,
    .name = "ring-enqueue",
    .summary = "the same by enqueued calls, beside ring",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_ring_graph = {
    QUEUED_TEST,
    .name = "ring-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
};
