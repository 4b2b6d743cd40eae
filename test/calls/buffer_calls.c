/* Packing, MPI_Sendrecv_replace and attached buffers. Option: memory=KIND (device). */
#include "config.h"

#include "coll/elements.h"
#include "coll/image.h"
#include "coll/widths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#else
/* The standard ABI has no extensions, so no case asks there. */
#define MPIX_Query_cuda_support() (-1)
#endif

enum {
    FEW = 50,
    MANY = 30000,
    OVERRUN = 64 << 20, /* bytes; more than a small allocation has behind it */
    PACKED_START = 5,
    UNPACK_DROPS_ERRORS = OMPI_MAJOR_VERSION == 5
};

static test_memory_t memory(void)
{
    return test_memory_from_name(test_option("memory", "device"));
}

static void replace(void *data, int count, MPI_Datatype type, int to, int from, MPI_Status *status,
                    bool blocking)
{
    if (blocking) {
        IN_WIDTH(MPI_Sendrecv_replace, data, count, type, to, 7, from, 7, MPI_COMM_WORLD, status);
        return;
    }
#if OMPI_MAJOR_VERSION >= 5
    MPI_Request request = MPI_REQUEST_NULL;
    IN_WIDTH(MPI_Isendrecv_replace, data, count, type, to, 7, from, 7, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, status);
#endif
}

/* Shifts data along a line of ranks, or around a ring. Rank r sends r fewer elements than fit. */
static void shift(int count, MPI_Datatype type, bool ring, bool blocking)
{
    test_describe("%d elements, ring %d, blocking %d", count, ring, blocking);
    const int to = test_rank + 1 < test_ranks ? test_rank + 1 : ring ? 0 : MPI_PROC_NULL;
    const int from = test_rank > 0 ? test_rank - 1 : ring ? test_ranks - 1 : MPI_PROC_NULL;
    const int own = ring ? count : count + test_rank;
    const int received = MPI_PROC_NULL == from ? 0 : ring ? count : count + from;
    image_t image = image_create((size_t)own * type_extent(type), 0);
    image_fill(&image, 0, (uint64_t)test_rank, own, type);
    test_buffer_t buffer = test_buffer_alloc(memory(), image.size, 0);

    MPI_Status status = {0};
    replace(image_upload(&image, &buffer), own, type, to, from, &status, blocking);
    int reported = -1;
    MPI_Get_count(&status, type, &reported);
    CHECK_EQ(reported, received);
    CHECK_EQ(status.MPI_SOURCE, from);
    image_fill(&image, 0, (uint64_t)from, received, type);
    image_expect(&image, &buffer);
    test_buffer_free(&buffer);
    image_free(&image);
}

static void test_sendrecv_replace(void)
{
    for (int i = 0; i < (OMPI_MAJOR_VERSION >= 5 ? 8 : 4); i++) {
        shift(i % 2 ? MANY : FEW, triples[i % TRIPLE_LAYOUTS], 0 != i / 2 % 2, i < 4);
    }
    shift(0, MPI_INT, true, true);
}

static int pack(bool external, const void *data, int count, MPI_Datatype type, void *packed,
                int size, int *position)
{
#if HAS_LARGE_COUNTS
    if (uses_large_counts()) {
        MPI_Count large = *position;
        const int error =
            external ? MPI_Pack_external_c("external32", data, count, type, packed, size, &large)
                     : MPI_Pack_c(data, count, type, packed, size, &large, MPI_COMM_WORLD);
        *position = (int)large;
        return error;
    }
#endif
    if (!external) {
        return MPI_Pack(data, count, type, packed, size, position, MPI_COMM_WORLD);
    }
    MPI_Aint wide = *position;
    const int error = MPI_Pack_external("external32", data, count, type, packed, size, &wide);
    *position = (int)wide;
    return error;
}

