/* MPI_Buffer_attach of GPU memory. Open MPI keeps its records in the buffer, and the program may
 * not look at it meanwhile, so host memory of the same size stands in for it. */
#include "config.h"

#include "preload/handler.h"

#include <stdlib.h>
#include <string.h>

/* A process has one attached buffer at a time. */
static void *attached_by_program;
static void *stand_in;

int smipc_handle_Buffer_attach(__typeof__(PMPI_Buffer_attach) *real, void *buffer, int size)
{
    if (!smipc_user_data_is_on_device(buffer, size, MPI_BYTE)) {
        return real(buffer, size);
    }
    void *host = malloc((size_t)size);
    if (NULL == host) {
        smipc_warn("no-staging-memory", (size_t)size);
        return smipc_raise_without_handle(MPI_ERR_NO_MEM, "MPI_Buffer_attach");
    }
    const int error = real(host, size);
    if (MPI_SUCCESS == error) {
        attached_by_program = buffer;
        stand_in = host;
    } else {
        free(host);
    }
    return error;
}

int smipc_handle_Buffer_detach(__typeof__(PMPI_Buffer_detach) *real, void *result, int *size)
{
    const int error = real(result, size);
    if (MPI_SUCCESS == error && NULL != stand_in) {
        memcpy(result, &attached_by_program, sizeof(attached_by_program));
        free(stand_in);
        stand_in = NULL;
    }
    return error;
}
