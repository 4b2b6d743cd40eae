/* The kernel that a waiting rank launches ahead: when there is one, and that it copies right. */
#include "config.h"

#include "gpu/common.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_PIECES = 9, /* one more than a job holds */
    PIECE_ROOM = 4096,
    LAYOUTS = 6,
    COMMON_MULTIPLE = 48
};

/* Blocks with gaps as large as themselves, or with 0 none. */
static const int block_sizes[LAYOUTS] = {0, 2, 4, 8, 12, 48};

typedef struct place {
    size_t offset;
    size_t layout;
} place_t;

static MPI_Datatype piece_type(size_t size, int block)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;

    if (block == 0) {
        MPI_Type_contiguous((int)size, MPI_BYTE, &type);
    } else {
        MPI_Type_vector((int)size / block, block, 2 * block, MPI_BYTE, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Bounces pieces of random sizes, alignments and layouts to and fro, each time one place further
 * on. The bytes that end up at the far end have passed through every copy. */
static void relay(unsigned hops, unsigned longest_pause_us, bool is_strided)
{
    test_random_t random = {hops};
    const size_t stage = (size_t)MOST_PIECES * PIECE_ROOM;
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 3 * stage, 0);

    gpu_warm_up(&buffer);
    for (int pieces = 1; pieces <= MOST_PIECES; pieces++) {
        const size_t any_size = 1 + test_random_below(&random, PIECE_ROOM - 16);
        const size_t size = is_strided ? (1 + any_size % 40) * COMMON_MULTIPLE : any_size;
        const size_t layouts = is_strided ? LAYOUTS : 1;
        const uint64_t seed = gpu_new_seed();
        MPI_Request requests[MOST_PIECES];
        MPI_Datatype types[LAYOUTS];
        place_t at = {0, 0};

        for (size_t i = 0; i < layouts; i++) {
            types[i] = piece_type(size, block_sizes[i]);
        }
        test_describe("%d pieces of %zu bytes", pieces, size);
        test_buffer_fill(&buffer, seed, test_rank == 0 ? (size_t)pieces * size : 0);
        for (unsigned hop = 0; hop < hops; hop++) {
            const size_t skew = test_random_below(&random, 16) / (is_strided ? 4 : 1);
            const place_t next = {(hop / 2 + 1) % 3 * stage + skew * (is_strided ? 4 : 1),
                                  hop + 2 < hops ? test_random_below(&random, layouts) : 0};
            const double until =
                MPI_Wtime() + 1e-6 * (double)test_random_below(&random, longest_pause_us + 1);
            const bool sends = (int)(hop % 2) == test_rank;

            at = sends ? at : next;
            while (sends && MPI_Wtime() < until) {
            }
            for (int i = 0; i < pieces; i++) {
                uint8_t *piece =
                    buffer.data + at.offset + (size_t)i * size * (at.layout != 0 ? 2 : 1);

                if (sends) {
                    MPI_Isend(piece, 1, types[at.layout], 1 - test_rank, 0, MPI_COMM_WORLD,
                              &requests[i]);
                } else {
                    MPI_Irecv(piece, 1, types[at.layout], 1 - test_rank, 0, MPI_COMM_WORLD,
                              &requests[i]);
                }
            }
            MPI_Waitall(pieces, requests, MPI_STATUSES_IGNORE);
        }
        for (size_t i = 0; i < layouts; i++) {
            MPI_Type_free(&types[i]);
        }
        uint8_t *bytes = test_buffer_snapshot(&buffer);
        test_pattern_expect(bytes + at.offset, (size_t)pieces * size, seed, 0);
        free(bytes);
    }
    test_buffer_free(&buffer);
}

/* Options: `allowed` is 0 for a job that must have none; `pause` is in microseconds; with
 * `strided` 1, most messages have gaps. */
static void it_serves_where_it_may(void)
{
    const bool may = !gpu_takes_turns() && test_number_option("allowed", 1) != 0;
    const unsigned long long launches = test_counter_sum("waiter_launches");
    const unsigned long long copies = test_counter_sum("waiter_copies");

    relay(may ? gpu_rounds(60, 4000) : 20, (unsigned)test_number_option("pause", 0),
          test_number_option("strided", 0) != 0);
    CHECK_EQ(test_counter_sum("waiter_launches") != launches, may);
    /* The fake's kernel is a thread, which the scheduler may keep away for its short life. */
    if (!gpu_is_fake() || test_number_option("pause", 0) == 0) {
        CHECK_EQ(test_counter_sum("waiter_copies") != copies, may);
    }
}

/* A long-lived kernel must not serve old bytes from its cache. */
static void it_sees_new_bytes_at_an_old_address(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SMALL, 0);

    for (unsigned round = 0; round < gpu_rounds(20, 500); round++) {
        gpu_pass(&buffer, SMALL, (int)(round / 8 % 2));
    }
    test_buffer_free(&buffer);
}

