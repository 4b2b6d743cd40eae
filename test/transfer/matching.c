/* Order, wildcards, probes and cancellation. */
#include "config.h"

#include "transfer/batch.h"

#include <stdlib.h>

enum {
    MIXED = 60,
    TAGS = 4,
    MARKER_TAG = 1000,
    LARGEST_MIXED = 20000
};

/* Eager and rendezvous messages in no order. */
static batch_t create_mixed(test_random_t *random)
{
    int sizes[MIXED];

    for (int i = 0; i < MIXED; i++) {
        sizes[i] =
            (int)test_random_below(random, test_random_below(random, 2) ? LARGEST_MIXED : 64);
    }
    return batch_create(sizes, MIXED);
}

static void test_same_tag_keeps_order(void)
{
    test_random_t random = {1};
    batch_t batch = create_mixed(&random);

    for (int i = 0; i < MIXED; i++) {
        batch_isend(&batch, i, 7);
    }
    for (int i = 0; i < MIXED; i++) {
        MPI_Status status;

        MPI_Recv(batch.in.at[i], batch.in.size[i], MPI_BYTE, i % 2 ? left : MPI_ANY_SOURCE,
                 i % 3 ? 7 : MPI_ANY_TAG, batch.comm, &status);
        batch_received(&batch, i, 7, &status);
    }
    batch_finish(&batch);
}

static void test_reverse_order(void)
{
    test_random_t random = {2};
    batch_t batch = create_mixed(&random);

    batch_isend_all(&batch);
    for (int i = MIXED - 1; i >= 0; i--) {
        MPI_Status status;

        MPI_Recv(batch.in.at[i], batch.in.size[i], MPI_BYTE, left, i, batch.comm, &status);
        batch_received(&batch, i, i, &status);
    }
    batch_finish(&batch);
}

/* Each receive, in the order of posting, gets the earliest free message that it fits. With one
 * sender that holds however sends and receives interleave, so the receive can be posted straight
 * into the slot of the message that it is due. */
static void post_random_receive(batch_t *batch, test_random_t *random, const int *tags, bool *taken)
{
    int due = (int)test_random_below(random, MIXED);

    while (taken[due]) {
        due = (due + 1) % MIXED;
    }
    const int tag = test_random_below(random, 3) ? tags[due] : MPI_ANY_TAG;
    for (due = 0; taken[due] || (tag != MPI_ANY_TAG && tags[due] != tag);) {
        due++;
    }
    taken[due] = true;
    batch_irecv(batch, due, test_random_below(random, 2) ? left : MPI_ANY_SOURCE, tag);
}

static void test_random_wildcards(void)
{
    test_random_t random = {test_number_option("seed", 3)};

    for (int round = 0; round < 12; round++) {
        batch_t batch = create_mixed(&random);
        bool taken[MIXED] = {false};
        int tags[MIXED];

        test_describe("round %d", round);
        for (int i = 0; i < MIXED; i++) {
            tags[i] = (int)test_random_below(&random, TAGS);
        }
        for (int sent = 0, posted = 0; sent < MIXED || posted < MIXED; barrier()) {
            for (int n = (int)test_random_below(&random, 30); n > 0 && sent < MIXED; n--, sent++) {
                batch_isend(&batch, sent, tags[sent]);
            }
            barrier();
            for (int n = (int)test_random_below(&random, 30); n > 0 && posted < MIXED; n--) {
                post_random_receive(&batch, &random, tags, taken);
                posted++;
            }
        }
        for (int i = 0; i < MIXED; i++) {
            MPI_Status status;

            MPI_Wait(&batch.receives[i], &status);
            batch_received(&batch, i, tags[i], &status);
        }
        batch_finish(&batch);
        barrier();
    }
}