static int unpack(bool external, void *data, int count, MPI_Datatype type, const void *packed,
                  int size, int *position)
{
#if HAS_LARGE_COUNTS
    if (uses_large_counts()) {
        MPI_Count large = *position;
        const int error =
            external ? MPI_Unpack_external_c("external32", packed, size, &large, data, count, type)
                     : MPI_Unpack_c(packed, size, &large, data, count, type, MPI_COMM_WORLD);
        *position = (int)large;
        return error;
    }
#endif
    if (!external) {
        return MPI_Unpack(packed, size, position, data, count, type, MPI_COMM_WORLD);
    }
    MPI_Aint wide = *position;
    const int error = MPI_Unpack_external("external32", packed, size, &wide, data, count, type);
    *position = (int)wide;
    return error;
}

static void pack_and_unpack(bool external, int count, MPI_Datatype type, test_memory_t typed_memory,
                            test_memory_t packed_memory)
{
    test_describe("external %d, %d elements, %s to %s", external, count,
                  test_memory_name(typed_memory), test_memory_name(packed_memory));
    const int end = PACKED_START + count * (int)type_size(type);
    image_t blank = image_create((size_t)count * type_extent(type), 0);
    image_t typed = image_create((size_t)count * type_extent(type), 0);
    image_t packed = image_create((size_t)end, 0);
    image_fill(&typed, 0, 1, count, type);
    test_buffer_t typed_buffer = test_buffer_alloc(typed_memory, typed.size, 0);
    test_buffer_t packed_buffer = test_buffer_alloc(packed_memory, packed.size, 0);
    void *data = image_upload(&typed, &typed_buffer);
    void *bytes = image_upload(&packed, &packed_buffer);

    int position = PACKED_START;
    CHECK_MPI_ERROR(pack(external, data, count, type, bytes, end - 1, &position), MPI_ERR_TRUNCATE);
    image_expect(&packed, &packed_buffer);
    CHECK_MPI(pack(external, data, count, type, bytes, end + FEW, &position));
    CHECK_EQ(position, end);
    position = PACKED_START;
    CHECK_MPI(pack(external, typed.origin, count, type, packed.origin, end, &position));
    image_expect(&packed, &packed_buffer);

    image_upload(&blank, &typed_buffer);
    position = PACKED_START;
    CHECK_MPI_ERROR(unpack(external, data, count, type, bytes, end - 1, &position),
                    MPI_ERR_TRUNCATE);
    image_expect(&blank, &typed_buffer);
    CHECK_MPI(unpack(external, data, count, type, bytes, end, &position));
    CHECK_EQ(position, end);
    image_expect(&typed, &typed_buffer);

    test_buffer_free(&typed_buffer);
    test_buffer_free(&packed_buffer);
    image_free(&blank);
    image_free(&typed);
    image_free(&packed);
}

