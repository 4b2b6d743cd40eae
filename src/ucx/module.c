#include "config.h"

#include "ucx/module.h"

#include "util/build.h"
#include "util/library.h"

const void *smipc_ucx_module_load(const char *table, bool may_take_signals)
{
    const bool keeps_signals =
        !may_take_signals && dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) == NULL;
    char path[PATH_MAX];
    /* By its full path: where a sanitizer wraps dlopen, this library's run path is not searched. */
    void *library =
        dlopen(smipc_path_beside(&smipc_build, "smipc_ucx.so", path), RTLD_LAZY | RTLD_NODELETE);

    if (library == NULL) {
        return NULL;
    }

    void (*const give_signals_back)(void) =
        keeps_signals ? (void (*)(void))dlsym(library, "ucs_debug_disable_signals") : NULL;

    if (give_signals_back != NULL) {
        give_signals_back();
    }
    return dlsym(library, table);
}
