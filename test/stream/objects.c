/* Duplicated and multiplexed communicators, and the calls that make progress. */
#include "config.h"

#include "stream/common.h"

#include <time.h>

enum {
    STREAMS = 3
};

static MPIX_Stream stream_of(MPI_Comm comm, int index)
{
    MPIX_Stream stream = (MPIX_Stream)&stream;

    CHECK_MPI(MPIX_Comm_get_stream(comm, index, &stream));
    return stream;
}

/* Two messages of one tag are received in the reverse order, which only their communicators allow.
 */
static void expect_apart(const lane_t *lane, MPI_Comm other)
{
    const MPI_Comm comms[] = {lane->comm, other};
    test_buffer_t buffers[4];
    MPI_Request requests[4];

    for (size_t i = 0; i < 2; i++) {
        buffers[i] = lane_buffer(0, SMALL, 0);
        buffers[2 + i] = lane_buffer(0, SMALL, 0);
        test_buffer_fill(&buffers[i], lane_seed(test_rank, i), SMALL);
    }
    for (size_t i = 0; i < 2; i++) {
        CHECK_MPI(MPIX_Isend_enqueue(buffers[i].data, SMALL, MPI_BYTE, lane->next, 0, comms[i],
                                     &requests[i]));
        CHECK_MPI(MPIX_Irecv_enqueue(buffers[3 - i].data, SMALL, MPI_BYTE, lane->previous, 0,
                                     comms[1 - i], &requests[3 - i]));
    }
    CHECK_MPI(MPIX_Waitall_enqueue(4, requests, MPI_STATUSES_IGNORE));
    lane_sync(lane);
    for (size_t i = 0; i < 2; i++) {
        test_buffer_expect(&buffers[2 + i], lane_seed(lane->previous, i), SMALL);
        test_buffer_free(&buffers[2 + i]);
        test_buffer_free(&buffers[i]);
    }
}

