/* Datatypes whose blocks lie in several allocations. Option: call=, for the test `other_call`. */
#include "config.h"

#include "support/job.h"

#include <string.h>

enum {
    BLOCKS = 3,
    BLOCK = 64,
    SIZE = BLOCKS * BLOCK
};

/* Absolute addresses, or with `base` relative ones. Equal sizes may fold into one stride. */
static MPI_Datatype gather_type(void *const blocks[BLOCKS], const void *base, bool has_equal_sizes)
{
    const int spare = has_equal_sizes ? 0 : 8;
    const int lengths[BLOCKS] = {BLOCK - spare, BLOCK + spare, BLOCK};
    MPI_Aint addresses[BLOCKS];
    MPI_Datatype type = MPI_DATATYPE_NULL;

    for (int i = 0; i < BLOCKS; i++) {
        addresses[i] = (MPI_Aint)((uintptr_t)blocks[i] - (uintptr_t)base);
    }
    MPI_Type_create_hindexed(BLOCKS, lengths, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Rank 0 sends the blocks, and then receives into them. */
static void expect_refusal(void *const blocks[BLOCKS], void *base, bool has_equal_sizes)
{
    MPI_Datatype type = gather_type(blocks, base, has_equal_sizes);
    char plain[SIZE] = {0};

    if (test_rank == 0) {
        CHECK_MPI_ERROR(MPI_Send(base, 1, type, 1, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
        CHECK_MPI_ERROR(MPI_Recv(base, 1, type, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                        MPI_ERR_BUFFER);
    } else {
        CHECK_MPI_ERROR(MPI_Recv(plain, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                        MPI_ERR_OTHER);
        CHECK_MPI(MPI_Send(plain, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
    }
    MPI_Type_free(&type);
}

/* A static variable lies below all mappings, and the stack above them. */
static void test_device_amid_host(void)
{
    static char below[2 * BLOCK];
    char above[2 * BLOCK];
    test_buffer_t device = test_buffer_alloc(TEST_DEVICE, 2 * BLOCK, 0);
    void *const orders[][BLOCKS] = {
        {below, device.data, above}, {above, device.data, below}, {device.data, above, below}};

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < 4 * TEST_COUNT(orders); i++) {
        test_describe("variant %zu", i);
        expect_refusal(orders[i / 4], i % 2 == 0 ? MPI_BOTTOM : below, i / 2 % 2 == 0);
    }
    test_buffer_free(&device);
}

/* Allocations that are made in turn are apt to lie in turn, and close together. */
static void test_neighbours(void)
{
    enum {
        COUNT = 6
    };
    test_buffer_t buffers[COUNT];

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < COUNT; i++) {
        buffers[i] = test_buffer_alloc(i % 2 == 0 ? TEST_DEVICE : TEST_PAGEABLE, 3 << 20, 0);
    }
    for (int i = 0; i + BLOCKS <= COUNT; i++) {
        void *const blocks[BLOCKS] = {buffers[i].data, buffers[i + 1].data, buffers[i + 2].data};

        test_describe("from buffer %d", i);
        expect_refusal(blocks, MPI_BOTTOM, true);
        expect_refusal(blocks, MPI_BOTTOM, false);
    }
    for (int i = 0; i < COUNT; i++) {
        test_buffer_free(&buffers[i]);
    }
}

static void test_one_kind(void)
{
    static const test_memory_t kinds[][BLOCKS] = {{TEST_PAGEABLE, TEST_PINNED, TEST_PAGEABLE},
                                                  {TEST_DEVICE, TEST_DEVICE, TEST_DEVICE}};

    for (size_t kind = 0; kind < TEST_COUNT(kinds); kind++) {
        test_buffer_t buffers[BLOCKS];
        void *blocks[BLOCKS];

        for (int i = 0; i < BLOCKS; i++) {
            buffers[i] = test_buffer_alloc(kinds[kind][i], 3 << 20, 0);
            test_buffer_fill(&buffers[i], (uint64_t)i, test_rank == 0 ? BLOCK : 0);
            blocks[i] = buffers[i].data;
        }

        MPI_Datatype type = gather_type(blocks, MPI_BOTTOM, true);

        CHECK_MPI(test_rank == 0
                      ? MPI_Send(MPI_BOTTOM, 1, type, 1, 0, MPI_COMM_WORLD)
                      : MPI_Recv(MPI_BOTTOM, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        MPI_Type_free(&type);
        for (int i = 0; i < BLOCKS; i++) {
            test_buffer_expect(&buffers[i], (uint64_t)i, BLOCK);
            test_buffer_free(&buffers[i]);
        }
    }
}

/* Open MPI would copy the blocks with the CPU in each of these. The error ends the job. */
static void test_other_call(void)
{
    static char below[BLOCK];
    char above[BLOCK] = {0};
    char plain[2 * SIZE] = {0};
    const test_buffer_t device = test_buffer_alloc(TEST_DEVICE, BLOCK, 0);
    MPI_Datatype type = gather_type((void *[]){below, device.data, above}, MPI_BOTTOM, true);
    const char *call = test_option("call", "");
    MPI_Win window = MPI_WIN_NULL;
    void *base = NULL;
    int position = 0;

    if (strcmp(call, "pack") == 0) {
        MPI_Pack(MPI_BOTTOM, 1, type, plain, SIZE, &position, MPI_COMM_WORLD);
    } else if (strcmp(call, "allgather") == 0) {
        MPI_Allgather(MPI_BOTTOM, 1, type, plain, SIZE, MPI_BYTE, MPI_COMM_WORLD);
    } else if (strcmp(call, "put") == 0) {
        MPI_Win_allocate(SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
        MPI_Win_fence(0, window);
        MPI_Put(MPI_BOTTOM, 1, type, 1 - test_rank, 0, SIZE, MPI_BYTE, window);
        MPI_Win_fence(0, window);
    }
    FAIL("call=%s went on", call);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"device_amid_host", test_device_amid_host},
        {"neighbours", test_neighbours},
        {"one_kind", test_one_kind},
        {"other_call", test_other_call},
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
