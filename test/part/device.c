/* Partitioned messages that kernels and streams send, start and await. */
#include "config.h"

#include "part/common.h"

#include "stream/common.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BLOCKS = 2, /* all resident at once, also on the fake driver */
    EXCHANGES = PART_SENDS | PART_WAITS | PART_CHECKS
};

typedef struct {
    lane_t lane;
    end_t out;
    end_t in;
    struct part_arguments arguments;
    unsigned round;
} ring_t;

static const struct {
    size_t size;
    end_shape_t out;
    end_shape_t in;
} shapes[] = {{8, {1, 0}, {1, 0}},        {4 * 8192, {4, 0}, {4, 0}}, {7 * 5 * 33, {7, 0}, {5, 0}},
              {24 * 40, {24, 0}, {2, 0}}, {6 * 512, {2, 8}, {6, 64}}, {3 * 100, {3, 4}, {3, 0}}};

static CUfunction kernel_named(const char *name)
{
    static const _Alignas(16) unsigned char image[] = {
#include "part/test_kernels.fatbin.h"
    };
    static CUmodule module;
    CUfunction function = NULL;

    if (module == NULL) {
        CU(cuModuleLoadData, &module, image);
    }
    CU(cuModuleGetFunction, &function, module, name);
    return function;
}

static CUfunction rounds_kernel;
static CUfunction count_kernel;

static ring_t ring_make(size_t shape, size_t turn)
{
    ring_t ring = {.lane = lane_open(), .arguments.group = (unsigned)(turn % PART_GROUPS)};
    CUdeviceptr tally = 0;

    rounds_kernel = kernel_named("part_rounds");
    count_kernel = kernel_named("part_count_rounds");
    CU(cuMemAlloc, &tally, sizeof(struct part_tally));
    CU(cuMemsetD8, tally, 0, sizeof(struct part_tally));
    CU(cuCtxSynchronize);
    ring.arguments.tally = tally;
    ring.out = end_open(true, turn, shapes[shape].size, shapes[shape].out, 0, ring.lane.comm);
    ring.in = end_open(false, turn, shapes[shape].size, shapes[shape].in, 0, ring.lane.comm);
    test_describe("shape %zu, turn %zu", shape, turn);
    return ring;
}

static void admit_sender(ring_t *ring)
{
    CHECK_MPI(MPIX_Prequest_create(ring->out.request, MPI_INFO_NULL, &ring->arguments.send));
}

static void admit_receiver(ring_t *ring)
{
    CHECK_MPI(MPIX_Prequest_create(ring->in.request, MPI_INFO_NULL, &ring->arguments.receive));
}

static ring_t ring_open(size_t shape, size_t turn)
{
    ring_t ring = ring_make(shape, turn);

    admit_sender(&ring);
    admit_receiver(&ring);
    return ring;
}

static void launch_kernel(ring_t *ring, CUfunction kernel, unsigned steps, unsigned rounds)
{
    void *parameters[] = {&ring->arguments};

    ring->arguments.steps = steps;
    ring->arguments.rounds = rounds;
    test_note_handover();
    CU(cuLaunchKernel, kernel, BLOCKS, 1, 1, gpu_is_fake() ? 32 : 128, 1, 1, 0, ring->lane.cuda,
       parameters, NULL);
}

static void launch(ring_t *ring, unsigned steps, unsigned rounds)
{
    launch_kernel(ring, rounds_kernel, steps, rounds);
}

static void count_rounds(ring_t *ring, unsigned rounds)
{
    launch_kernel(ring, count_kernel, 0, rounds);
    ring->round += rounds;
}

static struct part_tally read_tally(const ring_t *ring)
{
    struct part_tally tally;

    CU(cuStreamSynchronize, ring->lane.cuda);
    test_note_handover();
    CU(cuMemcpyDtoH, &tally, ring->arguments.tally, sizeof(tally));
    return tally;
}

static void expect_all_well(const ring_t *ring)
{
    const struct part_tally tally = read_tally(ring);

    CHECK_EQ(tally.errors, 0);
    CHECK_EQ(tally.wrong_bytes, 0);
    CHECK_EQ(tally.round, ring->round);
    end_expect(&ring->in, ring->round);
}

static void ring_close(ring_t *ring)
{
    if (ring->arguments.send.partitions != 0) {
        CHECK_MPI(MPIX_Prequest_free(&ring->arguments.send));
    }
    if (ring->arguments.receive.partitions != 0) {
        CHECK_MPI(MPIX_Prequest_free(&ring->arguments.receive));
    }
    end_close(&ring->out);
    end_close(&ring->in);
    CU(cuMemFree, ring->arguments.tally);
    lane_close(&ring->lane);
}

