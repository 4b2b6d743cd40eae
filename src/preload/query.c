/* libsmipc_preload.so: MPIX_Query_cuda_support for a program that asks before MPI_Init. Open MPI
 * has loaded no component by then, and only the environment says that it will load smipc. */
#include "config.h"

#include "gpu/memory.h"
#include "preload/next.h"

#include <stdlib.h>
#include <string.h>

__attribute__((visibility("default"))) int MPIX_Query_cuda_support(void);

int MPIX_Query_cuda_support(void)
{
    const char *pml = getenv("OMPI_MCA_pml");

    if (NULL != pml && 0 == strcmp(pml, "smipc")) {
        return smipc_supports_cuda();
    }

    int (*next)(void) = smipc_find_next("MPIX_Query_cuda_support");

    return NULL != next ? next() : 0;
}
