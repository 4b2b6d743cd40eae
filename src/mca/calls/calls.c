#include "config.h"

#include "mca/calls/calls.h"

#include "mca/bindings.h"
#include "mca/calls/file.h"
#include "mca/calls/pack.h"
#include "mca/patches/bsend_allocator.h"
#include "mca/patches/create_group.h"
#include "mca/patches/pack_shortcut.h"
#include "util/redirect.h"

#include "gpu/memory.h"
#include "util/base.h"

#include <dlfcn.h>

static void rebind(void *module, const char *caller, const char *name, void (*replacement)(void))
{
    if (!smipc_rebind_import(dlsym(module, caller), name, replacement)) {
        smipc_fatal("cannot-rebind", name, caller);
    }
}

/* Open MPI compiles the answer in, or derives it from the name of its own accelerator component. */
static void answer_query(void *module)
{
    int (*query)(void) = dlsym(module, "MPIX_Query_cuda_support");
    const bool answer = smipc_supports_cuda();

    if (NULL != query && answer != (0 != query()) && !smipc_fix_answer(query, answer)) {
        smipc_warn("query-unchanged");
    }
}

static void take_over_convertor(void *module, const char *caller)
{
    rebind(module, caller, "opal_convertor_pack", (void (*)(void))smipc_convertor_pack);
    rebind(module, caller, "opal_convertor_unpack", (void (*)(void))smipc_convertor_unpack);
}

/* A lookup by one of these handles finds Open MPI's own function, and never a profiler's. */
void smipc_calls_start(void *module)
{
    const smipc_bindings_t bindings = smipc_bindings_find(module);

    smipc_convertor_find(module);
    for (size_t i = 0; i < bindings.count; i++) {
        take_over_convertor(bindings.libraries[i], "PMPI_Pack");
        answer_query(bindings.libraries[i]);
    }
    /* Open MPI 6 has this one in another library. */
    take_over_convertor(module, "ompi_datatype_pack_external");
    smipc_pack_shortcut_close(&bindings);
    smipc_io_modules_wrap(smipc_file_calls_install);
    smipc_bsend_allocator_wrap();
    smipc_patch_create_group(module);
}
