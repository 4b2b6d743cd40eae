/* Prints the version of the ABI and the process's mappings, while smipc's components are in use. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Win window = MPI_WIN_NULL;
    int cell = 0;
    int version[2] = {-1, -1};

    MPI_Init(&argc, &argv);
    MPI_Win_create(&cell, sizeof(cell), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
#ifdef MPI_ABI_VERSION
    MPI_Abi_get_version(&version[0], &version[1]);
#endif
    printf("ABI %d.%d\n", version[0], version[1]);

    FILE *maps = fopen("/proc/self/maps", "r");

    if (maps == NULL) {
        perror("/proc/self/maps");
        return 1;
    }
    for (int next = getc(maps); next != EOF; next = getc(maps)) {
        putchar(next);
    }
    fclose(maps);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
