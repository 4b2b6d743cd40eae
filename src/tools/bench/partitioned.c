/* Partitioned messages: from the host, inside one kernel, and fused into a solver's sweep. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/grid.h"
#include "tools/bench/measure.h"
#include "tools/bench/pairs.h"
#include "tools/bench/peer.h"
#include "tools/bench/stencil.h"
#include "tools/bench/steps.h"
#include "tools/bench/stream_calls.h"

#include <stdlib.h>

enum {
    MAX_REQUESTS = 8,
    MAX_ROUNDS = 1024, /* in one kernel */
    RALLY_BYTES_PER_THREAD = 32,
    WARP = 32,
    RALLY_THREADS = 512
};

typedef int init_fn(const void *buffer, int partitions, MPI_Count count, MPI_Datatype datatype,
                    int rank, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request);
typedef int ready_fn(int partition, MPI_Request request);
typedef int create_fn(MPI_Request request, MPI_Info info, MPIX_Prequest *prequest);
typedef int free_fn(MPIX_Prequest *prequest);

struct smipc_partitions {
    ready_fn *ready;
    size_t count;
    MPI_Request requests[MAX_REQUESTS];
    MPIX_Prequest prequests[MAX_REQUESTS];
    const void *first_grid;
};

static void check(int error)
{
    if (error != MPI_SUCCESS) {
        smipc_fail("a partitioned call failed with MPI error %d; these tests need smipc-run",
                   error);
    }
}

static void add_request(struct smipc_trial *trial, bool sends, const void *data, size_t partitions,
                        size_t bytes, int rank, int tag)
{
    if (trial->partitions == NULL) {
        trial->partitions = smipc_resize(NULL, 1, sizeof(*trial->partitions));
        *trial->partitions =
            (struct smipc_partitions){.ready = (ready_fn *)smipc_find_call("MPI_Pready")};
    }
    init_fn *init = (init_fn *)smipc_find_call(sends ? "MPI_Psend_init" : "MPI_Precv_init");
    check(init(data, (int)partitions, (MPI_Count)bytes, MPI_BYTE, rank, tag, MPI_COMM_WORLD,
               MPI_INFO_NULL, &trial->partitions->requests[trial->partitions->count++]));
}

static void admit_kernels(struct smipc_partitions *all)
{
    create_fn *create = (create_fn *)smipc_find_call("MPIX_Prequest_create");
    for (size_t i = 0; i < all->count; i++) {
        check(create(all->requests[i], MPI_INFO_NULL, &all->prequests[i]));
    }
}

static void close_requests(struct smipc_trial *trial)
{
    struct smipc_partitions *all = trial->partitions;
    for (size_t i = 0; all != NULL && i < all->count; i++) {
        if (all->prequests[i].partitions != 0) {
            check(((free_fn *)smipc_find_call("MPIX_Prequest_free"))(&all->prequests[i]));
        }
        MPI_Request_free(&all->requests[i]);
    }
    free(all);
}

static void start_or_await(MPIX_Prequest receive, bool starts)
{
    const struct smipc_whole_arguments arguments = {receive, starts};
    smipc_gpu->start_fused(smipc_bench_whole_kernel, receive.partitions, SMIPC_BENCH_THREADS,
                           &arguments);
}

/* From the host. */

static void open_messages(struct smipc_trial *trial)
{
    trial->window = trial->point->buffers;
    trial->slots = smipc_payload_slots(1, trial->window * trial->point->bytes);
    trial->requests = smipc_resize(NULL, trial->window, sizeof(MPI_Request));
    smipc_pair_open_buffers(trial, trial->leads, !trial->leads);
}