/* Rank 1 returns from MPI_Waitany with a device receive unanswered. cudaFree waits for every
 * kernel, and rank 0 sends only after that. */
static void it_ends_with_a_receive_pending(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    test_buffer_t other = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    MPI_Request requests[2];
    int index = 0;

    const uint64_t seed = gpu_prepare(&buffer, 0);
    relay(20, 0, false);
    if (test_rank == 1) {
        MPI_Irecv(buffer.data, SMALL, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        CHECK_EQ(index, 1);
        test_buffer_free(&other);
        gpu_signal_raise();
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else {
        test_buffer_free(&other);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
        gpu_signal_await();
        MPI_Send(buffer.data, SMALL, MPI_BYTE, 1, 2, MPI_COMM_WORLD);
    }
    test_buffer_expect(&buffer, seed, SMALL);
    test_buffer_free(&buffer);
}

/* A stencil's step: a kernel of 50 ms, a wait for its stream, and an exchange. True if the one
 * waiting kernel of the step was launched in the first wait, and made the copy. */
static bool step_is_led(const gpu_spinner_t *spinner, test_buffer_t *out, test_buffer_t *in)
{
    const unsigned long long launches = test_counter("waiter_launches");
    const unsigned long long leads = test_counter("waiter_leads");
    const unsigned long long copies = test_counter("waiter_copies");
    const uint64_t seed = gpu_new_seed();
    pthread_t thread;

    test_buffer_fill(out, seed, SMALL);
    gpu_spinner_start(spinner, false);
    gpu_barrier();
    CHECK_EQ(pthread_create(&thread, NULL, gpu_spinner_release_later, (void *)spinner), 0);
    CU(cuStreamSynchronize, spinner->stream);
    MPI_Sendrecv(out->data, SMALL, MPI_BYTE, 1 - test_rank, 0, in->data, SMALL, MPI_BYTE,
                 1 - test_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    test_buffer_expect(in, seed, SMALL);
    return test_counter("waiter_launches") == launches + 1 &&
           test_counter("waiter_leads") == leads + 1 && test_counter("waiter_copies") > copies;
}

/* Its life is shorter than the program's kernel, so one that started at once could copy nothing. */
static void it_starts_as_the_programs_kernel_ends(void)
{
    const bool may = !gpu_takes_turns() && test_number_option("allowed", 1) != 0;
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t out = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    test_buffer_t in = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    int is_led = 0;

    gpu_warm_up(&out);
    for (int steps = may ? 200 : 6; steps > 0 && !is_led; steps--) {
        is_led = step_is_led(&spinner, &out, &in);
        MPI_Allreduce(MPI_IN_PLACE, &is_led, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    CHECK_EQ(is_led, may);
    CHECK_EQ(test_counter_sum("waiter_leads") != 0, may);
    test_buffer_free(&out);
    test_buffer_free(&in);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(it_serves_where_it_may),
        TEST(it_sees_new_bytes_at_an_old_address),
        TEST(it_ends_with_a_receive_pending),
        TEST(it_starts_as_the_programs_kernel_ends),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
