/* The collective tests, on all ranks. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The addends repeat after so many, which keeps large sizes quick to set up. It is a prime, so
 * that no slice or fragment that is put in another's place lands on its own values. */
enum {
    ADDEND_PERIOD = 262139,
    PERIOD_BYTES = ADDEND_PERIOD * sizeof(float)
};

typedef int allreduce_init_fn(const void *send, void *receive, int count, MPI_Datatype datatype,
                              MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request);

/* Small whole numbers: their sum is exact in a float, in whatever order it is taken. */
static float addend(int rank, size_t index)
{
    return (float)(smipc_payload_word(rank, 0, index) % 127 + 1);
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* One period of the sum over those ranks, for the caller to free. */
static float *sum_of_ranks(size_t bytes, int first, int end)
{
    const size_t count = smaller(bytes / sizeof(float), ADDEND_PERIOD);
    float *sums = smipc_resize(NULL, count, sizeof(*sums));
    for (size_t i = 0; i < count; i++) {
        sums[i] = 0;
        for (int rank = first; rank < end; rank++) {
            sums[i] += addend(rank, i);
        }
    }
    return sums;
}

static void open_sum(struct smipc_trial *trial, size_t bytes)
{
    trial->count = (int)(trial->point->bytes / sizeof(float));
    trial->send = smipc_buffer_allocate(trial->memory, smipc_payload_slots(1, bytes).pitch);
    float *addends = sum_of_ranks(bytes, trial->rank, trial->rank + 1);
    for (size_t at = 0; at < bytes; at += PERIOD_BYTES) {
        smipc_buffer_write(&trial->send, at, addends, smaller(bytes - at, PERIOD_BYTES));
    }
    free(addends);
    smipc_payload_open_receive(trial);
}

static void open_allreduce(struct smipc_trial *trial)
{
    open_sum(trial, trial->point->bytes);
}

static void allreduce(struct smipc_trial *trial)
{
    MPI_Allreduce(trial->send.data, trial->receive.data, trial->count, MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
}

static void open_queued_allreduce(struct smipc_trial *trial)
{
    open_allreduce(trial);
    smipc_steps_open_fitted(trial, smipc_steps_allreduce);
}

static void sum_step(struct smipc_trial *trial)
{
    smipc_gpu->nudge(trial->send.data);
    smipc_steps_allreduce(trial);
}

static void open_queued_sum(struct smipc_trial *trial)
{
    open_allreduce(trial);
    smipc_steps_open_fitted(trial, sum_step);
}

static void iallreduce(struct smipc_trial *trial)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(trial->send.data, trial->receive.data, trial->count, MPI_FLOAT, MPI_SUM,
                   MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* One binary runs on Open MPI 4.1 and 5.0, and each has only one of the two names. */
static allreduce_init_fn *find_allreduce_init(void)
{
    void *call = dlsym(RTLD_DEFAULT, "MPI_Allreduce_init");
    call = call != NULL ? call : dlsym(RTLD_DEFAULT, "MPIX_Allreduce_init");
    if (call == NULL) {
        smipc_fail("this MPI library has no persistent collectives; leave out allreduce-init");
    }
    return (allreduce_init_fn *)call;
}

static void open_persistent(struct smipc_trial *trial)
{
    open_allreduce(trial);
    find_allreduce_init()(trial->send.data, trial->receive.data, trial->count, MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD, MPI_INFO_NULL, &trial->persistent);
}

static void start_persistent(struct smipc_trial *trial)
{
    MPI_Start(&trial->persistent);
    MPI_Wait(&trial->persistent, MPI_STATUS_IGNORE);
}

static void close_persistent(struct smipc_trial *trial)
{
    MPI_Request_free(&trial->persistent);
}

/* Whether the receive buffer holds the part of the sum that begins at that byte. */
static bool holds_sum(const struct smipc_trial *trial, size_t start)
{
    const size_t bytes = trial->point->bytes;
    float *sums = sum_of_ranks(start + bytes, 0, trial->ranks);
    bool right = true;
    for (size_t at = 0, size = 0; right && at < bytes; at += size) {
        const size_t phase = (start + at) % PERIOD_BYTES;
        size = smaller(bytes - at, PERIOD_BYTES - phase);
        right = smipc_payload_holds(trial, &trial->receive, at, (char *)sums + phase, size);
    }
    free(sums);

    const size_t guard_size = trial->slots.pitch - bytes;
    void *guard = memset(smipc_resize(NULL, guard_size, 1), SMIPC_ERASED, guard_size);
    right = right && smipc_payload_holds(trial, &trial->receive, bytes, guard, guard_size);
    free(guard);
    return right;
}

static bool verify_allreduce(const struct smipc_trial *trial)
{
    return holds_sum(trial, 0);
}

static void reduce(struct smipc_trial *trial)
{
    MPI_Reduce(trial->send.data, trial->receive.data, trial->count, MPI_FLOAT, MPI_SUM, 0,
               MPI_COMM_WORLD);
}

static bool verify_reduce(const struct smipc_trial *trial)
{
    return trial->rank != 0 || holds_sum(trial, 0);
}

static void open_reduce_scatter(struct smipc_trial *trial)
{
    open_sum(trial, (size_t)trial->ranks * trial->point->bytes);
}

static void reduce_scatter(struct smipc_trial *trial)
{
    MPI_Reduce_scatter_block(trial->send.data, trial->receive.data, trial->count, MPI_FLOAT,
                             MPI_SUM, MPI_COMM_WORLD);
}

static bool verify_reduce_scatter(const struct smipc_trial *trial)
{
    return holds_sum(trial, (size_t)trial->rank * trial->point->bytes);
}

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

#define FLOAT_SUM                                                                                  \
    .element_size = sizeof(float), .erase = smipc_payload_erase, .verify = verify_allreduce
#define ALLREDUCE_TEST FLOAT_SUM, .default_sizes = "8-16M"

const struct smipc_test smipc_test_allreduce = {
    ALLREDUCE_TEST,         .name = "allreduce",  .summary = "MPI_Allreduce, a sum of floats",
    .open = open_allreduce, .iterate = allreduce,
};

const struct smipc_test smipc_test_iallreduce = {
    ALLREDUCE_TEST,
    .name = "iallreduce",
    .summary = "the same by MPI_Iallreduce and MPI_Wait",
    .open = open_allreduce,
    .iterate = iallreduce,
};

const struct smipc_test smipc_test_allreduce_init = {
    ALLREDUCE_TEST,
    .name = "allreduce-init",
    .summary = "the same by MPI_Start of a persistent request",
    .open = open_persistent,
    .iterate = start_persistent,
    .close = close_persistent,
};

const struct smipc_test smipc_test_reduce = {
    .name = "reduce",
    .summary = "the same by MPI_Reduce to rank 0",
    .default_sizes = "8-16M",
    .element_size = sizeof(float),
    .open = open_allreduce,
    .iterate = reduce,
    .erase = smipc_payload_erase,
    .verify = verify_reduce,
};

const struct smipc_test smipc_test_reduce_scatter = {
    .name = "reduce-scatter",
    .summary = "MPI_Reduce_scatter_block, by the size for each rank",
    .default_sizes = "8-4M",
    .element_size = sizeof(float),
    .open = open_reduce_scatter,
    .iterate = reduce_scatter,
    .erase = smipc_payload_erase,
    .verify = verify_reduce_scatter,
};

const struct smipc_test smipc_test_bcast = {
    .name = "bcast",
    .summary = "MPI_Bcast from rank 0",
    .default_sizes = "8-16M",
    .element_size = 1,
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
    .open = open_alltoall,
    .iterate = alltoall,
    .erase = smipc_payload_erase,
    .verify = verify_alltoall,
};

#define QUEUED_ALLREDUCE_TEST                                                                      \
    FLOAT_SUM, SMIPC_QUEUED_TEST, .default_sizes = "8-128Mx8", .open = open_queued_allreduce

const struct smipc_test smipc_test_allreduce_enqueue = {
    QUEUED_ALLREDUCE_TEST,
    .name = "allreduce-enqueue",
    .summary = "allreduce by enqueued calls",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_allreduce_graph = {
    QUEUED_ALLREDUCE_TEST,
    .name = "allreduce-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
};

#define QUEUED_ALLTOALL_TEST                                                                       \
    SMIPC_QUEUED_TEST, .default_sizes = "8K,4M", .element_size = 1, .open = open_queued_alltoall,  \
                       .erase = smipc_payload_erase, .verify = verify_alltoall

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

#define SUM_TEST FLOAT_SUM, .default_sizes = "8-128Mx8"

const struct smipc_test smipc_test_sum = {
    SUM_TEST,
    .name = "sum",
    .summary = "a tiny kernel, a wait for it, and MPI_Allreduce",
    .gpu_memory = true,
    .open = open_allreduce,
    .iterate = sum_step,
};

#define QUEUED_SUM_TEST                                                                            \
    SUM_TEST, SMIPC_QUEUED_TEST, .baseline = &smipc_test_sum, .open = open_queued_sum

const struct smipc_test smipc_test_sum_enqueue = {
    QUEUED_SUM_TEST,
    .name = "sum-enqueue",
    .summary = "the same by enqueued calls, beside sum",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_sum_graph = {
    QUEUED_SUM_TEST,
    .name = "sum-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
};
