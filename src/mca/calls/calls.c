#include "config.h"

#include "mca/calls/calls.h"

#include "mca/calls/file.h"
#include "mca/calls/pack.h"
#include "mca/patches/bsend_allocator.h"
#include "mca/patches/library.h"
#include "mca/patches/pack_shortcut.h"

#include "gpu/memory.h"
#include "util/base.h"

#include <dlfcn.h>

/* The lookups below need libmpi among the module's libraries. On Open MPI 6 nothing else here names
 * a symbol of that one, and the linker would leave it out. */
__attribute__((used)) static __typeof__(PMPI_Pack) *const link_with_libmpi = PMPI_Pack;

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

/* A lookup by the module's handle finds Open MPI's own function, and never a profiler's. */
void smipc_calls_start(void *module)
{
    /* Open MPI 6 has the packers in different libraries. */
    static const char *const packers[] = {"PMPI_Pack", "ompi_datatype_pack_external"};

    smipc_convertor_find(module);
    for (size_t i = 0; i < sizeof(packers) / sizeof(packers[0]); i++) {
        rebind(module, packers[i], "opal_convertor_pack", (void (*)(void))smipc_convertor_pack);
        rebind(module, packers[i], "opal_convertor_unpack", (void (*)(void))smipc_convertor_unpack);
    }
    smipc_pack_shortcut_close(module);
    smipc_io_modules_wrap(smipc_file_calls_install);
    smipc_bsend_allocator_wrap();
    answer_query(module);
}
