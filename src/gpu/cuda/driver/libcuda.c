#include "config.h"

#include "gpu/cuda/driver/libcuda.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

smipc_cuda_t smipc_cuda;

/* cuda.h maps names to versioned symbols by macro, so a name is expanded before it is quoted. */
#define QUOTE(name) #name
#define FUNCTION(name, user) {QUOTE(name), &smipc_cuda.name, SMIPC_CUDA_##user},

static const struct {
    const char *symbol;
    void *pointer;
    unsigned users;
} functions[] = {{"cuCtxSetFlags", &smipc_cuda.set_context_flags, 0},
                 {"cuCtxRecordEvent", &smipc_cuda.record_context_event, 0},
                 {"cuStreamGetCaptureInfo_v2", &smipc_cuda.get_capture_info, SMIPC_CUDA_ENGINE},
                 {"cuStreamUpdateCaptureDependencies", &smipc_cuda.update_capture_dependencies,
                  SMIPC_CUDA_ENGINE},
                 SMIPC_CUDA_FUNCTIONS(FUNCTION)};

void *smipc_libcuda_open(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
}

const char *smipc_libcuda_bind(void *library, smipc_cuda_user_t user)
{
    for (size_t i = 0; i < sizeof(functions) / sizeof(functions[0]); i++) {
        void *address = dlsym(library, functions[i].symbol);

        if (address == NULL && (functions[i].users & user) != 0) {
            return functions[i].symbol;
        }
        memcpy(functions[i].pointer, &address, sizeof(address));
    }
    return NULL;
}

const char *smipc_libcuda_load(smipc_cuda_user_t user)
{
    void *library = smipc_libcuda_open();

    return library != NULL && smipc_libcuda_bind(library, user) == NULL ? NULL : dlerror();
}

const char *smipc_cuda_error_name(CUresult result)
{
    const char *name = NULL;

    return smipc_cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS ? name
                                                                    : "an unknown CUDA error";
}
