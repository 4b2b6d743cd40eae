/* What many allocations, and new ones, cost a transport that maps its peers' memory. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/measure.h"
#include "tools/bench/pairs.h"

static struct smipc_buffer allocate(const struct smipc_trial *trial, size_t slots)
{
    const size_t needed = slots * trial->slots.pitch;
    const size_t least = trial->options->allocation;
    return smipc_buffer_allocate(trial->memory, needed > least ? needed : least);
}

/* The trial as if it had only this buffer, whose first slot sends and whose second receives. */
static struct smipc_trial narrow_to(const struct smipc_trial *trial, size_t index)
{
    struct smipc_trial one = *trial;
    one.first_slot = index;
    one.send = trial->buffers[index];
    one.send.size = trial->slots.pitch;
    one.receive = one.send;
    one.receive.data += trial->slots.pitch;
    return one;
}

static void erase_each(const struct smipc_trial *trial)
{
    for (size_t i = 0; i < trial->point->buffers; i++) {
        const struct smipc_trial one = narrow_to(trial, i);
        smipc_payload_erase(&one);
    }
}

static void open_each(struct smipc_trial *trial)
{
    trial->window = trial->point->buffers;
    trial->buffers = smipc_resize(NULL, trial->point->buffers, sizeof(*trial->buffers));
    for (size_t i = 0; i < trial->point->buffers; i++) {
        trial->buffers[i] = allocate(trial, 2);
        const struct smipc_trial one = narrow_to(trial, i);
        smipc_payload_fill_send(&one, smipc_payload_sent);
    }
    erase_each(trial);
}

static void ping_pong_each(struct smipc_trial *trial)
{
    for (size_t i = 0; i < trial->point->buffers; i++) {
        struct smipc_trial one = narrow_to(trial, i);
        smipc_pair_ping_pong(&one);
    }
}

static bool verify_each(const struct smipc_trial *trial)
{
    bool right = true;
    for (size_t i = 0; right && i < trial->point->buffers; i++) {
        const struct smipc_trial one = narrow_to(trial, i);
        right = smipc_pair_verify(&one);
    }
    return right;
}

static void open_in_turn(struct smipc_trial *trial)
{
    open_each(trial);
    trial->messages = 2 * trial->point->buffers;
}

static void open_and_send_each(struct smipc_trial *trial)
{
    open_each(trial);
    ping_pong_each(trial);
}

static void barrier(struct smipc_trial *trial)
{
    (void)trial;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void open_first_send(struct smipc_trial *trial)
{
    smipc_pair_open_buffers(trial, false, !trial->leads);
}

static void send_from_new_buffer(struct smipc_trial *trial)
{
    /* Allocating first gives the new buffer another address than the last one. */
    const struct smipc_buffer last = trial->send;
    trial->send = allocate(trial, 1);
    smipc_buffer_free(&last);
    smipc_payload_fill_send(trial, smipc_payload_sent);
    smipc_pair_meet(trial);
    MPI_Request request;
    MPI_Isend(trial->send.data, trial->count, trial->datatype, trial->partner, SMIPC_TAG_DATA,
              MPI_COMM_WORLD, &request);
    smipc_compute_for(trial->options->compute_seconds);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void first_send(struct smipc_trial *trial)
{
    trial->first_slot++; /* so that a stale mapping delivers wrong data */
    if (trial->leads) {
        send_from_new_buffer(trial);
        return;
    }
    smipc_pair_meet(trial);
    const double start = smipc_now();
    MPI_Recv(trial->receive.data, trial->count, trial->datatype, trial->partner, SMIPC_TAG_DATA,
             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    trial->timed += smipc_now() - start;
}

const struct smipc_test smipc_test_buffers = {
    .name = "buffers",
    .summary = "latency with COUNTS allocations used in turn",
    .default_sizes = "64K",
    .default_counts = "4,1800",
    .paired = true,
    .open = open_in_turn,
    .iterate = ping_pong_each,
    .erase = erase_each,
    .verify = verify_each,
};

const struct smipc_test smipc_test_barrier_buffers = {
    .name = "barrier-buffers",
    .summary = "MPI_Barrier after COUNTS were sent from",
    .default_sizes = "64K",
    .default_counts = "0,100,1800",
    .paired = true,
    .open = open_and_send_each,
    .iterate = barrier,
    .verify = verify_each,
};

const struct smipc_test smipc_test_first_send = {
    SMIPC_PAIR_TEST,
    .name = "first-send",
    .summary = "a receive from a new allocation of a busy sender",
    .default_sizes = "8",
    .self_timed = true,
    .open = open_first_send,
    .iterate = first_send,
};
