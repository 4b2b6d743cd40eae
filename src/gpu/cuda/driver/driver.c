#include "config.h"

#include "gpu/cuda/driver/driver.h"

#include "util/settings.h"
#include "util/tuning.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool smipc_cuda_is_loaded;

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;
static char last_error[128];
static timer_t warning_timer;
static bool has_warning_timer;

static void load(void)
{
    void *library = smipc_libcuda_open();
    const char *missing = library != NULL ? smipc_libcuda_bind(library, SMIPC_CUDA_ENGINE) : NULL;

    if (missing != NULL) {
        smipc_warn("old-driver", missing);
    }
    smipc_cuda_is_loaded = library != NULL && missing == NULL;
}

void smipc_cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    smipc_require(pthread_once(&once, load) == 0, "pthread_once");
}

/* The driver has no query for either. Nsight Compute sets this variable for its target. */
bool smipc_cuda_replays_kernels(void)
{
    return getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") != NULL;
}

bool smipc_cuda_launches_block(void)
{
    const char *setting = getenv("CUDA_LAUNCH_BLOCKING");

    return setting != NULL && strtol(setting, NULL, 10) != 0;
}

bool smipc_cuda_check(CUresult result, const char *call)
{
    char text[sizeof(last_error)];

    if (result == CUDA_SUCCESS) {
        return true;
    }
    snprintf(text, sizeof(text), "%s failed with %s", call, smipc_cuda_error_name(result));
    pthread_mutex_lock(&error_lock);
    if (strcmp(text, last_error) != 0) {
        memcpy(last_error, text, sizeof(text));
        smipc_warn("cuda-error", text);
    }
    pthread_mutex_unlock(&error_lock);
    return false;
}

bool smipc_cuda_try(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS && smipc_settings.verbose >= SMIPC_VERBOSE_FALLBACKS) {
        smipc_warn("cuda-fallback", call, smipc_cuda_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

static void warn_of_block(union sigval unused)
{
    (void)unused;
    smipc_warn("blocked-by-kernels");
}

void smipc_cuda_arm_warning(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = warn_of_block};
    const uint64_t delay = smipc_tuning.blocked_warning;
    const struct itimerspec once = {
        .it_value = {(time_t)(delay / SMIPC_SECOND), (long)(delay % SMIPC_SECOND)}};

    /* A process at its limit of threads or signals does without the warning. */
    has_warning_timer = timer_create(CLOCK_MONOTONIC, &event, &warning_timer) == 0;
    smipc_require(!has_warning_timer || timer_settime(warning_timer, 0, &once, NULL) == 0,
                  "timer_settime");
}

void smipc_cuda_disarm_warning(void)
{
    smipc_require(!has_warning_timer || timer_delete(warning_timer) == 0, "timer_delete");
}

const char *smipc_cuda_last_error(void)
{
    return last_error;
}