/* Everyone sends to everyone, itself included; each sender's messages must keep their order. */
static void test_any_source(void)
{
    enum {
        EACH = SAMPLES - 1
    };
    const int total = EACH * test_ranks;
    int *rooms = test_calloc(total, sizeof(*rooms));
    int *next = test_calloc(test_ranks, sizeof(*next));
    MPI_Request *requests = test_calloc(2 * (size_t)total, sizeof(*requests));
    MPI_Status *statuses = test_calloc(2 * (size_t)total, sizeof(*statuses));

    for (int i = 0; i < total; i++) {
        rooms[i] = sample_sizes[EACH - 1];
    }
    slots_t out = slots_create(source_memory, sample_sizes, EACH, 1);
    slots_t in = slots_create(target_memory, rooms, total, 1);
    slots_fill(&out, (uint64_t)test_rank * EACH);
    for (int i = 0; i < total; i++) {
        const int message = EACH - 1 - i / test_ranks; /* large ones first, to be overtaken */

        MPI_Isend(out.at[message], out.size[message], MPI_BYTE, i % test_ranks, message,
                  MPI_COMM_WORLD, &requests[total + i]);
        MPI_Irecv(in.at[i], in.size[i], MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                  &requests[i]);
    }
    MPI_Waitall(2 * total, requests, statuses);
    for (int i = 0; i < total; i++) {
        const int source = statuses[i].MPI_SOURCE;

        CHECK(source >= 0 && source < test_ranks && next[source] < EACH);
        const int message = EACH - 1 - next[source]++;
        check_status(&statuses[i], source, message, sample_sizes[message]);
        slots_expect(&in, i, (uint64_t)source * EACH + message, sample_sizes[message]);
    }
    slots_finish(&in);
    slots_finish(&out);
    free(statuses);
    free(requests);
    free(next);
    free(rooms);
}

static void test_largest_tag(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    const int *bound = NULL;
    int found = 0;

    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&bound, &found);
    CHECK(found && *bound >= 32767);
    for (int i = 0; i < SAMPLES; i++) {
        batch_isend(&batch, i, *bound >> (4 * i));
    }
    for (int i = SAMPLES - 1; i >= 0; i--) {
        MPI_Status status;

        batch_irecv(&batch, i, left, *bound >> (4 * i));
        MPI_Wait(&batch.receives[i], &status);
        batch_received(&batch, i, *bound >> (4 * i), &status);
    }
    batch_finish(&batch);
}

static void check_nothing_pending(void)
{
    MPI_Message message = MPI_MESSAGE_NULL;
    int found = 0;

    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Improbe(left, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, MPI_STATUS_IGNORE);
    CHECK(!found);
}

/* Collectives use negative tags on the same communicator; no wildcard may see them. */
static void test_wildcards_ignore_collectives(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    MPI_Request request = MPI_REQUEST_NULL;

    for (int i = 0; i < SAMPLES; i++) {
        batch_irecv(&batch, i, MPI_ANY_SOURCE, MPI_ANY_TAG);
    }
    for (int round = 0; round < 20; round++) {
        const int root = round % test_ranks;
        int sum = 1;
        int word = test_rank;

        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, batch.comm, &request);
        check_nothing_pending();
        MPI_Bcast(&word, 1, MPI_INT, root, batch.comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(sum, test_ranks);
        CHECK_EQ(word, root);
    }
    barrier();
    batch_isend_all(&batch);
    batch_wait(&batch);
    batch_finish(&batch);
}

static void test_probe(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    batch_isend_all(&batch);
    for (int i = 0; i < SAMPLES; i++) {
        MPI_Status status;

        for (int found = 0; !found;) {
            MPI_Iprobe(left, SAMPLES - 1, batch.comm, &found, &status);
        }
        check_status(&status, left, SAMPLES - 1, sample_sizes[SAMPLES - 1]);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, batch.comm, &status);
        check_status(&status, left, i, sample_sizes[i]);
        MPI_Recv(batch.in.at[i], batch.in.size[i], MPI_BYTE, left, i, batch.comm, &status);
        batch_received(&batch, i, i, &status);
    }
    check_nothing_pending();
    batch_finish(&batch);
}

