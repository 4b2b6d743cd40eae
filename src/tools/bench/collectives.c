/* The collectives that only move data, on all ranks. */
#include "config.h"

#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

static void open_bcast(struct smipc_trial *trial)
{
    if (trial->rank == 0) {
        smipc_payload_open_send(trial, smipc_payload_sent);
    } else {
        smipc_payload_open_receive(trial);
    }
}

static void bcast(struct smipc_trial *trial)
{
    MPI_Bcast(trial->rank == 0 ? trial->send.data : trial->receive.data, trial->count, MPI_BYTE, 0,
              MPI_COMM_WORLD);
}

static void from_root(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, 0, slot, image);
}

static bool verify_bcast(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, from_root);
}

static void open_allgather(struct smipc_trial *trial)
{
    trial->slots.pitch = trial->point->bytes;
    smipc_payload_open_send(trial, smipc_payload_sent);
    trial->slots.count = (size_t)trial->ranks;
    smipc_payload_open_receive(trial);
}

static void allgather(struct smipc_trial *trial)
{
    MPI_Allgather(trial->send.data, trial->count, MPI_BYTE, trial->receive.data, trial->count,
                  MPI_BYTE, MPI_COMM_WORLD);
}

static void whole_of_each_rank(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, (int)slot, 0, image);
}

static bool verify_allgather(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, whole_of_each_rank);
}

static void open_alltoall(struct smipc_trial *trial)
{
    trial->slots.count = (size_t)trial->ranks;
    trial->slots.pitch = trial->point->bytes;
    smipc_payload_open_send(trial, smipc_payload_sent);
    smipc_payload_open_receive(trial);
}

static void alltoall(struct smipc_trial *trial)
{
    MPI_Alltoall(trial->send.data, trial->count, MPI_BYTE, trial->receive.data, trial->count,
                 MPI_BYTE, MPI_COMM_WORLD);
}

static void open_queued_alltoall(struct smipc_trial *trial)
{
    open_alltoall(trial);
    smipc_steps_open_fitted(trial, smipc_steps_alltoall);
}

static void from_each_rank(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, (int)slot, (size_t)trial->rank, image);
}

static bool verify_alltoall(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, from_each_rank);
}

static void barrier(struct smipc_trial *trial)
{
    (void)trial;
    MPI_Barrier(MPI_COMM_WORLD);
}

const struct smipc_test smipc_test_barrier = {
    .name = "barrier",
    .summary = "MPI_Barrier",
    .only_memory = "host",
    .iterate = barrier,
};

const struct smipc_test smipc_test_bcast = {
    .name = "bcast",
    .summary = "MPI_Bcast from rank 0",
    .default_sizes = "8-16M",
    .element_size = 1,
    .bus = SMIPC_BUS_ROOTED,
    .open = open_bcast,
    .iterate = bcast,
    .erase = smipc_payload_erase,
    .verify = verify_bcast,
};

const struct smipc_test smipc_test_allgather = {
    .name = "allgather",
    .summary = "MPI_Allgather, by the size from each rank",
    .default_sizes = "8-4M",
    .element_size = 1,
    .bus = SMIPC_BUS_BLOCKS,
    .open = open_allgather,
    .iterate = allgather,
    .erase = smipc_payload_erase,
    .verify = verify_allgather,
};

const struct smipc_test smipc_test_alltoall = {
    .name = "alltoall",
    .summary = "MPI_Alltoall, by the size for each rank",
    .default_sizes = "8-1M",
    .element_size = 1,
    .bus = SMIPC_BUS_BLOCKS,
    .open = open_alltoall,
    .iterate = alltoall,
    .erase = smipc_payload_erase,
    .verify = verify_alltoall,
};

#define QUEUED_ALLTOALL_TEST                                                                       \
    SMIPC_QUEUED_TEST, .default_sizes = "8K,4M", .element_size = 1, .open = open_queued_alltoall,  \
                       .bus = SMIPC_BUS_BLOCKS, .erase = smipc_payload_erase,                      \
                       .verify = verify_alltoall

const struct smipc_test smipc_test_alltoall_enqueue = {
    QUEUED_ALLTOALL_TEST,
    .name = "alltoall-enqueue",
    .summary = "alltoall by enqueued calls",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_alltoall_graph = {
    QUEUED_ALLTOALL_TEST,
    .name = "alltoall-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
};
