/* The collectives that reduce, on all ranks. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/numbers.h"
#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The operands repeat after so many, which keeps large sizes quick to set up. It is a prime, so
 * that no slice or fragment that is put in another's place lands on its own values. */
enum {
    PERIOD = 262139
};

typedef int allreduce_init_fn(const void *send, void *receive, int count, MPI_Datatype datatype,
                              MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request);

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t period_bytes(const struct smipc_trial *trial)
{
    return PERIOD * smipc_type_size(trial->point->type);
}

/* The first bytes of the result over those ranks, up to one period, for the caller to free. */
static char *result_of_ranks(const struct smipc_trial *trial, size_t bytes, int first, int end)
{
    const struct smipc_point *point = trial->point;
    const size_t size = smipc_type_size(point->type);
    const size_t count = smaller(bytes / size, PERIOD);
    char *result = smipc_resize(NULL, count, size);
    for (size_t i = 0; i < count; i++) {
        int64_t value = smipc_numbers_operand(point, trial->ranks, first, i);
        for (int rank = first + 1; rank < end; rank++) {
            value = smipc_numbers_combine(point->op, value,
                                          smipc_numbers_operand(point, trial->ranks, rank, i));
        }
        smipc_numbers_store(point->type, result, i, value);
    }
    return result;
}

static void open_operands(struct smipc_trial *trial, size_t bytes)
{
    smipc_numbers_open(trial);
    trial->send = smipc_buffer_allocate(trial->memory, smipc_payload_slots(1, bytes).pitch);
    char *operands = result_of_ranks(trial, bytes, trial->rank, trial->rank + 1);
    for (size_t at = 0; at < bytes; at += period_bytes(trial)) {
        smipc_buffer_write(&trial->send, at, operands, smaller(bytes - at, period_bytes(trial)));
    }
    free(operands);
    smipc_payload_open_receive(trial);
}

static void open_allreduce(struct smipc_trial *trial)
{
    open_operands(trial, trial->point->bytes);
}

static void allreduce(struct smipc_trial *trial)
{
    MPI_Allreduce(trial->send.data, trial->receive.data, trial->count, trial->datatype, trial->op,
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
    MPI_Iallreduce(trial->send.data, trial->receive.data, trial->count, trial->datatype, trial->op,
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
    find_allreduce_init()(trial->send.data, trial->receive.data, trial->count, trial->datatype,
                          trial->op, MPI_COMM_WORLD, MPI_INFO_NULL, &trial->persistent);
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

/* Whether the receive buffer holds the part of the result that begins at that byte. */
static bool holds_result(const struct smipc_trial *trial, size_t start)
{
    const size_t bytes = trial->point->bytes;
    char *result = result_of_ranks(trial, start + bytes, 0, trial->ranks);
    bool right = true;
    for (size_t at = 0, size = 0; right && at < bytes; at += size) {
        const size_t phase = (start + at) % period_bytes(trial);
        size = smaller(bytes - at, period_bytes(trial) - phase);
        right = smipc_payload_holds(trial, &trial->receive, at, result + phase, size);
    }
    free(result);

    const size_t guard_size = trial->slots.pitch - bytes;
    void *guard = memset(smipc_resize(NULL, guard_size, 1), SMIPC_ERASED, guard_size);
    right = right && smipc_payload_holds(trial, &trial->receive, bytes, guard, guard_size);
    free(guard);
    return right;
}

static bool verify_allreduce(const struct smipc_trial *trial)
{
    return holds_result(trial, 0);
}

static void reduce(struct smipc_trial *trial)
{
    MPI_Reduce(trial->send.data, trial->receive.data, trial->count, trial->datatype, trial->op, 0,
               MPI_COMM_WORLD);
}

static bool verify_reduce(const struct smipc_trial *trial)
{
    return trial->rank != 0 || holds_result(trial, 0);
}

static void open_reduce_scatter(struct smipc_trial *trial)
{
    open_operands(trial, (size_t)trial->ranks * trial->point->bytes);
}

static void reduce_scatter(struct smipc_trial *trial)
{
    MPI_Reduce_scatter_block(trial->send.data, trial->receive.data, trial->count, trial->datatype,
                             trial->op, MPI_COMM_WORLD);
}

static bool verify_reduce_scatter(const struct smipc_trial *trial)
{
    return holds_result(trial, (size_t)trial->rank * trial->point->bytes);
}

#define REDUCTION .default_type = "float", .erase = smipc_payload_erase
#define WHOLE_RESULT REDUCTION, .verify = verify_allreduce
#define ALLREDUCE_TEST WHOLE_RESULT, .bus = SMIPC_BUS_ALLREDUCE, .default_sizes = "8-16M"

const struct smipc_test smipc_test_allreduce = {
    ALLREDUCE_TEST,         .name = "allreduce",  .summary = "MPI_Allreduce",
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
    REDUCTION,
    .name = "reduce",
    .summary = "the same by MPI_Reduce to rank 0",
    .default_sizes = "8-16M",
    .bus = SMIPC_BUS_ROOTED,
    .open = open_allreduce,
    .iterate = reduce,
    .verify = verify_reduce,
};

const struct smipc_test smipc_test_reduce_scatter = {
    REDUCTION,
    .name = "reduce-scatter",
    .summary = "MPI_Reduce_scatter_block, by the size for each rank",
    .default_sizes = "8-4M",
    .bus = SMIPC_BUS_BLOCKS,
    .open = open_reduce_scatter,
    .iterate = reduce_scatter,
    .verify = verify_reduce_scatter,
};

#define QUEUED_ALLREDUCE_TEST                                                                      \
    WHOLE_RESULT, SMIPC_QUEUED_TEST, .bus = SMIPC_BUS_ALLREDUCE, .default_sizes = "8-128Mx8",      \
                                     .open = open_queued_allreduce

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

#define SUM_TEST WHOLE_RESULT, .default_sizes = "8-128Mx8"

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
