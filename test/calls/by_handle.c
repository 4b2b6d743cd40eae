/* Calls functions that are looked up by libmpi's handle, as MPI.jl and Python's ctypes do.
 * Option: early=1 looks them up before MPI_Init. */
#include "config.h"

#include "support/job.h"

#include <dlfcn.h>
#include <mpi-ext.h>

enum {
    SIZE = 10000
};

/* clang-format off */
#define FUNCTIONS(X) \
    X(MPIX_Query_cuda_support) X(MPI_Sendrecv_replace) \
    X(MPI_Pack) X(PMPI_Unpack) X(MPI_Pack_external) X(MPI_Unpack_external) \
    X(MPI_File_write_at) X(MPI_File_read_at) X(MPI_Buffer_attach) X(MPI_Buffer_detach)
/* clang-format on */

#define DECLARE(name) __typeof__(name) *(name);
#define LOOK_UP(name) CHECK(NULL != (found.name = dlsym(library, #name)));

static struct {
    FUNCTIONS(DECLARE)
} found;

static void look_up(void)
{
    Dl_info info;
    CHECK(0 != dladdr(dlsym(RTLD_NEXT, "PMPI_Init"), &info));
    void *library = dlopen(info.dli_fname, RTLD_LAZY);
    CHECK(NULL != library);
    FUNCTIONS(LOOK_UP)
}

/* Each call hands the data on to a buffer that has been cleared. */
static void pack_both_ways(test_buffer_t *data, test_buffer_t *packed, uint64_t seed)
{
    int position = 0;
    CHECK_MPI(
        found.MPI_Pack(data->data, SIZE, MPI_BYTE, packed->data, SIZE, &position, MPI_COMM_WORLD));
    test_buffer_clear(data);
    position = 0;
    CHECK_MPI(found.PMPI_Unpack(packed->data, SIZE, &position, data->data, SIZE, MPI_BYTE,
                                MPI_COMM_WORLD));
    test_buffer_expect(data, seed, SIZE);

    MPI_Aint offset = 0;
    test_buffer_clear(packed);
    CHECK_MPI(found.MPI_Pack_external("external32", data->data, SIZE, MPI_BYTE, packed->data, SIZE,
                                      &offset));
    test_buffer_clear(data);
    offset = 0;
    CHECK_MPI(found.MPI_Unpack_external("external32", packed->data, SIZE, &offset, data->data, SIZE,
                                        MPI_BYTE));
    test_buffer_expect(data, seed, SIZE);
}

static void write_and_read(test_buffer_t *data, uint64_t seed)
{
    const MPI_Offset offset = test_rank * (MPI_Offset)SIZE;
    MPI_File file = MPI_FILE_NULL;
    CHECK_MPI(MPI_File_open(MPI_COMM_WORLD, "by_handle.data", MPI_MODE_CREATE | MPI_MODE_RDWR,
                            MPI_INFO_NULL, &file));
    CHECK_MPI(found.MPI_File_write_at(file, offset, data->data, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    test_buffer_clear(data);
    CHECK_MPI(found.MPI_File_read_at(file, offset, data->data, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    test_buffer_expect(data, seed, SIZE);
    CHECK_MPI(MPI_File_close(&file));
}

static void send_buffered(test_buffer_t *data, uint64_t seed)
{
    test_buffer_t attached = test_buffer_alloc(TEST_DEVICE, SIZE + MPI_BSEND_OVERHEAD, 0);
    void *detached = NULL;
    int size = 0;
    CHECK_MPI(found.MPI_Buffer_attach(attached.data, (int)attached.size));
    CHECK_MPI(MPI_Bsend(data->data, SIZE, MPI_BYTE, 0, 0, MPI_COMM_SELF));
    test_buffer_clear(data);
    CHECK_MPI(MPI_Recv(data->data, SIZE, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    test_buffer_expect(data, seed, SIZE);
    CHECK_MPI(found.MPI_Buffer_detach((void *)&detached, &size));
    CHECK(detached == attached.data);
    test_buffer_free(&attached);
}

int main(int argc, char **argv)
{
    test_set_arguments(argc, argv);
    const bool is_early = 0 != test_number_option("early", 0);
    if (is_early) {
        look_up();
    }
    test_init(argc, argv);
    if (!is_early) {
        look_up();
    }
    CHECK_EQ(found.MPIX_Query_cuda_support(), 1);

    const int to = (test_rank + 1) % test_ranks;
    const int from = (test_rank + test_ranks - 1) % test_ranks;
    test_buffer_t data = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    test_buffer_t packed = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    test_buffer_fill(&data, (uint64_t)test_rank, SIZE);
    CHECK_MPI(found.MPI_Sendrecv_replace(data.data, SIZE, MPI_BYTE, to, 0, from, 0, MPI_COMM_WORLD,
                                         MPI_STATUS_IGNORE));
    test_buffer_expect(&data, (uint64_t)from, SIZE);
    pack_both_ways(&data, &packed, (uint64_t)from);
    write_and_read(&data, (uint64_t)from);
    send_buffered(&data, (uint64_t)from);
    test_buffer_free(&data);
    test_buffer_free(&packed);
    test_finalize();
    return 0;
}
