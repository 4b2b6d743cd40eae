/* Counts and displacements above INT_MAX, between two ranks. Option: memory=KIND (device). */
#include "config.h"

#include "coll/widths.h"

#include <limits.h>

#if HAS_LARGE_COUNTS

enum {
    SEED = 5,
    FEW = 50
};

static const MPI_Count many = (MPI_Count)INT_MAX + 4098;

static test_buffer_t allocate(MPI_Count size)
{
    CHECK_EQ(test_ranks, 2);
    return test_buffer_alloc(test_memory_from_name(test_option("memory", "device")), (size_t)size,
                             0);
}

/* `many` bytes: the pattern on the rank `owner`, and blank on the other. */
static test_buffer_t allocate_filled(int owner)
{
    const test_buffer_t buffer = allocate(many);
    if (test_rank == owner) {
        test_buffer_fill(&buffer, SEED, buffer.size);
    }
    return buffer;
}

static void expect_and_free(test_buffer_t *buffer)
{
    test_buffer_expect(buffer, SEED, buffer->size);
    test_buffer_free(buffer);
}

static void test_sendrecv_replace(void)
{
    test_buffer_t buffer = allocate_filled(0);
    MPI_Status status;
    MPI_Count received = -1;
    MPI_Sendrecv_replace_c(buffer.data, many, MPI_BYTE, 0 == test_rank ? 1 : MPI_PROC_NULL, 0,
                           1 == test_rank ? 0 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &received);
    CHECK_EQ(received, 1 == test_rank ? many : 0);
    expect_and_free(&buffer);
}

static void test_bcast(void)
{
    test_buffer_t buffer = allocate_filled(0);
    MPI_Bcast_c(buffer.data, many, MPI_BYTE, 0, MPI_COMM_WORLD);
    expect_and_free(&buffer);
}

static void exclusive_or(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    (void)type;
    for (MPI_Count i = 0; i < *count; i++) {
        ((uint8_t *)inout)[i] ^= ((const uint8_t *)in)[i];
    }
}

/* The blank operand is combined twice, which leaves the pattern. The program's own operator takes
 * the way through the host. */
static void test_reductions(void)
{
    test_buffer_t buffer = allocate_filled(0);
    MPI_Op own = MPI_OP_NULL;
    MPI_Op_create_c(exclusive_or, 1, &own);
    for (int i = 0; i < 2; i++) {
        MPI_Reduce_c(0 == test_rank ? MPI_IN_PLACE : buffer.data,
                     0 == test_rank ? buffer.data : NULL, many, MPI_BYTE, 0 == i ? MPI_BXOR : own,
                     0, MPI_COMM_WORLD);
        if (0 == i && 0 == test_rank) {
            uint8_t last = 0;
            test_buffer_read(&buffer, buffer.size - 1, &last, 1);
            last ^= TEST_BLANK;
            test_pattern_expect(&last, 1, SEED, buffer.size - 1);
        }
    }
    test_buffer_expect(&buffer, SEED, 0 == test_rank ? buffer.size : 0);
    MPI_Op_free(&own);
    test_buffer_free(&buffer);
}

/* The second block starts above INT_MAX, in the program's buffer and in a packed copy of it. */
static void test_gatherv(void)
{
    const MPI_Count counts[] = {many - FEW, FEW};
    const MPI_Aint displacements[] = {0, many - FEW};
    test_buffer_t buffer = allocate(0 == test_rank ? many : 0);
    uint8_t tail[FEW];
    test_pattern_fill(tail, FEW, SEED, (size_t)displacements[1]);
    test_buffer_fill(&buffer, SEED, 0 == test_rank ? (size_t)counts[0] : 0);
    MPI_Gatherv_c(0 == test_rank ? MPI_IN_PLACE : tail, FEW, MPI_BYTE, buffer.data, counts,
                  displacements, MPI_BYTE, 0, MPI_COMM_WORLD);
    expect_and_free(&buffer);
}

static void test_pack(void)
{
    if (0 == test_rank) {
        test_buffer_t typed = allocate_filled(0);
        test_buffer_t packed = allocate(many);
        MPI_Count position = 0;
        MPI_Pack_c(typed.data, many, MPI_BYTE, packed.data, many, &position, MPI_COMM_WORLD);
        CHECK_EQ(position, many);
        test_buffer_free(&typed);
        expect_and_free(&packed);
    }
}

static void test_put(void)
{
    test_buffer_t buffer = allocate_filled(0);
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create_c(buffer.data, many, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (0 == test_rank) {
        MPI_Put_c(buffer.data, many, MPI_BYTE, 1, 0, many, MPI_BYTE, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    expect_and_free(&buffer);
}

/* Were the unit or the count cut to 32 bits, these would fit in the window. */
static void test_out_of_range(void)
{
    const MPI_Count wraps = ((MPI_Count)1 << 32) + 1;
    test_buffer_t buffer = allocate(FEW);
    const uint8_t byte = 1;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create_c(buffer.data, FEW, wraps, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    CHECK_MPI(MPI_Win_fence(0, window));
    CHECK_MPI_ERROR(MPI_Put_c(&byte, 1, MPI_BYTE, 1 - test_rank, 1, 1, MPI_BYTE, window),
                    MPI_ERR_RMA_RANGE);
    CHECK_MPI_ERROR(MPI_Put_c(&byte, 1, MPI_BYTE, 1 - test_rank, 0, wraps, MPI_BYTE, window),
                    MPI_ERR_RMA_RANGE);
    CHECK_MPI(MPI_Win_fence(0, window));
    CHECK_MPI(MPI_Win_free(&window));
    test_buffer_expect(&buffer, 0, 0);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"sendrecv_replace", test_sendrecv_replace},
        {"bcast", test_bcast},
        {"reductions", test_reductions},
        {"gatherv", test_gatherv},
        {"pack", test_pack},
        {"put", test_put},
        {"out_of_range", test_out_of_range},
    };
    return test_main(argc, argv, tests, TEST_COUNT(tests));
}

#else

int main(void)
{
    test_skip("large counts need Open MPI 6");
}

#endif