static void duplicates(void)
{
    lane_t lane = lane_open();
    MPI_Comm copies[3];
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm retied = MPI_COMM_NULL;
    MPI_Win window = MPI_WIN_NULL;
    int exposed = 0;

    CHECK_MPI(MPI_Comm_dup(lane.comm, &copies[0]));
    CHECK_MPI(MPI_Comm_dup_with_info(copies[0], MPI_INFO_NULL, &copies[1]));
    CHECK_MPI(MPI_Comm_idup(lane.comm, &copies[2], &request));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (size_t i = 0; i < TEST_COUNT(copies); i++) {
        CHECK(stream_of(copies[i], 0) == lane.stream);
        CHECK(stream_of(copies[i], 1) == MPIX_STREAM_NULL);
        expect_apart(&lane, copies[i]);
        CHECK_MPI(MPI_Comm_free(&copies[i]));
    }
    CHECK(stream_of(MPI_COMM_WORLD, 0) == MPIX_STREAM_NULL);

    /* Rank 0 has no stream, and still has its part in a duplicate. */
    CHECK_MPI(MPIX_Stream_comm_create(lane.comm, test_rank == 0 ? MPIX_STREAM_NULL : lane.stream,
                                      &retied));
    CHECK_MPI(MPI_Comm_dup(retied, &copies[0]));
    CHECK(stream_of(copies[0], 0) == (test_rank == 0 ? MPIX_STREAM_NULL : lane.stream));
    CHECK_MPI(MPI_Comm_free(&retied));
    CHECK_MPI(MPI_Comm_free(&copies[0]));

    /* Open MPI duplicates a window's communicator. */
    CHECK_MPI(MPI_Win_create(&exposed, sizeof(exposed), 1, MPI_INFO_NULL, lane.comm, &window));
    MPI_Win_fence(0, window);
    MPI_Put(&test_rank, 1, MPI_INT, lane.next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(exposed, lane.previous);
    MPI_Win_free(&window);
    lane_close(&lane);
}

/* Only a duplicate keeps the stream, though another communicator may have the same ranks. */
static void other_groups(void)
{
    int ranges[][3] = {{0, 0, 1}, {test_ranks - 1, 0, -1}, {0, test_ranks - 1, 1}};
    lane_t lane = lane_open();
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm made = MPI_COMM_NULL;

    CHECK_MPI(MPI_Comm_group(lane.comm, &all));
    for (size_t i = 0; i < TEST_COUNT(ranges); i++) {
        MPI_Group group = MPI_GROUP_NULL;
        int rank = MPI_UNDEFINED;

        CHECK_MPI(MPI_Group_range_incl(all, 1, &ranges[i], &group));
        CHECK_MPI(MPI_Group_rank(group, &rank));
        if (rank != MPI_UNDEFINED) {
            CHECK_MPI(MPI_Comm_create_group(lane.comm, group, 0, &made));
            CHECK(stream_of(made, 0) == MPIX_STREAM_NULL);
            CHECK_MPI(MPI_Comm_free(&made));
        }
        CHECK_MPI(MPI_Group_free(&group));
    }
    CHECK_MPI(MPI_Group_free(&all));
    CHECK_MPI(MPI_Comm_dup(lane.comm, &made));
    expect_apart(&lane, made);
    CHECK_MPI(MPI_Comm_free(&made));
    lane_close(&lane);
}

static int free_comm(MPI_Comm self, int key, void *comm, void *unused)
{
    (void)self;
    (void)key;
    (void)unused;
    return *(MPI_Comm *)comm != MPI_COMM_NULL ? MPI_Comm_free(comm) : MPI_SUCCESS;
}

static MPI_Comm freed_late = MPI_COMM_NULL;

/* The duplicate keeps the stream alive, and a library frees it amid MPI_Finalize. */
static void unused_duplicate(void)
{
    lane_t lane = lane_open();
    MPIX_Stream stream = lane.stream;

    CHECK_MPI(MPI_Comm_dup(lane.comm, &freed_late));
    lane_close(&lane);
    CHECK(stream_of(freed_late, 0) == stream);
}

/* Rank 1 cannot allocate its ports. All ranks learn of it, and a second try succeeds. */
static void duplicate_fails(void)
{
    lane_t lane = lane_open();
    MPI_Comm copy = MPI_COMM_NULL;

    FAKE(fakecuda_fail, test_rank == 1 ? "cuMemAlloc:1:2" : "");
    CHECK(MPI_Comm_dup(lane.comm, &copy) != MPI_SUCCESS);
    CHECK_MPI(MPI_Comm_dup(lane.comm, &copy));
    expect_apart(&lane, copy);
    CHECK_MPI(MPI_Comm_free(&copy));
    lane_close(&lane);
}

/* Rank 0 has all the streams, and the others none. */
static MPI_Comm open_multiplexed(MPIX_Stream streams[STREAMS])
{
    MPI_Comm comm = MPI_COMM_NULL;

    streams[0] = MPIX_STREAM_NULL;
    for (size_t i = 1; i < STREAMS; i++) {
        CHECK_MPI(MPIX_Stream_create(MPI_INFO_NULL, &streams[i]));
    }
    CHECK_MPI(MPIX_Stream_comm_create_multiplex(MPI_COMM_WORLD, test_rank == 0 ? STREAMS : 0,
                                                streams, &comm));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

static void close_multiplexed(MPI_Comm comm, MPIX_Stream streams[STREAMS])
{
    for (size_t i = 1; i < STREAMS; i++) {
        CHECK_MPI(MPIX_Stream_free(&streams[i]));
    }
    CHECK_MPI(MPI_Comm_free(&comm));
}

/* Rank 1 sends a number to each of rank 0's streams in two communicators. Rank 0 takes them in the
 * reverse order, with wildcards, and returns the last. */
static void multiplex(void)
{
    MPIX_Stream streams[STREAMS];
    MPI_Comm comms[] = {open_multiplexed(streams), MPI_COMM_NULL};
    MPI_Request requests[2 * STREAMS];
    int numbers[2 * STREAMS];
    MPI_Status status;

    CHECK_MPI(MPI_Comm_dup(comms[0], &comms[1]));
    for (int i = 0; i < 2 * STREAMS; i++) {
        const int last = 2 * STREAMS - 1 - i;

        CHECK(stream_of(comms[i % 2], i / 2) ==
              (test_rank == 0 ? streams[i / 2] : MPIX_STREAM_NULL));
        numbers[i] = 100 * test_rank + i;
        if (test_rank == 1) {
            CHECK_MPI(MPIX_Stream_isend(&numbers[i], 1, MPI_INT, 0, 5, comms[i % 2], 0, i / 2,
                                        &requests[i]));
        } else if (test_rank == 0) {
            CHECK_MPI(MPIX_Stream_recv(numbers, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                                       comms[last % 2], -1, last / 2, &status));
            CHECK_EQ(numbers[0], 100 + last);
            CHECK(status.MPI_SOURCE == 1 && status.MPI_TAG == 5);
        }
    }
    if (test_rank == 0) {
        CHECK_MPI(MPIX_Stream_send(numbers, 1, MPI_INT, 1, 6, comms[0], STREAMS - 1, 0));
    } else if (test_rank == 1) {
        CHECK_MPI(MPI_Waitall(2 * STREAMS, requests, MPI_STATUSES_IGNORE));
        CHECK_MPI(
            MPIX_Stream_irecv(&numbers[1], 1, MPI_INT, 0, 6, comms[0], STREAMS - 1, 0, requests));
        CHECK_MPI(MPI_Wait(requests, MPI_STATUS_IGNORE));
        CHECK_EQ(numbers[1], 100);
    }
    CHECK_MPI(MPI_Comm_free(&comms[1]));
    close_multiplexed(comms[0], streams);
}

static void multiplex_refusals(void)
{
    MPIX_Stream streams[STREAMS];
    MPI_Comm comm = open_multiplexed(streams);
    MPI_Comm other = MPI_COMM_NULL;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_MPI_ERROR(MPIX_Stream_comm_create_multiplex(comm, -1, streams, &other), MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPIX_Stream_comm_create_multiplex(comm, 1, NULL, &other), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPIX_Comm_get_stream(comm, 0, NULL), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPIX_Stream_send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, 0, 0), MPI_ERR_COMM);
    CHECK_MPI_ERROR(MPIX_Stream_send(NULL, 0, MPI_INT, 1, 0, comm, 0, 1), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPIX_Stream_send(NULL, 0, MPI_INT, 0, 0, comm, STREAMS, 0), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPIX_Stream_send(NULL, 0, MPI_INT, test_ranks, 0, comm, 0, 9), MPI_ERR_RANK);
    CHECK_MPI_ERROR(MPIX_Stream_recv(NULL, 0, MPI_INT, 0, 0, comm, 0, -1, MPI_STATUS_IGNORE),
                    MPI_ERR_ARG);
    /* The error of a stream's message goes by the handler that the program has set since. */
    CHECK_MPI_ERROR(MPIX_Stream_send(NULL, -1, MPI_INT, 0, 0, comm, 0, 1), MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPIX_Barrier_enqueue(comm), MPI_ERR_COMM);
    close_multiplexed(comm, streams);
}

/* Rank 0's synchronous send ends only when rank 1 has made progress. Rank 1 makes no other MPI call
 * until it has heard of that, by way of shared memory. */
static void receive_outside_mpi(MPIX_Stream stream, bool has_thread)
{
    const struct timespec pause = {0, 1000000};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint size = 0;
    int unit = 0;
    int *flag = NULL;
    int number = test_rank == 0 ? 42 : 0;

    MPI_Win_allocate_shared(sizeof(*flag), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &flag, &window);
    *flag = 0;
    MPI_Win_shared_query(window, 0, &size, &unit, &flag);
    if (test_rank == 1) {
        MPI_Irecv(&number, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank == 1) {
        __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
        while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != 2) {
            CHECK_MPI(has_thread ? MPI_SUCCESS : MPIX_Stream_progress(stream));
            CHECK_EQ(nanosleep(&pause, NULL), 0);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(number, 42);
    } else if (test_rank == 0) {
        while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != 1) {
            CHECK_MPI(MPIX_Stream_progress(MPIX_STREAM_NULL));
        }
        MPI_Ssend(&number, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        __atomic_store_n(flag, 2, __ATOMIC_RELEASE);
    }
    MPI_Win_free(&window);
}

/* The thread serves until the last stream that has started it stops it, or is freed. */
static void progress(void)
{
    MPIX_Stream stream = MPIX_STREAM_NULL;

    CHECK_MPI(MPIX_Stream_create(MPI_INFO_NULL, &stream));
    receive_outside_mpi(stream, false);
    CHECK_MPI(MPIX_Start_progress_thread(MPIX_STREAM_NULL));
    CHECK_MPI(MPIX_Start_progress_thread(stream));
    CHECK_MPI(MPIX_Stop_progress_thread(MPIX_STREAM_NULL));
    CHECK_MPI(MPIX_Stop_progress_thread(MPIX_STREAM_NULL));
    receive_outside_mpi(stream, true);
    CHECK_MPI(MPIX_Stream_free(&stream));
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(duplicates),         TEST(unused_duplicate), TEST(duplicate_fails), TEST(multiplex),
        TEST(multiplex_refusals), TEST(progress),         TEST(other_groups)};
    int key = MPI_KEYVAL_INVALID;

    test_init(argc, argv);
    /* Set before smipc's own attribute, so that MPI_Finalize comes to it later. */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_comm, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &freed_late);
    MPI_Comm_free_keyval(&key);
    test_run_selected(tests, TEST_COUNT(tests), gpu_barrier);
    test_finalize();
    return 0;
}
