#include "config.h"

#include "device/driver.h"

#include "util/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

bool smipc_cuda_is_loaded;

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;
static char last_error[128];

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

const char *smipc_cuda_last_error(void)
{
    return last_error;
}
