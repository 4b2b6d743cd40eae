/*
 * Every MPI-IO data call, in the working directory. Each file is also read with the C library.
 * Option: memory=KIND (device).
 */
#include "config.h"

#include "coll/elements.h"
#include "coll/image.h"
#include "coll/widths.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    FEW = 50,
    MANY = 30000
};

static const char path[] = "file_calls.data";

typedef enum {
    PLAIN,
    ALL,
    SHARED,
    ORDERED,
    AT,
    AT_ALL,
    I_PLAIN,
    I_SHARED,
    I_AT,
    SPLIT_ALL,
    SPLIT_ORDERED,
    SPLIT_AT_ALL,
    /* ROMIO lacks these two. */
    I_ALL,
    I_AT_ALL,
    METHODS
} method_t;

typedef struct {
    MPI_File file;
    MPI_Offset offset;
    void *data;
    int count;
    MPI_Datatype type;
    MPI_Status status;
    MPI_Request request;
} access_t;

#define HERE access->file, access->data, access->count, access->type
#define AT_OFFSET access->file, access->offset, access->data, access->count, access->type
#define END access->file, access->data, &access->status

#define DEFINE_ACCESS(verb)                                                                        \
    static int start_##verb(access_t *access, method_t method)                                     \
    {                                                                                              \
        switch (method) {                                                                          \
        case PLAIN:                                                                                \
            return IN_WIDTH(MPI_File_##verb, HERE, &access->status);                               \
        case ALL:                                                                                  \
            return IN_WIDTH(MPI_File_##verb##_all, HERE, &access->status);                         \
        case SHARED:                                                                               \
            return IN_WIDTH(MPI_File_##verb##_shared, HERE, &access->status);                      \
        case ORDERED:                                                                              \
            return IN_WIDTH(MPI_File_##verb##_ordered, HERE, &access->status);                     \
        case AT:                                                                                   \
            return IN_WIDTH(MPI_File_##verb##_at, AT_OFFSET, &access->status);                     \
        case AT_ALL:                                                                               \
            return IN_WIDTH(MPI_File_##verb##_at_all, AT_OFFSET, &access->status);                 \
        case I_PLAIN:                                                                              \
            return IN_WIDTH(MPI_File_i##verb, HERE, &access->request);                             \
        case I_ALL:                                                                                \
            return IN_WIDTH(MPI_File_i##verb##_all, HERE, &access->request);                       \
        case I_SHARED:                                                                             \
            return IN_WIDTH(MPI_File_i##verb##_shared, HERE, &access->request);                    \
        case I_AT:                                                                                 \
            return IN_WIDTH(MPI_File_i##verb##_at, AT_OFFSET, &access->request);                   \
        case I_AT_ALL:                                                                             \
            return IN_WIDTH(MPI_File_i##verb##_at_all, AT_OFFSET, &access->request);               \
        case SPLIT_ALL:                                                                            \
            return IN_WIDTH(MPI_File_##verb##_all_begin, HERE) || MPI_File_##verb##_all_end(END);  \
        case SPLIT_ORDERED:                                                                        \
            return IN_WIDTH(MPI_File_##verb##_ordered_begin, HERE) ||                              \
                   MPI_File_##verb##_ordered_end(END);                                             \
        default:                                                                                   \
            return IN_WIDTH(MPI_File_##verb##_at_all_begin, AT_OFFSET) ||                          \
                   MPI_File_##verb##_at_all_end(END);                                              \
        }                                                                                          \
    }

DEFINE_ACCESS(read)
DEFINE_ACCESS(write)

/* Moves this rank's part of the file. Ranks take turns with the shared pointer. */
static void transfer(access_t *access, method_t method, int (*start)(access_t *, method_t))
{
    const bool in_turn = SHARED == method || I_SHARED == method;
    CHECK_MPI(MPI_File_seek(access->file, access->offset, MPI_SEEK_SET));
    CHECK_MPI(MPI_File_seek_shared(access->file, 0, MPI_SEEK_SET));
    for (int turn = 0; turn < (in_turn ? test_ranks : 1); turn++) {
        if (!in_turn || turn == test_rank) {
            access->request = MPI_REQUEST_NULL;
            CHECK_MPI(start(access, method));
            if (MPI_REQUEST_NULL != access->request) {
                CHECK_MPI(MPI_Wait(&access->request, &access->status));
            }
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static MPI_File open_file(int mode)
{
    MPI_File file = MPI_FILE_NULL;
    CHECK_MPI(MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file));
    return file;
}

static uint8_t *read_plainly(MPI_Offset offset, size_t size)
{
    uint8_t *bytes = test_calloc(size, 1);
    FILE *file = fopen(path, "rb");
    CHECK(NULL != file);
    CHECK_EQ(fseek(file, (long)offset, SEEK_SET), 0);
    CHECK_EQ(fread(bytes, 1, size, file), size);
    CHECK_EQ(fclose(file), 0);
    return bytes;
}

static test_buffer_t buffer_for(const image_t *image)
{
    return test_buffer_alloc(test_memory_from_name(test_option("memory", "device")), image->size,
                             0);
}

static void write_and_read(method_t method, int count, MPI_Datatype type)
{
    test_describe("method %d, %d elements", method, count);
    const size_t size = (size_t)count * type_size(type);
    const uint64_t seed = (uint64_t)test_rank * METHODS + method;
    image_t blank = image_create((size_t)count * type_extent(type), 0);
    image_t image = image_create((size_t)count * type_extent(type), 0);
    image_fill(&image, 0, seed, count, type);
    test_buffer_t buffer = buffer_for(&image);
    access_t access = {.file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY),
                       .offset = test_rank * (MPI_Offset)size,
                       .data = image_upload(&image, &buffer),
                       .count = count,
                       .type = type};
    transfer(&access, method, start_write);
    CHECK_MPI(MPI_File_close(&access.file));
    MPI_Barrier(MPI_COMM_WORLD);
    uint8_t *written = read_plainly(access.offset, size);
    test_pattern_expect(written, size, seed, 0);
    free(written);

    image_upload(&blank, &buffer);
    access.file = open_file(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    access.status = (MPI_Status){0};
    transfer(&access, method, start_read);
    image_expect(&image, &buffer);
    int reported = 0;
    MPI_Get_count(&access.status, type, &reported);
    CHECK_EQ(reported, count);
    CHECK_MPI(MPI_File_close(&access.file));
    MPI_Barrier(MPI_COMM_WORLD);
    test_buffer_free(&buffer);
    image_free(&blank);
    image_free(&image);
}

static void test_every_call(void)
{
    const method_t methods = test_number_option("romio", 0) ? I_ALL : METHODS;
    for (method_t method = 0; method < methods; method++) {
        write_and_read(method, FEW, triples[TRIPLE_STRIDED]);
        write_and_read(method, MANY, MPI_INT);
    }
}

/* A read that meets the end of the file leaves the rest of the buffer alone. */
static void test_short_read(void)
{
    image_t image = image_create(2 * FEW * sizeof(int), 0);
    test_buffer_t buffer = buffer_for(&image);
    void *data = image_upload(&image, &buffer);
    image_fill(&image, 0, 1, FEW, MPI_INT);
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_MPI(MPI_File_write_at(file, 0, image.origin, FEW, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Status status;
    int reported = 0;
    CHECK_MPI(MPI_File_read_at(file, 0, data, 2 * FEW, MPI_INT, &status));
    MPI_Get_count(&status, MPI_INT, &reported);
    CHECK_EQ(reported, FEW);
    image_expect(&image, &buffer);
    CHECK_MPI(MPI_File_close(&file));
    test_buffer_free(&buffer);
    image_free(&image);
}

/* The conversion depends on the datatype, so a host copy of plain bytes would not do. */
static void test_external32(void)
{
    const int value = 0x01020304;
    const uint8_t big_endian[] = {1, 2, 3, 4};
    image_t image = image_create(sizeof(value), 0);
    image_unpack(&image, 0, &value, 1, MPI_INT);
    test_buffer_t buffer = buffer_for(&image);
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_MPI(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL));
    CHECK_MPI(MPI_File_write_at(file, test_rank, image_upload(&image, &buffer), 1, MPI_INT,
                                MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_File_sync(file));
    uint8_t *written = read_plainly(test_rank * (MPI_Offset)sizeof(value), sizeof(value));
    test_bytes_expect(written, big_endian, sizeof(value));
    free(written);
    CHECK_MPI(MPI_File_close(&file));
    test_buffer_free(&buffer);
    image_free(&image);
}

static void test_failed_read(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, FEW, 0);
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE);
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK(MPI_SUCCESS != MPI_File_read(file, buffer.data, FEW, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(MPI_SUCCESS != MPI_File_iread(file, buffer.data, FEW, MPI_BYTE, &request));
    test_buffer_expect(&buffer, 0, 0);
    CHECK_MPI(MPI_File_close(&file));
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"every_call", test_every_call},
        {"short_read", test_short_read},
        {"external32", test_external32},
        {"failed_read", test_failed_read},
    };
    return elements_main(argc, argv, tests, TEST_COUNT(tests));
}
