/* Prints the info key mpi_memory_alloc_kinds of communicators made in several ways. */

/* Open MPI 6 deprecates MPI_Info_get for a call that 4.1 lacks. */
#define OMPI_WANT_MPI_INTERFACE_WARNING 0

#include <mpi.h>

#include <stdio.h>

static void print_kinds(const char *name, MPI_Comm comm)
{
    char kinds[MPI_MAX_INFO_VAL] = "";
    MPI_Info info = MPI_INFO_NULL;
    int is_set = 0;

    MPI_Comm_get_info(comm, &info);
    MPI_Info_get(info, "mpi_memory_alloc_kinds", MPI_MAX_INFO_VAL - 1, kinds, &is_set);
    printf("%s: %s\n", name, is_set ? kinds : "unset");
    MPI_Info_free(&info);
}

static void print_and_free(const char *name, MPI_Comm comm)
{
    print_kinds(name, comm);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Info info = MPI_INFO_NULL;

    MPI_Init(&argc, &argv);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    print_kinds("world", MPI_COMM_WORLD);
    print_kinds("self", MPI_COMM_SELF);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    print_and_free("dup", comm);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    print_and_free("dup_with_info", comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, info, &comm);
    print_and_free("split_type", comm);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    print_kinds("split", comm);
    MPI_Comm_set_info(comm, info);
    print_kinds("set_info", comm);
    MPI_Info_set(info, "mpi_memory_alloc_kinds", "rocm");
    MPI_Comm_set_info(comm, info);
    print_and_free("overwritten", comm);
    MPI_Info_free(&info);
    return MPI_Finalize();
}
