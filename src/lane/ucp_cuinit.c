#include "config.h"

#include "lane/ucp_cuinit.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <ucs/config/global_opts.h>
#include <uct/api/uct.h>

/* libucm exports these for its own hooks, and installs no header for them. */
struct ucm_bistro_restore_point;
ucs_status_t ucm_bistro_patch(void *function, void *hook, const char *name, void **original,
                              struct ucm_bistro_restore_point **point);
ucs_status_t ucm_bistro_restore(struct ucm_bistro_restore_point *point);

enum {
    NOT_INITIALIZED = 3 /* the driver's error code */
};

static int (*cuinit)(unsigned flags);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ucm_bistro_restore_point *patch; /* NULL unless cuInit is patched */
static _Thread_local bool is_loading;
static bool was_called;

/* NULL unless the engine has loaded the driver, which it never unloads. */
static void *driver_function(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

    return driver != NULL ? dlsym(driver, name) : NULL;
}

bool smipc_ucp_cuda_is_dormant(void)
{
    int (*const count_devices)(int *count) = driver_function("cuDeviceGetCount");
    int count = 0;

    return count_devices != NULL && count_devices(&count) == NOT_INITIALIZED;
}

static ucs_status_t restore(void)
{
    pthread_mutex_lock(&lock);

    const ucs_status_t status = patch != NULL ? ucm_bistro_restore(patch) : UCS_OK;

    patch = status == UCS_OK ? NULL : patch;
    pthread_mutex_unlock(&lock);
    return status;
}

/* A call from another thread is the program's, and goes through. */
static int on_cuinit(unsigned flags)
{
    if (is_loading) {
        was_called = true;
        return NOT_INITIALIZED;
    }
    return restore() == UCS_OK ? cuinit(flags) : NOT_INITIALIZED;
}

static bool apply_patch(void)
{
    struct ucm_bistro_restore_point *point = NULL;

    pthread_mutex_lock(&lock);
    cuinit = driver_function("cuInit");

    const bool is_patched =
        cuinit != NULL && ucm_bistro_patch(cuinit, on_cuinit, "cuInit", NULL, &point) == UCS_OK;

    patch = is_patched ? point : NULL;
    pthread_mutex_unlock(&lock);
    return is_patched;
}

ucs_status_t smipc_ucp_load_transports_without_cuinit(bool *has_withheld)
{
    uct_component_h *components = NULL;
    unsigned count = 0;

    /* The module gda, for kernels that drive the NIC themselves, reports errors unless CUDA is
     * running, and so must be left out. A user's own choice of modules is not overruled. */
    *has_withheld = false;
    if (getenv("UCX_MODULES") != NULL || !smipc_ucp_cuda_is_dormant() || !apply_patch()) {
        return UCS_OK;
    }

    ucs_status_t status = ucs_global_opts_set_value("MODULES", "^gda");

    is_loading = true;
    if (status == UCS_OK && (status = uct_query_components(&components, &count)) == UCS_OK) {
        uct_release_component_list(components);
    }
    is_loading = false;
    *has_withheld = was_called; /* perhaps in an earlier start of MPI */

    const ucs_status_t restored = restore();

    return status != UCS_OK ? status : restored;
}