static void acknowledge(const struct smipc_trial *trial)
{
    if (trial->leads) {
        MPI_Recv(NULL, 0, MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    } else {
        MPI_Send(NULL, 0, MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL, MPI_COMM_WORLD);
    }
}

static void pass_messages(struct smipc_trial *trial)
{
    for (size_t i = 0; i < trial->window; i++) {
        const size_t offset = i * trial->point->bytes;
        if (trial->leads) {
            MPI_Isend(trial->send.data + offset, trial->count, MPI_BYTE, trial->partner,
                      SMIPC_TAG_DATA, MPI_COMM_WORLD, &trial->requests[i]);
        } else {
            MPI_Irecv(trial->receive.data + offset, trial->count, MPI_BYTE, trial->partner,
                      SMIPC_TAG_DATA, MPI_COMM_WORLD, &trial->requests[i]);
        }
    }
    MPI_Waitall((int)trial->window, trial->requests, MPI_STATUSES_IGNORE);
    acknowledge(trial);
}

static void open_partitions(struct smipc_trial *trial)
{
    open_messages(trial);
    add_request(trial, trial->leads, trial->leads ? trial->send.data : trial->receive.data,
                trial->window, trial->point->bytes, trial->partner, SMIPC_TAG_DATA);
}

static void pass_partitions(struct smipc_trial *trial)
{
    struct smipc_partitions *all = trial->partitions;
    MPI_Start(all->requests);
    for (size_t i = 0; trial->leads && i < trial->window; i++) {
        check(all->ready((int)i, all->requests[0]));
    }
    MPI_Wait(all->requests, MPI_STATUS_IGNORE);
    acknowledge(trial);
}

static const struct smipc_test ordinary_messages = {
    SMIPC_PAIR_TEST,
    .open = open_messages,
    .iterate = pass_messages,
};

const struct smipc_test smipc_test_partitioned = {
    SMIPC_PAIR_TEST,
    .name = "partitioned",
    .summary = "COUNTS partitions from the host, beside as many messages",
    .default_sizes = "4K",
    .default_counts = "64",
    .max_count = SMIPC_DEVICE_PARTITIONS,
    .max_total = SMIPC_MANAGED_LIMIT / 2,
    .baseline = &ordinary_messages,
    .open = open_partitions,
    .iterate = pass_partitions,
    .close = close_requests,
};

/* Inside one kernel. */

static void rally(struct smipc_trial *trial)
{
    const size_t warps = (trial->point->bytes - 1) / RALLY_BYTES_PER_THREAD / WARP + 1;
    const unsigned threads = warps * WARP < RALLY_THREADS ? (unsigned)warps * WARP : RALLY_THREADS;
    if (trial->options->peer != NULL) {
        trial->options->peer->rally(trial);
        trial->options->peer->synchronize();
        return;
    }
    const MPIX_Prequest *prequests = trial->partitions->prequests;
    const struct smipc_rally_arguments arguments = {prequests[0], prequests[1], trial->rounds,
                                                    trial->leads};
    smipc_gpu->start_fused(smipc_bench_rally_kernel, 1, threads, &arguments);
    smipc_gpu->synchronize();
}

/* The slowest rank's, in the second of two runs. */
static double time_rally(struct smipc_trial *trial)
{
    MPI_Barrier(MPI_COMM_WORLD);
    rally(trial);
    const double start = smipc_now();
    rally(trial);
    double seconds = smipc_now() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

/* A kernel makes as many round trips as fill a sample, which hides its launch. */
static void open_rally(struct smipc_trial *trial)
{
    const size_t bytes = trial->point->bytes;
    trial->slots = smipc_payload_slots(1, 2 * bytes);
    smipc_pair_open_buffers(trial, true, true);
    if (trial->options->peer == NULL) {
        add_request(trial, true, trial->send.data, 2, bytes, trial->partner, SMIPC_TAG_DATA);
        add_request(trial, false, trial->receive.data, 2, bytes, trial->partner, SMIPC_TAG_DATA);
        admit_kernels(trial->partitions);
        start_or_await(trial->partitions->prequests[1], true);
    }
    trial->rounds = 2;
    while (trial->rounds < MAX_ROUNDS &&
           time_rally(trial) < trial->options->seconds / SMIPC_TARGET_SAMPLES) {
        trial->rounds *= 2;
    }
    trial->messages = 2 * (size_t)trial->rounds;
}

const struct smipc_test smipc_test_latency_kernel = {
    SMIPC_PAIR_TEST,
    .name = "latency-kernel",
    .summary = "ping-pong of partitions inside one kernel",
    .default_sizes = "8,8K",
    .element_size = 1,
    .gpu_memory = true,
    .open = open_rally,
    .iterate = rally,
    .close = close_requests,
};

/* Fused into the sweep. Each grid has four requests: its two halos, and then its two edges. */

static const MPIX_Prequest *prequests_of(const struct smipc_trial *trial, const void *grid)
{
    return &trial->partitions->prequests[grid == trial->partitions->first_grid ? 0 : 4];
}

static void add_rows(struct smipc_trial *trial, const void *grid, size_t partitions)
{
    const size_t edge = trial->options->grid;
    const size_t rows[] = {0, edge + 1, 1, edge};
    for (int i = 0; i < 4; i++) {
        const bool sends = i >= 2;
        const bool is_top = i % 2 == 0;
        add_request(trial, sends, (const double *)grid + rows[i] * smipc_grid_pitch(trial) + 1,
                    partitions, edge / partitions * sizeof(double),
                    (trial->rank + (is_top ? trial->ranks - 1 : 1)) % trial->ranks,
                    sends == is_top);
    }
}

static void fused_step(struct smipc_trial *trial)
{
    if (trial->queue == NULL) {
        smipc_stencil_step(trial);
        return;
    }
    const struct smipc_buffer source = trial->receive;
    trial->receive = trial->send;
    trial->send = source;

    const uint32_t edge = (uint32_t)trial->options->grid;
    const MPIX_Prequest *halos = prequests_of(trial, source.data);
    const MPIX_Prequest *edges = prequests_of(trial, trial->receive.data) + 2;
    const struct smipc_fused_arguments arguments = {
        {.source = (uintptr_t)source.data, .target = (uintptr_t)trial->receive.data, .edge = edge},
        {halos[0], halos[1]},
        {edges[0], edges[1]},
    };
    smipc_gpu->start_fused(smipc_bench_fused_kernel,
                           2 * halos->partitions + (edge - 2) * edge / SMIPC_BENCH_THREADS + 1,
                           SMIPC_BENCH_THREADS, &arguments);
}

static void open_fused(struct smipc_trial *trial)
{
    const size_t edge = trial->options->grid;
    size_t partitions = (edge - 1) / SMIPC_BENCH_THREADS + 1;
    if (edge < 2) {
        smipc_fail("rows-fused needs a --grid of 2 or more");
    }
    while (edge % partitions != 0) {
        partitions--;
    }
    smipc_stencil_open_rows(trial);
    add_rows(trial, trial->send.data, partitions);
    add_rows(trial, trial->receive.data, partitions);
    trial->partitions->first_grid = trial->send.data;
    admit_kernels(trial->partitions);
    for (int side = 0; side < 2; side++) {
        start_or_await(prequests_of(trial, trial->send.data)[side], true);
    }
    smipc_steps_open(trial, fused_step);
}

/* The next sweep would have waited for the last halos. */
static bool verify_fused(const struct smipc_trial *trial)
{
    for (int side = 0; side < 2; side++) {
        start_or_await(prequests_of(trial, trial->receive.data)[side], false);
    }
    smipc_gpu->synchronize();
    return smipc_stencil_verify_queued(trial);
}

static void close_fused(struct smipc_trial *trial)
{
    smipc_steps_close(trial);
    close_requests(trial);
}

static void open_sweeps(struct smipc_trial *trial)
{
    smipc_stencil_open_rows(trial);
    smipc_steps_open(trial, smipc_stencil_start_sweep);
}

static const struct smipc_test sweeps_in_a_graph = {
    SMIPC_QUEUED_TEST,
    .order = SMIPC_ORDER_GRAPH,
    .open = open_sweeps,
    .verify = smipc_stencil_verify_sweep,
};

const struct smipc_test smipc_test_rows_fused = {
    .name = "rows-fused",
    .summary = "rows-graph with the exchange in the sweep's kernel",
    .element_size = sizeof(double),
    .gpu_memory = true,
    .order = SMIPC_ORDER_GRAPH,
    .baseline = &sweeps_in_a_graph,
    .open = open_fused,
    .iterate = smipc_steps_iterate,
    .verify = verify_fused,
    .close = close_fused,
};
