/* Enqueued collectives, among any number of ranks. */
#include "config.h"

#include "stream/common.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    MPI_Datatype type;
    MPI_Op op;
} reduction_t;

/* Every 2-byte half is a modest number in any floating-point format, so sums round and
 * stay finite. */
static void fill_with_numbers(const test_buffer_t *buffer, uint64_t seed)
{
    uint16_t *halves = test_calloc(buffer->size / 2 + 1, sizeof(*halves));
    test_random_t random = {seed};

    for (size_t i = 0; i <= buffer->size / 2; i++) {
        halves[i] = (uint16_t)(0x3f00 | (test_random_next(&random) & 0x80ff));
    }
    test_buffer_write(buffer, 0, halves, buffer->size);
    free(halves);
}

/* The blocking call on device memory adds in rank order too, within a node. */
static void reduce(const lane_t *lane, size_t round, reduction_t reduction, int count)
{
    const bool is_in_place = round % 3 == 1;
    MPI_Aint start = 0;
    MPI_Aint extent = 0;

    MPI_Type_get_extent(reduction.type, &start, &extent);

    const size_t size = (size_t)count * (size_t)extent;
    test_buffer_t in = lane_buffer(round, size, 0);
    test_buffer_t out = lane_buffer(round / 2, size, round % 4 == 2 ? 2 : 0);
    test_buffer_t reference =
        test_buffer_alloc(test_number_option("exact", 0) ? TEST_PAGEABLE : TEST_DEVICE, size, 0);

    test_describe("round %zu: %d elements of %zu bytes", round, count, (size_t)extent);
    fill_with_numbers(&in, lane_seed(test_rank, round));
    fill_with_numbers(&out, lane_seed(test_rank, round));
    fill_with_numbers(&reference, lane_seed(test_rank, round));
    MPI_Allreduce(MPI_IN_PLACE, reference.data, count, reduction.type, reduction.op,
                  MPI_COMM_WORLD);
    CHECK_MPI(MPIX_Allreduce_enqueue(is_in_place ? MPI_IN_PLACE : in.data, out.data, count,
                                     reduction.type, reduction.op, lane->comm));
    lane_sync(lane);
    lane_expect_same(&out, &reference);
    test_buffer_free(&reference);
    test_buffer_free(&out);
    test_buffer_free(&in);
}

/* With exact=1, only those whose result does not depend on the order. */
static void allreduce(void)
{
    static const int counts[] = {0, 1, 1000, 9001, 150001};
    const reduction_t reductions[] = {
        {MPI_INT, MPI_SUM},
        {MPI_UNSIGNED_CHAR, MPI_BXOR},
        {MPI_INT64_T, MPI_MIN},
        {MPI_DOUBLE_INT, MPI_MAXLOC},
        {MPI_DOUBLE, MPI_SUM},
        {MPI_FLOAT, MPI_PROD},
        {MPIX_C_FLOAT16, MPI_SUM},
        {MPIX_BFLOAT16, MPI_SUM},
        {MPI_C_DOUBLE_COMPLEX, MPI_PROD},
    };
    const size_t kinds = test_number_option("exact", 0) ? 4 : TEST_COUNT(reductions);
    lane_t lane = lane_open();

    for (size_t round = 0; round < kinds * TEST_COUNT(counts); round++) {
        reduce(&lane, round, reductions[round / TEST_COUNT(counts)],
               counts[round % TEST_COUNT(counts)]);
    }
    lane_close(&lane);
}

static const size_t block_sizes[] = {0, 12, RENDEZVOUS, 300 * KIB};

typedef enum {
    BCAST,
    ALLGATHER,
    ALLTOALL
} movement_t;

/* The reference is Open MPI's result on host memory. */
static void move(const lane_t *lane, movement_t movement, size_t round, bool is_in_place)
{
    const size_t block = block_sizes[round / 2];
    const int count = (int)(block / sizeof(int));
    const int root = (int)round % test_ranks;
    const size_t spread = 1 + round % 2;
    MPI_Datatype type = lane_spread_int((int)spread);
    const size_t size = block * (size_t)test_ranks;
    test_buffer_t ins[] = {lane_buffer(round, size, 0), test_buffer_alloc(TEST_PAGEABLE, size, 0)};
    test_buffer_t outs[] = {lane_buffer(round / 2, size * spread, 4),
                            test_buffer_alloc(TEST_PAGEABLE, size * spread, 0)};

    test_describe("movement %d, round %zu, in place: %d", (int)movement, round, is_in_place);
    for (int i = 1; i >= 0; i--) {
        const void *in = is_in_place ? MPI_IN_PLACE : ins[i].data;

        test_buffer_fill(&ins[i], lane_seed(test_rank, 1), size);
        test_buffer_fill(&outs[i], lane_seed(test_rank, 2), size * spread);
        if (movement == BCAST) {
            CHECK_MPI((i == 0 ? MPIX_Bcast_enqueue : MPI_Bcast)(outs[i].data, count, type, root,
                                                                lane->comm));
        } else if (movement == ALLGATHER) {
            CHECK_MPI((i == 0 ? MPIX_Allgather_enqueue : MPI_Allgather)(
                in, count, MPI_INT, outs[i].data, count, type, lane->comm));
        } else {
            CHECK_MPI((i == 0 ? MPIX_Alltoall_enqueue : MPI_Alltoall)(
                in, count, MPI_INT, outs[i].data, count, type, lane->comm));
        }
    }
    MPI_Type_free(&type);
    lane_sync(lane);
    lane_expect_same(&outs[0], &outs[1]);
    for (size_t i = 0; i < 2; i++) {
        test_buffer_free(&outs[i]);
        test_buffer_free(&ins[i]);
    }
}

static void move_all_ways(movement_t movement)
{
    lane_t lane = lane_open();

    for (size_t round = 0; round < 2 * TEST_COUNT(block_sizes); round++) {
        move(&lane, movement, round, true);
        if (movement != BCAST) {
            move(&lane, movement, round, false);
        }
    }
    lane_close(&lane);
}

static void bcast(void)
{
    move_all_ways(BCAST);
}

static void allgather(void)
{
    move_all_ways(ALLGATHER);
}

static void alltoall(void)
{
    move_all_ways(ALLTOALL);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(allreduce), TEST(bcast), TEST(allgather),
                                         TEST(alltoall)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
