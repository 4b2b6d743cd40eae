/* A user's program, which the cases compile as C, C++ and CUDA against an installed tree. With an
 * argument, it asks for a type too early. */
#include <smipc.h>

#include <stdint.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    uint16_t one_each[] = {0x3c00, 0x3f80};

    if (argc > 1) {
        return MPIX_BFLOAT16 == MPI_DATATYPE_NULL ? 0 : 1;
    }
    MPI_Init(&argc, &argv);
    MPI_Allreduce(MPI_IN_PLACE, &one_each[1], 1, MPIX_BFLOAT16, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &one_each[0], 1, MPIX_C_FLOAT16, MPI_SUM, MPI_COMM_WORLD);
    printf("sums %04x %04x\n", one_each[0], one_each[1]);
    MPI_Finalize();
    return 0;
}
