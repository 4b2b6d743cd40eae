/* Asks about CUDA support as applications do, and knows nothing of smipc. Also compiled as C++. */
#include <mpi.h>
#include <mpi-ext.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    int bfloat16_size = 0;

    MPI_Init(&argc, &argv);
#ifdef MPIX_BFLOAT16
    MPI_Type_size(MPIX_BFLOAT16, &bfloat16_size);
#endif
    printf("macro %d, query %d, bfloat16 %d\n", MPIX_CUDA_AWARE_SUPPORT, MPIX_Query_cuda_support(),
           bfloat16_size);
    return MPI_Finalize();
}
