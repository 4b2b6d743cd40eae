#include "config.h"

#include "mca/pml/calls_module.h"

#include "mca/calls/calls.h"
#include "util/base.h"
#include "util/library.h"

/* Never closed, since Open MPI keeps pointers into it. */
static void *module;

void mca_pml_smipc_calls_start(void)
{
    char path[PATH_MAX];

    if (module == NULL) {
        smipc_path_beside((const void *)&module, "../smipc/smipc_calls.so", path);
        module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }

    __typeof__(smipc_calls_start) *start =
        module != NULL ? dlsym(module, "smipc_calls_start") : NULL;

    if (start == NULL) {
        smipc_fatal("no-calls-module", dlerror());
    }
    start(module);
}
