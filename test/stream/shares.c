/* The enqueued reductions that give a rank a part of the result, or none. */
#include "config.h"

#include "stream/common.h"

#include <stdlib.h>

enum {
    RANKS_MAX = 8
};

typedef enum {
    REDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER
} kind_t;

/* Of such different magnitudes that a sum in another order has other bits. */
static float operand(int rank, size_t index)
{
    const size_t mixed = index * 31 + (size_t)rank * 17;

    return (float)(mixed % 1009 + 1) / 7.0F * (float)(1U << mixed % 13);
}

static int enqueue(kind_t kind, const void *in, void *out, const int *counts, int root,
                   MPI_Comm comm)
{
    switch (kind) {
    case REDUCE:
        return MPIX_Reduce_enqueue(in, test_rank == root ? out : NULL, counts[root], MPI_FLOAT,
                                   MPI_SUM, root, comm);
    case REDUCE_SCATTER_BLOCK:
        return MPIX_Reduce_scatter_block_enqueue(in, out, counts[0], MPI_FLOAT, MPI_SUM, comm);
    default:
        return MPIX_Reduce_scatter_enqueue(in, out, counts, MPI_FLOAT, MPI_SUM, comm);
    }
}

/* The rest of the buffer still has the rank's own operands. */
static void expect_sums(const test_buffer_t *buffer, size_t first, size_t count)
{
    float *values = test_calloc(buffer->size + 1, 1);

    test_buffer_read(buffer, 0, values, buffer->size);
    for (size_t i = 0; i < buffer->size / sizeof(*values); i++) {
        float expected = i < count ? operand(0, first + i) : operand(test_rank, i);

        for (int rank = 1; rank < test_ranks && i < count; rank++) {
            expected += operand(rank, first + i);
        }
        CHECK_MSG(values[i] == expected, "element %zu is %a, not %a", i, values[i], expected);
    }
    free(values);
}

static test_buffer_t make_operands(size_t turn, size_t count, size_t offset)
{
    const test_buffer_t buffer = lane_buffer(turn, count * sizeof(float), offset);
    float *values = test_calloc(count + 1, sizeof(*values));

    for (size_t i = 0; i < count; i++) {
        values[i] = operand(test_rank, i);
    }
    test_buffer_write(&buffer, 0, values, buffer.size);
    free(values);
    return buffer;
}

static void try(const lane_t *lane, kind_t kind, int unit, int round)
{
    const int root = round % test_ranks;
    const bool is_in_place = round % 2 == 1 && (kind != REDUCE || test_rank == root);
    const bool is_captured = round >= 2;
    int counts[RANKS_MAX] = {0};
    size_t first = 0;
    size_t total = 0;

    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = kind == REDUCE_SCATTER           ? unit * ((rank + round) % 3)
                       : kind != REDUCE || rank == root ? unit
                                                        : 0;
        first = rank == test_rank ? total : first;
        total += (size_t)counts[rank];
    }

    test_buffer_t in = make_operands((size_t)round, total, 0);
    test_buffer_t out = make_operands((size_t)round / 2, total, round == 2 ? 2 : 0);

    test_describe("kind %d, blocks of %d, round %d", (int)kind, unit, round);
    if (is_captured) {
        lane_capture(lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    }
    CHECK_MPI(
        enqueue(kind, is_in_place ? MPI_IN_PLACE : in.data, out.data, counts, root, lane->comm));
    if (is_captured) {
        lane_replay(lane);
    }
    lane_sync(lane);
    expect_sums(&out, first, (size_t)counts[test_rank]);
    test_buffer_free(&out);
    test_buffer_free(&in);
}

/* The last size takes several rounds through the scratch memory. */
static void all_kinds(void)
{
    static const int units[] = {0, 5, 30011};
    lane_t lane = lane_open();

    CHECK(test_ranks <= RANKS_MAX);
    for (kind_t kind = REDUCE; kind <= REDUCE_SCATTER; kind++) {
        for (size_t i = 0; i < 4 * TEST_COUNT(units); i++) {
            try(&lane, kind, units[i / 4], (int)(i % 4));
        }
    }
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(all_kinds)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