/* Small faces in a row are copies and no messages. A waiting kernel serves them. */
static void test_faces_in_a_row(void)
{
    enum {
        FACES = 40,
        FACE = FEW * sizeof(double)
    };
    test_buffer_t grid = test_buffer_alloc(memory(), (size_t)FACES * FACE, 0);
    test_buffer_t packed = test_buffer_alloc(memory(), grid.size, 0);
    test_buffer_t copy = test_buffer_alloc(memory(), grid.size, 0);
    const unsigned long long messages = test_counter("self_messages");
    MPI_Datatype column = MPI_DATATYPE_NULL;

    MPI_Type_vector(FEW, 1, FACES, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    test_buffer_fill(&grid, 1, grid.size);
    for (int i = 0, at = 0; i < FACES; i++) {
        MPI_Pack(grid.data + i * sizeof(double), 1, column, packed.data, (int)packed.size, &at,
                 MPI_COMM_WORLD);
    }
    for (int i = 0, at = 0; i < FACES; i++) {
        MPI_Unpack(packed.data, (int)packed.size, &at, copy.data + i * sizeof(double), 1, column,
                   MPI_COMM_WORLD);
    }
    test_buffer_expect(&copy, 1, copy.size);
    CHECK_EQ(test_counter("self_messages"), messages);
    CHECK(test_counter("waiter_copies") != 0);
    MPI_Type_free(&column);
    test_buffer_free(&grid);
    test_buffer_free(&packed);
    test_buffer_free(&copy);
}

static void set_error_handlers(MPI_Errhandler handler)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

static void test_pack(void)
{
    set_error_handlers(MPI_ERRORS_RETURN);
    for (int i = 0; i < 4; i++) {
        const bool external = 0 != i % 2;
        const int count = i < 2 ? FEW : MANY;
        MPI_Datatype type = i < 2 ? triples[TRIPLE_SHUFFLED] : MPI_INT;
        pack_and_unpack(external, count, type, memory(), memory());
        pack_and_unpack(external, count, type, memory(), TEST_PAGEABLE);
        pack_and_unpack(external, count, type, TEST_PAGEABLE, memory());
    }
    set_error_handlers(MPI_ERRORS_ARE_FATAL);
}

static void test_bad_arguments(void)
{
    set_error_handlers(MPI_ERRORS_RETURN);
    test_buffer_t buffer = test_buffer_alloc(memory(), 64, 0);
    void *data = buffer.data;
    int position = 0;
    CHECK_MPI_ERROR(MPI_Pack(data, -1, MPI_INT, data, 64, &position, MPI_COMM_WORLD),
                    MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPI_Pack(data, 1, MPI_INT, data, 64, NULL, MPI_COMM_WORLD), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPI_Pack(data, 1, MPI_INT, data, 64, &position, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_MPI_ERROR(MPI_Unpack(data, 64, &position, data, 1, MPI_DATATYPE_NULL, MPI_COMM_WORLD),
                    MPI_ERR_TYPE);
    CHECK_MPI_ERROR(MPI_Sendrecv_replace(data, 1, MPI_INT, test_ranks, 0, 0, 0, MPI_COMM_WORLD,
                                         MPI_STATUS_IGNORE),
                    MPI_ERR_RANK);
    CHECK_MPI_ERROR(MPI_File_read(MPI_FILE_NULL, data, 1, MPI_INT, MPI_STATUS_IGNORE),
                    MPI_ERR_FILE);
    test_buffer_expect(&buffer, 0, 0);
    test_buffer_free(&buffer);
    set_error_handlers(MPI_ERRORS_ARE_FATAL);
}

static void test_failed_pack(void)
{
    set_error_handlers(MPI_ERRORS_RETURN);
    const int count = OVERRUN;
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, FEW, 0);
    void *packed = test_calloc((size_t)count, 1);
    for (int external = 0; external < 2; external++) {
        int position = 0;
        CHECK(MPI_SUCCESS !=
              pack(external, buffer.data, count, MPI_BYTE, packed, count, &position));
        CHECK((!external && UNPACK_DROPS_ERRORS) ||
              MPI_SUCCESS !=
                  unpack(external, buffer.data, count, MPI_BYTE, packed, count, &position));
        CHECK_EQ(position, 0);
    }
    free(packed);
    test_buffer_free(&buffer);
    set_error_handlers(MPI_ERRORS_ARE_FATAL);
}

/* Whatever the call does with the error, the program must not take it for a success. */
static void test_failed_unpack(void)
{
    set_error_handlers(MPI_ERRORS_RETURN);
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, FEW, 0);
    void *packed = test_calloc(OVERRUN, 1);
    int position = 0;
    if (MPI_SUCCESS != unpack(false, buffer.data, OVERRUN, MPI_BYTE, packed, OVERRUN, &position)) {
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    free(packed);
    FAIL("the job went on");
}

/* Every byte counts in a quadruple, although Open MPI takes it for a long double. */
static void test_quadruples(void)
{
#if OMPI_HAVE_FORTRAN_REAL16
    enum {
        WIDEST = 32,
        BLOCKS = 3
    };
    const MPI_Datatype elements[] = {MPI_REAL16, MPI_COMPLEX32};
    for (size_t i = 0; i < TEST_COUNT(elements); i++) {
        _Alignas(WIDEST) uint8_t data[2 * BLOCKS * WIDEST];
        _Alignas(WIDEST) uint8_t packed[BLOCKS * WIDEST] = {0};
        _Alignas(WIDEST) uint8_t unpacked[sizeof(data)] = {0};
        const size_t width = type_extent(elements[i]);
        MPI_Datatype spread = MPI_DATATYPE_NULL;
        MPI_Type_vector(BLOCKS, 1, 2, elements[i], &spread);
        MPI_Type_commit(&spread);
        test_pattern_fill(data, sizeof(data), 1, 0);
        MPI_Pack(data, 1, spread, packed, sizeof(packed), &(int){0}, MPI_COMM_SELF);
        MPI_Unpack(packed, sizeof(packed), &(int){0}, unpacked, 1, spread, MPI_COMM_SELF);
        for (size_t block = 0; block < BLOCKS; block++) {
            CHECK_EQ(memcmp(unpacked + 2 * block * width, data + 2 * block * width, width), 0);
        }
        MPI_Type_free(&spread);
    }
#else
    test_skip("this Open MPI has no Fortran types");
#endif
}

/* Open MPI does not look at the result of its packing here, and would send stale bytes. */
static void test_failed_replace(void)
{
    set_error_handlers(MPI_ERRORS_RETURN);
    const int count = OVERRUN;
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, FEW, 0);
    MPI_Sendrecv_replace(buffer.data, count, MPI_BYTE, 0, 0, 0, 0, MPI_COMM_SELF,
                         MPI_STATUS_IGNORE);
    FAIL("the job went on");
}

/* The CPU can use this memory, so windows on it work as they do without smipc. */
static void test_managed_window(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_MANAGED, 4096, 0);
    uint8_t *cells = NULL;
    MPI_Win window = MPI_WIN_NULL;
    test_buffer_fill(&buffer, 1, buffer.size);
    MPI_Win_allocate(4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window);
    MPI_Win_fence(0, window);
    MPI_Put(buffer.data, 4096, MPI_BYTE, (test_rank + 1) % test_ranks, 0, 4096, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    test_pattern_expect(cells, 4096, 1, 0);
    MPI_Win_free(&window);
    test_buffer_free(&buffer);
}

static void test_attached_buffer(void)
{
    const int size = 100000;
    const int room = size + MPI_BSEND_OVERHEAD;
    test_buffer_t attached = test_buffer_alloc(TEST_DEVICE, (size_t)room, 0);
    test_buffer_t data = test_buffer_alloc(TEST_DEVICE, (size_t)size, 0);

    for (uint64_t round = 0; round < 2; round++) {
        void *detached = NULL;
        int detached_size = 0;

        CHECK_MPI(MPI_Buffer_attach(attached.data, room));
        test_buffer_fill(&data, round, (size_t)size);
        CHECK_MPI(MPI_Bsend(data.data, size, MPI_BYTE, 0, 0, MPI_COMM_SELF));
        test_buffer_clear(&data);
        CHECK_MPI(MPI_Recv(data.data, size, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
        test_buffer_expect(&data, round, (size_t)size);
        CHECK_MPI(MPI_Buffer_detach((void *)&detached, &detached_size));
        CHECK(detached == attached.data);
        CHECK_EQ(detached_size, room);
    }
    test_buffer_free(&data);
    test_buffer_free(&attached);
}

#if OMPI_MAJOR_VERSION >= 6
/* The buffers of the process, a session and a communicator are attached at once. Each is detached
 * in the other width. */
static void test_owned_buffers(void)
{
    enum {
        PROCESS,
        SESSION,
        COMM,
        OWNERS,
        SIZE = 100000,
        ROOM = SIZE + MPI_BSEND_OVERHEAD
    };
    test_buffer_t data = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    test_buffer_t attached[OWNERS];
    void *detached[OWNERS] = {NULL};
    MPI_Comm comms[OWNERS] = {MPI_COMM_SELF, MPI_COMM_NULL, MPI_COMM_NULL};
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group self = MPI_GROUP_NULL;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    MPI_Comm_create_from_group(self, "owned", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[SESSION]);
    MPI_Comm_dup(MPI_COMM_SELF, &comms[COMM]);
    for (int i = 0; i < OWNERS; i++) {
        attached[i] = test_buffer_alloc(TEST_DEVICE, ROOM, 0);
    }
    CHECK_MPI(IN_WIDTH(MPI_Buffer_attach, attached[PROCESS].data, ROOM));
    CHECK_MPI(IN_WIDTH(MPI_Session_attach_buffer, session, attached[SESSION].data, ROOM));
    CHECK_MPI(IN_WIDTH(MPI_Comm_attach_buffer, comms[COMM], attached[COMM].data, ROOM));
    for (int i = 0; i < OWNERS; i++) {
        test_buffer_fill(&data, (uint64_t)i, SIZE);
        MPI_Bsend(data.data, SIZE, MPI_BYTE, 0, 0, comms[i]);
    }
    for (int i = 0; i < OWNERS; i++) {
        test_buffer_clear(&data);
        MPI_Recv(data.data, SIZE, MPI_BYTE, 0, 0, comms[i], MPI_STATUS_IGNORE);
        test_buffer_expect(&data, (uint64_t)i, SIZE);
    }

    int sizes[OWNERS] = {0};
    MPI_Count large_sizes[OWNERS] = {0};
    if (uses_large_counts()) {
        CHECK_MPI(MPI_Buffer_detach(&detached[PROCESS], &sizes[PROCESS]));
        CHECK_MPI(MPI_Session_detach_buffer(session, &detached[SESSION], &sizes[SESSION]));
        CHECK_MPI(MPI_Comm_detach_buffer(comms[COMM], &detached[COMM], &sizes[COMM]));
    } else {
        CHECK_MPI(MPI_Buffer_detach_c(&detached[PROCESS], &large_sizes[PROCESS]));
        CHECK_MPI(MPI_Session_detach_buffer_c(session, &detached[SESSION], &large_sizes[SESSION]));
        CHECK_MPI(MPI_Comm_detach_buffer_c(comms[COMM], &detached[COMM], &large_sizes[COMM]));
    }
    for (int i = 0; i < OWNERS; i++) {
        CHECK(detached[i] == attached[i].data);
        CHECK_EQ(sizes[i] + large_sizes[i], ROOM);
        test_buffer_free(&attached[i]);
    }
    MPI_Comm_free(&comms[COMM]);
    MPI_Comm_free(&comms[SESSION]);
    MPI_Group_free(&self);
    MPI_Session_finalize(&session);
    test_buffer_free(&data);
}
#else
static void test_owned_buffers(void)
{
    test_skip("buffers of sessions and communicators need Open MPI 6");
}
#endif

static int support_before_init;

static void test_query(void)
{
    printf("CUDA support: %d before MPI_Init, %d after\n", support_before_init,
           MPIX_Query_cuda_support());
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"sendrecv_replace", test_sendrecv_replace},
        {"pack", test_pack},
        {"faces_in_a_row", test_faces_in_a_row},
        {"bad_arguments", test_bad_arguments},
        {"failed_pack", test_failed_pack},
        {"failed_unpack", test_failed_unpack},
        {"quadruples", test_quadruples},
        {"failed_replace", test_failed_replace},
        {"managed_window", test_managed_window},
        {"attached_buffer", test_attached_buffer},
        {"owned_buffers", test_owned_buffers},
        {"query", test_query},
    };
    support_before_init = MPIX_Query_cuda_support();
    return elements_main(argc, argv, tests, TEST_COUNT(tests));
}
