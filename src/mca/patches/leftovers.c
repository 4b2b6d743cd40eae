#include "config.h"

#include "mca/patches/leftovers.h"

#include "mca/common/variables.h"
#include "mca/compat.h"
#include "util/base.h"

#if SMIPC_MPI_HAS_SESSIONS

#include "opal/mca/accelerator/base/base.h"

#include <string.h>

/* So that a component which has strayed into Open MPI 4.1 can load, and say so. */
#pragma weak opal_accelerator_base_framework

enum {
    UCX_LISTS = 2
};

/* They get their defaults only once in a process. Later they are NULL, which osc/ucx reads. */
static const char *const ucx_list_names[UCX_LISTS] = {"opal_common_ucx_tls",
                                                      "opal_common_ucx_devices"};
static char *ucx_lists[UCX_LISTS];

void smipc_leftovers_stop(void)
{
    /* Open MPI unloads accelerator/cuda but leaves its framework open, so the next start would read
     * the component where it used to be. Closing the framework here would unload it too early. */
    opal_accelerator_base_framework.framework_refcnt = 0;
    opal_accelerator_base_framework.framework_flags &=
        ~(MCA_BASE_FRAMEWORK_FLAG_OPEN | MCA_BASE_FRAMEWORK_FLAG_REGISTERED);

    for (int i = 0; i < UCX_LISTS; i++) {
        char *const *list = smipc_find_variable(ucx_list_names[i]);

        if (list != NULL && *list != NULL && ucx_lists[i] == NULL) {
            ucx_lists[i] = strdup(*list);
            smipc_require(ucx_lists[i] != NULL, "strdup");
        }
    }
}

void smipc_leftovers_start(void)
{
    for (int i = 0; i < UCX_LISTS; i++) {
        char **list = ucx_lists[i] != NULL ? smipc_find_variable(ucx_list_names[i]) : NULL;

        if (list != NULL && *list == NULL) {
            *list = ucx_lists[i];
            ucx_lists[i] = NULL;
        }
    }
}

#else

void smipc_leftovers_stop(void)
{
}

void smipc_leftovers_start(void)
{
}

#endif