/* A probed message is out of the queue, and can be received in any order. */
static void test_matched_probe(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    MPI_Message messages[SAMPLES];
    MPI_Status status;

    batch_isend_all(&batch);
    for (int i = 0; i < SAMPLES; i++) {
        if (i % 2) {
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, batch.comm, &messages[i], &status);
        }
        for (int found = i % 2; !found;) {
            MPI_Improbe(left, MPI_ANY_TAG, batch.comm, &found, &messages[i], &status);
        }
        check_status(&status, left, i, sample_sizes[i]);
    }
    check_nothing_pending();
    for (int i = SAMPLES - 1; i >= 0; i--) {
        if (i % 3) {
            MPI_Mrecv(batch.in.at[i], batch.in.size[i], MPI_BYTE, &messages[i], &status);
        } else {
            MPI_Imrecv(batch.in.at[i], batch.in.size[i], MPI_BYTE, &messages[i], batch.receives);
            MPI_Wait(batch.receives, &status);
        }
        CHECK(messages[i] == MPI_MESSAGE_NULL);
        batch_received(&batch, i, i, &status);
    }
    batch_finish(&batch);
}

static bool cancel(MPI_Request *request, MPI_Status *status)
{
    int cancelled = 0;

    MPI_Cancel(request);
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

/* Cancelled receives leave the queue, their buffers untouched and their neighbours in order. */
static void test_cancel_receives(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    batch_t unused = batch_create(sample_sizes, SAMPLES);
    MPI_Status status;

    for (int i = 0; i < SAMPLES; i++) {
        batch_irecv(&unused, i, i % 2 ? left : MPI_ANY_SOURCE, i % 3 ? i : MPI_ANY_TAG);
        batch_irecv(&batch, i, left, MPI_ANY_TAG);
    }
    for (int i = 0; i < SAMPLES; i++) {
        CHECK(cancel(&unused.receives[(i * 3) % SAMPLES], &status));
    }
    barrier();
    batch_isend_all(&batch);
    batch_wait(&batch);
    batch_finish(&batch);
    batch_finish(&unused);
}

static void test_cancel_persistent(void)
{
    batch_t batch = batch_create_uniform(LARGEST_MIXED, 1);
    MPI_Status status;

    MPI_Recv_init(batch.in.at[0], LARGEST_MIXED, MPI_BYTE, left, 0, batch.comm, batch.receives);
    MPI_Start(batch.receives);
    CHECK(cancel(batch.receives, &status));
    barrier();
    MPI_Start(batch.receives);
    batch_isend_all(&batch);
    batch_wait(&batch);
    MPI_Request_free(batch.receives);
    batch_finish(&batch);
}

static void test_cancel_too_late(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    batch_irecv_all(&batch);
    batch_isend_all(&batch);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, right, MARKER_TAG, NULL, 0, MPI_BYTE, left, MARKER_TAG,
                 batch.comm, MPI_STATUS_IGNORE);
    for (int i = SAMPLES - 1; i >= 0; i--) {
        MPI_Status status;

        CHECK(!cancel(&batch.receives[i], &status));
        batch_received(&batch, i, i, &status);
    }
    batch_finish(&batch);
}

/* Cancelling a send may fail, but then the message must arrive, and otherwise it must not. */
static void test_cancel_sends(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    int cancelled[SAMPLES];
    MPI_Status status;

    batch_irecv_all(&batch);
    batch_isend_all(&batch);
    for (int i = 0; i < SAMPLES; i++) {
        cancelled[i] = cancel(&batch.sends[i], &status);
    }
    MPI_Sendrecv_replace(cancelled, SAMPLES, MPI_INT, right, MARKER_TAG, left, MARKER_TAG,
                         batch.comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < SAMPLES; i++) {
        CHECK_EQ(cancel(&batch.receives[i], &status), cancelled[i]);
        if (!cancelled[i]) {
            batch_received(&batch, i, i, &status);
        }
    }
    batch_finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"same_tag_keeps_order", test_same_tag_keeps_order},
        {"reverse_order", test_reverse_order},
        {"random_wildcards", test_random_wildcards},
        {"any_source", test_any_source},
        {"largest_tag", test_largest_tag},
        {"wildcards_ignore_collectives", test_wildcards_ignore_collectives},
        {"probe", test_probe},
        {"matched_probe", test_matched_probe},
        {"cancel_receives", test_cancel_receives},
        {"cancel_persistent", test_cancel_persistent},
        {"cancel_too_late", test_cancel_too_late},
        {"cancel_sends", test_cancel_sends},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
