/* Send modes, persistent requests and the life of a request. */
#include "config.h"

#include "transfer/batch.h"

#include <stdlib.h>

enum {
    BSEND_ROOM = 8 * MIB,
    ROUNDS = 4,
    POLLS = 200
};

typedef int blocking_send_t(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send_t(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct {
    const char *name;
    blocking_send_t *blocking;
    request_send_t *immediate;
    request_send_t *persistent;
} modes[] = {
    {"standard", MPI_Send, MPI_Isend, MPI_Send_init},
    {"synchronous", MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    {"buffered", MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    {"ready", MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
};

static void attach(int size)
{
    MPI_Buffer_attach(test_calloc(size, 1), size);
}

static void detach(void)
{
    void *room = NULL;
    int size = 0;

    MPI_Buffer_detach((void *)&room, &size);
    free(room);
}

static void send_all(const batch_t *batch, blocking_send_t *send)
{
    for (int i = 0; i < batch->count; i++) {
        CHECK_MPI(send(batch->out.at[i], batch->out.size[i], MPI_BYTE, right, i, batch->comm));
    }
}

static void request_all(batch_t *batch, request_send_t *send)
{
    for (int i = 0; i < batch->count; i++) {
        send(batch->out.at[i], batch->out.size[i], MPI_BYTE, right, i, batch->comm,
             &batch->sends[i]);
    }
}

static void init_receives(batch_t *batch)
{
    for (int i = 0; i < batch->count; i++) {
        MPI_Recv_init(batch->in.at[i], batch->in.size[i], MPI_BYTE, left, i, batch->comm,
                      &batch->receives[i]);
    }
}

static void free_all(MPI_Request *requests, int count)
{
    for (int i = 0; i < count; i++) {
        MPI_Request_free(&requests[i]);
        CHECK(requests[i] == MPI_REQUEST_NULL);
    }
}

static void test_blocking_and_immediate(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    attach(BSEND_ROOM);
    for (size_t i = 0; i < 2 * TEST_COUNT(modes); i++) {
        test_describe("%s, %s", modes[i / 2].name, i % 2 ? "immediate" : "blocking");
        batch_irecv_all(&batch);
        barrier();
        if (i % 2) {
            request_all(&batch, modes[i / 2].immediate);
        } else {
            send_all(&batch, modes[i / 2].blocking);
        }
        batch_wait(&batch);
        batch_next_round(&batch);
    }
    detach();
    batch_finish(&batch);
}

/* Each start must send the bytes that the buffer holds then. */
static void test_persistent(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    attach(BSEND_ROOM);
    init_receives(&batch);
    for (size_t mode = 0; mode < TEST_COUNT(modes); mode++) {
        request_all(&batch, modes[mode].persistent);
        for (int round = 0; round < ROUNDS; round++) {
            const bool sends_first = round % 2 && modes[mode].persistent != MPI_Rsend_init;

            test_describe("%s, round %d", modes[mode].name, round);
            MPI_Startall(SAMPLES, sends_first ? batch.sends : batch.receives);
            barrier();
            for (int i = 0; i < SAMPLES; i++) {
                MPI_Start(sends_first ? &batch.receives[i] : &batch.sends[i]);
            }
            batch_wait(&batch);
            batch_next_round(&batch);
        }
        free_all(batch.sends, SAMPLES);
    }
    free_all(batch.receives, SAMPLES);
    detach();
    batch_finish(&batch);
}

static void test_never_started(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    MPI_Status status;

    init_receives(&batch);
    request_all(&batch, MPI_Send_init);
    MPI_Wait(&batch.receives[1], &status);
    check_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    free_all(batch.receives, SAMPLES);
    free_all(batch.sends, SAMPLES);
    batch_transfer(&batch, SENDS_FIRST);
    batch_finish(&batch);
}

/* Neither arrival nor a probe is a match. */
static void test_synchronous_waits(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    request_all(&batch, MPI_Issend);
    MPI_Probe(left, SAMPLES - 1, batch.comm, MPI_STATUS_IGNORE);
    barrier();
    for (int poll = 0; poll < POLLS; poll++) {
        int index = 0;
        int done = 0;

        MPI_Testany(SAMPLES, batch.sends, &index, &done, MPI_STATUS_IGNORE);
        CHECK_MSG(!done, "a synchronous send of %d bytes ended unmatched", sample_sizes[index]);
    }
    barrier();
    batch_irecv_all(&batch);
    batch_wait(&batch);
    batch_finish(&batch);
}

/* The sends must end with no receive posted, and their buffers are overwritten at once. */
static void check_local_completion(blocking_send_t *send, int count)
{
    batch_t batch = batch_create(sample_sizes, count);

    for (int round = 0; round < ROUNDS; round++) {
        send_all(&batch, send);
        slots_clear(&batch.out);
        barrier();
        batch_irecv_all(&batch);
        batch_wait(&batch);
        batch_next_round(&batch);
    }
    batch_finish(&batch);
}

/* MPI does not promise this, but many programs count on it. */
static void test_small_sends_are_local(void)
{
    check_local_completion(MPI_Send, EAGER_SAMPLES);
}

static void test_buffered_sends_are_local(void)
{
    attach(BSEND_ROOM);
    check_local_completion(MPI_Bsend, SAMPLES);
    detach();
}

static void test_buffered_overflow(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    const int last = SAMPLES - 1;

    attach(64 * KIB);
    MPI_Comm_set_errhandler(batch.comm, MPI_ERRORS_RETURN);
    CHECK_MPI_ERROR(
        MPI_Bsend(batch.out.at[last], batch.out.size[last], MPI_BYTE, right, 0, batch.comm),
        MPI_ERR_BUFFER);
    MPI_Comm_set_errhandler(batch.comm, MPI_ERRORS_ARE_FATAL);
    detach();
    batch_transfer(&batch, RECEIVES_FIRST);
    batch_finish(&batch);
}

/* A send that has completed must not read its buffer again. */
static void test_overwrite_after_send(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    for (int round = 0; round < ROUNDS; round++) {
        batch_irecv_all(&batch);
        send_all(&batch, round % 2 ? MPI_Ssend : MPI_Send);
        slots_clear(&batch.out);
        batch_wait(&batch);
        batch_next_round(&batch);
    }
    batch_finish(&batch);
}

static void test_free_active_sends(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    for (int round = 0; round < ROUNDS; round++) {
        request_all(&batch, round == 0 ? MPI_Issend : round == 1 ? MPI_Send_init : MPI_Isend);
        if (round == 1) {
            MPI_Startall(SAMPLES, batch.sends);
        }
        free_all(batch.sends, SAMPLES);
        barrier();
        batch_irecv_all(&batch);
        batch_wait(&batch);
        barrier();
        batch_next_round(&batch);
    }
    batch_finish(&batch);
}

/* A freed receive still takes its message, and leaves the next one to the next receive. Nothing
 * tells when it is complete, so its message is empty. */
static void test_free_active_receive(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    batch_irecv(&batch, 0, left, MPI_ANY_TAG);
    free_all(batch.receives, 1);
    barrier();
    batch_isend_all(&batch);
    for (int i = 1; i < SAMPLES; i++) {
        MPI_Status status;

        MPI_Recv(batch.in.at[i], batch.in.size[i], MPI_BYTE, left, MPI_ANY_TAG, batch.comm,
                 &status);
        batch_received(&batch, i, i, &status);
    }
    batch_finish(&batch);
}

/* Calls that never block must drive the transfers too. */
static void test_polling(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    MPI_Status statuses[SAMPLES];
    int indices[SAMPLES];
    int done = 0;

    batch_irecv_all(&batch);
    batch_isend_all(&batch);
    while (!done) {
        MPI_Request_get_status(batch.receives[SAMPLES - 1], &done, &statuses[0]);
    }
    batch_received(&batch, SAMPLES - 1, SAMPLES - 1, &statuses[0]);
    while (done != MPI_UNDEFINED) {
        MPI_Testsome(SAMPLES, batch.receives, &done, indices, statuses);
        for (int i = 0; i < done; i++) {
            batch_received(&batch, indices[i], indices[i], &statuses[i]);
        }
    }
    for (done = 0; !done;) {
        MPI_Testall(SAMPLES, batch.sends, &done, MPI_STATUSES_IGNORE);
    }
    slots_expect_all(&batch.in, batch_incoming_seed(&batch, 0));
    batch_finish(&batch);
}

static void test_null_process(void)
{
    batch_t batch = batch_create_uniform(100, 1);
    MPI_Status status;

    MPI_Sendrecv(batch.out.at[0], 100, MPI_BYTE, MPI_PROC_NULL, 0, batch.in.at[0], 100, MPI_BYTE,
                 MPI_PROC_NULL, 0, batch.comm, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    batch_finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"blocking_and_immediate", test_blocking_and_immediate},
        {"persistent", test_persistent},
        {"never_started", test_never_started},
        {"synchronous_waits", test_synchronous_waits},
        {"small_sends_are_local", test_small_sends_are_local},
        {"buffered_sends_are_local", test_buffered_sends_are_local},
        {"buffered_overflow", test_buffered_overflow},
        {"overwrite_after_send", test_overwrite_after_send},
        {"free_active_sends", test_free_active_sends},
        {"free_active_receive", test_free_active_receive},
        {"polling", test_polling},
        {"null_process", test_null_process},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
