/* These messages are not in help-smipc.txt, which only a running plugin can print. */
#include "config.h"

#include "api/plugin.h"

#include "engine/progress.h"
#include "mca/bindings.h"
#include "source_digest.h"
#include "util/build.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef SMIPC_API_FOR_STANDARD_ABI
/* A caller that does not go by smipc.h, such as the Python module, escapes the linker's check. No
 * call could return this error, since it would take the communicator's handle for an address. */
__attribute__((constructor)) static void refuse_standard_abi(void)
{
    if (smipc_bindings_open(SMIPC_STANDARD_BINDINGS) != NULL) {
        fputs("smipc: this process uses MPI's standard ABI, and libsmipc_api is for Open MPI's "
              "own. Link with `pkg-config --libs smipc-abi`, or in Python use an mpi4py that was "
              "built with mpicc.\n",
              stderr);
        exit(EXIT_FAILURE);
    }
}
#endif

/* A program that is linked with one installed tree may be started by another's smipc-run. */
static const char own_build[] = PACKAGE_VERSION " (" SMIPC_SOURCE_DIGEST ")";

static bool is_own_build(void)
{
    return strcmp(own_build, smipc_build.text) == 0;
}

static bool is_mpi_running(void)
{
    int has_begun = 0;
    int has_ended = 0;

    return PMPI_Initialized(&has_begun) == MPI_SUCCESS && has_begun &&
           PMPI_Finalized(&has_ended) == MPI_SUCCESS && !has_ended;
}

static void explain(const char *name)
{
    if (!is_own_build()) {
        fprintf(stderr,
                "smipc: %s comes from smipc %s, but this job runs %s. Start it with the smipc-run "
                "of the tree that the program is linked with, or link it anew.\n",
                name, own_build, smipc_build.text);
    } else if (!is_mpi_running()) {
        fprintf(stderr, "smipc: %s can be used only between MPI_Init and MPI_Finalize.\n", name);
    } else {
        fprintf(stderr,
                "smipc: %s needs pml/smipc, and this job runs another PML. Start it with smipc-run "
                "or smipc-exec.\n",
                name);
    }
}

bool smipc_api_has_plugin(const char *name)
{
    static atomic_flag has_explained = ATOMIC_FLAG_INIT;

    if (is_own_build() && smipc_is_active()) {
        return true;
    }
    if (!atomic_flag_test_and_set(&has_explained)) {
        explain(name);
    }
    return false;
}
