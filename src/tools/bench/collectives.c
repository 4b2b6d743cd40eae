/* The collective tests, on all ranks. */
#include "config.h"

#include "tools/bench/payload.h"

#include <string.h>

/* Small whole numbers: their sum is exact in a float, in whatever order it is taken. */
static float addend(int rank, size_t index)
{
    return (float)(smipc_payload_word(rank, 0, index) % 127 + 1);
}

static void sum_of_ranks(const struct smipc_trial *trial, int first, int end, unsigned char *image)
{
    memset(image, SMIPC_ERASED, trial->slots.pitch);
    for (size_t i = 0; i < (size_t)trial->count; i++) {
        float sum = 0;
        for (int rank = first; rank < end; rank++) {
            sum += addend(rank, i);
        }
        memcpy(image + i * sizeof(sum), &sum, sizeof(sum));
    }
}

static void own_addends(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    (void)slot;
    sum_of_ranks(trial, trial->rank, trial->rank + 1, image);
}

static void all_addends(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    (void)slot;
    sum_of_ranks(trial, 0, trial->ranks, image);
}

static void open_allreduce(struct smipc_trial *trial)
{
    trial->count = (int)(trial->point->bytes / sizeof(float));
    smipc_payload_open_send(trial, own_addends);
    smipc_payload_open_receive(trial);
}

static void allreduce(struct smipc_trial *trial)
{
    MPI_Allreduce(trial->send.data, trial->receive.data, trial->count, MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
}

static bool verify_allreduce(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, all_addends);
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

const struct smipc_test smipc_test_allreduce = {
    .name = "allreduce",
    .summary = "MPI_Allreduce, a sum of floats",
    .default_sizes = "8-16M",
    .element_size = sizeof(float),
    .open = open_allreduce,
    .iterate = allreduce,
    .erase = smipc_payload_erase,
    .verify = verify_allreduce,
};

const struct smipc_test smipc_test_alltoall = {
    .name = "alltoall",
    .summary = "MPI_Alltoall, by the size for each rank",
    .default_sizes = "8-1M",
    .element_size = 1,
    .open = open_alltoall,
    .iterate = alltoall,
    .erase = smipc_payload_erase,
    .verify = verify_alltoall,
};
