/* Prints smipc's parameters as MPI_T shows them, on rank 0. */
#include "config.h"

#include "support/job.h"

#include <stdio.h>
#include <string.h>

static void print_value(int index, const char *name, MPI_Datatype type)
{
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    int count = 0;
    union {
        char text[4096];
        int number;
        size_t size;
    } value = {{0}};

    CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    CHECK((size_t)count <= sizeof(value));
    CHECK_EQ(MPI_T_cvar_read(handle, &value), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_handle_free(&handle), MPI_SUCCESS);
    if (type == MPI_CHAR) {
        printf("%s is %s\n", name, value.text);
    } else if (type == MPI_INT) {
        printf("%s is %d\n", name, value.number);
    } else {
        printf("%s is %zu\n", name, value.size);
    }
}

int main(int argc, char **argv)
{
    int level = 0;
    int count = 0;

    test_init(argc, argv);
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &level), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_SUCCESS);
    for (int index = 0; index < count && test_rank == 0; index++) {
        char name[256];
        int length = sizeof(name);
        MPI_Datatype type = MPI_DATATYPE_NULL;

        if (MPI_T_cvar_get_info(index, name, &length, NULL, &type, NULL, NULL, NULL, NULL, NULL) ==
                MPI_SUCCESS &&
            strstr(name, "_smipc_") != NULL) {
            print_value(index, name, type);
        }
    }
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD); /* something for the counters to show */
    test_finalize();
    return 0;
}
