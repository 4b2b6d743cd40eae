/* Messages of 4 GiB + 1 MiB between two ranks. */
#include "config.h"

/* Open MPI 6 deprecates MPI_Get_elements_x for a call that the earlier series lack. */
#define OMPI_WANT_MPI_INTERFACE_WARNING 0

#include "transfer/batch.h"

#include <stdlib.h>

enum {
    SEED = 11
};

static const size_t message_size = ((size_t)4 * KIB + 1) * MIB;

/* Each rank's strided layout is blocks with a gap behind each; the two ranks' differ. */
static size_t block_size(void)
{
    return test_rank == 0 ? MIB : 241 * 4 * KIB; /* 4097 = 17 * 241 */
}

static size_t stride(void)
{
    return block_size() + (test_rank == 0 ? 64 : 3);
}

static size_t strided_size(void)
{
    return message_size / block_size() * stride();
}

static test_buffer_t allocate(size_t size)
{
    CHECK_EQ(test_ranks, 2);
    return test_buffer_alloc(test_rank == 0 ? source_memory : target_memory, size, 1);
}

static void transfer(int sender, void *data, int count, MPI_Datatype type)
{
    MPI_Status status;
    MPI_Count bytes = 0;

    if (test_rank == sender) {
        MPI_Send(data, count, type, right, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Probe(sender, 0, MPI_COMM_WORLD, &status);
    MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
    CHECK_EQ(bytes, message_size);
    MPI_Recv(data, count, type, sender, 0, MPI_COMM_WORLD, &status);
    MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
    CHECK_EQ(bytes, message_size);
}

static void test_contiguous(void)
{
    test_buffer_t buffer = allocate(message_size);

    if (test_rank == 0) {
        test_buffer_fill(&buffer, SEED, message_size);
    }
    transfer(0, buffer.data, (int)(message_size / sizeof(int)), MPI_INT);
    if (test_rank == 1) {
        test_buffer_expect(&buffer, SEED, message_size);
    }
    test_buffer_free(&buffer);
}

/* Checks the blocks, and then, by blanking them, everything else. */
static void expect_strided(const test_buffer_t *buffer)
{
    uint8_t *copy = test_calloc(block_size(), 1);
    uint8_t *blank = test_calloc(block_size(), 1);

    for (size_t i = 0; i < block_size(); i++) {
        blank[i] = TEST_BLANK;
    }
    for (size_t block = 0; block < message_size / block_size(); block++) {
        test_buffer_read(buffer, block * stride(), copy, block_size());
        test_pattern_expect(copy, block_size(), SEED, block * block_size());
        test_buffer_write(buffer, block * stride(), blank, block_size());
    }
    test_buffer_expect(buffer, 0, 0);
    free(blank);
    free(copy);
}

/* Rank 0's contiguous bytes go into rank 1's layout, and from there into rank 0's. */
static void test_strided(void)
{
    test_buffer_t buffer = allocate(strided_size());
    MPI_Datatype megabyte = MPI_DATATYPE_NULL;
    MPI_Datatype blocks = MPI_DATATYPE_NULL;

    MPI_Type_contiguous(MIB, MPI_BYTE, &megabyte);
    MPI_Type_vector((int)(message_size / block_size()), (int)block_size(), (int)stride(), MPI_BYTE,
                    &blocks);
    MPI_Type_commit(&megabyte);
    MPI_Type_commit(&blocks);
    if (test_rank == 0) {
        test_buffer_fill(&buffer, SEED, message_size);
        transfer(0, buffer.data, (int)(message_size / MIB), megabyte);
        test_buffer_clear(&buffer);
    } else {
        transfer(0, buffer.data, 1, blocks);
    }
    transfer(1, buffer.data, 1, blocks);
    expect_strided(&buffer);
    MPI_Type_free(&blocks);
    MPI_Type_free(&megabyte);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"contiguous", test_contiguous},
        {"strided", test_strided},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