static void run_in_one_kernel(ring_t *ring, unsigned steps, unsigned rounds)
{
    launch(ring, PART_STARTS | steps, rounds);
    count_rounds(ring, rounds);
    expect_all_well(ring);
}

static void rounds_in_one_kernel(void)
{
    for (size_t turn = 0; turn < PART_GROUPS * TEST_COUNT(shapes); turn++) {
        ring_t ring = ring_open(turn / PART_GROUPS, turn);

        run_in_one_kernel(&ring, EXCHANGES, 3);
        run_in_one_kernel(&ring, PART_SENDS | PART_STORES | PART_POLLS | PART_CHECKS, 2);
        if (test_number_option("direct", 0) != 0 && ring.in.shape.unit == 0) {
            CHECK(read_tally(&ring).addresses != 0);
        }
        ring_close(&ring);
    }
}

/* Either end may be the host's or a kernel's, whichever has started the round. */
static void host_round(ring_t *ring, unsigned steps)
{
    MPI_Request requests[] = {ring->in.request, ring->out.request};

    if ((steps & PART_SENDS) == 0) {
        end_fill(&ring->out, ring->round + 1);
    }
    CHECK_MPI(MPI_Startall(2, requests));
    launch(ring, steps, 1);
    if ((steps & PART_SENDS) == 0) {
        CHECK_MPI(MPI_Pready_range(0, ring->out.shape.partitions - 1, ring->out.request));
    }
    CHECK_MPI(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    count_rounds(ring, 1);
    expect_all_well(ring);
}

static void host_and_kernels_by_turns(void)
{
    for (size_t shape = 0; shape < TEST_COUNT(shapes); shape++) {
        ring_t ring = ring_open(shape, shape);

        host_round(&ring, EXCHANGES);
        run_in_one_kernel(&ring, EXCHANGES, 2);
        host_round(&ring, PART_SENDS | PART_STORES);
        host_round(&ring, PART_POLLS | PART_CHECKS);
        run_in_one_kernel(&ring, EXCHANGES, 1);
        ring_close(&ring);
    }
}

static void one_end_has_no_kernels(void)
{
    ring_t ring = ring_make(2, 2);

    admit_sender(&ring);
    host_round(&ring, PART_SENDS);
    host_round(&ring, PART_SENDS);
    ring_close(&ring);

    ring = ring_make(2, 1);
    admit_receiver(&ring);
    for (unsigned round = 1; round <= 2; round++) {
        end_fill(&ring.out, round);
        CHECK_MPI(MPI_Start(&ring.out.request));
        CHECK_MPI(MPI_Pready_range(0, ring.out.shape.partitions - 1, ring.out.request));
        launch(&ring, PART_STARTS | PART_WAITS | PART_CHECKS, 1);
        CHECK_MPI(MPI_Wait(&ring.out.request, MPI_STATUS_IGNORE));
        count_rounds(&ring, 1);
        expect_all_well(&ring);
    }
    ring_close(&ring);
}

/* Rank 0's send is over, and it waits for its kernel, when rank 1 first asks it for a link. */
static void peer_has_left_mpi(void)
{
    ring_t ring = ring_make(2, PART_BLOCK);

    if (test_rank == 0) {
        admit_receiver(&ring);
    }
    gpu_barrier();
    if (test_rank == 1) {
        gpu_signal_await();
        admit_receiver(&ring);
    }
    end_fill(&ring.out, 1);
    CHECK_MPI(MPI_Start(&ring.out.request));
    CHECK_MPI(MPI_Pready_range(0, ring.out.shape.partitions - 1, ring.out.request));
    launch(&ring, PART_STARTS | PART_WAITS | PART_CHECKS, 1);
    CHECK_MPI(MPI_Wait(&ring.out.request, MPI_STATUS_IGNORE));
    if (test_rank == 0) {
        gpu_signal_raise();
    }
    count_rounds(&ring, 1);
    expect_all_well(&ring);
    ring_close(&ring);
}

static void admitted_amid_a_round(void)
{
    ring_t ring = ring_make(1, 2);
    MPI_Request requests[] = {ring.in.request, ring.out.request};

    host_round(&ring, 0);
    CHECK_MPI(MPI_Startall(2, requests));
    admit_receiver(&ring);
    admit_sender(&ring);
    launch(&ring, EXCHANGES, 1);
    CHECK_MPI(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    count_rounds(&ring, 1);
    expect_all_well(&ring);
    ring_close(&ring);
}

/* The sender's kernel ends, and its request is freed, before the receiver has started. */
static void receiver_is_late(void)
{
    ring_t ring = ring_open(2, 2);

    launch(&ring, PART_SENDS | PART_STORES, 1);
    CHECK_EQ(read_tally(&ring).addresses, 0);
    CHECK_MPI(MPIX_Prequest_free(&ring.arguments.send));
    CHECK_MPI(MPI_Request_free(&ring.out.request));
    gpu_barrier();
    test_buffer_expect(&ring.in.buffer, 0, 0);
    run_in_one_kernel(&ring, PART_WAITS | PART_CHECKS, 1);
    ring_close(&ring);
}

/* An enqueued message shares the start and the wait. */
static void enqueue_round(ring_t *ring, MPI_Request *requests, MPI_Status *statuses)
{
    CHECK_MPI(MPIX_Startall_enqueue(4, requests));
    launch(ring, PART_SENDS, 1);
    CHECK_MPI(MPIX_Waitall_enqueue(4, requests, statuses));
    launch(ring, PART_CHECKS, 1);
    count_rounds(ring, 1);
}

static void streams_and_graphs(void)
{
    for (size_t shape = 1; shape < TEST_COUNT(shapes); shape++) {
        ring_t ring = ring_open(shape, shape);
        test_buffer_t sent = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
        test_buffer_t received = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
        MPI_Request requests[] = {ring.in.request, NULL, ring.out.request, NULL};
        MPI_Status statuses[TEST_COUNT(requests)];

        test_buffer_fill(&sent, shape, SMALL);
        CHECK_MPI(MPIX_Send_init_enqueue(sent.data, SMALL, MPI_BYTE, ring.lane.next, 0,
                                         ring.lane.comm, &requests[1]));
        CHECK_MPI(MPIX_Recv_init_enqueue(received.data, SMALL, MPI_BYTE, ring.lane.previous, 0,
                                         ring.lane.comm, &requests[3]));
        enqueue_round(&ring, requests, statuses);
        expect_all_well(&ring);
        lane_expect_status(&statuses[0], ring.lane.previous, 0, shapes[shape].size);
        test_buffer_expect(&received, shape, SMALL);

        lane_capture(&ring.lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
        enqueue_round(&ring, requests, MPI_STATUSES_IGNORE);

        CUgraphExec graph = lane_instantiate(&ring.lane);

        for (int replay = 0; replay < 3; replay++) {
            CU(cuGraphLaunch, graph, ring.lane.cuda);
        }
        ring.round += 2;
        expect_all_well(&ring);
        CU(cuGraphExecDestroy, graph);
        lane_sync(&ring.lane);
        CHECK_MPI(MPI_Request_free(&requests[1]));
        CHECK_MPI(MPI_Request_free(&requests[3]));
        ring_close(&ring);
        test_buffer_free(&sent);
        test_buffer_free(&received);
    }
}

/* The receive gets no prequest, and is first started within the capture. */
static void first_start_is_captured(void)
{
    ring_t ring = ring_make(1, PART_BLOCK);

    admit_sender(&ring);
    lane_capture(&ring.lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_MPI(MPIX_Start_enqueue(&ring.in.request));
    launch(&ring, PART_SENDS, 1);
    CHECK_MPI(MPIX_Wait_enqueue(&ring.in.request, MPI_STATUS_IGNORE));
    count_rounds(&ring, 1);
    lane_replay(&ring.lane);
    expect_all_well(&ring);
    ring_close(&ring);
}

static int error_of(MPIX_Prequest prequest)
{
    int error = MPI_SUCCESS;

    CHECK_MPI(MPIX_Prequest_get_error(prequest, &error));
    return test_error_class(error);
}

/* The receiver's wait ends too. */
static void bad_partitions(void)
{
    for (size_t turn = 0; turn < PART_GROUPS; turn++) {
        ring_t ring = ring_open(1, turn);

        gpu_barrier(); /* or MPIX_Prequest_create may report the failure already */
        ring.arguments.shift = turn == 0 ? -4 : 4;
        launch(&ring, PART_STARTS | PART_SENDS | (turn == 1 ? PART_POLLS : PART_WAITS), 1);
        CHECK(read_tally(&ring).errors != 0);
        CHECK_EQ(error_of(ring.arguments.send), MPI_ERR_ARG);
        CHECK_EQ(error_of(ring.arguments.receive), MPI_ERR_OTHER);
        test_buffer_expect(&ring.in.buffer, 0, 0);
        ring_close(&ring);
    }
}

static void failure_reaches_the_stream(void)
{
    ring_t ring = ring_open(1, 0);

    ring.arguments.shift = 4;
    CHECK_MPI(MPIX_Start_enqueue(&ring.in.request));
    CHECK_MPI(MPIX_Wait_enqueue(&ring.in.request, MPI_STATUS_IGNORE));
    gpu_barrier();

    lane_t waiting = ring.lane;

    CU(cuStreamCreate, &ring.lane.cuda, CU_STREAM_NON_BLOCKING);
    launch(&ring, PART_SENDS, 1);
    CHECK_EQ(lane_error(&waiting), MPI_ERR_OTHER);
    CHECK(read_tally(&ring).errors != 0);
    CHECK_MPI_ERROR(MPIX_Prequest_free(&ring.arguments.send), MPI_ERR_ARG);
}

static void refusals(void)
{
    ring_t ring = ring_open(0, 0);
    MPI_Request twice[] = {ring.in.request, ring.in.request};
    MPI_Request on_host = MPI_REQUEST_NULL;
    end_t nobody = end_open_to(MPI_PROC_NULL, false, 0, 8, shapes[0].in, 0, ring.lane.comm);
    MPIX_Prequest prequest = ring.arguments.receive;
    MPI_Comm lenient = lenient_comm();
    MPI_Status status;
    char byte = 0;

    CHECK_MPI_ERROR(MPIX_Startall_enqueue(2, twice), MPI_ERR_REQUEST);
    CHECK_MPI(MPIX_Prequest_create(nobody.request, MPI_INFO_NULL, &ring.arguments.receive));
    launch(&ring, PART_STARTS | PART_WAITS | PART_POLLS, 2);
    CHECK_EQ(read_tally(&ring).errors, 0);
    CHECK_MPI(MPIX_Start_enqueue(&nobody.request));
    CHECK_MPI(MPIX_Wait_enqueue(&nobody.request, &status));
    CHECK_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
    CHECK_EQ(status.MPI_TAG, MPI_ANY_TAG);
    CHECK(nobody.request != MPI_REQUEST_NULL);
    CHECK_MPI(MPIX_Prequest_free(&prequest));
    CHECK_MPI_ERROR(MPIX_Prequest_free(&prequest), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPIX_Prequest_create(MPI_REQUEST_NULL, MPI_INFO_NULL, &prequest),
                    MPI_ERR_REQUEST);
    CHECK_MPI(
        MPI_Psend_init(&byte, 1, 1, MPI_BYTE, test_rank, 0, lenient, MPI_INFO_NULL, &on_host));
    CHECK_MPI_ERROR(MPIX_Prequest_create(on_host, MPI_INFO_NULL, &prequest), MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Start_enqueue(&on_host), MPI_ERR_COMM);
    CHECK_MPI(MPI_Request_free(&on_host));
    ring_close(&ring);
    end_close(&nobody);
    MPI_Comm_free(&lenient);
}

/* Rank 0's kernel waits for what never comes. The option `by` says what ends the job. */
static void job_ends(void)
{
    const char by = test_option("by", "exit")[0];
    ring_t ring = ring_open(0, PART_BLOCK);

    if (test_rank == 0) {
        launch(&ring, PART_STARTS | PART_WAITS, 1);
        while (FAKE(fakecuda_kernel_pauses) < 40) {
            usleep(1000);
        }
    }
    gpu_barrier();
    if (test_rank == 0 && by == 'e') {
        exit(42);
    } else if (test_rank == 0 && by == 'a') {
        MPI_Abort(MPI_COMM_WORLD, 42);
    } else if (test_rank == 0 && by == 's') {
        raise(SIGTERM);
    } else if (test_rank == 0) {
        /* Or the launcher would end the kernel first. */
        signal(SIGTERM, SIG_IGN);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        CHECK(read_tally(&ring).errors != 0);
        CHECK_EQ(error_of(ring.arguments.receive), MPI_ERR_OTHER);
        exit(42);
    }
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    _exit(42);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(rounds_in_one_kernel),
        TEST(host_and_kernels_by_turns),
        TEST(one_end_has_no_kernels),
        TEST(admitted_amid_a_round),
        TEST(receiver_is_late),
        TEST(streams_and_graphs),
        TEST(bad_partitions),
        TEST(failure_reaches_the_stream),
        TEST(refusals),
        TEST(job_ends),
        TEST(peer_has_left_mpi),
        TEST(first_start_is_captured),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
