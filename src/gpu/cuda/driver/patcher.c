#include "config.h"

#include "gpu/cuda/driver/patcher.h"

#include "gpu/cuda/driver/libcuda.h"
#include "gpu/cuda/driver/relay.h"
#include "util/base.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <ucm/api/ucm.h>

/* libucm exports this to its own modules, and installs no header for it. */
typedef ucs_status_t bistro_patch_t(void *function, void (*hook)(void), const char *symbol,
                                    void *original, void *restore_point);
/* A probe calls any of the driver's functions as one of these. */
typedef CUresult any_function_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
/* cuGetProcAddress as every driver since CUDA 11.3 exports it. */
typedef CUresult look_up_t(const char *name, any_function_t **function, int version,
                           cuuint64_t flags);

typedef struct probe {
    any_function_t *function;
    uintptr_t first_argument;
    bool has_arrived;
} probe_t;

static _Thread_local probe_t *running_probe;
static void (*on_ucx_free)(uint64_t address, size_t size);

bool smipc_patch_takes_probe(void)
{
    if (running_probe != NULL) {
        running_probe->has_arrived = true;
    }
    return running_probe != NULL;
}

/* A probe that misses its hook reaches the driver, which refuses it in a thread with no context. */
static void *run_probe(void *argument)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

    /* This fails only before cuInit, when there is no capture to spare. */
    (void)smipc_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    running_probe = argument;
    (void)running_probe->function(running_probe->first_argument, 0, 0, 0, 0, 0);
    return NULL;
}

/* Calls what the runtime would, which under a profiler need not be the exported function. */
static bool is_heard(void *driver, const smipc_patch_t *patch)
{
    look_up_t *look_up = (look_up_t *)dlsym(driver, "cuGetProcAddress");
    const cuuint64_t flags = strstr(patch->symbol, "_ptsz") != NULL
                                 ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                 : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    /* UCX passes over the free of a null pointer. */
    probe_t probe = {.first_argument = patch->on_free != NULL || patch->refuses_one ? 1 : 0};
    pthread_t thread;

    if (look_up == NULL ||
        look_up(patch->name, &probe.function, patch->version, flags) != CUDA_SUCCESS ||
        probe.function == NULL || pthread_create(&thread, NULL, run_probe, &probe) != 0) {
        return false;
    }
    smipc_require(pthread_join(thread, NULL) == 0, "pthread_join");
    return probe.has_arrived;
}

static void pass_on_free(ucm_event_type_t type, ucm_event_t *event, void *unused)
{
    (void)type;
    (void)unused;
    if (!smipc_patch_takes_probe()) {
        on_ucx_free((uintptr_t)event->mem_type.address, event->mem_type.size);
    }
}

static bool listen_to_ucx(void *ucm, const smipc_patch_t *patch)
{
    __typeof__(ucm_set_event_handler) *set_handler = dlsym(ucm, "ucm_set_event_handler");

    if (on_ucx_free != NULL || patch->on_free == NULL || set_handler == NULL) {
        return on_ucx_free != NULL && on_ucx_free == patch->on_free;
    }
    on_ucx_free = patch->on_free;
    return set_handler(UCM_EVENT_MEM_TYPE_FREE | UCM_EVENT_FLAG_NO_INSTALL, 0, pass_on_free,
                       NULL) == UCS_OK;
}

/* libucm uses libucs without linking to it, so a build that binds at load time needs that one
 * first. libucs takes over SIGHUP and the signals of faults, which the program has not
 * asked for. */
static void *open_ucm(void)
{
    void *ucm = dlopen("libucm.so.0", RTLD_LAZY | RTLD_LOCAL);
    void *ucs = ucm == NULL ? dlopen("libucs.so.0", RTLD_LAZY | RTLD_LOCAL) : NULL;
    void (*const give_signals_back)(void) =
        ucs != NULL ? (void (*)(void))dlsym(ucs, "ucs_debug_disable_signals") : NULL;

    if (give_signals_back != NULL) {
        give_signals_back();
    }
    return ucm != NULL ? ucm : ucs;
}

/* Both libraries stay loaded, since the patch leads from one through the other. */
bool smipc_patch_driver(const smipc_patch_t *patch)
{
    void *driver = smipc_libcuda_open();
    void *ucm = open_ucm();
    bistro_patch_t *bistro_patch =
        ucm != NULL ? (bistro_patch_t *)dlsym(ucm, "ucm_bistro_patch") : NULL;

    if (driver == NULL || bistro_patch == NULL) {
        return false;
    }

    void *entry = dlsym(driver, patch->symbol);

    return entry == NULL || ((bistro_patch(entry, smipc_relay_near(entry, patch->hook),
                                           patch->symbol, patch->original, NULL) == UCS_OK ||
                              listen_to_ucx(ucm, patch)) &&
                             is_heard(driver, patch));
}
