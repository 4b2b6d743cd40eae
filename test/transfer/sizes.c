/* Contiguous messages of sizes on both sides of every threshold, at odd addresses. */
#include "config.h"

#include "transfer/batch.h"

#include <string.h>

enum {
    MAX_SIZES = 512,
    BATCH_BYTES = 15 * MIB, /* four of these stay within the bound on managed memory */
    DEFAULT_EAGER_LIMIT = 8 * KIB
};

/* Calls `run` with the powers of two up to the option max=, and their neighbours. */
static void for_threshold_sizes(void (*run)(batch_t *batch))
{
    const int maximum = (int)test_number_option("max", 8 * MIB);
    int sizes[MAX_SIZES];
    int count = 0;
    int bytes = 0;

    for (int power = 1; power <= maximum; power *= 2) {
        for (int size = power - 1; size <= power + 1; size++) {
            sizes[count++] = size;
            bytes += size;
            if (bytes + size > BATCH_BYTES || size > maximum) {
                batch_t batch = batch_create(sizes, count);

                run(&batch);
                batch_finish(&batch);
                count = bytes = 0;
            }
        }
    }
    CHECK_MSG(count == 0, "max= must be a power of two");
}

static void run_posted(batch_t *batch)
{
    batch_transfer(batch, RECEIVES_FIRST);
}

static void run_unexpected(batch_t *batch)
{
    batch_transfer(batch, SENDS_FIRST);
}

/* One message at a time goes round the ring, so only one direction is ever busy. */
static void run_blocking(batch_t *batch)
{
    for (int i = 0; i < batch->count; i++) {
        const int size = batch->in.size[i];
        MPI_Status status;

        if (test_ranks == 1) {
            MPI_Sendrecv(batch->out.at[i], size, MPI_BYTE, right, i, batch->in.at[i], size,
                         MPI_BYTE, left, i, batch->comm, &status);
        } else if (test_rank == 0) {
            MPI_Send(batch->out.at[i], size, MPI_BYTE, right, i, batch->comm);
            MPI_Recv(batch->in.at[i], size, MPI_BYTE, left, i, batch->comm, &status);
        } else {
            MPI_Recv(batch->in.at[i], size, MPI_BYTE, left, i, batch->comm, &status);
            MPI_Send(batch->out.at[i], size, MPI_BYTE, right, i, batch->comm);
        }
        batch_received(batch, i, i, &status);
    }
}

static void test_posted(void)
{
    for_threshold_sizes(run_posted);
}

static void test_unexpected(void)
{
    for_threshold_sizes(run_unexpected);
}

static void test_blocking(void)
{
    for_threshold_sizes(run_blocking);
}

/* Every size near a boundary, since headers move the real thresholds off the round numbers. */
static void test_dense(void)
{
    const int limit = (int)test_number_option("around", DEFAULT_EAGER_LIMIT);
    int sizes[MAX_SIZES];
    int count = 0;

    for (int size = 0; size < 300; size++) {
        sizes[count++] = size;
    }
    for (int size = limit > 130 ? limit - 130 : 0; size <= limit + 4; size++) {
        sizes[count++] = size;
    }
    batch_t batch = batch_create(sizes, count);
    batch_transfer(&batch, RECEIVES_FIRST);
    batch_next_round(&batch);
    batch_transfer(&batch, SENDS_FIRST);
    batch_finish(&batch);
}

/* Every pair of alignments modulo 16, into receives with more room than the message needs. */
static void test_alignments(void)
{
    enum {
        STEPS = 16,
        PAIRS = STEPS * STEPS
    };
    static const int lengths[] = {5, 531, 9001};

    for (size_t n = 0; n < TEST_COUNT(lengths); n++) {
        const int length = lengths[n];
        MPI_Request requests[2 * PAIRS];
        int rooms[PAIRS];

        for (int i = 0; i < PAIRS; i++) {
            rooms[i] = length + 2 * STEPS;
        }
        slots_t out = slots_create(source_memory, rooms, PAIRS, 0);
        slots_t in = slots_create(target_memory, rooms, PAIRS, 0);
        slots_fill(&out, 0);
        for (int i = 0; i < PAIRS; i++) {
            MPI_Irecv(in.at[i] + i % STEPS, length + STEPS, MPI_BYTE, left, i, MPI_COMM_WORLD,
                      &requests[i]);
            MPI_Isend(out.at[i] + i / STEPS, length, MPI_BYTE, right, i, MPI_COMM_WORLD,
                      &requests[PAIRS + i]);
            memcpy(slots_image(&in, i) + i % STEPS, slots_image(&out, i) + i / STEPS, length);
        }
        MPI_Waitall(2 * PAIRS, requests, MPI_STATUSES_IGNORE);
        slots_finish(&in);
        slots_finish(&out);
    }
}

/* Each message has allocations of its own, and they are freed straight afterwards. */
static void test_fresh(void)
{
    for (int i = 0; i < SAMPLES; i++) {
        batch_t batch = batch_create(&sample_sizes[i], 1);

        run_blocking(&batch);
        batch_finish(&batch);
    }
}

static void test_null_buffers(void)
{
    MPI_Status status;

    MPI_Sendrecv(NULL, 0, MPI_INT, right, 1, NULL, 0, MPI_INT, left, 1, MPI_COMM_WORLD, &status);
    check_status(&status, left, 1, 0);

    test_buffer_t room = test_buffer_alloc(target_memory, MIB, 1);
    MPI_Sendrecv(NULL, 0, MPI_INT, right, 2, room.data, MIB, MPI_BYTE, left, 2, MPI_COMM_WORLD,
                 &status);
    check_status(&status, left, 2, 0);
    test_buffer_expect(&room, 0, 0);
    test_buffer_free(&room);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"posted", test_posted},
        {"unexpected", test_unexpected},
        {"blocking", test_blocking},
        {"dense", test_dense},
        {"alignments", test_alignments},
        {"fresh", test_fresh},
        {"null_buffers", test_null_buffers},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
