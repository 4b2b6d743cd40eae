#include "config.h"

#include "tools/bench/fail.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void smipc_fail(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fprintf(stderr, "smipc-bench: %s\n", message);

    int initialized = 0;
    int finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (initialized && !finalized) {
        MPI_Abort(MPI_COMM_WORLD, SMIPC_EXIT_FAILURE);
    }
    exit(SMIPC_EXIT_FAILURE);
}

void *smipc_resize(void *memory, size_t count, size_t size)
{
    void *resized = reallocarray(memory, count > 0 ? count : 1, size);
    if (resized == NULL) {
        smipc_fail("out of host memory for %zu items of %zu bytes; use smaller sizes", count, size);
    }
    return resized;
}

void smipc_default_variable(const char *name, const char *value)
{
    if (setenv(name, value, 0) != 0) {
        smipc_fail("out of host memory for the environment");
    }
}
