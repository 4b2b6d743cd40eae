/* Transfers that end while one end stays outside MPI. Each rank of the lower half sends to one of
 * the upper. Without the progress thread these tests never end. */
#include "config.h"

#include "support/job.h"
#include "support/signals.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    BLOCK = 1024,
    LARGE = 6 * 1024 * 1024, /* more than may be staged at once */
};

static const size_t sizes[] = {BLOCK, (size_t)96 * BLOCK, LARGE};

static bool is_sender(void)
{
    return test_rank < test_ranks / 2;
}

static int partner(void)
{
    return (test_rank + test_ranks / 2) % test_ranks;
}

static test_buffer_t allocate(size_t size, uint64_t seed)
{
    const char *kind = test_option(is_sender() ? "from" : "to", "host");
    const test_buffer_t buffer = test_buffer_alloc(test_memory_from_name(kind), size, 0);

    test_buffer_fill(&buffer, seed, is_sender() ? size : 0);
    return buffer;
}

static MPI_Request start(const test_buffer_t *buffer)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (is_sender()) {
        MPI_Issend(buffer->data, (int)buffer->size, MPI_BYTE, partner(), 0, MPI_COMM_WORLD,
                   &request);
    } else {
        MPI_Irecv(buffer->data, (int)buffer->size, MPI_BYTE, partner(), 0, MPI_COMM_WORLD,
                  &request);
    }
    return request;
}

/* The absent end has left MPI before the other begins. */
static void transfer(bool is_absent)
{
    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        test_buffer_t buffer = allocate(sizes[i], i + 1);
        MPI_Request request = MPI_REQUEST_NULL;

        test_describe("%zu bytes", sizes[i]);
        if (is_absent) {
            request = start(&buffer);
            test_signal_raise();
            test_signal_await(partner());
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            test_signal_await(partner());
            request = start(&buffer);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            test_signal_raise();
        }
        test_buffer_expect(&buffer, i + 1, sizes[i]);
        test_buffer_free(&buffer);
    }
}

/* As the first test, it has the receiver's thread connect to a peer that is new to it. */
static void absent_receiver(void)
{
    transfer(!is_sender());
}

static void absent_sender(void)
{
    transfer(is_sender());
}

/* The blocking receive keeps its request on the stack, where the thread may be the one to
 * end it. */
static void blocking_calls(void)
{
    for (int round = 0; round < 200; round++) {
        int value = is_sender() ? round : -1;

        if (is_sender()) {
            MPI_Ssend(&value, 1, MPI_INT, partner(), 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&value, 1, MPI_INT, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        CHECK_EQ(value, round);
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {{"absent_receiver", absent_receiver},
                                         {"absent_sender", absent_sender},
                                         {"blocking_calls", blocking_calls}};

    test_init(argc, argv);
    CHECK(test_ranks % 2 == 0);
    test_run_selected(tests, TEST_COUNT(tests), NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_number_option("finalize", 1) != 0) {
        test_finalize();
    } else {
        test_signal_raise();
        test_signal_await(partner());
        puts("leaving without MPI_Finalize");
    }
    return EXIT_SUCCESS;
}
