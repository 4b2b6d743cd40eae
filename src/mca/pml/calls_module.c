#include "config.h"

#include "mca/pml/calls_module.h"

#include "mca/calls/calls.h"
#include "util/base.h"
#include "util/library.h"

/* Never closed, since Open MPI keeps pointers into it. */
static void *module;

static void *open_module(void)
{
#ifdef SMIPC_IN_OMPI_TREE
    /* Open MPI's build links it into the same library as this component. */
    return dlopen(smipc_library_of((const void *)&module), RTLD_LAZY | RTLD_NOLOAD);
#else
    char path[PATH_MAX];

    smipc_path_beside((const void *)&module, "../smipc/smipc_calls.so", path);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
#endif
}

void mca_pml_smipc_calls_start(void)
{
    if (module == NULL) {
        module = open_module();
    }

    __typeof__(smipc_calls_start) *start =
        module != NULL ? dlsym(module, "smipc_calls_start") : NULL;

    if (start == NULL) {
        smipc_fatal("no-calls-module", dlerror());
    }
    start(module);
}
