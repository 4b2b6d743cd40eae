/* Loaded in place of libmpi, this is the real Open MPI posing as the release in TEST_RELEASE. With
 * TEST_NO_DLOPEN it also looks like one that was built with --disable-dlopen. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

extern void *opal_dl;

int PMPI_Get_library_version(char *text, int *length)
{
    const char *release = getenv("TEST_RELEASE");

    if (NULL != getenv("TEST_NO_DLOPEN")) {
        opal_dl = NULL;
    }
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "Open MPI v%s, package: a test's",
                       NULL != release ? release : "unknown");
    return MPI_SUCCESS;
}

/* Returns MPI's error code. */
int start_and_end(void);

int start_and_end(void)
{
    const int error = MPI_Init(NULL, NULL);

    return MPI_SUCCESS != error ? error : MPI_Finalize();
}
