/* A program that never calls MPI_Init, and so has no MPI_COMM_SELF. */
#include "config.h"

#include "support/job.h"

#if OMPI_MAJOR_VERSION >= 5
enum {
    SIZE = 10000
};

static void use_gpu_memory(MPI_Comm comm)
{
    test_buffer_t data = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    test_buffer_t packed = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    int position = 0;
    MPI_Aint offset = 0;
    MPI_File file = MPI_FILE_NULL;

    test_buffer_fill(&data, 1, SIZE);
    CHECK_MPI(MPI_Sendrecv_replace(data.data, SIZE, MPI_BYTE, 0, 0, 0, 0, comm, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Pack(data.data, SIZE, MPI_BYTE, packed.data, SIZE, &position, comm));
    test_buffer_clear(&data);
    CHECK_MPI(
        MPI_Unpack_external("external32", packed.data, SIZE, &offset, data.data, SIZE, MPI_BYTE));
    test_buffer_expect(&data, 1, SIZE);

    CHECK_MPI(MPI_File_open(comm, "sessions.data",
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    CHECK_MPI(MPI_File_write_at(file, 0, data.data, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    test_buffer_clear(&data);
    CHECK_MPI(MPI_File_read_at(file, 0, data.data, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    test_buffer_expect(&data, 1, SIZE);
    CHECK_MPI(MPI_File_close(&file));
    test_buffer_free(&data);
    test_buffer_free(&packed);
}

int main(int argc, char **argv)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;

    test_set_arguments(argc, argv);
    CHECK_MPI(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    CHECK_MPI(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CHECK_MPI(
        MPI_Comm_create_from_group(group, "calls", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    use_gpu_memory(comm);
    CHECK_MPI(MPI_Comm_free(&comm));
    CHECK_MPI(MPI_Group_free(&group));
    return MPI_Session_finalize(&session);
}
#else
int main(void)
{
    test_skip("sessions need Open MPI 5");
}
#endif
