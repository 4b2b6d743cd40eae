#include "config.h"

#include "device/driver.h"

#include "util/settings.h"
#include "engine/smipc.h"
#include "device/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

smipc_cuda_t smipc_cuda;
bool smipc_cuda_is_loaded;

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;
static char last_error[128];

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);

    if (function == NULL && smipc_cuda_is_loaded) {
        smipc_warn("old-driver", name);
        smipc_cuda_is_loaded = false;
    }
    return function;
}

static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    if (library == NULL) {
        return;
    }
    smipc_cuda_is_loaded = true;
    /* Two steps, so that cuda.h's macros can add the version suffix. */
#define SYMBOL(name) #name
#define FIND(name) *(void **)&smipc_cuda.name = find(library, SYMBOL(name));
    SMIPC_CUDA_FUNCTIONS(FIND)
    *(void **)&smipc_cuda.set_context_flags = dlsym(library, "cuCtxSetFlags");
    *(void **)&smipc_cuda.record_context_event = dlsym(library, "cuCtxRecordEvent");
}

void smipc_cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    smipc_require(pthread_once(&once, load) == 0, "pthread_once");
}

bool smipc_supports_cuda(void)
{
    smipc_cuda_load();
    return smipc_cuda_is_loaded;
}

const char *smipc_cuda_error_name(CUresult result)
{
    const char *name = NULL;

    return smipc_cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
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
    if (result != CUDA_SUCCESS && smipc_settings.verbose > 0) {
        smipc_warn("cuda-fallback", call, smipc_cuda_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

const char *smipc_gpu_last_error(void)
{
    return last_error;
}
