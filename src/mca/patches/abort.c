/* They all call opal_delay_abort before they tell the launcher. */
#include "config.h"

#include "mca/patches/abort.h"

#include "util/ending.h"
#include "util/redirect.h"

#include "ompi_config.h"

#include "ompi/runtime/mpiruntime.h"
#include "opal/util/error.h"

static void delay_and_stop_kernels(void)
{
    opal_delay_abort();
    smipc_ending_stop_kernels();
}

void smipc_patch_abort(void)
{
    const void *const callers[] = {(const void *)ompi_mpi_abort, (const void *)opal_delay_abort};

    /* Where a library calls the function directly, its kernels end as after SIGKILL. */
    for (size_t i = 0; i < sizeof(callers) / sizeof(callers[0]); i++) {
        (void)smipc_rebind_import(callers[i], "opal_delay_abort", delay_and_stop_kernels);
    }
}
