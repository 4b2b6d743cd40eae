#include "config.h"

#include "transfer/batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Different, so that the two ends of most messages are aligned differently. */
enum {
    SOURCE_SKEW = 3,
    TARGET_SKEW = 5
};

const int sample_sizes[SAMPLES] = {0, 1, 100, 4000, 8 * KIB + 1, 70001, MIB + 3};

test_memory_t source_memory;
test_memory_t target_memory;
int left;
int right;

void barrier(void)
{
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
}

void transfer_run(const test_entry_t *tests, size_t count)
{
    char *pairs = strdup(test_option("memory", "host:host"));
    char *rest = pairs;

    CHECK(pairs != NULL);
    left = (test_rank + test_ranks - 1) % test_ranks;
    right = (test_rank + 1) % test_ranks;
    while (rest != NULL) {
        source_memory = test_memory_from_name(strsep(&rest, ":"));
        CHECK_MSG(rest != NULL, "memory= takes pairs such as host:device");
        target_memory = test_memory_from_name(strsep(&rest, ","));
        if (test_rank == 0) {
            printf("%s to %s\n", test_memory_name(source_memory), test_memory_name(target_memory));
            fflush(stdout);
        }
        test_run_selected(tests, count, barrier);
    }
    free(pairs);
}

int transfer_main(int argc, char **argv, const test_entry_t *tests, size_t count)
{
    test_init(argc, argv);
    transfer_run(tests, count);
    test_finalize();
    return EXIT_SUCCESS;
}

static uint64_t seed_of(const batch_t *batch, int sender)
{
    return (batch->round << 48U) + ((uint64_t)sender << 32U);
}

uint64_t batch_incoming_seed(const batch_t *batch, int message)
{
    return seed_of(batch, batch->from) + message;
}

static void fill(batch_t *batch)
{
    int rank = 0;

    MPI_Comm_rank(batch->comm, &rank);
    slots_fill(&batch->out, seed_of(batch, rank));
}

batch_t batch_create_on(MPI_Comm comm, int to, int from, const int *sizes, int count)
{
    batch_t batch = {.comm = comm,
                     .to = to,
                     .from = from,
                     .count = count,
                     .out = slots_create(source_memory, sizes, count, SOURCE_SKEW),
                     .in = slots_create(target_memory, sizes, count, TARGET_SKEW),
                     .sends = test_calloc(count, sizeof(MPI_Request)),
                     .receives = test_calloc(count, sizeof(MPI_Request))};

    for (int i = 0; i < count; i++) {
        batch.sends[i] = batch.receives[i] = MPI_REQUEST_NULL;
    }
    fill(&batch);
    return batch;
}

batch_t batch_create(const int *sizes, int count)
{
    return batch_create_on(MPI_COMM_WORLD, right, left, sizes, count);
}

batch_t batch_create_uniform(int size, int count)
{
    int *sizes = test_calloc(count, sizeof(*sizes));

    for (int i = 0; i < count; i++) {
        sizes[i] = size;
    }
    const batch_t batch = batch_create(sizes, count);
    free(sizes);
    return batch;
}

void batch_next_round(batch_t *batch)
{
    slots_verify(&batch->in);
    slots_clear(&batch->in);
    batch->round++;
    fill(batch);
}

void batch_isend(batch_t *batch, int message, int tag)
{
    CHECK_MPI(MPI_Isend(batch->out.at[message], batch->out.size[message], MPI_BYTE, batch->to, tag,
                        batch->comm, &batch->sends[message]));
}

void batch_irecv(batch_t *batch, int message, int source, int tag)
{
    CHECK_MPI(MPI_Irecv(batch->in.at[message], batch->in.size[message], MPI_BYTE, source, tag,
                        batch->comm, &batch->receives[message]));
}

void batch_isend_all(batch_t *batch)
{
    for (int i = 0; i < batch->count; i++) {
        batch_isend(batch, i, i);
    }
}

void batch_irecv_all(batch_t *batch)
{
    for (int i = 0; i < batch->count; i++) {
        batch_irecv(batch, i, batch->from, i);
    }
}

void check_status(const MPI_Status *status, int source, int tag, int bytes)
{
    int count = 0;
    int cancelled = 0;

    MPI_Get_count(status, MPI_BYTE, &count);
    MPI_Test_cancelled(status, &cancelled);
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(count, bytes);
    CHECK(!cancelled);
}

void batch_received(batch_t *batch, int message, int tag, const MPI_Status *status)
{
    check_status(status, batch->from, tag, batch->in.size[message]);
    slots_expect(&batch->in, message, batch_incoming_seed(batch, message), batch->in.size[message]);
}

void batch_wait(batch_t *batch)
{
    for (int i = 0; i < batch->count; i++) {
        MPI_Status status;

        CHECK_MPI(MPI_Wait(&batch->receives[i], &status));
        batch_received(batch, i, i, &status);
    }
    CHECK_MPI(MPI_Waitall(batch->count, batch->sends, MPI_STATUSES_IGNORE));
}

void batch_finish(batch_t *batch)
{
    CHECK_MPI(MPI_Waitall(batch->count, batch->sends, MPI_STATUSES_IGNORE));
    slots_finish(&batch->in);
    slots_finish(&batch->out);
    free(batch->sends);
    free(batch->receives);
}

void batch_transfer(batch_t *batch, arrival_t arrival)
{
    (arrival == RECEIVES_FIRST ? batch_irecv_all : batch_isend_all)(batch);
    CHECK_MPI(MPI_Barrier(batch->comm));
    if (arrival == SENDS_FIRST) {
        CHECK_MPI(MPI_Probe(batch->from, batch->count - 1, batch->comm, MPI_STATUS_IGNORE));
    }
    (arrival == RECEIVES_FIRST ? batch_isend_all : batch_irecv_all)(batch);
    batch_wait(batch);
}

void exchange_samples(MPI_Comm comm, int to, int from)
{
    batch_t batch = batch_create_on(comm, to, from, sample_sizes, SAMPLES);

    batch_transfer(&batch, RECEIVES_FIRST);
    batch_next_round(&batch);
    batch_transfer(&batch, SENDS_FIRST);
    batch_finish(&batch);
}

void exchange_around(MPI_Comm comm)
{
    int rank = 0;
    int ranks = 0;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    exchange_samples(comm, (rank + 1) % ranks, (rank + ranks - 1) % ranks);
}

void exchange_pairwise(MPI_Comm comm, int peer)
{
    batch_t batch = batch_create_on(comm, peer, peer, sample_sizes, SAMPLES);

    batch_isend_all(&batch);
    batch_irecv_all(&batch);
    batch_wait(&batch);
    batch_finish(&batch);
}

int wait_and_free(MPI_Request *request, MPI_Status *status)
{
    const int result = MPI_Wait(request, status);

    if (*request != MPI_REQUEST_NULL) {
        MPI_Request_free(request);
    }
    return result;
}
